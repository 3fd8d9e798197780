"""Compare payloads of different APIs on what both carry: texts, tool calls and tool results."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..dialects.shape import ARGUMENTS, PROSE, TOOL_NAME, TOOL_RESULT, Role, Shape
from ..dialects.transcript import Part, Speaker, Structured, Text, ToolCall, ToolResult, Transcript
from ..jsontext.pointers import Path
from ..jsontext.values import Json, parse_if_json, spell
from ..verdicts import Verdict
from .alignment import pair_up, unmatched
from .differences import Difference, differences

_RESULT_WRAPPERS = frozenset({"output", "result", "content", "response"})
_SEPARATORS = ("", "\n", "\n\n", " ")
_OPPOSITES = {Speaker.USER: Speaker.ASSISTANT, Speaker.ASSISTANT: Speaker.USER}
_NOUNS = {Role.PROSE: "text", Role.TOOL_RESULT: "tool result"}


class _Entry(NamedTuple):
    path: Path
    speaker: Speaker
    shape: Shape
    value: Json

    @property
    def key(self) -> str:
        return self.value if isinstance(self.value, str) else spell(self.value)


def translation_differences(sent: Transcript, received: Transcript) -> list[Difference]:
    a, b = _in_common_order(sent), _in_common_order(received)
    # Some APIs have one place for system text, so a translator may gather it at the front.
    system_first = (
        sorted(side, key=lambda entry: entry.speaker is not Speaker.SYSTEM) for side in (a, b)
    )
    return min(list(_compare(a, b)), list(_compare(*system_first)), key=len) + list(_swaps(a, b))


def _swaps(a: list[_Entry], b: list[_Entry]) -> Iterator[Difference]:
    """Find texts that passed between user and assistant. System text may go to either."""
    said = {(entry.speaker, entry.key) for entry in b if entry.shape is PROSE}
    for entry in a:
        other = _OPPOSITES.get(entry.speaker)
        if (
            entry.shape is PROSE
            and (other, entry.key) in said
            and (entry.speaker, entry.key) not in said
        ):
            yield Difference(
                entry.path, "changed", Verdict.CORRUPTED, Role.OPAQUE, "role", entry.speaker, other
            )


def _in_common_order(transcript: Transcript) -> list[_Entry]:
    """APIs order the parts of a turn differently, so results come first, then texts, then calls."""
    ranks = {Role.TOOL_RESULT: 0, Role.PROSE: 1}
    entries = (entry for speaker, part in transcript.parts() for entry in _entries(speaker, part))
    return [
        entry
        for _, turn in groupby(entries, key=lambda entry: entry.speaker)
        for entry in sorted(turn, key=lambda entry: ranks.get(entry.shape.role, 2))
    ]


def _entries(speaker: Speaker, part: Part) -> Iterator[_Entry]:
    match part:
        case Text(node) if node.text:
            yield _Entry(node.path, speaker, PROSE, node.text)
        case ToolCall(name=name, arguments=arguments):
            if name.value:
                yield _Entry(name.path, Speaker.ASSISTANT, TOOL_NAME, name.value)
            if parsed := parse_if_json(arguments.value):
                yield _Entry(arguments.path, Speaker.ASSISTANT, ARGUMENTS, parsed)
        case ToolResult(content=content):
            for node in (inner.node for inner in content if isinstance(inner, Text | Structured)):
                if (result := _unwrapped(node.value)) not in ("", {}):
                    yield _Entry(node.path, Speaker.USER, TOOL_RESULT, result)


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
    """Drop from both lists each run of `many` that a translator joined into an item of `one`."""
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
    """Return how many items from `start` make up `whole`, or 0."""
    for separator in _SEPARATORS:
        cursor, position = 0, start
        while position < len(indexes):
            piece = (separator if position > start else "") + keys[indexes[position]]
            if not whole.startswith(piece, cursor):
                break
            cursor, position = cursor + len(piece), position + 1
            if cursor == len(whole):
                return position - start
    return 0
