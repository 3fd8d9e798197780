import pytest

from hopdiff.proxy.config.settings import DEFAULT_ROUTES
from hopdiff.proxy.launch.client_environment import (
    agent_settings,
    bypassing_proxies,
    config_from,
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
        [route.upstream for route in DEFAULT_ROUTES],
        {
            "OPENAI_BASE_URL": "B/openai/v1",
            "OPENAI_API_BASE": "B/openai/v1",
            "ANTHROPIC_BASE_URL": "B/anthropic",
            "GOOGLE_GEMINI_BASE_URL": "B/gemini",
        },
    )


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
