"""Read what exchanges said: the texts at each tap, and a conversation turn by turn.

A rule's replacement or a stand-in is shown where it stood, as the ledger has it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.transcript import Speaker, StopReason, Transcript
from ...integrity.edits import Mark, marks_of
from ...integrity.errors import InputError, Unreadable
from ...integrity.evidence.causes import TapTexts
from ...integrity.evidence.passages import Passage, passages
from ...integrity.history import HistoryChange, HistoryTurn, RecentTurns
from ...integrity.history_entries import EntryKind, HistoryEntry, entries_of, request_of
from ...integrity.jsontext.pieces import Run, outline
from ...integrity.verdicts import Direction
from ..exchange import TAPS, Exchange
from ..ledger.reader import Reader
from ..ledger.records import Record
from ..vocabulary import TapName

BodyAt = Callable[[TapName, Direction], bytes | None]

_EARLY_STOPS = {
    StopReason.TOKEN_CAP: "The reply hit its limit of tokens, and is not complete.",
    StopReason.FILTERED: "The provider filtered or refused the reply, so it may not be complete.",
}
_MOST_ENTRIES_OF_A_REPLY = 200
_CHARS_OF_A_CALL = 100


class Step(NamedTuple):
    """One exchange of a conversation."""

    record: Record
    change: HistoryChange
    reply: Sequence[HistoryEntry]

    history: Sequence[HistoryEntry] = ()
    """All of a turn's request."""

    @property
    def request(self) -> list[HistoryEntry]:
        """What its request adds at the end of the history."""
        added = [entry for entry in self.change.added if entry.kind is not EntryKind.TOOL]
        return _with_remarks(added, self.history[-len(added) - _MOST_ENTRIES_OF_A_REPLY :])

    @property
    def is_turn(self) -> bool:
        """A call beside the main path, such as one that counts tokens, is none."""
        endpoint = self.record.endpoint_at(_first_tap(self.record))
        return endpoint is not None and endpoint.is_main


class Outlines:
    """Outline a conversation's requests, without parsing again the messages that each repeats."""

    def __init__(self) -> None:
        self._body, self._envelope, self._runs = b"", "", list[Run]()

    def of(self, body: bytes, envelope: str) -> list[Run]:
        runs = self._resumed(body) if envelope == self._envelope else None
        self._body, self._envelope, self._runs = body, envelope, runs or outline(body, envelope)
        return self._runs

    def _resumed(self, body: bytes) -> list[Run] | None:
        """Cut out what the last body's longest list had before its last item, and put it back."""
        known = max(self._runs, key=lambda run: len(run.keys), default=None)
        if not (known and known.keys and body.startswith(self._body[: known.byte_ends[-1]])):
            return None
        start, end = known.byte_starts[0], known.byte_starts[-1]

        def moved(places: Sequence[int]) -> list[int]:
            return [place if place < start else place + end - start for place in places]

        runs = []
        for path, is_list, starts, ends, keys in outline(body[:start] + body[end:], self._envelope):
            starts, ends = moved(starts), moved(ends)
            if (path, is_list) == (known.path, True):
                starts, ends = [*known.byte_starts[:-1], *starts], [*known.byte_ends[:-1], *ends]
                keys = [*known.keys[:-1], *keys]
            elif path == known.path[: len(path)]:  # The list is no longer read as one.
                return None
            runs.append(Run(path, is_list, starts, ends, keys))
        return runs


def steps_of(reader: Reader, oldest_first: Iterable[Record]) -> Iterator[Step]:
    turns, outlines = RecentTurns(), Outlines()

    for record in oldest_first:
        tap, change, whole = _first_tap(record), None, reader.with_its_request(record)
        endpoint, sent = record.endpoint_at(tap), whole.at(tap, "request")
        reply, replied = _read(reader, record, "response")
        history: Sequence[HistoryEntry] = ()
        if endpoint and not endpoint.has_ending:  # What is only counted or embedded was never said.
            change = HistoryChange(())
        elif endpoint and endpoint.is_main and sent and sent.body:
            with suppress(InputError):
                body = reader.body(sent.body)
                runs = outlines.of(body, endpoint.request.envelope)
                request = turns.reader.read(endpoint, body, runs, reader.edits(whole))
                if history := request.entries:
                    change = turns.add(HistoryTurn(record.id, request, reply, _is_cut(record)))
        if record.notes.fetched:  # Its request is an earlier step's, and is shown there.
            change = HistoryChange(())
        change = change or HistoryChange(stored_entries(reader, record, "request"))
        yield Step(record, change, replied, history)


def stored_entries(reader: Reader, record: Record, direction: Direction) -> list[HistoryEntry]:
    """Read the body on the client's side. One that holds no conversation is given as it stands."""
    return _read(reader, record, direction)[1]


def stored_turn(reader: Reader, record: Record) -> HistoryTurn:
    record = reader.with_its_request(record)
    read = partial(stored_transcript, reader, record, _first_tap(record))
    request = request_of(read("request"), reader.edits(record))
    return HistoryTurn(record.id, request, read("response"), _is_cut(record))


def stored_transcript(
    reader: Reader, record: Record, tap: TapName, direction: Direction
) -> Transcript:
    """It is empty if the body was not stored, or cannot be read."""
    body = stored_body(reader, record, tap, direction)
    return _transcript(body, record.endpoint_at(tap), direction) or Transcript()


def stored_body(reader: Reader, record: Record, tap: TapName, direction: Direction) -> bytes | None:
    """A stream is given as the reply that it adds up to."""
    stored = record.at(tap, direction)
    return reader.body(stored.searched) if stored and stored.searched else None


def stored_tap_texts(reader: Reader, record: Record) -> TapTexts:
    body_at = partial(stored_body, reader, record)
    return _tap_texts(body_at, record.endpoint_at, reader.edits(record))


def tap_texts_of(exchange: Exchange) -> TapTexts:
    def body_at(tap: TapName, direction: Direction) -> bytes | None:
        if direction == "request":
            return exchange.requests[tap].body if tap in exchange.requests else None
        return exchange.replies[tap].capture.body if tap in exchange.replies else None

    return _tap_texts(body_at, exchange.endpoint_at, marks_of(exchange.edited))


def _read(
    reader: Reader, record: Record, direction: Direction
) -> tuple[Transcript, list[HistoryEntry]]:
    tap, is_request = _first_tap(record), direction == "request"
    speaker = Speaker.USER if is_request else Speaker.ASSISTANT
    try:
        body = stored_body(reader, record, tap, direction)
        marks = reader.edits(record) if is_request else []
    except InputError as damage:
        reader.damage.add(f"a body of exchange {record.id[:8]} is damaged")
        reason = f"The {direction} cannot be read: {damage}."
        return Transcript(), [HistoryEntry(speaker, EntryKind.MISSING, reason)]
    transcript = _transcript(body, record.endpoint_at(tap), direction) or Transcript()
    entries = entries_of(transcript, marks)
    if body and not (entries or transcript.is_pending):
        has_failed = not is_request and (record.status or 0) >= 400
        kind = EntryKind.ERROR if has_failed else EntryKind.BODY
        entries = [HistoryEntry(speaker, kind, body.decode(errors="replace"))]
    for stop, sentence in _EARLY_STOPS.items():
        if stop in transcript.stop_reasons.values():
            entries.append(HistoryEntry(speaker, EntryKind.STOP, sentence))
    return transcript, _with_remarks(entries, entries)


def _with_remarks(
    entries: Iterable[HistoryEntry], history: Iterable[HistoryEntry]
) -> list[HistoryEntry]:
    """Number the calls that were made together. A result repeats the start of its own."""
    of_calls, of_results = dict[str, str](), dict[str, str]()
    for _, run in groupby(history, key=lambda entry: entry.is_models):
        calls = [entry for entry in run if entry.kind is EntryKind.TOOL_CALL]
        for number, call in enumerate(calls if calls[1:] else (), 1):
            start = " ".join(call.text[: 2 * _CHARS_OF_A_CALL].split())
            start = start[:_CHARS_OF_A_CALL] + "…" * (len(start) > _CHARS_OF_A_CALL)
            of_calls[call.pointer] = place = f"call {number} of {len(calls)}"
            of_results[call.pointer] = f"for {place}" + f" ({start})" * bool(start)
    return [
        entry._replace(remark=of_calls.get(entry.pointer) or of_results.get(entry.answers, ""))
        for entry in entries
    ]


def _tap_texts(
    body_at: BodyAt, endpoint_at: Callable[[TapName], Endpoint | None], marks: Sequence[Mark]
) -> TapTexts:
    def texts(tap: TapName, direction: Direction) -> list[Passage] | None:
        body, endpoint = body_at(tap, direction), endpoint_at(tap)
        if body is None or not endpoint:
            return None
        if transcript := _transcript(body, endpoint, direction):
            return passages(transcript)
        return [Passage("", body.decode(errors="replace"), by_model=False)]

    requests = {str(tap): found for tap in TAPS if (found := texts(tap, "request")) is not None}
    delivered, given = texts("client", "response"), texts("gateway", "response")
    return TapTexts(requests, marks, given, delivered or [])


def _transcript(
    body: bytes | None, endpoint: Endpoint | None, direction: Direction
) -> Transcript | None:
    with suppress(Unreadable):
        return endpoint.read(body, direction) if body and endpoint else None
    return None


def _first_tap(record: Record) -> TapName:
    return record.taps[0].tap if record.taps else "client"


def _is_cut(record: Record) -> bool:
    return bool(record.notes.cut or record.notes.client_left)
