import json

import pytest

from hopdiff.integrity.redaction import conceal, safe_label, without_secrets

KEY = "sk-" + "a1B2c3" * 5


@pytest.mark.parametrize(
    "name",
    ["api_key", "X-Api-Key", "apiKey", "authorization_token", "token", "client_secret", "headers"],
)
def test_a_field_that_holds_a_credential(name):
    assert without_secrets({name: {"a": 1}}) == {name: "[SECRET]"}


@pytest.mark.parametrize("name", ["max_tokens", "prompt_cache_key", "secretary", "key"])
def test_a_field_that_only_sounds_like_one(name):
    assert without_secrets({name: "x"}) == {name: "x"}


def test_a_key_is_masked_wherever_it_stands():
    assert without_secrets({KEY: [f"\ud83d {KEY}.", 1]}) == {"[SECRET]": ["\ud83d [SECRET].", 1]}


def test_a_label_is_short_and_fit_for_any_database():
    assert safe_label(f"/{KEY}/\0\ud83d") == "/[SECRET]/\ufffd\ufffd"
    assert safe_label("x" * 900) == "x" * 500


@pytest.mark.parametrize(
    ("url", "stored"),
    [
        ("https://bob:hunter2@a.example/sse", "https://bob:[SECRET]@a.example/sse"),
        ("https://a.example/?v=1&api_key=abc&x=2", "https://a.example/?v=1&api_key=[SECRET]&x=2"),
        ("https://a.example/?session-cookie=abc", "https://a.example/?session-cookie=[SECRET]"),
        ("https://a.example:8443/a@b?page=2", "https://a.example:8443/a@b?page=2"),
    ],
)
@pytest.mark.parametrize("field", ["url", "server_url", "fileUri"])
def test_a_login_in_a_url_field_is_not_stored(field, url, stored):
    body = json.dumps({"mcp_servers": [{field: url}]}).encode()
    assert json.loads(conceal(body, [])) == {"mcp_servers": [{field: stored}]}


@pytest.mark.parametrize(
    ("body", "stored"),
    [
        ('{ "a" : "use KEY" , "n": 1.50}', '{ "a" : "use [SECRET]" , "n": 1.50}'),
        ('{"a": "\\u001b[32mKEY\\u001b[0m"}', '{"a": "\\u001b[32m[SECRET]\\u001b[0m"}'),
        ('{"a": "\\u001b[31msk-\\u001b[m' + KEY[3:] + '"}', '{"a": "\\u001b[31m[SECRET]"}'),
        ('{"KEY": 1}', '{"[SECRET]": 1}'),
        ('{"a": "\\u0073' + KEY[1:] + '"}', '{"a": "[SECRET]"}'),
        ('{"headers": {"x": "abc"}}', '{"headers": {"x": "[SECRET]"}}'),
        ('{"password": "abc', '{"password": "[SECRET]'),
        ("data: KEY\n\n", "data: [SECRET]\n\n"),
        ('{"properties": {"password": {"type": "string"}}}', None),
        ('{"a": "the risk-assessment-of-the-whole-thing"}', None),
    ],
)
def test_a_key_is_taken_out_and_every_other_byte_stays(body, stored):
    assert conceal(body.replace("KEY", KEY).encode(), []).decode() == (stored or body)


def test_the_requests_own_key_is_taken_out_whatever_it_looks_like():
    assert conceal(b"\xff my-own-k3y", ["my-own-k3y"]) == b"\xff [SECRET]"


@pytest.mark.parametrize(
    "arguments",
    [
        {"env": {"DEPLOY_TOKEN": "VALUE"}},
        {"authentication": {"type": "plain", "key": "VALUE"}},
        {"domain_secrets": [{"name": "a", "value": "VALUE"}, {"name": "b", "value": "VALUE"}]},
    ],
)
@pytest.mark.parametrize("spell", [dict, json.dumps])
def test_arguments_lose_the_same_keys_as_an_object_and_as_a_string(arguments, spell):
    body = json.dumps({"arguments": spell(arguments)})
    stored = conceal(body.replace("VALUE", "q7Zr2Kd9xLmP0aTvB4nYc8WeH1").encode(), [])
    assert stored.decode() == body.replace("VALUE", "[SECRET]")


def test_ordinary_headers_in_source_are_stored_as_they_are():
    body = json.dumps({"content": 'get(url, **{"headers": {"Accept": "text/html"}})'}).encode()
    assert conceal(body, []) == body
