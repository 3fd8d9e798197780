import pytest
from ollama._client import _parse_host
from yarl import URL

from hopdiff.integrity import InputError
from hopdiff.proxy.config.settings import RouteSettings, default_routes
from hopdiff.proxy.launch.destinations import destinations_in, leg_to
from hopdiff.proxy.routes import Routes

BEDROCK = ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")


def legs(environment, routes=None):
    configured = Routes(RouteSettings(prefix=p, upstream=u) for p, u in (routes or {}).items())
    return [leg_to(destination, configured) for destination in destinations_in(environment)]


def reached(environment, routes=None):
    """The URL at which a call to each variable's new value arrives."""
    found = legs(environment, routes)
    served = Routes(
        [RouteSettings(prefix=p, upstream=u) for p, u in (routes or {}).items()]
        + [leg.added for leg in found if leg.added]
    )
    return {
        name: str(route.upstream).rstrip("/") + leg.path.removeprefix(route.mount)
        for leg in found
        for route in [served.find(leg.path)]
        for name in leg.destination.variables
    }


def test_with_nothing_set_each_provider_gets_its_own_host():
    found = legs({"OPENAI_BASE_URL": " "})
    assert tuple(leg.added for leg in found) == default_routes({})
    assert {name: leg.path for leg in found for name in leg.destination.variables} == {
        "OPENAI_BASE_URL": "/openai/v1",
        "OPENAI_API_BASE": "/openai/v1",
        "ANTHROPIC_BASE_URL": "/anthropic",
        "GOOGLE_GEMINI_BASE_URL": "/gemini",
        "OLLAMA_HOST": "/ollama",
        "OLLAMA_API_BASE": "/ollama",
        "ANTHROPIC_BEDROCK_BASE_URL": "/bedrock",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "/bedrock",
        "CODE_ASSIST_ENDPOINT": "/code-assist",
    }


@pytest.mark.parametrize("routes", [{}, {"/other": "http://other"}])
@pytest.mark.parametrize(
    "name",
    [
        *("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"),
        *("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT"),
        *("ANTHROPIC_FOUNDRY_BASE_URL", "AZURE_OPENAI_ENDPOINT", *BEDROCK),
    ],
)
@pytest.mark.parametrize(
    "url", ["http://h/v1", "http://h/v1/", "http://h", "http://h/api/v2", "http://h/v2/x/v1"]
)
def test_a_request_still_reaches_the_url_that_was_set(name, url, routes):
    assert reached({name: url}, routes)[name] == url.rstrip("/")


def test_variables_that_disagree_keep_their_own_destinations():
    environment = {"OPENAI_BASE_URL": "http://a/v1", "OPENAI_API_BASE": "http://b/v1"}
    assert reached(environment).items() >= environment.items()
    assert reached({"OPENAI_API_BASE": "http://b/v1"})["OPENAI_BASE_URL"] == "http://b/v1"
    local = reached({"AWS_ENDPOINT_URL": "http://h:4566"})
    assert [local[name] for name in BEDROCK] == [
        "https://bedrock-runtime.us-east-1.amazonaws.com",
        "http://h:4566",
    ]


@pytest.mark.parametrize(
    "host",
    ["0.0.0.0", ":9", "h", "h:9/p/", "http://h", "https://h", "http://h:9", "[::1]", "[::1]:9/p"],
)
def test_ollamas_host_is_read_as_its_client_reads_it(host):
    expected = str(URL(_parse_host(host).replace("0.0.0.0", "127.0.0.1")))
    assert reached({"OLLAMA_HOST": host})["OLLAMA_HOST"] == expected


@pytest.mark.parametrize(
    ("environment", "name", "url"),
    [
        (
            {"AWS_DEFAULT_REGION": "eu-west-1"},
            BEDROCK[0],
            "bedrock-runtime.eu-west-1.amazonaws.com",
        ),
        ({"AWS_REGION": "a/b"}, BEDROCK[0], "bedrock-runtime.eu-north-1.amazonaws.com"),
        ({"AWS_PROFILE": "work"}, BEDROCK[1], "bedrock-runtime.eu-west-2.amazonaws.com"),
        (
            {"CLOUD_ML_REGION": "us-east5"},
            "ANTHROPIC_VERTEX_BASE_URL",
            "us-east5-aiplatform.googleapis.com/v1",
        ),
        (
            {"GOOGLE_CLOUD_LOCATION": "global"},
            "GOOGLE_VERTEX_BASE_URL",
            "aiplatform.googleapis.com",
        ),
    ],
)
def test_the_region_chooses_the_host(tmp_path, environment, name, url):
    (tmp_path / ".aws").mkdir()
    profiles = "[default]\nregion = eu-north-1\n[profile work]\nregion = eu-west-2\n"
    (tmp_path / ".aws/config").write_text(profiles)
    assert reached(environment)[name] == f"https://{url}"


@pytest.mark.parametrize("prefix", ["/", "/anthropic"])
def test_a_route_that_the_user_wrote_wins_and_says_so(prefix):
    environment, routes = {"ANTHROPIC_BASE_URL": "http://own"}, {prefix: "http://chosen"}
    assert reached(environment, routes)["ANTHROPIC_BASE_URL"] == "http://chosen"
    (leg,) = (leg for leg in legs(environment, routes) if leg.destination.in_use)
    assert str(leg).endswith(f"http://chosen (route {prefix}, in place of ANTHROPIC_BASE_URL)")


def test_a_route_to_the_provider_does_not_take_a_gateways_calls():
    routes = {"/anthropic": "https://api.anthropic.com"}
    with pytest.raises(InputError, match="ANTHROPIC_BASE_URL sends calls to http://own, but"):
        legs({"ANTHROPIC_BASE_URL": "http://own"}, routes)
    same = {"ANTHROPIC_BASE_URL": "https://api.anthropic.com"}
    assert reached(same, routes).items() >= same.items()


def test_no_key_in_a_url_is_shown():
    first, *_ = legs({"OPENAI_BASE_URL": "https://h/gw/0123456789abcdef0123/v1"})
    assert str(first) == "openai → https://h/gw/… (from OPENAI_BASE_URL)"
    for url in ("https://me:hunter2@h", "https://h?key=hunter2"):
        with pytest.raises(InputError, match="OPENAI_BASE_URL") as refusal:
            legs({"OPENAI_BASE_URL": url})
        assert "hunter2" not in str(refusal.value)
