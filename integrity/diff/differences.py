"""Walk two values of one shape together, and weigh each place where they differ."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from ..dialects.shape import CODE_ROLES, Noun, Role, Shape
from ..jsontext.node import Path
from ..jsontext.values import Json, as_object, spell
from ..verdicts import Verdict, worst
from .alignment import line_up


class Happening(StrEnum):
    CHANGED = "changed"
    DROPPED = "dropped"
    ADDED = "added"
    MOVED = "moved"
    REORDERED = "reordered"
    CONTRADICTED = "contradicted"
    BROKEN = "broken"
    REPAIRED = "repaired"
    NOT_COMPARED = "not compared"


class Difference(NamedTuple):
    path: Path
    what: Happening
    verdict: Verdict
    role: Role
    noun: str
    before: Json = None
    after: Json = None

    inside: Path = ()
    """If `path` leads to a string that spells JSON, these steps go on from there."""

    @property
    def topic(self) -> tuple[str, str]:
        """A gateway's habit gives many differences with one topic, such as one for each tool."""
        names = [step for step in self.path if isinstance(step, str)]
        is_a_field = self.role in (Role.SETTING, Role.SCHEMA) or not self.noun
        return self.what, names[-1] if names and is_a_field else self.noun


def changed(
    path: Path,
    noun: str,
    before: Json,
    after: Json,
    verdict: Verdict = Verdict.CORRUPTED,
    role: Role = Role.OPAQUE,
) -> Difference:
    return Difference(path, Happening.CHANGED, verdict, role, noun, before, after)


def one_sided(
    what: Happening, path: Path, noun: str, value: Json, verdict: Verdict, role: Role = Role.OPAQUE
) -> Difference:
    """`value` is what was received if it was added, and else what was sent."""
    before, after = (None, value) if what is Happening.ADDED else (value, None)
    return Difference(path, what, verdict, role, noun, before, after)


def not_compared(path: Path, noun: str) -> Difference:
    return Difference(path, Happening.NOT_COMPARED, Verdict.UNVERIFIED, Role.OPAQUE, noun)


class _Cursor(NamedTuple):
    sent: Path = ()
    received: Path = ()
    noun: str = ""

    in_code: bool = False
    """Inside a schema or tool traffic, even a null means something."""

    optional: bool = False
    is_reported: bool = False

    are_reports_due: bool = False
    """Neither side is a stream, so what a reply says about itself should still be there."""

    in_string: bool = False
    """Below this the sent body has a string, so its pointer goes no deeper."""

    inside: Path = ()

    def below(self, shape: Shape, sent: str | int, received: str | int) -> "_Cursor":
        return _Cursor(
            self.sent if self.in_string else (*self.sent, sent),
            self.received if self.in_string else (*self.received, received),
            shape.noun if shape.noun in _WHOLES else self.noun,
            shape.role in CODE_ROLES and shape.items is None,
            self.optional or shape.optional,
            self.is_reported or shape.is_reported,
            self.are_reports_due,
            self.in_string,
            (*self.inside, sent) if self.in_string else (),
        )


_WHOLES = {Noun.REASONING, Noun.SIGNATURE, Noun.BINARY, Noun.ENDING, Noun.ERROR, Noun.SCHEMA}
"""What lies inside one of these is named after it."""

_VERDICT_OF_A_CHANGE = {Role.BOOKKEEPING: Verdict.EQUIVALENT, Role.SETTING: Verdict.ALTERED}


def differences(
    sent: Json, received: Json, shape: Shape, path: Path = (), are_reports_due: bool = False
) -> list[Difference]:
    """Return the differences that are worse than `equivalent`, in the order of the sent body."""
    place = _Cursor(path, path, in_code=shape.role in CODE_ROLES, in_string=bool(path))
    found = _walk(sent, received, shape, place._replace(are_reports_due=are_reports_due))
    return [difference for difference in found if difference.verdict is not Verdict.EQUIVALENT]


def _walk(a: Json, b: Json, shape: Shape, place: _Cursor) -> Iterator[Difference]:
    if a == b or shape.role is Role.BOOKKEEPING:
        return
    if shape.canonical:
        plain_a, plain_b = shape.canonical(a), shape.canonical(b)
        if plain_a == plain_b:
            return
        if type(plain_a) is type(plain_b) and isinstance(plain_a, dict | list):
            place = place._replace(in_string=place.in_string or isinstance(a, str))
            a, b = plain_a, plain_b
    if shape.items and isinstance(a, list) != isinstance(b, list) and a and b:
        place = place._replace(in_string=place.in_string or not isinstance(a, list))
        a, b = _as_list(a, like=b), _as_list(b, like=a)
    shape = shape.of(a if isinstance(a, dict) else b)
    if isinstance(a, dict) and isinstance(b, dict):
        yield from _walk_objects(a, b, shape, place)
    elif isinstance(a, list) and isinstance(b, list):
        yield from _walk_lists(a, b, shape, place)
    elif a is None and not place.in_code:
        yield _alone(Happening.ADDED, b, shape, place)
    elif b is None and not place.in_code:
        yield _alone(Happening.DROPPED, a, shape, place)
    else:
        verdict = _VERDICT_OF_A_CHANGE.get(shape.role, Verdict.CORRUPTED)
        if not place.in_code and a in ("", [], {}) and b in ("", [], {}):
            verdict = Verdict.EQUIVALENT
        noun = shape.noun or place.noun
        yield changed(place.sent, noun, a, b, verdict, shape.role)._replace(inside=place.inside)


def _as_list(value: Json, like: Json) -> list[Json]:
    """APIs take a bare string for a list of one text block, or of one user message."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    first = as_object(like[0])
    if "parts" in first:
        return [{"parts": [{"text": value}]}]
    if "role" in first:
        return [{"role": "user", "content": value}]
    if not first:
        return [value]
    return [{"type": first.get("type") if "text" in first else "text", "text": value}]


def _walk_objects(
    a: dict[str, Json], b: dict[str, Json], shape: Shape, place: _Cursor
) -> Iterator[Difference]:
    keys_a, keys_b = _keys_by_name(a, shape), _keys_by_name(b, shape)
    if shape.ordered:
        before, after = [k for k in keys_a if k in keys_b], [k for k in keys_b if k in keys_a]
        if before != after:
            found = changed(place.sent, shape.noun, before, after, role=shape.role)
            yield found._replace(what=Happening.REORDERED)
    for name, key in keys_a.items():
        if name not in keys_b:
            yield _alone(Happening.DROPPED, a[key], shape.child(key), place.below(shape, key, key))
        elif a[key] != b[keys_b[name]]:
            below = place.below(shape, key, keys_b[name])
            yield from _walk(a[key], b[keys_b[name]], shape.child(key), below)
    for name, key in keys_b.items():
        if name not in keys_a:
            yield _alone(Happening.ADDED, b[key], shape.child(key), place.below(shape, key, key))


def _keys_by_name(members: dict[str, Json], shape: Shape) -> dict[str, str]:
    """If an object spells one key in two ways, neither may hide the other."""
    keys = {shape.canonical_key(key): key for key in members}
    return keys if len(keys) == len(members) else {key: key for key in members}


def _walk_lists(a: list[Json], b: list[Json], shape: Shape, place: _Cursor) -> Iterator[Difference]:
    item = shape.child(0)
    if len(a) == len(b) == 1:
        yield from _walk(a[0], b[0], item, place.below(shape, 0, 0))
        return
    for old, new, was_moved in _lined_up(a, b, item):
        if old is not None and new is not None:
            if was_moved:
                moved = _alone(Happening.DROPPED, a[old], item, place.below(shape, old, new))
                yield moved._replace(what=Happening.MOVED)
            if a[old] != b[new]:
                yield from _walk(a[old], b[new], item, place.below(shape, old, new))
        elif old is not None:
            yield _alone(Happening.DROPPED, a[old], item, place.below(shape, old, old))
        elif new is not None:
            yield _alone(Happening.ADDED, b[new], item, place.below(shape, new, new))


def _lined_up(
    a: list[Json], b: list[Json], item: Shape
) -> Iterator[tuple[int | None, int | None, bool]]:
    """Yield the sent index, the received index, and whether the item moved.

    Markers such as Bedrock's cache points are paired apart from the content, by their position in
    it, so that moving a marker does not make the content look reordered.
    """
    (said_a, marks_a), (said_b, marks_b) = _apart(a, item), _apart(b, item)
    keys_a, keys_b = [_content(a[i], item) for i in said_a], [_content(b[i], item) for i in said_b]
    for old, new, was_moved in line_up(keys_a, keys_b):
        yield None if old is None else said_a[old], None if new is None else said_b[new], was_moved
    yield from ((marks_a.get(at), marks_b.get(at), False) for at in marks_a | marks_b)


def _apart(values: list[Json], item: Shape) -> tuple[list[int], dict[int, int]]:
    """Return the indexes of the content, and of each mark under the number of items before it."""
    said, marks = list[int](), dict[int, int]()
    for index, value in enumerate(values):
        if item.of(value).elsewhere and len(said) not in marks:
            marks[len(said)] = index
        else:
            said.append(index)
    return said, marks


def _content(value: Json, shape: Shape) -> str:
    """Return what an item says, whatever its spelling and settings. Items are lined up by this."""
    if isinstance(value, dict | list):
        return "\0".join(sorted(_leaves(value, shape, keep_settings=shape.role is Role.SETTING)))
    return spell(value)


def _leaves(value: Json, shape: Shape, keep_settings: bool) -> Iterator[str]:
    shape = shape.of(value)
    if shape.role in _VERDICT_OF_A_CHANGE and not keep_settings:
        return
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _leaves(member, shape.child(key), keep_settings)
    elif isinstance(value, list):
        for member in value:
            yield from _leaves(member, shape.child(0), keep_settings)
    elif value not in (None, "", shape.default):
        yield value if isinstance(value, str) else spell(value)


def _alone(what: Happening, value: Json, shape: Shape, place: _Cursor) -> Difference:
    shape = shape.of(value)
    verdict = weight_of(value, shape)
    if place.in_code:
        verdict = Verdict.CORRUPTED
    elif (
        what is Happening.DROPPED
        and place.are_reports_due
        and (place.is_reported or shape.is_reported)
    ):
        verdict = Verdict.ALTERED if _says_anything(value) else Verdict.EQUIVALENT
    elif place.optional:
        verdict = Verdict.EQUIVALENT
    noun = shape.noun or (shape.items.of(value).noun if shape.items else "") or place.noun
    path = place.received if what is Happening.ADDED else place.sent
    return one_sided(what, path, noun, value, verdict, shape.role)._replace(inside=place.inside)


def _says_anything(value: Json) -> bool:
    """A count of zero says no more than no count."""
    if isinstance(value, dict | list):
        return any(map(_says_anything, value.values() if isinstance(value, dict) else value))
    return bool(value)


def weight_of(value: Json, shape: Shape) -> Verdict:
    """Weigh a value that was lost or gained whole, by the worst of what is in it."""
    shape = shape.of(value)
    if value is None or shape.optional or value == shape.default:
        return Verdict.EQUIVALENT
    if shape.role in CODE_ROLES:
        return Verdict.CORRUPTED
    if shape.is_switch:
        return Verdict.ALTERED
    if value == "":
        return Verdict.EQUIVALENT
    if isinstance(value, dict):
        weights = (weight_of(member, shape.child(key)) for key, member in value.items())
        return worst(weights, Verdict.EQUIVALENT)
    if isinstance(value, list):
        return worst((weight_of(member, shape.child(0)) for member in value), Verdict.EQUIVALENT)
    return _VERDICT_OF_A_CHANGE.get(shape.role, Verdict.CORRUPTED)
