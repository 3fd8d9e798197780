import json

import pytest

from hopdiff.integrity import Rule, Words, scrub
from support.bodies import encode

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
