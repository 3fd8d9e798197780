"""Cut a stream into events, whichever API it belongs to.

A framer takes bytes as they come, and gives the same events wherever the chunks were cut. Its cost
is linear in the bytes that it is fed. It never raises: whatever stands where an event should be
comes out as one, and whoever reads it finds that it is not JSON.
"""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set
from enum import Enum
from functools import lru_cache
from typing import ClassVar, NamedTuple

from ..jsontext.values import parse_or_none

_OPENS_AS_EVENTS = re.compile(rb"(\xef\xbb\xbf)?\s*((data|event|id|retry)[:\r\n]|:)")
_OPENS_AS_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[")
_OPENS_AS_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_REST_OF_A_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_A_STRING = re.compile(b'"%b"?' % _REST_OF_A_STRING.pattern)
_QUOTE_OR_BRACKET = re.compile(rb'["\[\]{}]')

UNNAMED = "message"

DONE = "[DONE]"
"""May close a stream. An assembler gets it as an event of this type."""


class Event(NamedTuple):
    name: str
    data: str


class Spelling(Enum):
    """A framing's standard allows each of these, and some SDK cannot read it."""

    BYTE_ORDER_MARK = "the stream opens with a byte order mark"
    NOT_DATA = "a line is not a data line"
    NO_SPACE = "no space follows data:"
    NO_JSON = "an event holds no JSON"
    MISNAMED = "an event's name is missing, or is not its type"
    UNTYPED = "an event has a name and no type"
    BLANK_LINE = "a line is blank"
    UNICODE_BREAK = "a line has an unescaped U+0085, U+2028 or U+2029, at which the SDK cuts it"


class Framer(ABC):
    content_types: ClassVar[Sequence[str]] = ()
    is_text: ClassVar[bool] = True
    is_read_by_line: ClassVar[bool] = False

    spellings: Set[Spelling] = frozenset()

    @staticmethod
    @abstractmethod
    def opens(body: bytes) -> bool:
        """Say whether a body starts like such a stream. A saved body has no content type."""

    @abstractmethod
    def feed(self, chunk: bytes) -> list[Event]:
        """Return the events that this chunk completes."""

    def close(self) -> list[Event]:
        """Return the events that the end of the stream completes."""
        return []

    @staticmethod
    @abstractmethod
    def frame(event: Event) -> bytes:
        """Write one event. In an array, it must not be the first."""

    def frame_error(self, event: Event, follows_events: bool) -> bytes:
        return self.frame(event)

    def keep_alive(self, in_events: bytes) -> bytes:
        """Return what clients pass over before an event. `in_events` is the API's own, for SSE.

        JSON may open with a space, whereas a blank line makes Ollama's client raise.
        """
        return b" "

    def cut_after_events(self, chunk: bytes) -> list[bytes]:
        """Cut the next chunk at every place where an event may end, and perhaps at others."""
        return chunk.splitlines(keepends=True)

    def with_data(self, raw: bytes, event: Event, data: str) -> bytes:
        """Return the bytes that ended in `event`, with other data of as many lines in its place."""
        rest, rewritten = raw.decode(errors="replace"), []
        for old, new in zip(event.data.split("\n"), data.split("\n"), strict=True):
            before, _, rest = rest.partition(old) if old else ("", "", rest)
            rewritten += [before, new]
        return "".join([*rewritten, rest]).encode()

    @property
    @abstractmethod
    def is_unfinished(self) -> bool:
        """Say whether the bytes so far stop in the middle of something."""

    def is_whole(self, has_terminal_event: bool) -> bool:
        """Say whether a stream that stopped here has given its client all that it needs.

        Most clients raise at anything that is left unfinished, even after the terminal event.
        """
        return has_terminal_event and not self.is_unfinished


class _Lines:
    """Cut bytes at LF, CRLF and CR. `str.splitlines` would also cut at U+2028, inside JSON."""

    def __init__(self) -> None:
        self.unfinished = bytearray()
        self._follows_a_return = False
        self._is_first = True

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        lines = chunk.splitlines()
        if self._follows_a_return and chunk.startswith(b"\n"):
            del lines[0]
        self._follows_a_return = chunk.endswith(b"\r")
        rest = b"" if chunk.endswith((b"\n", b"\r")) else lines.pop()
        if lines:
            self.unfinished += lines[0]
            lines[0] = self.take_unfinished()
        self.unfinished += rest
        return lines

    def take_unfinished(self) -> bytes:
        line, self.unfinished = bytes(self.unfinished), bytearray()
        is_first, self._is_first = self._is_first, False
        return line.removeprefix(codecs.BOM_UTF8) if is_first else line


class ServerSentEvents(Framer):
    """An event ends at a blank line, by the HTML Standard's "Interpreting an event stream"."""

    content_types = ("text/event-stream",)
    is_read_by_line = True

    def __init__(self) -> None:
        self._lines = _Lines()
        self._name = b""
        self._data: list[bytes] = []
        self._has_id = self._has_retry = self._has_dropped_the_last = False
        self.spellings: set[Spelling] = set()

    @staticmethod
    def opens(body: bytes) -> bool:
        return _OPENS_AS_EVENTS.match(body) is not None

    def feed(self, chunk: bytes) -> list[Event]:
        return self._read(self._lines.feed(chunk))

    def close(self) -> list[Event]:
        unfinished = self._lines.take_unfinished()
        last = self._read([unfinished, b""]) if unfinished or self._data else []
        self._has_dropped_the_last = not all(map(self._needs_no_blank_line, last))
        return [] if self._has_dropped_the_last else last

    @staticmethod
    def frame(event: Event) -> bytes:
        name = "" if event.name == UNNAMED else f"event: {event.name}\n"
        return f"{name}data: {event.data}\n\n".encode()

    def keep_alive(self, in_events: bytes) -> bytes:
        return in_events

    def _needs_no_blank_line(self, last: Event) -> bool:
        """Say whether a last event counts although no blank line follows it.

        Clients drop such an event, so it normally does not. The sentinel is the exception, because
        it has no content to lose.
        """
        return last.data == DONE

    @property
    def is_unfinished(self) -> bool:
        return bool(self._name or self._data or self._lines.unfinished)

    def is_whole(self, has_terminal_event: bool) -> bool:
        """By the standard, a client drops half an event."""
        return has_terminal_event

    def _read(self, lines: Iterable[bytes]) -> list[Event]:
        events = []
        for line in lines:
            key, _, value = line.partition(b":")
            if not line:
                if self._data:
                    events.append(_event(b"\n".join(self._data), self._name))
                elif self._name or self._has_id or self._has_retry:
                    self.spellings.add(Spelling.NO_JSON)
                # By the standard, an id lasts until the next one.
                self._name, self._data, self._has_retry = b"", [], False
            elif key == b"data":
                self._data.append(data := value.removeprefix(b" "))
                if len(data) == len(value):
                    self.spellings.add(Spelling.NO_SPACE)
            else:
                events += self._read_other(line)
        return events

    def _read_other(self, line: bytes) -> list[Event]:
        key, _, value = line.partition(b":")
        self.spellings.add(Spelling.NOT_DATA)
        if key == b"event":
            self._name = value.removeprefix(b" ")
        self._has_id |= key == b"id"
        self._has_retry |= key == b"retry"
        return []


class LenientServerSentEvents(ServerSentEvents):
    """For an API whose SDK also reads a last event that no blank line follows, and bare JSON.

    Google's servers write an error in mid-stream that way, over several lines.
    """

    def __init__(self) -> None:
        super().__init__()
        self._bare: list[bytes] = []
        self._open_braces = 0

    def _read_other(self, line: bytes) -> list[Event]:
        if not (self._bare or line.startswith(b"{")):
            return super()._read_other(line)
        self._bare.append(line)
        outside = _A_STRING.sub(b"", line)
        self._open_braces += outside.count(b"{") - outside.count(b"}")
        if self._open_braces > 0:
            return []
        lines, self._bare, self._open_braces = self._bare, [], 0
        return [_event(b"\n".join(lines))]

    @property
    def is_unfinished(self) -> bool:
        return bool(self._bare) or super().is_unfinished

    def _needs_no_blank_line(self, last: Event) -> bool:
        return last.data == DONE or _is_an_object(last)

    def is_whole(self, has_terminal_event: bool) -> bool:
        """That SDK raises at half an event, even after the terminal one."""
        return has_terminal_event and not (self._has_dropped_the_last or self._bare)


class JsonLines(Framer):
    """Each line is one JSON object. The last line needs no line end."""

    content_types = (
        "application/x-ndjson",
        "application/ndjson",
        "application/jsonl",
        "application/jsonlines",
        "application/x-jsonlines",
        "application/stream+json",
    )
    is_read_by_line = True

    def __init__(self) -> None:
        self._lines = _Lines()

    @staticmethod
    def opens(body: bytes) -> bool:
        """Look for a line that ends in `}` and a next one that opens with `{`.

        A single JSON value never has those two in a row, however it is indented.
        """
        first = _OPENS_AS_OBJECT.match(body)
        end = body.find(b"\n", first.end()) if first else -1
        return (
            end > 0 and bool(_OPENS_AS_OBJECT.match(body, end)) and body[:end].rstrip()[-1:] == b"}"
        )

    def feed(self, chunk: bytes) -> list[Event]:
        lines = self._lines.feed(chunk)
        events = [_event(line) for line in lines if line.strip()]
        if len(events) < len(lines):
            self.spellings = {Spelling.BLANK_LINE}
        return events

    def close(self) -> list[Event]:
        if not _is_an_object(_event(bytes(self._lines.unfinished))):
            return []
        return [_event(self._lines.take_unfinished())]

    @staticmethod
    def frame(event: Event) -> bytes:
        return f"{event.data}\n".encode()

    @property
    def is_unfinished(self) -> bool:
        return bool(self._lines.unfinished.strip())


class JsonArray(Framer):
    """Each item of one JSON array is an event. The content type is that of any JSON."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._scanned = self._depth = 0
        self._in_string = self._has_items = self._is_closed = False

    @staticmethod
    def opens(body: bytes) -> bool:
        return _OPENS_AS_ARRAY.match(body) is not None

    @staticmethod
    def frame(event: Event) -> bytes:
        return f",{event.data}".encode()

    def frame_error(self, event: Event, follows_events: bool) -> bytes:
        return f"{',' if follows_events else '['}{event.data}]".encode()

    def cut_after_events(self, chunk: bytes) -> list[bytes]:
        return re.split(rb"(?<=\})", chunk)

    def feed(self, chunk: bytes) -> list[Event]:
        self._buffer += chunk
        events: list[Event] = []
        while not self._is_closed and (bracket := self._next_bracket()):
            opens = bracket in b"[{"
            self._depth += 1 if opens else -1
            if opens and self._depth == 1:
                self._take(self._scanned)
            elif opens and self._depth == 2:
                events += self._strays(expected=b"," if self._has_items else b"")
            elif not opens and self._depth == 1:
                self._has_items = True
                events.append(_event(self._take(self._scanned)))
            elif self._depth <= 0:
                events += self._strays(expected=b"")
                events += [] if bracket == b"]" else [_event(bracket)]
                self._take(self._scanned)
                self._is_closed = True
        return events

    def close(self) -> list[Event]:
        rest = bytes(self._buffer).strip()
        return [_event(rest)] if self._is_closed and rest else []

    @property
    def is_unfinished(self) -> bool:
        """A client parses the array in one go, so it needs the closing bracket too."""
        return not self._is_closed

    def _next_bracket(self) -> bytes | None:
        """Return the next bracket outside a string, or None once the buffer has been scanned."""
        buffer = self._buffer
        while True:
            if self._in_string:
                rest = _REST_OF_A_STRING.match(buffer, self._scanned)
                self._scanned = rest.end() if rest else self._scanned
                if not buffer.startswith(b'"', self._scanned):
                    return None
                self._scanned, self._in_string = self._scanned + 1, False
            found = _QUOTE_OR_BRACKET.search(buffer, self._scanned)
            self._scanned = found.end() if found else len(buffer)
            if found is None or found[0] != b'"':
                return bytes(found[0]) if found else None
            self._in_string = True

    def _strays(self, expected: bytes) -> list[Event]:
        """Return what stands before the bracket that was just found, unless it is as expected."""
        between = self._take(self._scanned - 1).strip()
        return [] if between == expected else [_event(between or b"a missing comma")]

    def _take(self, size: int) -> bytes:
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        self._scanned -= size
        return taken


@lru_cache(maxsize=64)
def framing_for(content_type: str, own: tuple[type[Framer], ...] = ()) -> type[Framer] | None:
    """Return the framing that a Content-Type header announces, if it announces a stream.

    An API's `own` framings come before the common ones.
    """
    media_type = re.split("[;,]", content_type)[0].strip().lower()
    framings: list[type[Framer]] = [*own, ServerSentEvents, JsonLines]
    return next((framing for framing in framings if media_type in framing.content_types), None)


def _event(data: bytes, name: bytes = b"") -> Event:
    return Event(name.decode(errors="replace") or UNNAMED, data.decode(errors="replace"))


def _is_an_object(event: Event) -> bool:
    return isinstance(parse_or_none(event.data), dict)
