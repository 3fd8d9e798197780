"""Parse JSON values for which `==` means that nothing was lost.

Ordinary parsing would hide three kinds of damage: floats round, `0 == False`, and dicts
ignore the order of a schema's properties.
"""

import json
from collections import OrderedDict
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

import msgspec

from ..errors import Unreadable

Json = Any


class Number(Decimal):
    """This JSON number is exact, and is never equal to a boolean."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, bool):
            return False
        both_nan = self.is_nan() and isinstance(other, Decimal) and other.is_nan()
        return both_nan or Decimal.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return 0 if self.is_nan() else Decimal.__hash__(self)


def _keep_property_order(members: dict[str, Json]) -> dict[str, Json]:
    if type(members.get("properties")) is dict:
        members["properties"] = OrderedDict(members["properties"])
    return members


_decoder = partial(json.JSONDecoder, parse_int=Number, parse_float=Number, parse_constant=Number)
_PLAIN, _WITH_SCHEMAS = _decoder(), _decoder(object_hook=_keep_property_order)


def decode_text(body: bytes) -> str:
    try:
        return body.decode("utf-8")
    except UnicodeDecodeError as error:
        raise Unreadable(f"not UTF-8 at byte {error.start}") from None


def not_json(error: json.JSONDecodeError) -> Unreadable:
    cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    return Unreadable(f"not JSON at line {error.lineno}, column {error.colno}: {cause}")


def parse(text: str) -> Json:
    """Of duplicate keys the last is kept, as the APIs do."""
    try:
        may_hold_a_schema = "properties" in text or "\\u00" in text
        return (_WITH_SCHEMAS if may_hold_a_schema else _PLAIN).decode(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise not_json(error) from None
    except RecursionError:
        raise Unreadable("JSON nested too deeply") from None
    except InvalidOperation:
        raise Unreadable("a JSON number's exponent is out of range") from None


def parse_if_json(value: Json) -> Json:
    """Return the value that a string spells, as a call's arguments do, or else the value."""
    try:
        return parse(value) if isinstance(value, str) else value
    except Unreadable:
        return value


def parse_quickly(text: str | bytes) -> Json:
    """This is for reading strings, since its numbers are not exact. What is not JSON gives None.

    msgspec is several times quicker than the exact parser, and refuses a lone surrogate.
    """
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        source = text if isinstance(text, str) else text.decode(errors="replace")
        return None if (value := parse_if_json(source)) is source else value


def spell(value: Json) -> str:
    """Write compact JSON, with every number exact."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{spell(key)}:{spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    if isinstance(value, Number):
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def objects(value: Json) -> list[dict[str, Json]]:
    """Return the objects in what should be a list of them. A payload may hold anything anywhere."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def numbered_objects(value: Json) -> list[tuple[int, dict[str, Json]]]:
    """Do what `objects` does, and give each object's place in the list too."""
    items = enumerate(value) if isinstance(value, list) else ()
    return [(at, item) for at, item in items if isinstance(item, dict)]


def as_object(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}
