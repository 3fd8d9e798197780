from typing import get_args

import pytest

from hopdiff.integrity.dialects.registry import (
    DIALECTS,
    MAIN_ENDPOINTS,
    Api,
    find_endpoint,
    model_in_path,
)
from support.bodies import APIS


def test_the_type_of_an_apis_name_lists_every_folder():
    assert list(get_args(Api)) == list(DIALECTS) == APIS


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
    ],
)
def test_a_path_leads_to_its_endpoint(path, api, is_main, has_ending):
    found = find_endpoint(path)
    assert (found.dialect.name, found.is_main, found.has_ending) == (api, is_main, has_ending)


@pytest.mark.parametrize(
    "path", ["/v1/files", "/v1/threads/t/messages", "/v1/responses/r/cancel", ""]
)
def test_other_paths_lead_nowhere(path):
    assert find_endpoint(path) is None


def test_the_model_in_a_path():
    paths = ["/v1/models/gemini-2.5%2Dpro:countTokens", "/v1/models/m", "/v1/messages"]
    assert [model_in_path(path) for path in paths] == ["gemini-2.5-pro", None, None]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_what_an_api_writes_goes_to_its_own_main_endpoint(api, stream):
    path = DIALECTS[api].writer.path("models/m", stream).partition("?")[0]
    assert find_endpoint(path) is MAIN_ENDPOINTS[api]
