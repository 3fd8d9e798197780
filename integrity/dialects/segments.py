"""Find the strings of a payload, each with its place and what its shape says of it."""

from collections.abc import Collection
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from ..jsontext.parser import Members
from ..jsontext.pointers import Path
from ..jsontext.values import Json
from .shape import TOOL_TRAFFIC, Role, Shape


class Form(Enum):
    STRING = auto()

    KEY = auto()
    """This is the key of a field that the shape does not name. Its path is that field's."""

    NUMBER = auto()
    """These are the digits of a number in tool traffic."""


class Within(NamedTuple):
    """This is what the objects around a segment say of it."""

    is_signed: bool = False
    is_models: bool = False
    is_attached: bool = False

    is_unnamed: bool = False
    """It lies in a field that the API's shape does not name."""

    result: Path | None = None
    """This is the path of the tool's result that it is a part of."""


_AT_THE_TOP, _UNNAMED = Within(), Within(is_unnamed=True)


class Segment(NamedTuple):
    path: Path
    role: Role
    text: str
    noun: str
    form: Form
    within: Within

    declared: Role
    """This is its role by its own field, before a signature or an attachment is considered."""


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
    """Return the strings that have one of `roles`."""
    found = all_segments(value, shape)
    return [segment for segment in found if segment.form is Form.STRING and segment.role in roles]


def _collect(value: Json, shape: Shape, path: Path, within: Within, found: list[Segment]) -> None:
    shape = shape.of(value)
    if shape.signed or shape.by_model:
        within = within._replace(is_signed=within.is_signed or shape.signed, is_models=True)
    if within.result is None and (shape.role is Role.TOOL_RESULT or shape.noun == "tool result"):
        within = within._replace(result=path)
    if isinstance(value, str):
        role = _role(shape.role, within)
        found.append(Segment(path, role, value, shape.noun, Form.STRING, within, shape.role))
    elif isinstance(value, dict):
        for key, member in value.pairs if isinstance(value, Members) else value.items():
            below, inner = (*path, key), within
            if not shape.names(key):
                inner = within if within.is_unnamed else within._replace(is_unnamed=True)
                found.append(
                    Segment(below, shape.role, key, shape.noun, Form.KEY, inner, shape.role)
                )
            _collect(member, shape.child(key), below, inner, found)
    elif isinstance(value, list):
        attached = shape.find_attached(value) if shape.find_attached else ()
        for index, item in enumerate(value):
            inner = within._replace(is_attached=True) if index in attached else within
            _collect(item, shape.child(index), (*path, index), inner, found)
    elif isinstance(value, Decimal) and shape.role in TOOL_TRAFFIC:
        found.append(
            Segment(path, shape.role, str(value), shape.noun, Form.NUMBER, within, shape.role)
        )


def _role(declared: Role, within: Within) -> Role:
    if within.is_signed:
        return _SIGNED_ROLES.get(declared, declared)
    return Role.DOCUMENT if within.is_attached and declared is Role.PROSE else declared


_SIGNED_ROLES = {Role.PROSE: Role.OPAQUE, Role.TOOL_RESULT: Role.DOCUMENT}
