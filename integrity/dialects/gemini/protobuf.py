"""Gemini's JSON is protobuf's, which spells one thing in several ways.

A key is camelCase or snake_case, bytes are in either kind of base64, and an enum is its name or its
number. Google's older REST clients send numbers, and ask for them.
"""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cache

from ...jsontext.node import Node
from ...jsontext.values import Json
from .. import shape as sh
from ..shape import Shape

_URL_SAFE = str.maketrans("+/", "-_", "=")


def camel_case(key: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), key) if "_" in key else key


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def field(node: Node, *names: str) -> Node:
    """Find a field by either spelling of its name."""
    return node.field(*names, *map(_snake_case, names))


def record(noun: str = "", /, **fields: Shape) -> Shape:
    return replace(sh.record(noun, **fields), canonical_key=camel_case)


def settings(**fields: Shape) -> Shape:
    return replace(sh.settings(**fields), canonical_key=camel_case)


def _one_base64(value: Json) -> Json:
    return value.translate(_URL_SAFE) if isinstance(value, str) else value


BINARY = replace(sh.BINARY, canonical=_one_base64)
SIGNATURE = replace(sh.SIGNATURE, canonical=_one_base64)


def _enum(*names: str) -> Callable[[Json], str]:
    """The names are those from 1 on. The number 0 means that no value was set.

    Further on, Google AI and Vertex AI give one number different meanings, so it stays a number.
    """
    by_number = {str(number): name for number, name in enumerate(["", *names])}

    def name_of(value: Json) -> str:
        spelled = "" if value is None else str(value).upper()
        return "" if spelled.endswith("_UNSPECIFIED") else by_number.get(spelled, spelled)

    return name_of


finish_reason = _enum("STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER")
block_reason = _enum("SAFETY", "OTHER", "BLOCKLIST", "PROHIBITED_CONTENT")
outcome = _enum("OUTCOME_OK", "OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
language = _enum("PYTHON")
calling_mode = _enum("AUTO", "ANY", "NONE")
schema_type = _enum("STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL")


def schemas_in(schema: Node) -> Iterator[Node]:
    """Yield a schema in OpenAPI's form, and all that stand where it takes another."""
    if schema.exists:
        yield schema
        named = [*schema.field("properties").children(), *schema.field("defs").children()]
        for inner in (*named, schema.field("items"), *field(schema, "anyOf").items()):
            yield from schemas_in(inner)


def with_types_named(schema: Json) -> Json:
    named = deepcopy(schema)
    for one in schemas_in(Node(named)):
        if (kind := one.field("type")).exists and not isinstance(kind.value, list | dict):
            one.value["type"] = schema_type(kind.value)
    return named
