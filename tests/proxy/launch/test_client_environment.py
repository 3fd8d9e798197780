import pytest
from ollama._client import _parse_host
from yarl import URL

from hopdiff.proxy.config.settings import default_routes
from hopdiff.proxy.launch.client_environment import (
    agent_settings,
    bypassing_proxies,
    config_from,
    guessed_regions,
    variables_for,
)
from hopdiff.proxy.routes import Routes


def variables(environment):
    config = config_from(environment)
    return [route.upstream for route in config.routes], variables_for(
        Routes(config.routes), "B", environment
    )


def test_with_nothing_set_each_provider_gets_its_own_host():
    assert variables({"OPENAI_BASE_URL": " "}) == (
        [route.upstream for route in default_routes({})],
        {
            "OPENAI_BASE_URL": "B/openai/v1",
            "OPENAI_API_BASE": "B/openai/v1",
            "ANTHROPIC_BASE_URL": "B/anthropic",
            "GOOGLE_GEMINI_BASE_URL": "B/gemini",
            "OLLAMA_HOST": "B/ollama",
            "OLLAMA_API_BASE": "B/ollama",
            "ANTHROPIC_BEDROCK_BASE_URL": "B/bedrock",
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "B/bedrock",
            "CODE_ASSIST_ENDPOINT": "B/code-assist",
        },
    )


@pytest.mark.parametrize(
    "host",
    ["0.0.0.0", ":9", "h", "h:9/p/", "http://h", "https://h", "http://h:9", "[::1]", "[::1]:9/p"],
)
def test_ollamas_host_is_read_as_its_client_reads_it(host):
    (route,) = (r for r in config_from({"OLLAMA_HOST": host}).routes if r.prefix == "/ollama")
    assert route.upstream == str(URL(_parse_host(host).replace("0.0.0.0", "127.0.0.1")))


@pytest.mark.parametrize(
    ("environment", "upstream", "variable"),
    [
        ({"AWS_DEFAULT_REGION": "eu-west-1"}, "bedrock-runtime.eu-west-1.amazonaws.com", {}),
        ({"AWS_REGION": "a/b"}, "bedrock-runtime.us-east-1.amazonaws.com", {}),
        (
            {"CLOUD_ML_REGION": "us-east5"},
            "us-east5-aiplatform.googleapis.com",
            {"ANTHROPIC_VERTEX_BASE_URL": "B/anthropic-vertex/v1"},
        ),
        (
            {"GOOGLE_CLOUD_LOCATION": "global"},
            "aiplatform.googleapis.com",
            {"GOOGLE_VERTEX_BASE_URL": "B/vertex"},
        ),
    ],
)
def test_the_region_chooses_the_host(environment, upstream, variable):
    upstreams, found = variables(environment)
    assert f"https://{upstream}" in upstreams
    assert {name: url for name, url in found.items() if "VERTEX" in name} == variable


def test_a_region_that_had_to_be_guessed_is_named():
    key = {"AWS_BEARER_TOKEN_BEDROCK": "dummy"}
    assert [len(guessed_regions(e)) for e in ({}, key, key | {"AWS_REGION": "x"})] == [0, 1, 0]
    assert "us-east-1.amazonaws.com; set AWS_REGION" in guessed_regions(key)[0]


@pytest.mark.parametrize("name", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
@pytest.mark.parametrize(
    "url", ["http://h/v1", "http://h/v1/", "http://h", "http://h/api/v2", "http://h/v2/x/v1"]
)
def test_a_request_still_reaches_the_url_that_was_set(name, url):
    (upstream, *_), found = variables({name: url})
    assert upstream + found[name].removeprefix("B/openai") == url.rstrip("/")


@pytest.mark.parametrize(
    ("environment", "hosts"),
    [
        ({"HTTPS_PROXY": "p"}, None),
        ({"http_proxy": "p"}, "127.0.0.1"),
        ({"ALL_PROXY": "p", "NO_PROXY": "a"}, "a,127.0.0.1"),
        ({"HTTP_PROXY": "p", "no_proxy": "*"}, None),
    ],
)
def test_loopback_bypasses_a_corporate_proxy(environment, hosts):
    assert bypassing_proxies(environment) == (
        dict.fromkeys(["no_proxy", "NO_PROXY"], hosts) if hosts else {}
    )


def test_agents_that_read_no_variable():
    assert agent_settings({"ANTHROPIC_BASE_URL": "A"}) == {
        "opencode": 'provider.anthropic.options.baseURL = "A/v1"'
    }
    assert agent_settings({"OPENAI_BASE_URL": "O"})["codex"] == 'openai_base_url = "O"'
