"""Read the bodies of an endpoint, which is a path whose requests carry prompt text.

A body is one JSON value or a stream. One API holds JSON in a string of base64. To the rest of
hopdiff that is one more content coding: rules, verdicts and the ledger see the inner JSON in the
place of its string, and every other byte stays as it was spelled.
"""

import base64
import codecs
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import TooDeep, Unreadable
from ..jsontext.node import Node, Path, pointer
from ..jsontext.parser import Members, offset_of, parse_located
from ..jsontext.pieces import Run, with_value
from ..jsontext.values import (
    LINE_BREAKS,
    Json,
    as_object,
    decode_text,
    parse,
    parse_if_json,
    parse_quickly,
)
from ..verdicts import Direction
from .dialect import Dialect
from .framing import DONE, UNNAMED, Event, Framer, JsonLines, Spelling, framing_for
from .reading import read_by_shape
from .shape import Shape
from .streams import KEEP_ALIVES, Assembly
from .transcript import Transcript

_OPENS_AS_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")
_AFTER_A_KEY = re.compile(r"\s*:\s*")
_read_value = json.JSONDecoder(parse_int=str).raw_decode


@dataclass(frozen=True, eq=False)
class Endpoint:
    dialect: Dialect
    request: Shape
    reply: Shape

    is_main: bool
    """The main path takes a conversation, and answers with the API's usual reply."""

    has_ending: bool
    """True if its reply says when it is complete, so that a cut can be seen."""

    is_restored: bool = True
    """False where a reply has no text of the conversation, as with embeddings."""

    packed_at: Path = ()

    @classmethod
    def main(cls, dialect: Dialect) -> "Endpoint":
        return cls(dialect, dialect.request, dialect.reply, is_main=True, has_ending=True)

    def unpacked(self, request: bytes) -> bytes:
        """Return a request as rules and verdicts read it. Raises `Unreadable`."""
        if not (parts := self.packed_at and _around(request, self.packed_at)):
            return request
        before, literal, after = parts
        try:
            inner = base64.b64decode(parse(literal.decode()), validate=True)
            parse_located(decode_text(inner))
        except (TypeError, ValueError):
            raise Unreadable(f"not JSON in base64 at {pointer(self.packed_at)}") from None
        return before + inner + after

    def packed(self, request: bytes) -> bytes:
        if not (parts := self.packed_at and _around(request, self.packed_at)):
            return request
        before, inner, after = parts
        return b'%b"%b"%b' % (before, base64.b64encode(inner), after)

    def shape(self, direction: Direction) -> Shape:
        return self.request if direction == "request" else self.reply

    def transcript(self, value: Json, direction: Direction) -> Transcript:
        if direction == "response":
            return self.dialect.read_reply(Node(value))
        if self.request is self.dialect.request:
            return self.dialect.read_request(Node(value))
        return read_by_shape(Node(value), self.request)

    def read_piece(self, body: bytes, run: Run, index: int) -> Transcript:
        """Read one piece of a request, as if it were the only one. Its numbers are not exact."""
        piece = parse_quickly(run.piece(body, index))
        dialect = self.dialect
        is_a_message = run.is_list and run.path == dialect.history_path
        if is_a_message and dialect.read_message and self.request is dialect.request:
            return Transcript([dialect.read_message(Node(piece, (*run.path, 0)))])
        alone = with_value({}, run.path, [piece] if run.is_list else piece)
        return self.transcript(alone, "request")

    def read(self, body: bytes, direction: Direction) -> Transcript:
        """Raises `Unreadable`."""
        return self.transcript(read_payload(body, self.dialect).value, direction)


class Decoded(NamedTuple):
    payloads: list[dict[str, Json]]
    """The object in each event. One with no `type` takes its event's name for one."""

    unreadable: list[str]
    spellings: set[Spelling]


class ForeignStream(Unreadable):
    """A stream has none of its API's events, so nothing says what it adds up to."""

    def __init__(
        self, dialect: Dialect, framer: Framer, events: list[Event], has_terminal_event: bool
    ) -> None:
        super().__init__(f"a stream with no event of {dialect.name}")
        self._framer, self._events = framer, events
        # In the API's own framing a client waits for the API's terminal event. In any other,
        # nothing says where the stream should end, and only half an event shows a cut.
        is_awaited = type(framer) in dialect.framings and not dialect.shares_its_path
        self.looks_cut = not has_terminal_event if is_awaited else framer.is_unfinished

    def has_the_events_of(self, other: bytes) -> bool:
        """Say whether another body is this stream, with its JSON spelled in any way."""
        framer = type(self._framer)()
        ours, theirs = (
            [(name, parse_if_json(data)) for name, data in events]
            for events in (self._events, [*framer.feed(other), *framer.close()])
        )
        return ours == theirs and framer.is_unfinished == self._framer.is_unfinished


def read_payload(body: bytes, dialect: Dialect, content_type: str = "") -> Assembly:
    """A stream comes out as the reply that the API would have given without streaming.

    Raises `Unreadable`.
    """
    announced = framing_for(content_type, dialect.framings)
    if framing := framing_of(body, dialect, announced):
        return _read_stream(body, framing(), dialect)
    value = parse(decode_text(body))
    # A stream of JSON lines that stopped after its first line is valid JSON too.
    may_be_lines = JsonLines in (announced, *dialect.framings)
    is_one_event = may_be_lines and dialect.owns_event(as_object(value))
    return Assembly(value, ended=dialect.assemble([value]).ended if is_one_event else True)


def framing_of(
    body: bytes, dialect: Dialect, announced: type[Framer] | None
) -> type[Framer] | None:
    """Servers mislabel both streams and whole replies, so the first bytes overrule the label."""
    for framing in dialect.framings:
        if framing.opens(body):
            return framing
    # Some servers stream any API as JSON lines. A client that was promised SSE would see nothing.
    if announced in (None, JsonLines) and JsonLines.opens(body):
        return JsonLines
    return announced if announced and not _OPENS_AS_JSON.match(body) else None


def has_ended(tail: bytes, framer: Framer, dialect: Dialect) -> bool | None:
    """Say from a stream's last bytes alone whether it ended. Return None if they do not tell."""
    # The tail may start inside an event, but half an event is not JSON, and so is passed over.
    try:
        payloads = decode_events([*framer.feed(tail), *framer.close()]).payloads
    except TooDeep:
        return None
    return dialect.assemble(payloads).ended if any(map(dialect.owns_event, payloads)) else None


def _read_stream(body: bytes, framer: Framer, dialect: Dialect) -> Assembly:
    events = [*framer.feed(body), *framer.close()]
    payloads, unreadable, spellings = decode_events(events)
    assembly = dialect.assemble(payloads)
    if not any(map(dialect.owns_event, payloads)) and any(map(_has_content, payloads)):
        raise ForeignStream(dialect, framer, events, assembly.ended)
    assembly.ended, assembly.events = framer.is_whole(assembly.ended), events
    assembly.framing, assembly.unreadable_events = type(framer), tuple(unreadable)
    if body.startswith(codecs.BOM_UTF8):
        spellings.add(Spelling.BYTE_ORDER_MARK)
    may_be_cut_wrongly = framer.is_read_by_line and Spelling.UNICODE_BREAK in dialect.sdk_misreads
    if may_be_cut_wrongly and any(character.encode() in body for character in LINE_BREAKS):
        spellings.add(Spelling.UNICODE_BREAK)
    for spelling in dialect.sdk_misreads & (spellings | framer.spellings):
        assembly.note(spelling.value)
    return assembly


def decode_events(events: Iterable[Event]) -> Decoded:
    """Raises `TooDeep`. A client may read such an event, so a stream is not judged without it."""
    decoded = Decoded([], [], set())
    for name, data in events:
        if isinstance(payload := _payload_in(data), dict):
            decoded.payloads.append(payload if name == UNNAMED else {"type": name, **payload})
            # SDKs know a ping and an error by the name alone.
            kind = payload.get("type", name if name in ("error", *KEEP_ALIVES) else UNNAMED)
            if kind != name and kind not in KEEP_ALIVES:
                decoded.spellings.add(Spelling.UNTYPED if kind is UNNAMED else Spelling.MISNAMED)
        elif data.lstrip().startswith(DONE):
            decoded.payloads.append({"type": DONE})
        elif data.strip() and name not in KEEP_ALIVES:
            decoded.unreadable.append(data)
        else:
            decoded.spellings.add(Spelling.NO_JSON)
    return decoded


def _payload_in(data: str) -> Json:
    try:
        # A body may open with a byte order mark, but no client takes one before an event's JSON.
        return None if data.startswith("\ufeff") else parse(data)
    except TooDeep:
        raise
    except Unreadable:
        return None


def _has_content(payload: dict[str, Json]) -> bool:
    """Pings, errors and the closing sentinel look much the same in every API."""
    return "error" not in payload and payload.get("type") not in ("error", DONE, *KEEP_ALIVES)


def _around(body: bytes, path: Path) -> tuple[bytes, bytes, bytes] | None:
    """Cut the body before and after the value at `path`."""
    source = decode_text(body)
    holder = parse_located(source)
    for step in path[:-1]:
        holder = as_object(holder).get(str(step))
    keys = [key for key, _ in holder.pairs if key == path[-1]] if type(holder) is Members else []
    if not keys:
        return None
    colon = _AFTER_A_KEY.match(source, _read_value(source, offset_of(keys[-1]))[1])
    assert colon
    start, end = colon.end(), _read_value(source, colon.end())[1]
    return source[:start].encode(), source[start:end].encode(), source[end:].encode()
