import json
import socket

import pytest

from hopdiff.integrity.jsontext.values import parse
from hopdiff.proxy.checks.schema import breach_of


def keyword(schema, value):
    breach = breach_of(parse(json.dumps(schema)), parse(json.dumps(value)))
    return breach and breach.keyword


@pytest.mark.parametrize(
    ("schema", "fitting", "breaking", "broken"),
    [
        ({"type": "integer"}, 2.0, 2.5, "type"),
        ({"type": "STRING", "nullable": True, "enum": ["a"]}, None, "b", "enum"),
        ({"type": "INTEGER", "enum": ["1"], "minItems": "1"}, 1, "1", "type"),
        ({"$defs": {"n": {"minimum": 1}}, "items": {"$ref": "#/$defs/n"}}, [1], [0], "minimum"),
        ({"oneOf": [{"type": "number"}, {"type": "integer"}]}, 1, "a", "anyOf"),
        ({"properties": {"type": {"const": 1}}}, {"type": 1}, {"type": True}, "const"),
        ({"additionalProperties": False}, {}, {"a": 1}, "additionalProperties"),
        ({"pattern": r"^\w+$"}, "Åre", "a b", "pattern"),
        ({"uniqueItems": True}, [1, True], [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}], "uniqueItems"),
        ({"multipleOf": 0.01, "maximum": 1}, 0.07, 2, "maximum"),
    ],
)
def test_a_breach_is_named_by_its_keyword(schema, fitting, breaking, broken):
    assert (keyword(schema, fitting), keyword(schema, breaking)) == (None, broken)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "dict"},
        {"required": "port"},
        {"required": True},
        {"properties": {"a": {"minimum": 5, "exclusiveMinimum": True}}},
        {"properties": {"a": {"$ref": "#/$defs/missing"}}},
        {"patternProperties": {"a": {}}, "additionalProperties": False},
        {"$ref": "#"},
        "object",
    ],
)
def test_a_schema_that_cannot_be_applied_shows_nothing(schema):
    assert keyword(schema, {"a": 1}) is None


def test_a_reference_is_never_fetched(tmp_path):
    (file := tmp_path / "schema.json").write_text('{"type": "string"}')
    assert keyword({"$ref": file.as_uri()}, 1) is None
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        assert keyword({"$id": url, "$ref": url, "minimum": 2}, 1) == "minimum"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_what_would_take_years_ends():
    assert keyword({"pattern": "^(a+)+$"}, "a" * 100 + "!") == "pattern"
    assert keyword({"patternProperties": {"^(a+)+$": False}}, {"a" * 100 + "!": 1}) is None
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    levels = {f"n{n}": draft | {"anyOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(60)}
    assert keyword({"$defs": levels | {"n60": False}, "$ref": "#/$defs/n0"}, 1) is None
    assert keyword({"uniqueItems": True}, [{"n": n} for n in range(30_000)]) is None
    assert breach_of(parse('{"multipleOf": 7}'), parse("1e999999999")) is None
