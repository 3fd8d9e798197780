"""A bounded copy of a reply, taken as it is relayed and read once it has ended."""

import re
import threading
from collections import deque
from typing import NamedTuple

from ...integrity import content_encoding
from ...integrity.dialects.framing import parse_events
from ...integrity.dialects.payloads import read_payload
from ...integrity.dialects.registry import Endpoint
from ...integrity.digests import Digester
from ...integrity.errors import InputError, TooLarge
from ...integrity.jsontext.values import Json
from ..exchange import Capture
from ..http.headers import Headers, encoding_of

_EVENT_END = re.compile(rb"\r?\n\r?\n")


class Reading(NamedTuple):
    capture: Capture
    value: Json = None

    ended: bool | None = None
    """Whether the API's own ending is there. None if there is no way to tell."""


class ReplyCopy:
    def __init__(
        self, status: int, headers: Headers, endpoint: Endpoint | None, limit: int
    ) -> None:
        self.status, self.headers = status, headers
        self.is_stream = headers.get("Content-Type", "").lower().startswith("text/event-stream")
        self.size = 0
        self._endpoint = endpoint
        self._limit = limit if endpoint else 0
        self._digester = Digester()
        self._chunks: deque[bytes] = deque()
        self._kept = 0
        self._reading: Reading | None = None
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

    def so_far(self) -> bytes:
        return b"".join(self._chunks)

    def read(self) -> Reading:
        """Any thread may ask, and the work is done once."""
        with self._lock:
            if self._reading is None:
                kept = self.so_far()
                self._digester.update(kept)
                self._reading = self._read(kept, Capture(self._digester.digests()))
                self._chunks.clear()
            return self._reading

    def _read(self, kept: bytes, capture: Capture) -> Reading:
        coding = encoding_of(self.headers)
        if self._endpoint is None or not content_encoding.is_known(coding):
            return Reading(capture)
        dialect = self._endpoint.dialect
        must_end = self._endpoint.generates and self.status == 200
        if self._kept < self.size:
            tail = _EVENT_END.split(kept, maxsplit=1)[-1]
            readable = must_end and self.is_stream and not coding and _EVENT_END.search(tail)
            return Reading(
                capture, ended=dialect.assemble(parse_events(tail)).ended if readable else None
            )
        try:
            capture = capture._replace(
                body=(body := content_encoding.decode(kept, coding, self._limit))
            )
            assembly = read_payload(body, dialect)
        except InputError as error:
            # With no length to hold it to, half a JSON reply would pass for a whole one.
            unframed = "Content-Length" not in self.headers and "json" in self.headers.get(
                "Content-Type", ""
            )
            is_cut = must_end and (self.is_stream or unframed) and not isinstance(error, TooLarge)
            return Reading(capture, ended=False if is_cut else None)
        return Reading(capture, assembly.value, assembly.ended if must_end else None)
