"""Find where a value breaks a JSON Schema that came in a request, and so is not to be trusted.

A schema is first cut down to keywords that only ever narrow what fits. Leaving one of those out
can hide a breach, and cannot make one up. What is left refers to nothing outside itself, and no
keyword of it takes long, so a look at the clock before each one bounds the whole.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

import jsonschema
import msgspec
import re2

from ...integrity.jsontext.node import pointer
from ...integrity.jsontext.values import Json, Number

_MOST_CPU_SECONDS = 0.2
_MOST_DIGITS = 100
_MOST_PATTERN_STEPS = 10_000_000

_HOLD_NAMED_SCHEMAS = {"properties", "$defs", "definitions"}
_HOLD_SCHEMAS = {"items", "prefixItems", "additionalProperties", "propertyNames", "allOf", "anyOf"}
_BOUNDS = set(
    """minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems
    minProperties maxProperties""".split()
)
_KEPT_AS_THEY_ARE = {"enum", "const", "required", "pattern", "uniqueItems", "nullable"}
# What `enum` and `const` hold is not cut down, so nothing may refer to it.
_OWN_REFERENCE = re.compile(r"#(/(?!(enum|const)\b)[^/%]*)*")

_Keyword = Callable[[Any, Json, Json, Json], Any]
_deadline = ContextVar[float]("deadline")
_QUIETLY = re2.Options()
_QUIETLY.log_errors = False


class Breach(NamedTuple):
    keyword: str
    pointer: str


def breach_of(schema: Json, value: Json) -> Breach | None:
    """Return None if the value fits, and also if there is no telling."""
    _deadline.set(time.thread_time() + _MOST_CPU_SECONDS)
    # The library may raise anything at a schema that is not valid.
    with suppress(Exception):
        usable = _cut_down(_plain(schema))
        if error := next(_Validator(usable).iter_errors(_plain(value)), None):
            # This takes far longer than validating, so it waits until it matters.
            jsonschema.Draft202012Validator.check_schema(usable, format_checker=None)
            return Breach(str(error.validator), pointer(tuple(error.absolute_path)))
    return None


def _plain(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, Number):
        return value
    if abs(value.adjusted()) > _MOST_DIGITS:
        raise OverflowError
    return int(value) if value == value.to_integral_value() else float(value)


def _cut_down(schema: Json) -> Json:
    if isinstance(schema, list):
        return list(map(_cut_down, schema))
    if schema is False:  # The library would refuse by it without calling any keyword.
        return {"enum": []}
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Json] = {}
    for key, value in schema.items():
        match "anyOf" if key == "oneOf" else key, value:
            case "additionalProperties", _ if "patternProperties" in schema:
                pass
            case "additionalProperties", False:
                kept[key] = value
            case "type", str() | list():  # Gemini has its types in capitals.
                names = [value] if isinstance(value, str) else value
                kept[key] = sorted({name.lower() for name in names})
            case ("$ref", str()) if _OWN_REFERENCE.fullmatch(value):
                kept[key] = value
            case "multipleOf", int():  # A float's remainder is not exact.
                kept[key] = value
            case _, dict() if key in _HOLD_NAMED_SCHEMAS:
                kept[key] = {name: _cut_down(inner) for name, inner in value.items()}
            case keyword, _ if keyword in _HOLD_SCHEMAS and value is not None:
                kept[keyword] = _cut_down(value)
            case _, int() | float() if key in _BOUNDS:
                kept[key] = value
            case _ if key in _KEPT_AS_THEY_ARE and value is not None:
                kept[key] = value
    # Gemini spells the choices of any type as strings.
    is_no_string = "string" not in kept.get("type", ["string"])
    if is_no_string and any(isinstance(choice, str) for choice in kept.get("enum", ())):
        del kept["enum"]
    return kept


def _pattern(validator: Any, pattern: Json, value: Json, schema: Json) -> Iterator[Exception]:
    """RE2 never backtracks. Engines disagree on what a class such as \\w takes beyond ASCII."""
    if isinstance(value, str) and (value.isascii() or "\\" not in pattern):
        with suppress(re2.error):
            compiled = re2.compile(pattern, _QUIETLY)
            is_quick = compiled.programsize * len(value) < _MOST_PATTERN_STEPS
            if is_quick and not compiled.search(value):
                yield jsonschema.ValidationError("no match")


def _unique_items(validator: Any, is_asked: Json, value: Json, schema: Json) -> Iterator[Exception]:
    """The library's own compares every pair."""
    if is_asked and isinstance(value, list):
        spellings = {msgspec.json.encode(item, order="sorted") for item in value}
        if len(spellings) < len(value):
            yield jsonschema.ValidationError("a repeat")


def _guarded(keyword: _Keyword) -> _Keyword:
    def check(validator: Any, setting: Json, value: Json, schema: Json) -> Any:
        if time.thread_time() > _deadline.get():
            raise TimeoutError
        is_excused = value is None and schema.get("nullable")
        return () if is_excused else keyword(validator, setting, value, schema)

    return check


_KEYWORDS: dict[str, _Keyword] = dict(jsonschema.Draft202012Validator.VALIDATORS)
_KEYWORDS |= {"pattern": _pattern, "uniqueItems": _unique_items}
_Validator = jsonschema.validators.extend(
    jsonschema.Draft202012Validator, {name: _guarded(check) for name, check in _KEYWORDS.items()}
)
