"""Cut Bedrock's binary stream into events, add up Converse's, and find the texts they continue."""

import base64
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from zlib import crc32

from ...jsontext.values import Json, as_object, objects, parse, parse_if_json, parse_or_none, spell
from ..framing import UNNAMED, Event, Framer
from ..streams import (
    Assembly,
    CallPiece,
    Closing,
    Delta,
    End,
    Mark,
    append_text,
    child,
    in_order,
    index_of,
    overlay,
)

_OF_A_BLOCK = ("contentBlockStart", "contentBlockDelta", "contentBlockStop")
_OF_THE_REPLY = ("messageStop", "metadata")

_PADDING = "p"
"""Bedrock adds a string of random length to each event, to hide the length of its text."""


def owns_event(event: dict[str, Json]) -> bool:
    return event.get("type") in ("messageStart", *_OF_A_BLOCK, *_OF_THE_REPLY)


def assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    message, blocks, events = dict[str, Json](), dict[int, dict[str, Json]](), iter(events)
    assembly = Assembly({"output": {"message": message}}, ("output", "message", "content"))
    unstopped = set[int]()
    for event in events:
        if (kind := event.get("type")) == "error":
            if assembly.ended:
                assembly.note("an error comes after the reply was closed")
            assembly.fail(event.get("error"), has_more=any(map(owns_event, events)))
            break
        if kind == "messageStart":
            if message:
                assembly.note("messageStart comes twice")
            overlay(message, event, "type", _PADDING)
        elif kind in _OF_THE_REPLY:
            overlay(assembly.value, event, "type", "output", _PADDING)
            assembly.ended |= kind == "messageStop"
        elif kind in _OF_A_BLOCK:
            if (index := index_of(event, "contentBlockIndex")) is None:
                assembly.note("an event does not say which block it is for")
            if assembly.ended or not message:
                assembly.note("a block's event is not between messageStart and messageStop")
            _continue(blocks.setdefault(index or 0, {}), event, assembly)
            (unstopped.discard if kind == "contentBlockStop" else unstopped.add)(index or 0)
        elif event.keys() - {_PADDING}:
            assembly.pass_over(event, _PADDING)
    for index in unstopped if assembly.ended and "error" not in assembly.value else ():
        assembly.note("a block is never stopped", index)
    message["content"] = [_finished(block) for block in in_order(blocks) if block]
    return assembly


def _continue(block: dict[str, Json], event: dict[str, Json], assembly: Assembly) -> None:
    """A block of text or of thinking has no start, and begins with its first delta."""
    # botocore raises at an empty start or delta, although it would add nothing to the reply.
    for union in (event[key] for key in ("start", "delta") if isinstance(event.get(key), dict)):
        if sum(member is not None for member in union.values()) != 1:
            assembly.note("a start or a delta does not have exactly one member")
    overlay(block, as_object(event.get("start")))
    for kind, piece in as_object(event.get("delta")).items():
        if kind in ("toolUse", "toolResult") and kind not in block:
            assembly.note("a delta is for a call that was never started")
        match kind:
            case "text":
                append_text(block, "text", piece)
            case "toolUse":
                append_text(child(block, kind, dict), "input", as_object(piece).get("input"))
            case "toolResult":
                child(child(block, kind, dict), "content", list).extend(objects(piece))
            case "reasoningContent":
                _think(child(block, kind, dict), as_object(piece))
            case "citation":
                child(block, "citations", list).append(piece)
            case "image":
                _draw(child(block, kind, dict), as_object(piece))
            case _:
                assembly.pass_over(event, _PADDING)
    if len(block.keys() - {"citations"}) > 1:
        assembly.note("a delta does not fit its block")


def _think(reasoning: dict[str, Json], piece: dict[str, Json]) -> None:
    append_text(reasoning, "redactedContent", piece.get("redactedContent"))
    for key in ("text", "signature"):
        if key in piece:
            append_text(child(reasoning, "reasoningText", dict), key, piece[key])


def _draw(image: dict[str, Json], piece: dict[str, Json]) -> None:
    source, more = child(image, "source", dict), as_object(piece.get("source"))
    overlay(image, piece, "source")
    overlay(source, more, "bytes")
    append_text(source, "bytes", more.get("bytes"))


def _finished(block: dict[str, Json]) -> Json:
    if isinstance(call := block.get("toolUse"), dict):
        call["input"] = parse_if_json(call.get("input") or "{}")
    if "citations" in block:
        cited = {"content": [{"text": block.pop("text", "")}], "citations": block.pop("citations")}
        block["citationsContent"] = cited
    return block


def steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    """An event's name is in its frame and not in its JSON, so here it is known by its fields."""
    block, delta = index_of(event, "contentBlockIndex"), as_object(event.get("delta"))
    yield from Delta.at(delta, "text", ("delta",), block)
    yield from Delta.at(as_object(delta.get("toolUse")), "input", ("delta", "toolUse"), block)
    if not event.keys() & {"start", "delta"}:
        yield End() if block is None else End((block,))


def marks_in(event: dict[str, Json]) -> Iterator[Mark]:
    block = (index_of(event, "contentBlockIndex"),)
    if any("toolUse" in as_object(event.get(key)) for key in ("start", "delta")):
        yield CallPiece(block)
    match event.get("type"):
        case "contentBlockStop":
            yield End(block)
        case "messageStop":
            yield Closing.FINISH
        case "metadata":
            yield Closing.TERMINAL


_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_STRING = 7
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""A header's value has this size, by its type. The other two types state their size."""

_DAMAGED = Event(UNNAMED, "a frame that fails its checksum, or is no frame")


class EventFrames(Framer):
    """AWS's binary event stream. A header names an event, and an exception is named "error".

    A frame opens with a prelude: its whole length, that of its headers, and a CRC32 of those two.
    Typed headers and the payload follow, and then a CRC32 of all before. A client raises at the
    first frame that fails a check, so nothing after such a frame is read here either.
    """

    content_types = ("application/vnd.amazon.eventstream",)
    is_text = False

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._is_damaged = False

    @staticmethod
    def opens(body: bytes) -> bool:
        """No text opens with a zero, and the length of any frame under 16 MB does."""
        return body.startswith(b"\0")

    def feed(self, chunk: bytes) -> list[Event]:
        events: list[Event] = []
        self._buffer += b"" if self._is_damaged else chunk
        try:
            while frame := self._next_frame():
                header_bytes, payload = _inside(frame)
                events.append(self._event(dict(_headers(header_bytes)), payload))
        except (ValueError, IndexError):
            self._buffer, self._is_damaged = bytearray(), True
            events.append(_DAMAGED)
        return events

    @staticmethod
    def frame(event: Event) -> bytes:
        return _event_frame(event.name, event.data)

    def frame_error(self, event: Event, follows_events: bool) -> bytes:
        return _event_frame("validationException", event.data, "exception")

    def keep_alive(self, in_events: bytes) -> bytes:
        """AWS's SDKs pass over an event that they do not know."""
        return _event_frame("ping", "{}")

    def cut_after_events(self, chunk: bytes) -> list[bytes]:
        pieces, start, begun = [], 0, len(self._buffer)
        length = (bytes(self._buffer[:4]) + chunk[:4])[:4]
        while len(length) == 4 and start < (end := start + int.from_bytes(length) - begun):
            if end >= len(chunk):
                break
            pieces.append(chunk[start:end])
            start, begun, length = end, 0, chunk[end : end + 4]
        return [*pieces, chunk[start:]]

    def with_data(self, raw: bytes, event: Event, data: str) -> bytes:
        return _frame(_inside(raw)[0], data.encode())

    @property
    def is_unfinished(self) -> bool:
        """A client raises at a damaged frame, even at the usage after the terminal event."""
        return bool(self._buffer) or self._is_damaged

    def _event(self, headers: Mapping[str, str], payload: str) -> Event:
        if headers.get(":message-type") not in ("exception", "error"):
            return Event(headers.get(":event-type") or UNNAMED, payload)
        error = {
            "type": headers.get(":exception-type") or headers.get(":error-code"),
            "message": headers.get(":error-message"),
        }
        error |= as_object(parse_or_none(payload))
        return Event("error", spell({"type": "error", "error": error}))

    def _next_frame(self) -> bytes | None:
        """Raises `ValueError` for a frame that is damaged."""
        if len(self._buffer) < _PRELUDE.size:
            return None
        length, header_length, checksum = _PRELUDE.unpack_from(self._buffer)
        shortest = _PRELUDE.size + header_length + _CHECKSUM_BYTES
        if checksum != crc32(self._buffer[:8]) or length < shortest:
            raise ValueError
        if len(self._buffer) < length:
            return None
        frame = bytes(self._buffer[:length])
        del self._buffer[:length]
        if frame != _with_checksum(frame[:-_CHECKSUM_BYTES]):
            raise ValueError
        return frame


class ChunkFrames(EventFrames):
    """Each frame is named "chunk", and has one event of the model's own API in base64."""

    @staticmethod
    def frame(event: Event) -> bytes:
        return _event_frame("chunk", _with_bytes("{}", event.data))

    def with_data(self, raw: bytes, event: Event, data: str) -> bytes:
        return super().with_data(raw, event, _with_bytes(_inside(raw)[1], data))

    def _event(self, headers: Mapping[str, str], payload: str) -> Event:
        event = super()._event(headers, payload)
        if event.name == "chunk":
            with suppress(ValueError, LookupError, TypeError):
                inner = base64.b64decode(parse(payload)["bytes"])
                return Event(UNNAMED, inner.decode(errors="replace"))
            return Event(UNNAMED, "a chunk with no event in base64")
        # Clients pass over a frame of any other name.
        return event if event.name == "error" else Event(event.name, "")


def _with_bytes(payload: str, data: str) -> str:
    return spell(parse(payload) | {"bytes": base64.b64encode(data.encode()).decode()})


def _inside(frame: bytes) -> tuple[bytes, str]:
    """Return a frame's headers, as they are written, and its payload."""
    end = _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]
    return frame[_PRELUDE.size : end], frame[end:-_CHECKSUM_BYTES].decode(errors="replace")


def _headers(written: bytes) -> Iterator[tuple[str, str]]:
    """Yield the headers that are strings. Raises `IndexError` if one runs past the end."""
    at = 0
    while at < len(written):
        name = written[at + 1 : (at := at + 1 + written[at])]
        kind, at = written[at], at + 1
        if (size := _VALUE_BYTES.get(kind)) is None:
            size, at = int.from_bytes(written[at : at + 2]), at + 2
        if kind == _STRING:
            yield name.decode(errors="replace"), written[at : at + size].decode(errors="replace")
        at += size


def _event_frame(name: str, payload: str, kind: str = "event") -> bytes:
    headers = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    written = (
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), _STRING, len(value)) + value
        for key, value in zip(headers, map(str.encode, headers.values()), strict=True)
    )
    return _frame(b"".join(written), payload.encode())


def _frame(header_bytes: bytes, payload: bytes) -> bytes:
    length = _PRELUDE.size + len(header_bytes) + len(payload) + _CHECKSUM_BYTES
    prelude = _with_checksum(struct.pack(">II", length, len(header_bytes)))
    return _with_checksum(prelude + header_bytes + payload)


def _with_checksum(content: bytes) -> bytes:
    return content + crc32(content).to_bytes(_CHECKSUM_BYTES)
