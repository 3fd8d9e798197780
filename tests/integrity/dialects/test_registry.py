from typing import get_args
from urllib.parse import quote

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import (
    DIALECTS,
    MAIN_ENDPOINTS,
    Api,
    Guess,
    choose_endpoints,
    find_endpoint,
    guess,
    model_in_path,
)
from support.bodies import ALL_APIS, APIS, encode
from support.wire import as_lines

ARN = "arn:aws:bedrock:eu-west-1:000000000000:application-inference-profile/a1b2"


def test_the_type_of_an_apis_name_lists_every_folder():
    assert list(get_args(Api)) == list(DIALECTS) == ALL_APIS


@pytest.mark.parametrize(
    ("path", "api", "is_main", "has_ending"),
    [
        ("/openai/deployments/d/chat/completions/", "openai-chat", True, True),
        ("/v1//./Chat/%63ompletions", "openai-chat", True, True),
        ("/v1/completions", "openai-chat", False, True),
        ("/v1/embeddings", "openai-chat", False, False),
        ("/v1/responses", "openai-responses", True, True),
        ("/v1/responses/compact", "openai-responses", False, False),
        ("/v1/conversations/c/items", "openai-responses", False, False),
        ("/v1/messages", "anthropic-messages", True, True),
        ("/v1/p/publishers/anthropic/models/c:streamRawPredict", "anthropic-messages", True, True),
        ("/v1/messages/count_tokens", "anthropic-messages", False, False),
        ("/v1/complete", "anthropic-messages", False, True),
        ("/v1beta/models/m%3AstreamGenerateContent", "gemini", True, True),
        ("/v1beta/models/m:batchGenerateContent", "gemini", False, False),
        ("/v1/projects/p/locations/l/publishers/google/models/e:predict", "gemini", False, False),
        ("/v1/publishers/google/models/m:computeTokens", "gemini", False, False),
        (
            "/publishers/anthropic/models/count-tokens:rawPredict",
            "anthropic-messages",
            False,
            False,
        ),
        ("/v1internal:streamGenerateContent", "gemini", True, True),
        ("/v1internal:countTokens", "gemini", False, False),
        ("/ollama/api/generate", "ollama", True, True),
        ("/api/embed", "ollama", False, False),
        ("/api/embeddings", "ollama", False, False),
        ("/api/v1/embeddings", "openai-chat", False, False),
        ("/model/us.amazon.nova-pro-v1%3A0/converse-stream", "bedrock-converse", True, True),
        ("/model/us.anthropic.claude-opus-4-1-v1:0/invoke", "anthropic-messages", True, True),
        (f"/model/{quote(ARN, safe='')}/invoke", "anthropic-messages", True, True),
        ("/model/m/count-tokens", "bedrock-converse", False, False),
    ],
)
def test_a_path_leads_to_its_endpoint(path, api, is_main, has_ending):
    found = find_endpoint(path)
    assert (found.dialect.name, found.is_main, found.has_ending) == (api, is_main, has_ending)


@pytest.mark.parametrize(
    "path",
    [
        "/v1/files",
        "/v1/threads/t/messages",
        "/v1/responses/r/cancel",
        "",
        "/api/pull",
        "/model/meta.llama3-8b-instruct-v1:0/invoke",
    ],
)
def test_other_paths_lead_nowhere(path):
    assert find_endpoint(path) is None


def test_the_model_in_a_path():
    paths = ["/v1/models/gemini-2.5%2Dpro:countTokens", "/v1/models/m", "/v1/messages"]
    assert [model_in_path(path) for path in paths] == ["gemini-2.5-pro", None, None]
    assert model_in_path(f"/model/{quote(ARN, safe='')}/converse-stream") == ARN


@pytest.mark.parametrize("api", ALL_APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_what_an_api_writes_goes_to_its_own_main_endpoint(api, stream):
    path = DIALECTS[api].writer.path("models/m", stream).partition("?")[0]
    assert find_endpoint(path) is MAIN_ENDPOINTS[api]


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
