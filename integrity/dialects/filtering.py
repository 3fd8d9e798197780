"""Pass a reply's bytes on event by event, so that some can be held back or rewritten."""

from abc import ABC, abstractmethod

from ..jsontext.values import Json, spell
from .dialect import Dialect
from .framing import UNNAMED, Event, Framer, JsonLines, framing_for

_BLANK = b" \t\r\n\xef\xbb\xbf"
"""White space and the bytes of a byte order mark."""


class EventFilter(ABC):
    """What it gives ends between two events. Of a whole reply, it gives only the leading blanks."""

    def __init__(self, dialect: Dialect, content_type: str) -> None:
        self._dialect = dialect
        self._announced = framing_for(content_type, dialect.framings)
        self._has_begun = self._has_delivered = False
        self._framer: Framer | None = None

        self._unframed = bytearray()
        """These bytes came since the last event."""

    @property
    @abstractmethod
    def is_waiting(self) -> bool:
        """Say whether an event is held back, so that all that follows has to wait too."""

    @property
    def has_events(self) -> bool:
        return self._framer is not None

    def feed(self, chunk: bytes) -> bytes:
        lead = b""
        if not self._has_begun:
            # Some servers send blanks to keep the connection open while the model works.
            opening = chunk.lstrip(_BLANK)
            lead, chunk = chunk[: len(chunk) - len(opening)], opening
            self._has_begun, self._framer = bool(opening), self._framer_for(opening[:1])
        if self._framer is None:
            self._unframed += chunk
            return lead
        return lead + self._through(self._framer, chunk)

    def error(self, body: Json) -> bytes:
        """Return what ends the reply with that error, in place of all that was not delivered."""
        if self._framer is None:
            return spell(body).encode()
        name, data = self._dialect.writer.error_event(body)
        return self._framer.frame_error(Event(name or UNNAMED, spell(data)), self._has_delivered)

    @abstractmethod
    def _take(self, event: Event) -> bytes:
        """Return what can be delivered, now that this event has come."""

    def _framer_for(self, first_byte: bytes) -> Framer | None:
        """Choose the framer by the first byte, because servers mislabel replies.

        Only `{` needs the Content-Type, since it may open either a whole reply or JSON lines.
        """
        if first_byte in (b"", b"{"):
            return JsonLines() if self._announced is JsonLines else None
        fitting = (framing for framing in self._dialect.framings if framing.opens(first_byte))
        return next(fitting, self._announced or self._dialect.framings[0])()

    def _through(self, framer: Framer, chunk: bytes) -> bytes:
        ready = []
        for piece in framer.cut_after_events(chunk):
            self._unframed += piece
            for event in framer.feed(piece)[-1:]:
                ready.append(self._take(event))
        # What lies between events, such as a comment that keeps the connection open, need not wait.
        if not self.is_waiting and not framer.is_unfinished:
            ready.append(self._take_unframed())
        return b"".join(ready)

    def _take_unframed(self) -> bytes:
        taken, self._unframed = bytes(self._unframed), bytearray()
        return taken
