"""Translations to and from Ollama, Converse, InvokeModel and Code Assist."""

import base64
import json
from itertools import permutations

import pytest

from hopdiff.integrity import compare
from hopdiff.integrity.dialects.registry import (
    ENDPOINTS_OF_FORMS,
    FORMS,
    MAIN_ENDPOINTS,
    find_endpoint,
)
from hopdiff.integrity.dialects.writing import prompt_of
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.compare import examine
from support.bodies import ALL_APIS, CASES, LOOP, ask, encode, with_tool_result
from support.forms import in_envelope
from support.stand_ins import acting_on
from support.translations import (
    CHAT,
    MESSAGES,
    chat_call,
    chat_calls,
    chat_result,
    completion,
    found,
    image,
    message,
    tool_result,
    tool_use,
    turns,
)

OLLAMA, CONVERSE = "ollama", "bedrock-converse"
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
ON_BEDROCK = {"anthropic_version": "bedrock-2023-05-31"}


def verdict(sent, received):
    """With no hint at either API."""
    bodies = (body if isinstance(body, bytes) else encode(body) for body in (sent, received))
    return compare(*bodies).verdict


def written_in(api, request):
    """Converse refuses calls in a request that offers no tools."""
    tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
    prompt = prompt_of(MAIN_ENDPOINTS[CHAT].transcript({"tools": tools} | request, "request"))
    return MAIN_ENDPOINTS[api].dialect.writer.request(prompt)


@pytest.mark.parametrize("new", [OLLAMA, CONVERSE])
@pytest.mark.parametrize("other", ALL_APIS)
def test_a_conversation_and_its_reply_cross_in_both_directions(new, other):
    request = with_tool_result(LOOP) | {"max_tokens": 9}
    damaged = with_tool_result(LOOP.replace("continue", "")) | {"max_tokens": 9}
    for apis in ((new, other), (other, new)):
        sent, reply = written_in(apis[0], request), acting_on("Ada")
        assert found(sent, written_in(apis[1], request), apis) == []
        (change,) = found(sent, written_in(apis[1], damaged), apis)
        assert change.startswith("corrupted: word removed in code")
        stream = b"".join(reply.events(apis[0]))
        assert verdict(stream, reply.body(apis[1])) == "equivalent"
        assert verdict(stream, acting_on("Bob").body(apis[1])) == "corrupted"


@pytest.mark.parametrize(
    "path", sorted(CASES.glob("requests/anthropic*.json")), ids=lambda p: p.stem
)
def test_messages_is_the_same_on_bedrock(path):
    body = json.loads(path.read_bytes())["body"]
    moved = encode({k: v for k, v in body.items() if k not in ("model", "stream")} | ON_BEDROCK)
    assert verdict(body, moved) == "equivalent"
    assert verdict(body, moved.replace(b"Zephyrine", b"")) == "corrupted"


@pytest.mark.parametrize("path", sorted(CASES.glob("requests/gemini*.json")), ids=lambda p: p.stem)
def test_gemini_is_the_same_in_an_envelope(path):
    wrapped = encode(in_envelope(body := json.loads(path.read_bytes())["body"]))
    assert verdict(body, wrapped) == verdict(wrapped, body) == "equivalent"
    assert verdict(body, wrapped.replace(b"Zephyrine", b"")) == "corrupted"
    assert verdict(wrapped, wrapped.replace(b'"project": "p"', b'"project": "q"')) == "altered"


@pytest.mark.parametrize(
    ("api", "more", "content", "expected"),
    [
        (MESSAGES, ON_BEDROCK, [{"type": "text", "text": "Hi"}], "corrupted"),
        (CONVERSE, {}, [{"text": "Hi"}], "corrupted"),
        (OLLAMA, {}, "Hi", "altered"),
    ],
)
def test_signed_thinking_is_needed_where_claude_is_served(api, more, content, expected):
    sent = turns(("assistant", [THINKING, {"type": "text", "text": "Hi"}]))
    changes = found(sent, turns(("assistant", content), **more), (MESSAGES, api))
    assert changes[0].startswith(expected)


def test_a_reply_in_ollama_has_a_place_for_thinking_and_none_for_its_signature():
    sent = message(THINKING, tool_use("c"), stop="tool_use")
    said = {"role": "assistant", "tool_calls": [{"function": {"name": "read", "arguments": {}}}]}
    kept, lost = ({"message": said | more, "done": True} for more in ({"thinking": "Hm."}, {}))
    assert (verdict(sent, kept), verdict(sent, lost)) == ("altered", "corrupted")


def test_a_cache_point_is_a_cache_control():
    sent = turns(("user", [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]))
    marked = turns(("user", [{"text": "Hi"}, {"cachePoint": {"type": "default"}}]))
    assert verdict(sent, marked) == "equivalent"
    assert verdict(sent, plain := turns(("user", [{"text": "Hi"}]))) == "altered"
    assert verdict(marked, plain) == "altered"


def test_converse_has_a_place_for_an_error_flag():
    sent = turns(("assistant", [tool_use("c")]), ("user", [tool_result("c", "No.", is_error=True)]))
    sent["tools"] = [{"name": "read", "input_schema": SCHEMA}]
    received = written_in(CONVERSE, turns(chat_calls(chat_call("c")), chat_result("c", "No.")))
    assert found(sent, received, (MESSAGES, CONVERSE)) == [
        "corrupted: error flag dropped at /messages/1/content/0"
    ]


@pytest.mark.parametrize(("order", "kinds"), [("ab", set()), ("ba", {"call answered changed"})])
def test_results_with_no_call_named_answer_in_order(order, kinds):
    calls = chat_calls(chat_call("a", path="a"), chat_call("b", path="b"))
    sent = turns(calls, *(chat_result(name, f"Text {name}.") for name in order))
    unnamed = [{"function": {"name": "read", "arguments": {"path": name}}} for name in "ab"]
    received = turns(chat_calls(*unnamed), *(("tool", f"Text {name}.") for name in order))
    changes = found(sent, received, (CHAT, OLLAMA))
    assert {change.split(": ")[1].split(" at ")[0] for change in changes} == kinds


def test_ollama_has_a_place_for_an_image_and_none_for_a_pdf():
    for media_type, expected in (("image/png", "corrupted"), ("application/pdf", "altered")):
        sent = turns(("user", [{"type": "text", "text": "Hi"}, image(media_type=media_type)]))
        (change,) = found(sent, ask("Hi"), (MESSAGES, OLLAMA))
        assert change.startswith(f"{expected}: attachment dropped")


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("### User:\nRead it.\n\n### Assistant:\nWhich one?\n\n", "unverified"),
        ("### User:\nRead.\n\n### Assistant:\nWhich one?\n\n", "corrupted"),
    ],
)
def test_a_conversation_that_is_written_into_one_prompt(prompt, expected):
    sent = ask("Read it.", "Which one?", seed=1)
    assert verdict(sent, {"model": "m", "prompt": prompt, "options": {"seed": 1}}) == expected


def test_a_request_that_lost_its_only_mark_of_ollama_is_still_ollamas():
    plain = written_in(OLLAMA, with_tool_result(LOOP))
    for said in plain["messages"]:
        said.pop("tool_name", None)
    changes = compare(encode(plain | {"options": {"num_ctx": 8192}}), encode(plain)).changes
    assert [(change.verdict, change.pointer) for change in changes] == [("altered", "/options")]


def test_an_ending_that_is_hidden_in_translation():
    capped = {
        "message": {"role": "assistant", "content": "Hi"},
        "done": True,
        "done_reason": "length",
    }
    assert verdict(capped, completion("length", content="Hi")) == "equivalent"
    assert verdict(capped, completion("stop", content="Hi")) == "corrupted"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"input_examples": [{"a": 1}], ', "", "corrupted"),
        (', "display": "omitted"', "", "altered"),
        ('"tool_name": "read"', '"tool_name": "write"', "corrupted"),
        ('"anthropic_version"', '"version"', "corrupted"),
    ],
)
def test_messages_and_invoke_are_compared_field_by_field(old, new, expected):
    reference = {"type": "tool_reference", "tool_name": "read"}
    tool = {"input_examples": [{"a": 1}], "name": "read", "input_schema": {}}
    thinking = {"type": "adaptive", "display": "omitted"}
    sent = turns(("user", [tool_result("c", [reference])]), tools=[tool], thinking=thinking)
    received = json.dumps(sent | ON_BEDROCK).replace(old, new).encode()
    endpoints = MAIN_ENDPOINTS[MESSAGES], find_endpoint("/model/m/invoke")
    assert examine(encode(sent), received, endpoints, "request", Allowances(())).verdict == expected


def test_a_change_inside_an_envelope_has_its_whole_pointer():
    def request(shown):
        return ask(
            "Hi", api="gemini", generationConfig={"thinkingConfig": {"includeThoughts": shown}}
        )

    (change,) = compare(encode(in_envelope(request(True))), encode(request(False))).changes
    assert change.pointer == "/request/generationConfig/thinkingConfig/includeThoughts"


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(("far", "near"), list(permutations(FORMS, 2)), ids=FORMS.index)
def test_a_reply_that_is_passed_on_untranslated(far, near, is_streamed):
    reply, endpoints = acting_on("Ada"), (ENDPOINTS_OF_FORMS[far], ENDPOINTS_OF_FORMS[near])
    body = b"".join(reply.events(far)) if is_streamed else reply.body(far)
    is_the_same = far.name == near.name == MESSAGES and not is_streamed
    found = examine(body, body, endpoints, "response", Allowances(()))
    assert found.verdict == ("identical" if is_the_same else "corrupted")
    error = encode(far.writer.error(429, "slow", "Slow down."))
    assert examine(error, error, endpoints, "response", Allowances(())).verdict == "identical"


def test_a_cache_point_that_moves_is_only_a_setting():
    a, b, point = {"text": "One."}, {"text": "Two."}, {"cachePoint": {"type": "default"}}
    assert verdict(turns(("user", [a, point, b])), turns(("user", [a, b, point]))) == "altered"


def test_a_saved_count_of_tokens_is_read_inside_its_base64():
    def count(text, indent=None):
        inner = base64.b64encode(json.dumps(ask(text), indent=indent).encode()).decode()
        return {"input": {"invokeModel": {"body": inner}}}

    assert verdict(count("Hi you."), count("Hi you.", indent=1)) == "equivalent"
    assert verdict(count("Hi you."), count("Hi.")) == "corrupted"


def test_a_suffix_that_becomes_more_prompt():
    sent = {"prompt": "def f(", "suffix": "return x", "raw": False}
    assert found(sent, ask("def f(\nreturn x"), (OLLAMA, CHAT)) == [
        "altered: fill_in_the_middle dropped at /suffix"
    ]


@pytest.mark.parametrize("field", ["embedding", "embeddings", "predictions", "data"])
def test_a_saved_vector_that_changed(field):
    assert verdict(*({field: [{"embedding": [n]}]} for n in (0.5, 0.6))) == "corrupted"


def test_a_result_in_compact_json_still_answers_its_own_call():
    sent = turns(chat_calls(chat_call("c")), chat_result("c", '{"a":1}'))
    call = {"role": "model", "parts": [{"functionCall": {"name": "read", "args": {}}}]}
    result = {"parts": [{"functionResponse": {"name": "read", "response": {"a": 1}}}]}
    assert found(sent, {"contents": [call, result]}, (CHAT, "gemini")) == []


@pytest.mark.parametrize(
    ("name", "member"), [("a" * 65, {"type": "string"}), ("read", {"type": "array"})]
)
def test_a_tool_that_openai_refuses_is_not_equivalent(name, member):
    schema = {"type": "object", "properties": {"paths": member}}
    sent = turns(("user", "Hi"), tools=[{"name": name, "input_schema": schema}])
    tool = {"type": "function", "function": {"name": name, "parameters": schema}}
    (change,) = found(sent, turns(("user", "Hi"), tools=[tool]))
    assert change.startswith("altered: form broken")
