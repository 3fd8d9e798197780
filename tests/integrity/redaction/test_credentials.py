import pytest

from hopdiff.integrity.redaction.credentials import safe_label, without_secrets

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
