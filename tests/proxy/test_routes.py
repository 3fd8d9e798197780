import pytest
from yarl import URL

from hopdiff.integrity.errors import InputError
from hopdiff.proxy.config.settings import Address, RouteSettings
from hopdiff.proxy.routes import Routes, below


def routes(**upstreams):
    return Routes(
        RouteSettings(prefix=prefix.replace("_", "/"), upstream=url)
        for prefix, url in upstreams.items()
    )


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/a", "/a"),
        ("/a/x", "/a"),
        ("/a/b/x", "/a/b"),
        ("/ab", "/"),
        ("/_hopdiff/x", None),
        ("/_hopdiff", None),
    ],
)
def test_the_longest_prefix_of_whole_steps_wins(path, name):
    found = routes(_="http://h", a="http://h", a_b="http://h").find(path)
    assert (found and found.name) == name


@pytest.mark.parametrize(
    ("host", "port", "path", "name"),
    [
        ("A.Example.", 443, "/x", "/a"),
        ("a.example", 443, "/v2/x", "/b"),
        ("a.example", 80, "/x", None),
        ("b.example", 443, "/x", None),
    ],
)
def test_intercept_finds_a_route_by_its_upstream(host, port, path, name):
    found = routes(a="https://a.example", b="https://a.example/v2").at(host, port, path)
    assert (found and found.name) == name


@pytest.mark.parametrize(
    ("prefix", "upstream", "settings"),
    [
        ("x", "https://api.anthropic.com", ["ANTHROPIC_BASE_URL=B/x"]),
        ("gemini", "https://api.openai.com", ["OPENAI_BASE_URL=B/gemini/v1"]),
        ("gemini", "http://h/v1", ["GOOGLE_GEMINI_BASE_URL=B/gemini"]),
        ("x", "http://h/api/v1/", ["OPENAI_BASE_URL=B/x"]),
        (
            "_",
            "http://h",
            [
                *("OPENAI_BASE_URL=B/v1", "ANTHROPIC_BASE_URL=B", "GOOGLE_GEMINI_BASE_URL=B"),
                *("OLLAMA_HOST=B", "ANTHROPIC_BEDROCK_BASE_URL=B"),
                *("AWS_ENDPOINT_URL_BEDROCK_RUNTIME=B", "CODE_ASSIST_ENDPOINT=B"),
            ],
        ),
        ("ollama", "http://127.0.0.1:11434", ["OLLAMA_HOST=B/ollama"]),
        ("x", "http://127.0.0.1:11434/v1", ["OPENAI_BASE_URL=B/x"]),
        (
            "x",
            "https://bedrock-runtime.eu-west-1.amazonaws.com",
            ["ANTHROPIC_BEDROCK_BASE_URL=B/x", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME=B/x"],
        ),
        ("x", "https://bedrock-runtime.eu-west-1.amazonaws.com/openai/v1", ["OPENAI_BASE_URL=B/x"]),
        ("vertex", "https://aiplatform.googleapis.com", ["GOOGLE_VERTEX_BASE_URL=B/vertex"]),
    ],
)
def test_the_setting_that_a_client_needs(prefix, upstream, settings):
    assert routes(**{prefix: upstream}).all[0].client_settings("B") == settings


def test_only_a_route_that_leads_back_to_itself_is_a_loop():
    listener = Address("0.0.0.0", 8787)
    routes(a="http://localhost:8787/b", b="http://localhost:9").refuse_loops(listener)
    with pytest.raises(InputError, match="route /a: it leads back"):
        routes(a="http://localhost:8787/a").refuse_loops(listener)


def test_a_path_cannot_change_the_host():
    url = below(URL("https://a.example/base/"), "//b.example/%7e/../x", "q=%2F")
    assert (url.host, url.raw_path_qs) == ("a.example", "/base//b.example/%7e/../x?q=%2F")
