"""Compare payloads of different APIs on what both carry: texts, tool calls and tool results."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..dialects.dialect import Direction
from ..dialects.shape import ARGUMENTS, PROSE, TOOL_NAME, TOOL_RESULT, Role, Shape
from ..jsontext.pointers import Path
from ..jsontext.values import Json, parse_if_json, spell
from ..verdicts import Verdict
from .alignment import pair_up, unmatched
from .differences import Difference, differences

_SPEAKERS = {"developer": "system", "model": "assistant", "tool": "user", "function": "user"}
_SYSTEM_FIELDS = frozenset({"system", "instructions", "systemInstruction"})
_RESULT_WRAPPERS = frozenset({"output", "result", "content", "response"})
_SEPARATORS = ("", "\n", "\n\n", " ")
_NOUNS = {Role.PROSE: "text", Role.TOOL_RESULT: "tool result"}


class _Entry(NamedTuple):
    path: Path
    speaker: str
    shape: Shape
    value: Json

    @property
    def key(self) -> str:
        return self.value if isinstance(self.value, str) else spell(self.value)


def translation_differences(
    sent: Json, received: Json, shapes: Sequence[Shape], direction: Direction
) -> list[Difference]:
    unnamed = "user" if direction == "request" else "assistant"
    a, b = _transcript(sent, shapes[0], unnamed), _transcript(received, shapes[1], unnamed)
    # Some APIs have one place for system text, so a translator may gather it at the front.
    system_first = (sorted(side, key=lambda entry: entry.speaker != "system") for side in (a, b))
    return min(list(_compare(a, b)), list(_compare(*system_first)), key=len) + list(_swaps(a, b))


def _swaps(a: list[_Entry], b: list[_Entry]) -> Iterator[Difference]:
    """Texts that passed between user and assistant. System text may go to either."""
    said = {(entry.speaker, entry.key) for entry in b if entry.shape is PROSE}
    for entry in a:
        other = {"user": "assistant", "assistant": "user"}.get(entry.speaker)
        if (
            entry.shape is PROSE
            and (other, entry.key) in said
            and (entry.speaker, entry.key) not in said
        ):
            yield Difference(
                entry.path, "changed", Verdict.CORRUPTED, Role.OPAQUE, "role", entry.speaker, other
            )


def _transcript(value: Json, shape: Shape, speaker: str) -> list[_Entry]:
    """Within one speaker's turn APIs differ in order, so: results, then texts, then calls."""
    ranks = {Role.TOOL_RESULT: 0, Role.PROSE: 1}
    return [
        entry
        for _, turn in groupby(_entries(value, shape, (), speaker), key=lambda entry: entry.speaker)
        for entry in sorted(turn, key=lambda entry: ranks.get(entry.shape.role, 2))
    ]


def _entries(value: Json, shape: Shape, path: Path, speaker: str) -> Iterator[_Entry]:
    shape = shape.of(value)
    if value is None or value == "":
        return
    if shape is TOOL_NAME:
        yield _Entry(path, "assistant", TOOL_NAME, value)
    elif shape.role is Role.TOOL_CALL and not shape.fields:
        if arguments := parse_if_json(value):
            yield _Entry(path, "assistant", ARGUMENTS, arguments)
    elif shape.role is Role.TOOL_RESULT and not (shape.items and isinstance(value, list)):
        if (result := _unwrapped(value)) not in ("", {}):
            yield _Entry(path, "user", TOOL_RESULT, result)
    elif isinstance(value, str) and shape.role is Role.PROSE:
        yield _Entry(path, speaker, PROSE, value)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _entries(item, shape.child(index), (*path, index), speaker)
    elif isinstance(value, dict):
        if speaker != "system" and isinstance(role := value.get("role"), str):
            speaker = _SPEAKERS.get(role, role)
        keys = {shape.canonical_key(key): key for key in value}
        # The dialect's order of fields, since a body's own order means nothing.
        for name in (name for name in shape.fields if name in keys):
            below = "system" if name in _SYSTEM_FIELDS else speaker
            yield from _entries(value[keys[name]], shape.fields[name], (*path, keys[name]), below)


def _unwrapped(result: Json) -> Json:
    """Gemini takes only an object as a result, so translators parse the text or wrap it."""
    parsed = parse_if_json(result)
    if (
        isinstance(parsed, dict)
        and len(keys := parsed.keys() - {"name"}) == 1
        and keys <= _RESULT_WRAPPERS
    ):
        return _unwrapped(parsed[keys.pop()])
    return parsed if isinstance(parsed, dict | list) or not isinstance(result, str) else result


def _compare(a: list[_Entry], b: list[_Entry]) -> Iterator[Difference]:
    keys_a, keys_b = [entry.key for entry in a], [entry.key for entry in b]
    for gap in unmatched(keys_a, keys_b):
        left, right = _unjoined(list(gap.sent), keys_a, list(gap.received), keys_b)
        right, left = _unjoined(right, keys_b, left, keys_a)
        for i, j in pair_up(left, right, keys_a.__getitem__, keys_b.__getitem__):
            if i is not None and j is not None:
                yield from differences(a[i].value, b[j].value, a[i].shape, a[i].path)
            elif i is not None:
                yield _whole(a[i])._replace(before=a[i].value)
            elif j is not None:
                yield _whole(b[j])._replace(what="added", after=b[j].value)


def _whole(entry: _Entry) -> Difference:
    noun = _NOUNS.get(entry.shape.role, entry.shape.noun)
    return Difference(entry.path, "dropped", Verdict.CORRUPTED, entry.shape.role, noun)


def _unjoined(
    many: list[int], many_keys: Sequence[str], one: list[int], one_keys: Sequence[str]
) -> tuple[list[int], list[int]]:
    """Both lists, without each run of `many` that a translator joined into an item of `one`."""
    left, right, at = list[int](), list[int](), 0
    for index in one:
        for start in range(at, min(at + 50, len(many))):
            if size := _joined_run(one_keys[index], many, many_keys, start):
                left += many[at:start]
                at = start + size
                break
        else:
            right.append(index)
    return left + many[at:], right


def _joined_run(whole: str, indexes: list[int], keys: Sequence[str], start: int) -> int:
    """How many items from `start` make up `whole`, or 0."""
    for separator in _SEPARATORS:
        cursor, position = 0, start
        while position < len(indexes):
            piece = separator * (position > start) + keys[indexes[position]]
            if not whole.startswith(piece, cursor):
                break
            cursor, position = cursor + len(piece), position + 1
            if cursor == len(whole):
                return position - start
    return 0
