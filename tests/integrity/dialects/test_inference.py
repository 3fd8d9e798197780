import pytest

from hopdiff.ab_runs.calls.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.inference import Guess, choose_endpoints, guess
from hopdiff.integrity.dialects.registry import find_endpoint
from support.bodies import APIS, encode
from support.wire import as_lines

CHAT, RESPONSES, MESSAGES, GEMINI = APIS
HI = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize("api", APIS)
def test_a_reply_is_known_in_every_framing(api):
    reply = ScriptedReply("Hello there.")
    for body in (reply.body(api), b"".join(reply.events(api)), as_lines(reply.events(api))):
        assert guess(body)[:2] == ([api], "response")


@pytest.mark.parametrize(
    ("body", "apis"),
    [
        ({"messages": HI}, [CHAT, MESSAGES]),
        ({"messages": HI, "model": "claude-x"}, [MESSAGES, CHAT]),
        ({"messages": HI, "model": "claude-x", "seed": 1}, [CHAT]),
        ({"messages": [{"role": "system", "content": "Hi"}]}, [CHAT]),
        ({"messages": [{"role": "tool"}]}, [CHAT]),
        ({"messages": HI, "tools": [{"function": {}}]}, [CHAT]),
        ({"messages": [{"content": [{"type": "image_url"}]}]}, [CHAT]),
        ({"messages": HI, "system": "", "stop": []}, [MESSAGES]),
        ({"messages": HI, "tools": [{"input_schema": {}}]}, [MESSAGES]),
        ({"messages": [{"content": [{"type": "tool_result"}]}]}, [MESSAGES]),
        ({"input": "Hi"}, [RESPONSES]),
        ({"prompt": {"id": "p"}}, [RESPONSES]),
        ({"contents": []}, [GEMINI]),
        ({"request": {"contents": []}}, [GEMINI]),
        ({"messages": [{"role": "system", "content": "Hi"}], "options": {}}, ["ollama"]),
        ({"messages": [{"content": "Hi", "images": ["AAAA"]}]}, ["ollama"]),
        ({"messages": HI, "options": {}, "seed": 1}, [CHAT]),
        ({"prompt": "Hi", "system": "Be brief."}, ["ollama"]),
        ({"messages": [{"content": [{"text": "Hi"}]}], "system": []}, ["bedrock-converse"]),
        ({"messages": HI, "anthropic_version": "bedrock-2023-05-31"}, [MESSAGES]),
    ],
)
def test_a_request(body, apis):
    assert guess(encode(body))[:2] == (apis, "request")


def test_a_reply_that_repeats_its_requests_fields_is_a_reply():
    found = guess(encode({"instructions": "Be brief.", "output": []}))
    assert (found.apis[0], found.direction) == (RESPONSES, "response")


@pytest.mark.parametrize(
    ("body", "direction"),
    [(b"{", None), (b"{}", None), (b'{"error": {}}', "response"), (b": x\n\n", "response")],
)
def test_nothing_tells(body, direction):
    assert (list(guess(body).apis), guess(body).direction) == ([], direction)


@pytest.mark.parametrize(
    ("sent", "received", "chosen"),
    [
        ([CHAT, MESSAGES], [MESSAGES], [MESSAGES, MESSAGES]),
        ([MESSAGES, CHAT], [CHAT, MESSAGES], [MESSAGES, MESSAGES]),
        ([GEMINI], [CHAT, MESSAGES], [GEMINI, CHAT]),
        ([], [GEMINI], [GEMINI, GEMINI]),
        ([GEMINI], [], [GEMINI, GEMINI]),
        ([], [], [CHAT, CHAT]),
    ],
)
def test_both_sides_get_one_api_where_they_can(sent, received, chosen):
    assert [e.dialect.name for e in choose_endpoints(Guess(sent), Guess(received))] == chosen


def test_a_legacy_prompt_leads_to_its_own_endpoint():
    legacy = guess(b'{"prompt": "Hi"}')
    assert choose_endpoints(legacy, legacy) == (find_endpoint("/completions"),) * 2
