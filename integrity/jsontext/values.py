"""Parse JSON values for which `==` means that nothing was lost.

Ordinary parsing would hide three kinds of damage: floats round, `0 == False`, and dicts
ignore the order of a schema's properties.

Depth is checked here, once. Whatever these parsers give can be walked by recursion, also by a walk
that opens the JSON in its strings with `parse_if_json`.
"""

import json
import re
from collections import OrderedDict
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

import msgspec

from ..errors import TooDeep, Unreadable

Json = Any

DEEPEST_VALUE = 100
"""Python allows 1,000 frames. A walk may take three for each level of a body and of the JSON in one
of its strings, which leaves 400 to its callers. Real schemas are a fifth as deep."""

_LEVELS_IN_A_STRING = 10
"""Opening a string takes a walk more frames than entering a list does."""

may_spell_json = re.compile(r'[\s\ufeff]*[\[{"]').match


class Number(Decimal):
    """An exact JSON number, which is never equal to a boolean.

    Libraries print one double with more or fewer digits, and those prints are equal.
    """

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, bool):
            return False
        if not isinstance(other, Number):
            return Decimal.__eq__(self, other)
        if Decimal.__eq__(self, other) or (self.is_nan() and other.is_nan()):
            return True
        return float(self) == float(other) and _prints_a_double(self) and _prints_a_double(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return 0 if self.is_nan() else hash(float(self))


def _prints_a_double(number: Decimal) -> bool:
    """Say whether every digit is the nearest double's own. An integer is never taken for one."""
    _, digits, exponent = number.as_tuple()
    return exponent != 0 and Decimal(f"{float(number):.{len(digits)}g}") == Decimal(number)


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
    """Raises `Unreadable`. Of duplicate keys the last is kept, as the APIs do."""
    try:
        may_hold_a_schema = "properties" in text or "\\u00" in text
        value = (_WITH_SCHEMAS if may_hold_a_schema else _PLAIN).decode(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise not_json(error) from None
    except RecursionError:
        raise TooDeep from None
    except InvalidOperation:
        raise Unreadable("a JSON number's exponent is out of range") from None
    if not (_has_few_brackets(text) or _fits(value, DEEPEST_VALUE)):
        raise TooDeep
    return value


def parse_or_none(text: str) -> Json:
    """Parse a body, or a part of one such as an event. What is unreadable gives None."""
    try:
        return parse(text)
    except Unreadable:
        return None


def parse_quickly(text: str | bytes) -> Json:
    """Do what `parse_or_none` does several times faster, with numbers that are not exact."""
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):  # msgspec also refuses a lone surrogate.
        return parse_or_none(text if isinstance(text, str) else text.decode(errors="replace"))
    return value if _has_few_brackets(text) or _fits(value, DEEPEST_VALUE) else None


def parse_if_json(value: Json) -> Json:
    """Return the value that a string spells, as a call's arguments do, or else the value.

    The JSON in that value's own strings counts towards its depth.
    """
    try:
        spelled = parse(value) if isinstance(value, str) else value
    except Unreadable:
        return value
    return spelled if spelled is value or _fits(spelled, DEEPEST_VALUE, True) else value


def parse_at(text: str, start: int, decoder: json.JSONDecoder) -> tuple[Json, int]:
    """Return the value that starts amid other text, and its end. Depth counts as in a string.

    Raises `TooDeep`, and what the decoder raises for broken JSON.
    """
    try:
        value, end = decoder.raw_decode(text, start)
    except RecursionError:
        raise TooDeep from None
    if not _fits(value, DEEPEST_VALUE, True):
        raise TooDeep
    return value, end


def _has_few_brackets(text: str | bytes) -> bool:
    """For a short text, such as an event, counting is quicker than a look at the value."""
    if not 2 * DEEPEST_VALUE < len(text) <= 4_096:
        return len(text) <= 2 * DEEPEST_VALUE
    if isinstance(text, str):
        return text.count("[") + text.count("{") <= DEEPEST_VALUE
    return text.count(b"[") + text.count(b"{") <= DEEPEST_VALUE


def _fits(value: Json, depth: int, opens_strings: bool = False) -> bool:
    """Go down level by level. The cost is by the number of values, however long the texts are."""
    level = [value]
    for depth_left in range(depth, -1, -1):
        below: list[Json] = []
        for item in level:
            if isinstance(item, str):
                inner = opens_strings and may_spell_json(item) and parse_or_none(item)
                if inner and not _fits(inner, depth_left - _LEVELS_IN_A_STRING, True):
                    return False
            elif isinstance(item, (dict, list)):
                if not depth_left:
                    return False
                below += item.values() if isinstance(item, dict) else item
        if not (level := below):
            return True
    return False


def spell(value: Json) -> str:
    """Write compact JSON, with every number exact."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{spell(key)}:{spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    if isinstance(value, Number):
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def without_empty(**fields: Json) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value}


def objects(value: Json) -> list[dict[str, Json]]:
    """Return the objects in what should be a list of them. A payload may hold anything anywhere."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def numbered_objects(value: Json) -> list[tuple[int, dict[str, Json]]]:
    """Do what `objects` does, and give each object's place in the list too."""
    items = enumerate(value) if isinstance(value, list) else ()
    return [(at, item) for at, item in items if isinstance(item, dict)]


def as_object(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


_SURROGATE = re.compile("[\ud800-\udfff]")
"""Libraries written in Rust or C++ refuse half a surrogate pair."""

LINE_BREAKS = "\x85\u2028\u2029"
"""JSON allows these unescaped, but some SDKs cut a stream's line at them."""


def well_formed(text: str) -> str:
    """Put U+FFFD in place of each lone surrogate. Every offset stays as it was."""
    try:
        if not text.isascii():
            text.encode()  # This finds one several times sooner than a search does.
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text
