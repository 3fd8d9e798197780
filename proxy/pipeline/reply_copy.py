"""A bounded copy of a reply, taken as it is relayed and read once it has ended."""

import threading
from collections import deque

from ...integrity import content_encoding
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.framing import framing_for
from ...integrity.dialects.payloads import ForeignStream, announced_framing, has_ended, read_payload
from ...integrity.digests import Digester
from ...integrity.errors import TooLarge, Unreadable
from ..exchange import Capture, Reply
from ..http.headers import Headers, encoding_of


class ReplyCopy:
    def __init__(
        self, status: int, headers: Headers, endpoint: Endpoint | None, limit: int
    ) -> None:
        self.status, self.headers = status, headers
        self._content_type = headers.get("Content-Type", "")
        self.framing = framing_for(self._content_type)
        self.is_stream = self.framing is not None
        self.size = 0
        self._endpoint = endpoint
        self._limit = limit if endpoint else 0
        self._digester = Digester()
        self._chunks: deque[bytes] = deque()
        self._kept = 0
        self._reading: Reply | None = None
        self._lock = threading.Lock()

    def add(self, chunk: bytes) -> None:
        """Past the limit only the end is kept, which is enough to tell a cut stream."""
        self._chunks.append(chunk)
        self.size += len(chunk)
        self._kept += len(chunk)
        while self._kept > self._limit:
            oldest = self._chunks.popleft()
            self._digester.update(oldest)
            self._kept -= len(oldest)

    def read(self) -> Reply:
        """Any thread may ask, and the work is done once."""
        with self._lock:
            if self._reading is None:
                kept = b"".join(self._chunks)
                self._digester.update(kept)
                self._reading = self._read(kept, Capture(self._digester.digests()))
                self._chunks.clear()
            return self._reading

    def _read(self, kept: bytes, capture: Capture) -> Reply:
        coding = encoding_of(self.headers)
        if self._endpoint is None or not content_encoding.is_known(coding):
            return Reply(capture)
        dialect = self._endpoint.dialect
        must_end = self._endpoint.has_ending and self.status == 200
        if self._kept < self.size:
            framing = announced_framing(self._content_type, dialect)
            can_tell = must_end and framing and not coding
            return Reply(
                capture, ended=has_ended(kept, framing(), dialect) if framing and can_tell else None
            )
        try:
            capture = capture._replace(
                body=(body := content_encoding.decode(kept, coding, self._limit))
            )
            assembly = read_payload(body, dialect, self._content_type)
            transcript = self._endpoint.transcript(assembly.value, "response")
        except (TooLarge, ForeignStream, RecursionError):
            return Reply(capture)
        except Unreadable:
            # With no length to hold it to, half a JSON reply would pass for a whole one.
            is_unframed = "Content-Length" not in self.headers and "json" in self._content_type
            return Reply(
                capture, ended=False if must_end and (self.is_stream or is_unframed) else None
            )
        assembled = assembly.value if assembly.is_stream else None
        return Reply(capture, transcript, assembled, assembly.ended if must_end else None)
