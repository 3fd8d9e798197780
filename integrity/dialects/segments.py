"""Find the strings of a payload, each with its place and role."""

from collections.abc import Collection
from typing import NamedTuple

from ..jsontext.parser import Members
from ..jsontext.pointers import Path
from ..jsontext.values import Json
from .shape import Role, Shape


class Segment(NamedTuple):
    path: Path
    role: Role
    text: str


def segments(value: Json, shape: Shape, roles: Collection[Role]) -> list[Segment]:
    """Return the segments that have one of `roles`, in the order written. Keys are not segments."""
    found: list[Segment] = []
    _collect(value, shape, tuple(roles), (), False, found)
    return found


def _collect(
    value: Json,
    shape: Shape,
    roles: tuple[Role, ...],
    path: Path,
    signed: bool,
    found: list[Segment],
) -> None:
    if isinstance(value, str):
        role = _SIGNED_ROLES.get(shape.role, shape.role) if signed or shape.signed else shape.role
        if role in roles:
            found.append(Segment(path, role, value))
    elif isinstance(value, dict):
        shape = shape.of(value)
        for key, member in value.pairs if isinstance(value, Members) else value.items():
            _collect(member, shape.child(key), roles, (*path, key), signed or shape.signed, found)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _collect(item, shape.child(index), roles, (*path, index), signed or shape.signed, found)


_SIGNED_ROLES = {Role.PROSE: Role.OPAQUE, Role.TOOL_RESULT: Role.DOCUMENT}
