"""The language in which a dialect describes its payloads, and the walk that finds their strings.

One description serves the scrubber, which asks where prose is, and the comparison, which asks
how much a difference matters. A field that no shape names is never prose.
"""

from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from ..jsontext.node import Path
from ..jsontext.parser import Members
from ..jsontext.values import Json, parse_if_json


class Role(Enum):
    # Enum's own hash is written in Python, and roles are looked up often.
    __hash__ = object.__hash__

    PROSE = auto()
    """System text and the text of messages, which rules edit outside code."""

    TOOL_CALL = auto()
    TOOL_RESULT = auto()

    DOCUMENT = auto()
    """Attached text. Rules look at it and never edit it."""

    SCHEMA = auto()

    OPAQUE = auto()
    """All other content: ids, names, reasoning, signatures, binary data and the ending."""

    SETTING = auto()
    """A difference here is `altered`."""

    BOOKKEEPING = auto()
    """A difference here is `equivalent`."""


TOOL_TRAFFIC = frozenset({Role.TOOL_CALL, Role.TOOL_RESULT})
CODE_ROLES = TOOL_TRAFFIC | {Role.SCHEMA}


class Noun(StrEnum):
    """The nouns that decide how a value is treated. Any other is only shown, and is a string."""

    MESSAGE = "message"
    TEXT_BLOCK = "text block"
    PART = "part"
    NOTE = "note"
    ROLE = "role"
    CITATION = "citation"
    MEDIA_TYPE = "media type"
    BINARY = "binary data"
    REASONING = "reasoning"
    SIGNATURE = "signature"
    SUMMARY = "summary"
    SCHEMA = "schema"
    TOOL_NAME = "tool name"
    ARGUMENTS = "arguments"
    CALL_ID = "call id"
    CALL_ANSWERED = "call answered"
    MODEL = "model"
    ENDING = "ending"
    ERROR = "error"
    SNAPSHOT = "snapshot"
    REFERENCE = "reference"


@dataclass(frozen=True, eq=False)
class Shape:
    role: Role
    """A scalar here has this role, and so has everything below that no other field describes."""

    noun: str = ""
    """What a person calls this, as in "message dropped"."""

    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    other_fields: "Shape | None" = None
    items: "Shape | None" = None

    choose: Callable[[dict[str, Json]], "Shape"] | None = None
    """Picks the real shape of an object, by its `type` for example."""

    default: Json = None
    """Every server that speaks the API takes an absent field for this value."""

    is_switch: bool = False
    """Being there turns something on, even as an empty object."""

    optional: bool = False
    """Adding or dropping this is bookkeeping, but changing it is not."""

    is_reported: bool = False
    """Dropping this is bookkeeping only if one of the two replies is a stream."""

    is_address: bool = False
    """Says which model, project or version a request is for. A translator must fill it in."""

    elsewhere: Callable[[Json], tuple[str, Json]] | None = None
    """Gives the name and the value that this setting has in other APIs."""

    envelope: str = ""
    """A body of this shape only wraps the real one, which is under this key."""

    ordered: bool = False
    """The order of this object's keys reaches the model."""

    signed: bool = False
    """A signature covers the prose below, so no rule may edit it."""

    by_model: bool = False

    find_attached: Callable[[list[Json]], Container[int]] | None = None
    """Finds the items of a list that a client has spelled as prose, and that are files."""

    canonical: Callable[[Json], Json] | None = None
    """Maps every spelling of one value to the same thing."""

    canonical_key: Callable[[str], str] = str

    def of(self, value: Json) -> "Shape":
        return self.choose(value).of(value) if self.choose and isinstance(value, dict) else self

    def names(self, key: str) -> bool:
        return self.canonical_key(key) in self.fields

    def child(self, step: str | int) -> "Shape":
        if isinstance(step, int):
            return self.items or self
        return self.fields.get(self.canonical_key(step)) or self.other_fields or _PLAIN[self.role]

    def at(self, path: Path) -> "Shape":
        shape = self
        for step in path:
            shape = shape.child(step)
        return shape


_PLAIN = {role: Shape(role) for role in Role}

OPAQUE = _PLAIN[Role.OPAQUE]
SETTING = _PLAIN[Role.SETTING]
BOOKKEEPING = _PLAIN[Role.BOOKKEEPING]
DOCUMENT = _PLAIN[Role.DOCUMENT]
TOOL_CALL = _PLAIN[Role.TOOL_CALL]
TOOL_RESULT = _PLAIN[Role.TOOL_RESULT]
PROSE = Shape(Role.PROSE, other_fields=OPAQUE)

ARGUMENTS = Shape(Role.TOOL_CALL, Noun.ARGUMENTS, canonical=parse_if_json)
TOOL_NAME = Shape(Role.OPAQUE, Noun.TOOL_NAME)
REASONING = Shape(Role.OPAQUE, Noun.REASONING)
SUMMARY = Shape(Role.OPAQUE, Noun.SUMMARY)
"""The provider wrote this in place of the turns that it compacted."""

SIGNATURE = Shape(Role.OPAQUE, Noun.SIGNATURE)
BINARY = Shape(Role.OPAQUE, Noun.BINARY)
ENDING = Shape(Role.OPAQUE, Noun.ENDING)
REFERENCE = Shape(Role.OPAQUE, Noun.REFERENCE)
"""Names something that the server stores, such as an earlier reply, a file or a container."""

MODEL = Shape(Role.SETTING, Noun.MODEL, is_address=True)
ADDRESS = Shape(Role.SETTING, is_address=True)
SWITCH = Shape(Role.SETTING, is_switch=True)
ERROR = Shape(Role.SETTING, Noun.ERROR)
OPTIONAL = Shape(Role.SETTING, optional=True)
"""Servers and clients differ in whether they write this at all."""

REPORTED = Shape(Role.SETTING, optional=True, is_reported=True)
"""A reply says this about itself, such as its token usage. Only a stream may leave it out."""


def _json_schema() -> Shape:
    keywords: dict[str, Shape] = {}
    schema = Shape(Role.SCHEMA, Noun.SCHEMA, fields=keywords)
    by_name = Shape(Role.SCHEMA, Noun.SCHEMA, other_fields=schema)
    holding_schemas = """items prefixItems additionalItems additionalProperties unevaluatedItems
        unevaluatedProperties propertyNames contains anyOf any_of oneOf allOf not if then else"""
    keywords |= dict.fromkeys(holding_schemas.split(), schema)
    keywords |= dict.fromkeys(["$defs", "definitions", "patternProperties"], by_name)
    keywords["dependentSchemas"] = by_name
    keywords["properties"] = replace(by_name, ordered=True)
    return schema


SCHEMA = _json_schema()


def record(noun: str = "", /, **fields: Shape) -> Shape:
    """Describe an object of content. A field that is not named counts as a setting."""
    return Shape(Role.OPAQUE, noun, fields, other_fields=SETTING)


def all_content(noun: str = "", /, **fields: Shape) -> Shape:
    """Describe an object in which every field is content, named here or not."""
    return Shape(Role.OPAQUE, noun, fields)


def any_block(noun: str = "block", /, **fields: Shape) -> Shape:
    return all_content(noun, cache_control=SETTING, **fields)


def settings(**fields: Shape) -> Shape:
    return Shape(Role.SETTING, fields=fields)


def extend(shape: Shape, **fields: Shape) -> Shape:
    return replace(shape, fields={**shape.fields, **fields})


def many(item: Shape, text: Role = Role.OPAQUE) -> Shape:
    """Describe a list.

    APIs also take one bare item, or a string with the role `text`, in its place.
    """
    return Shape(text, items=item, choose=lambda _: item)


def chosen(choose: Callable[[dict[str, Json]], Shape], text: Role = Role.OPAQUE) -> Shape:
    return Shape(text, choose=choose)


def tagged(key: str, variants: Mapping[str, Shape], otherwise: Shape) -> Shape:
    """Describe an object whose shape depends on the string in its field `key`.

    The variant named "" is for an object without that field.
    """
    return chosen(lambda value: variants.get(str(value.get(key) or ""), otherwise))


def by_speaker(message: Shape, role: str, is_signed: Callable[[dict[str, Json]], bool]) -> Shape:
    """Describe a message that the model wrote, and may have signed, if it has this `role`."""
    models, signed = replace(message, by_model=True), replace(message, signed=True)
    return chosen(
        lambda m: message if m.get("role") != role else signed if is_signed(m) else models
    )


def text_blocks(text: Shape, **fields: Shape) -> dict[str, Shape]:
    """Describe a block of text by each of its types. Lenient servers take those of any API."""
    typed = {
        kind: record(Noun.TEXT_BLOCK, type=constant(kind), text=text, **fields)
        for kind in ("text", "input_text", "output_text")
    }
    return typed | {"": any_block(text=text)}


def setting(default: Json) -> Shape:
    return Shape(Role.SETTING, default=default)


def constant(default: Json) -> Shape:
    return Shape(Role.OPAQUE, default=default)


class JsonKind(Enum):
    STRING = auto()

    KEY = auto()
    """The key of a field that the shape does not name. Its path is that field's."""

    NUMBER = auto()
    """The digits of a number in tool traffic."""


class Within(NamedTuple):
    """What the objects around a segment say of it."""

    is_signed: bool = False
    is_models: bool = False
    is_attached: bool = False
    is_unnamed: bool = False


_AT_THE_TOP, _UNNAMED = Within(), Within(is_unnamed=True)


class Segment(NamedTuple):
    path: Path
    role: Role
    text: str
    noun: str
    form: JsonKind
    within: Within

    declared: Role
    """Its role by its own field, before a signature or an attachment is considered."""


def all_segments(value: Json, shape: Shape, path: Path = ()) -> list[Segment]:
    """Return the segments in the order written. `value` stands at `path` in a body of `shape`."""
    found: list[Segment] = []
    within = _AT_THE_TOP
    for step in path:
        within = _UNNAMED if isinstance(step, str) and not shape.names(step) else within
        shape = shape.child(step)
    _collect(value, shape, path, within, found)
    return found


def segments(value: Json, shape: Shape, roles: Collection[Role]) -> list[Segment]:
    found = all_segments(value, shape)
    return [one for one in found if one.form is JsonKind.STRING and one.role in roles]


def _collect(value: Json, shape: Shape, path: Path, within: Within, found: list[Segment]) -> None:
    shape = shape.of(value)
    if shape.signed or shape.by_model:
        within = within._replace(is_signed=within.is_signed or shape.signed, is_models=True)
    if isinstance(value, str):
        role = _role(shape.role, within)
        found.append(Segment(path, role, value, shape.noun, JsonKind.STRING, within, shape.role))
    elif isinstance(value, dict):
        for key, member in value.pairs if isinstance(value, Members) else value.items():
            below, inner = (*path, key), within
            if not shape.names(key):
                inner = within if within.is_unnamed else within._replace(is_unnamed=True)
                found.append(
                    Segment(below, shape.role, key, shape.noun, JsonKind.KEY, inner, shape.role)
                )
            _collect(member, shape.child(key), below, inner, found)
    elif isinstance(value, list):
        attached = shape.find_attached(value) if shape.find_attached else ()
        for index, item in enumerate(value):
            inner = within._replace(is_attached=True) if index in attached else within
            _collect(item, shape.child(index), (*path, index), inner, found)
    elif isinstance(value, Decimal) and shape.role in TOOL_TRAFFIC:
        found.append(
            Segment(path, shape.role, str(value), shape.noun, JsonKind.NUMBER, within, shape.role)
        )


def _role(declared: Role, within: Within) -> Role:
    if within.is_signed:
        return _SIGNED_ROLES.get(declared, declared)
    return Role.DOCUMENT if within.is_attached and declared is Role.PROSE else declared


_SIGNED_ROLES = {Role.PROSE: Role.OPAQUE, Role.TOOL_RESULT: Role.DOCUMENT}
