"""One exchange: its path, its changes and its conversation."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from ...integrity.dialects.payloads import read_payload
from ...integrity.dialects.segments import Segment, segments
from ...integrity.dialects.shape import TOOL_TRAFFIC, Role, Shape
from ...integrity.diff.words import word_diff
from ...integrity.edits import Mark
from ...integrity.errors import Unreadable
from ...integrity.jsontext.pointers import pointer
from ...integrity.jsontext.values import Json, as_object
from ...integrity.spans import find_spans
from ...proxy.ledger.reader import Reader
from ...proxy.ledger.records import Record
from ..views.records import digest_of, facts

_MOST_TEXTS = 40
_MOST_CHARS = 6_000
_ROLES = {Role.PROSE, Role.DOCUMENT, *TOOL_TRAFFIC}


class Said(NamedTuple):
    speaker: str
    pointer: str

    runs: list[tuple[str, str, str]]
    """Each a text, a style and a title."""

    chars_left_out: int


def values(reader: Reader, query: Mapping[str, str]) -> dict[str, object]:
    record = reader.find(query.get("id", ""))
    request, reply = (_texts(reader, record, direction) for direction in ("request", "response"))
    return {
        "record": record,
        "facts": facts(record),
        "taps": [tap for tap in record.taps if tap.direction == "request"],
        "hops": {(hop.hop, hop.direction): hop for hop in record.hops},
        "earlier_texts": max(len(request) - _MOST_TEXTS, 0),
        "request": [_said(*text, record.edits) for text in request[-_MOST_TEXTS:]],
        "reply": [_said(*text, ()) for text in reply[:_MOST_TEXTS]],
        "digest_of": digest_of,
        "word_diff": word_diff,
    }


def _texts(reader: Reader, record: Record, direction: str) -> list[tuple[str, Segment]]:
    tap = next(
        (tap for tap in record.taps if tap.direction == direction and tap.tap != "gateway"), None
    )
    endpoint, parts = record.endpoint_at("client"), tap and (tap.assembled or tap.body)
    if not (endpoint and parts):
        return []
    try:
        value = read_payload(reader.body(parts), endpoint.dialect).value
        if direction == "request":
            return sorted(_spoken(value, endpoint.request), key=lambda text: text[0] != "system")
        return [(_kind(s) or "reply", s) for s in segments(value, endpoint.reply, _ROLES)]
    except (Unreadable, RecursionError):
        return []


def _spoken(body: Json, shape: Shape) -> Iterator[tuple[str, Segment]]:
    for segment in segments(body, shape, _ROLES):
        path = segment.path
        turn = as_object(body[path[0]][path[1]]) if len(path) > 2 else {}
        is_system = str(path[:1]).lower().count("system") or path[:1] == ("instructions",)
        yield _kind(segment) or ("system" if is_system else str(turn.get("role", "user"))), segment


def _kind(segment: Segment) -> str | None:
    return None if segment.role is Role.PROSE else segment.role.name.lower().replace("_", " ")


def _said(speaker: str, segment: Segment, marks: Sequence[Mark]) -> Said:
    text, place = segment.text[:_MOST_CHARS], pointer(segment.path)
    styles = [("", "") if segment.role is Role.PROSE else ("span", speaker)] * len(text)
    ranges = [(a, b, "span", f"code: {layer}") for a, b, layer in find_spans(text)] * (
        segment.role is Role.PROSE
    )
    for mark in (mark for mark in marks if mark.pointer == place):
        # An empty replacement is shown by the character after it.
        ranges += [(a, max(b, a + 1), "edit", f"rule: {mark.rule}") for a, b in mark.places]
    for start, end, *style in ranges:
        styles[start:end] = [(style[0], style[1])] * len(styles[start:end])
    runs = [
        ("".join(char for char, _ in run), kind, title)
        for (kind, title), run in groupby(zip(text, styles, strict=True), key=lambda pair: pair[1])
    ]
    return Said(speaker[:40], place, runs, len(segment.text) - len(text))
