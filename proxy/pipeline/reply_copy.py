"""Take a bounded copy of a reply as it is relayed, and read it once it has ended."""

import threading
from collections import deque

import msgspec

from ...integrity import content_encoding
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.framing import framing_for
from ...integrity.dialects.payloads import ForeignStream, has_ended, read_payload
from ...integrity.digests import Digester
from ...integrity.errors import TooLarge, Unreadable
from ..exchange import Capture, Reply
from ..http.body_signatures import ContentDigest
from ..http.headers import Headers, encoding_of, request_id


class ReplyCopy:
    def __init__(
        self, status: int, headers: Headers, endpoint: Endpoint | None, limit: int
    ) -> None:
        self.size = 0
        self._content_type = headers.get("Content-Type", "")

        self.framing = framing_for(
            self._content_type, endpoint.dialect.framings if endpoint else ()
        )
        """It is None unless the content type announces a stream."""

        self._endpoint, self._limit = endpoint, limit if endpoint else 0
        self._must_end = bool(endpoint and endpoint.has_ending and status == 200)
        self._coding, self._request_id = encoding_of(headers), request_id(headers)
        self._has_length = "Content-Length" in headers
        self._digester, self._claimed = Digester(), ContentDigest(headers)
        self._chunks: deque[bytes] = deque()
        self._kept = 0
        self._reply: Reply | None = None
        self._lock = threading.Lock()

    def add(self, chunk: bytes) -> None:
        """Past the limit only the end is kept, which is enough to tell a cut stream."""
        self._chunks.append(chunk)
        self.size += len(chunk)
        self._kept += len(chunk)
        while self._kept > self._limit:
            oldest = self._chunks.popleft()
            self._digest(oldest)
            self._kept -= len(oldest)

    def read(self, is_whole: bool) -> Reply:
        """Any thread may ask, and the work is done once."""
        if self._reply is None:
            with self._lock:
                self._reply = self._reply or self._read_all(is_whole)
        return self._reply

    def _read_all(self, is_whole: bool) -> Reply:
        kept = b"".join(self._chunks)
        self._chunks.clear()
        self._digest(kept)
        reply = self._read(kept, Capture(self._digester.digests()))
        # The reply to a HEAD has the headers of a body that it does not carry.
        is_belied = is_whole and self.size and not self._claimed.holds
        return msgspec.structs.replace(reply, belies_its_digest=True) if is_belied else reply

    def _digest(self, chunk: bytes) -> None:
        self._digester.update(chunk)
        self._claimed.update(chunk)

    def _read(self, kept: bytes, capture: Capture) -> Reply:
        endpoint = self._endpoint
        if endpoint is None or not content_encoding.is_known(self._coding):
            return Reply(capture, self._request_id)
        if self._kept < self.size:
            return Reply(capture, self._request_id, ended=self._tail_has_ended(kept, endpoint))
        try:
            body = content_encoding.decode(kept, self._coding, self._limit)
            capture = Capture(capture.digests, body)
            assembly = read_payload(body, endpoint.dialect, self._content_type)
            transcript = endpoint.transcript(assembly.value, "response")
        except (TooLarge, RecursionError):
            return Reply(capture, self._request_id)
        except Unreadable as error:
            is_cut = self._must_end and self._looks_cut(error, endpoint)
            return Reply(capture, self._request_id, ended=False if is_cut else None)
        ended = assembly.ended if self._must_end else None
        return Reply(capture, self._request_id, transcript, assembly, ended)

    def _looks_cut(self, error: Unreadable, endpoint: Endpoint) -> bool:
        # Other services have paths that end like a side path, and they answer as they like.
        if not endpoint.is_main and (isinstance(error, ForeignStream) or not self.size):
            return False
        if isinstance(error, ForeignStream):
            return error.looks_cut
        # With no length to hold it to, half a JSON reply would pass for a whole one.
        return bool(self.framing) or ("json" in self._content_type and not self._has_length)

    def _tail_has_ended(self, tail: bytes, endpoint: Endpoint) -> bool | None:
        if not (self.framing and self._must_end) or self._coding:
            return None
        return has_ended(tail, self.framing(), endpoint.dialect)
