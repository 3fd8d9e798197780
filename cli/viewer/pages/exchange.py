"""One exchange, and its stored bodies."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ....integrity.dialects.transcript import Speaker
from ....integrity.errors import InputError
from ....integrity.history_entries import EntryKind, HistoryEntry
from ....integrity.jsontext.node import Node, pointer
from ....integrity.jsontext.values import parse_if_json
from ....integrity.rules.ranges import Range
from ....integrity.rules.rule import Rule
from ....integrity.verdicts import Direction
from ....proxy.diagnosis.hidden_keys import KeyFate, keys_note, secrets_in
from ....proxy.diagnosis.stored import stored_entries
from ....proxy.ledger.reader import Reader
from ....proxy.ledger.records import Place, Record
from ....proxy.wording import some
from ...views.records import sent_on_count, sent_on_lines
from ..blocks import Block, block_of, blocks_of, runs_of, secret_markings, snippet_at, snippet_of
from ..diagram import stations_of
from .query import Query, Values, places_asked_for

_ITEMS_IN_A_FOLD = 100
"""A browser lays out only the folds that are open."""

_CHARS_BESIDE_A_MATCH = 200


class _SentLine(NamedTuple):
    """The stored string in which a match was sent on, with the match and its line."""

    text: str
    match: Range
    line: Range


def exchange_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    record, sought = reader.find(query.get("id", "")), places_asked_for(query, rules)
    place = _place_asked_for(record, query)
    sought = None if place else sought
    request = blocks_of(stored_entries(reader, record, "request"), record, "request", sought)
    reply = blocks_of(stored_entries(reader, record, "response"), record, "response", sought)
    if sent_line := place and _sent_line(reader, record, place):
        request = [_with_line(block, record, place, sent_line) for block in request]
    if "key" in query:
        request = [_with_keys_as_hits(block, record) for block in request]
    tools = [block for block in request if block.entry.kind is EntryKind.TOOL]
    sent = request[len(tools) :]
    answers = [at for at, block in enumerate(sent) if block.entry.speaker is Speaker.ASSISTANT]
    newest = answers[-1] + 1 if answers else 0
    hits = [block for block in request + reply if block.first_hit]
    # A hit may be in a setting, or only in what a gateway made of the body.
    elsewhere = snippet_of(reader, record, sought) if sought and not hits else None
    if place and sent_line and not hits:
        elsewhere = snippet_at(
            record, record.taps[0], place.pointer, sent_line.text, sent_line.line
        )
    places = reader.sources_of(record)
    return {
        "record": record,
        "stations": stations_of(record),
        "sent_on_count": sent_on_count(record),
        "sent_on": sent_on_lines(record, places),
        "places": [place for place, _ in places],
        "place": place,
        "keys_note": keys_note(record),
        "folds": [*_folds(tools, "tool definition"), *_folds(sent[:newest], "earlier item")],
        "newest": sent[newest:] + reply,
        "last_hit": hits[-1] if hits else None,
        "hit_elsewhere": elsewhere,
    }


def body_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    record, tap, direction = _body_asked_for(reader, query)
    body = reader.body_at(record, tap, direction)
    text, is_another = (
        body.decode(errors="backslashreplace"),
        tap == "gateway" != record.taps[0].tap,
    )
    runs = runs_of(text, secret_markings(text, record, direction, None if is_another else ""))
    return {"record": record, "tap": tap, "direction": direction, "runs": runs, "size": len(body)}


def stored_file(reader: Reader, query: Query) -> tuple[str, bytes]:
    """Return a file's name, and the stored bytes."""
    record, tap, direction = _body_asked_for(reader, query)
    body = reader.body_at(record, tap, direction)
    name = "".join(filter(str.isalnum, ascii(record.id)))[:8]  # It goes into a header.
    return f"{name}-{direction}-{tap}.{'json' if body[:1] == b'{' else 'txt'}", body


def _body_asked_for(reader: Reader, query: Query) -> tuple[Record, str, Direction]:
    record = reader.find(query.get("id", ""))
    tap = query.get("tap") or (record.taps[0].tap if record.taps else "client")
    return record, tap, "response" if query.get("direction") == "response" else "request"


def _folds(blocks: list[Block], noun: str) -> list[tuple[str, list[Block]]]:
    if len(blocks) <= _ITEMS_IN_A_FOLD:
        return [(some(len(blocks), noun), blocks)] if blocks else []
    folds = {
        at: blocks[at : at + _ITEMS_IN_A_FOLD] for at in range(0, len(blocks), _ITEMS_IN_A_FOLD)
    }
    return [(f"{noun}s {at + 1:,} to {at + len(fold):,}", fold) for at, fold in folds.items()]


def _place_asked_for(record: Record, query: Query) -> Place | None:
    """Without a pointer it is the rule's newest, since the others were sent before too."""
    own = [place for place in record.places_sent_on if place.rule == query.get("rule")]
    return max(reversed(own), key=lambda place: place.pointer == query.get("at"), default=None)


def _sent_line(reader: Reader, record: Record, place: Place) -> _SentLine | None:
    with suppress(InputError):
        body = parse_if_json(reader.body_at(record, "client", "request").decode(errors="replace"))
        for text in (
            one.text for one in Node(body).strings() if pointer(one.path) == place.pointer
        ):
            # An older record has only the line's number.
            before = text.split("\n", place.line - 1)[:-1]
            start, end = place.chars or (sum(map(len, before)) + len(before),) * 2
            first, last = _line_around(text, start, end)
            return _SentLine(text, (start, end), (first, last)) if first < last else None
    return None


def _with_keys_as_hits(block: Block, record: Record) -> Block:
    entry, unsent = block.entry, (KeyFate.WORD, KeyFate.KEPT_BACK)
    found = secrets_in(entry.text, record, "request", entry.pointer)
    keys = [(start, end) for start, end, fate in found if fate not in unsent]
    return block_of(entry, record, "request", keys) if keys else block


def _with_line(block: Block, record: Record, place: Place, sent: _SentLine) -> Block:
    entry = block.entry
    if f"{place.pointer}/".startswith(f"{entry.pointer}/") and (line := _line_in(entry, sent)):
        return block_of(entry, record, "request", [line])
    return block


def _line_in(entry: HistoryEntry, sent: _SentLine) -> Range | None:
    """A call's arguments are JSON in one string, and are shown spelled out."""
    if (at := entry.text.find(sent.text)) >= 0:
        return at + sent.line[0], at + sent.line[1]
    match = sent.text[slice(*sent.match)]
    if not match or sent.text.count(match) > 1 or (at := entry.text.find(match)) < 0:
        return None
    return _line_around(entry.text, at, at + len(match))


def _line_around(text: str, start: int, end: int) -> Range:
    first = max(text.rfind("\n", 0, start) + 1, start - _CHARS_BESIDE_A_MATCH)
    return first, min(f"{text}\n".find("\n", end), end + _CHARS_BESIDE_A_MATCH)
