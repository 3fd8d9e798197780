"""Show one exchange: its path, its changes and its conversation."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from ...integrity.dialects.dialect import Direction
from ...integrity.dialects.transcript import (
    Aside,
    Document,
    Part,
    Speaker,
    Text,
    ToolCall,
    ToolResult,
)
from ...integrity.diff.words import word_diff
from ...integrity.edits import Mark
from ...integrity.errors import Unreadable
from ...integrity.jsontext.node import Node
from ...integrity.jsontext.pointers import pointer
from ...integrity.rules.rule import Rule
from ...integrity.spans import find_spans
from ...proxy.diagnosis.sent_on import sources_of
from ...proxy.ledger.reader import Reader
from ...proxy.ledger.records import Record
from ..views.records import SENT_ON_MEANS, digest_of, facts, sent_on_lines

_MOST_TEXTS = 40
_MOST_CHARS = 6_000
_KINDS = {ToolCall: "tool call", ToolResult: "tool result", Document: "document", Aside: "note"}


class _Text(NamedTuple):
    heading: str
    is_prose: bool
    string: Node


class Said(NamedTuple):
    speaker: str
    pointer: str

    runs: list[tuple[str, str, str]]
    """Each run is a text, a style and a title."""

    chars_left_out: int


def values(reader: Reader, query: Mapping[str, str], rules: Sequence[Rule]) -> dict[str, object]:
    record = reader.find(query.get("id", ""))
    request, reply = _texts(reader, record, "request"), _texts(reader, record, "response")
    return {
        "record": record,
        "facts": facts(record),
        "sent_on": sent_on_lines(record, sources_of(reader, record)),
        "sent_on_means": SENT_ON_MEANS,
        "taps": [tap for tap in record.taps if tap.direction == "request"],
        "hops": {(hop.hop, hop.direction): hop for hop in record.hops},
        "earlier_texts": max(len(request) - _MOST_TEXTS, 0),
        "request": [_said(text, record.edits) for text in request[-_MOST_TEXTS:]],
        "reply": [_said(text, ()) for text in reply[:_MOST_TEXTS]],
        "digest_of": digest_of,
        "word_diff": word_diff,
    }


def _texts(reader: Reader, record: Record, direction: Direction) -> list[_Text]:
    tap = next(
        (tap for tap in record.taps if tap.direction == direction and tap.tap != "gateway"), None
    )
    endpoint, parts = record.endpoint_at("client"), tap and (tap.assembled or tap.body)
    if not (endpoint and parts):
        return []
    try:
        transcript = endpoint.read(reader.body(parts), direction)
        texts = [
            _Text(_heading(speaker, part, direction), isinstance(part, Text), string)
            for speaker, part in transcript.parts()
            for string in part.said()
        ]
    except (Unreadable, RecursionError):
        return []
    return sorted(texts, key=lambda text: text.heading != Speaker.SYSTEM)


def _heading(speaker: Speaker, part: Part, direction: Direction) -> str:
    return _KINDS.get(type(part)) or ("reply" if direction == "response" else speaker.value)


def _said(shown: _Text, marks: Sequence[Mark]) -> Said:
    heading, is_prose, string = shown
    text, place = string.text[:_MOST_CHARS], pointer(string.path)
    styles = [("", "") if is_prose else ("span", heading)] * len(text)
    spans = find_spans(text) if is_prose else []
    ranges = [(start, end, "span", f"code: {layer}") for start, end, layer in spans]
    for mark in (mark for mark in marks if mark.pointer == place):
        # An empty replacement is shown by the character after it.
        ranges += [(a, max(b, a + 1), "edit", f"rule: {mark.rule}") for a, b in mark.places]
    for start, end, *style in ranges:
        styles[start:end] = [(style[0], style[1])] * len(styles[start:end])
    runs = [
        ("".join(char for char, _ in run), kind, title)
        for (kind, title), run in groupby(zip(text, styles, strict=True), key=lambda pair: pair[1])
    ]
    return Said(heading, place, runs, len(string.text) - len(text))
