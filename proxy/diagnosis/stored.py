"""Read what an exchange's bodies say, at each tap."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from ...integrity.dialects.dialect import Direction
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.registry import find_endpoint
from ...integrity.dialects.transcript import Transcript
from ...integrity.edits import Mark, marks_of
from ...integrity.errors import InputError, Unreadable
from ...integrity.evidence.causes import TapTexts
from ...integrity.evidence.passages import Passage, passages
from ...integrity.scrubbing.sources import Sources
from ..exchange import TAPS, Exchange, TapName
from ..ledger.records import Place, Record

if TYPE_CHECKING:  # SQLAlchemy is slow to import, and an experiment may need no ledger.
    from ..ledger.reader import Reader
BodyAt = Callable[[TapName, Direction], bytes | None]


def tap_texts_of(exchange: Exchange) -> TapTexts:
    def body_at(tap: TapName, direction: Direction) -> bytes | None:
        if direction == "request":
            return exchange.requests[tap].body if tap in exchange.requests else None
        return exchange.replies[tap].capture.body if tap in exchange.replies else None

    return _tap_texts(body_at, exchange.path, exchange.gateway.path, marks_of(exchange.edited))


def stored_tap_texts(reader: "Reader", record: Record) -> TapTexts:
    body_at = partial(stored_body, reader, record)
    return _tap_texts(body_at, record.path, record.notes.far_path, record.edits)


def stored_transcript(
    reader: "Reader", record: Record, tap: TapName, direction: Direction
) -> Transcript:
    """It is empty if the body was not stored, or cannot be read."""
    body, endpoint = stored_body(reader, record, tap, direction), record.endpoint_at(tap)
    with suppress(Unreadable, RecursionError):
        if body and endpoint:
            return endpoint.read(body, direction)
    return Transcript()


def stored_body(
    reader: "Reader", record: Record, tap: TapName, direction: Direction
) -> bytes | None:
    """A stream is given as the reply that it adds up to."""
    stored = record.at(tap, direction)
    parts = stored and (stored.assembled or stored.body)
    return reader.body(parts) if parts else None


def _tap_texts(body_at: BodyAt, path: str, far_path: str | None, marks: Sequence[Mark]) -> TapTexts:
    def texts(tap: TapName, direction: Direction) -> list[Passage] | None:
        body = body_at(tap, direction)
        endpoint = find_endpoint(far_path if far_path and tap == "gateway" else path)
        return None if body is None or not endpoint else _read(body, endpoint, direction)

    requests = {str(tap): found for tap in TAPS if (found := texts(tap, "request")) is not None}
    delivered, given = texts("client", "response"), texts("gateway", "response")
    return TapTexts(requests, marks, given, delivered or [])


def _read(body: bytes, endpoint: Endpoint, direction: Direction) -> list[Passage]:
    try:
        return passages(endpoint.read(body, direction))
    except (Unreadable, RecursionError):
        return [Passage("", body.decode(errors="replace"), by_model=False)]


def sources_of(reader: "Reader", record: Record) -> list[tuple[Place, str | None]]:
    """Return each recorded place with its tool call or file, if the stored request tells that.

    This is worked out when it is read, so that no turn pays for it and no record repeats it.
    """
    places, endpoint = record.notes.sent_on, record.endpoint_at("client")
    if places and endpoint:
        with suppress(InputError):
            sources = Sources(endpoint, reader.body_at(record, "client", "request"))
            return [(place, sources.of(place.pointer, place.line)) for place in places]
    return [(place, None) for place in places]
