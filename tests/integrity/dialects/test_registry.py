from typing import get_args
from urllib.parse import quote

import pytest

from hopdiff.integrity.dialects.registry import (
    DIALECTS,
    MAIN_ENDPOINTS,
    Api,
    find_endpoint,
    model_in_path,
)
from support.bodies import ALL_APIS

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
