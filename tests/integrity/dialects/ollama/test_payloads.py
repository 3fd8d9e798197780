import json

import pytest

from hopdiff.integrity import Rule, Words, scrub
from support.bodies import encode
from support.transcripts import read
from support.translations import chat_image, found, turns

NAME = "Zephyrine"


def chat(prose):
    call = {"function": {"name": "read", "arguments": {"who": NAME}}}
    messages = [
        {"role": "system", "content": prose},
        {"role": "user", "content": prose, "images": [NAME]},
        {"role": "assistant", "content": prose, "thinking": NAME, "tool_calls": [call]},
        {"role": "tool", "content": NAME, "tool_name": "read"},
    ]
    return {"messages": messages, "format": {"title": NAME}, "options": {"stop": [NAME]}}


def generate(prose):
    return {"prompt": prose, "system": prose, "suffix": prose, "template": NAME, "context": [1, 2]}


def embed(prose):
    return {"model": "m", "input": [prose, prose]}


@pytest.mark.parametrize("request_with", [chat, generate, embed])
def test_only_prose_is_scrubbed(request_with):
    rules = [Rule("clients", Words([NAME]), "[NAME]")]
    scrubbed = scrub(encode(request_with(f"Ask {NAME}.")).decode(), rules, api="ollama")
    assert json.loads(scrubbed) == request_with("Ask [NAME].")


def test_the_prompts_count_includes_what_was_cached():
    counts = {"done": True, "prompt_eval_count": 21, "prompt_eval_cached_count": 16}
    usage = read("ollama", counts, "response").usage
    assert (usage.prompt_tokens, usage.cached_tokens) == (21, 16)


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"stop": "End"}, {"options": {"stop": "End"}}),
        ({"response_format": {"type": "json_object"}}, {"format": "json_object"}),
        (
            turns(("user", [chat_image("https://a.example/b.png")])),
            turns({"role": "user", "images": ["https://a.example/b.png"]}),
        ),
    ],
)
def test_a_value_that_keeps_another_apis_form_is_refused(sent, received):
    plain = turns(("user", "Hi."))
    (change,) = found(plain | sent, plain | received, ("openai-chat", "ollama"))
    assert change.startswith("corrupted: form broken")
