"""Read what came back from a call: an answer, a failure, or a request to wait."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from ...integrity.dialects.dialect import Dialect
from ...integrity.dialects.payloads import read_payload
from ...integrity.dialects.transcript import StopReason, Text, Transcript
from ...integrity.errors import Unreadable
from ...integrity.jsontext.node import ABSENT, Node
from ...proxy.http.headers import Headers

_ALSO_FINISHED = ("eos", "eos_token", "end", "end_turn", "stop_sequence", "complete")
"""Compatible servers use these words for an ordinary ending."""


class RawReply(NamedTuple):
    status: int
    headers: Headers

    body: bytes
    """Any content coding, such as gzip, has been removed."""

    broke: bool
    """This says whether the connection failed before the reply's end."""

    ms: float

    @property
    def is_worth_retrying(self) -> bool:
        is_temporary = self.status in (408, 409, 429) or self.status >= 500
        return is_temporary and self.headers.get("x-should-retry") != "false"

    def seconds_to_wait(self, dialect: Dialect) -> float:
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after-ms"]) / 1000
        with suppress(KeyError, ValueError):
            return float(self.headers["Retry-After"])
        with suppress(KeyError, ValueError):
            return parsedate_to_datetime(self.headers["Retry-After"]).timestamp() - time.time()
        return dialect.writer.retry_delay(self.error(dialect))

    def error(self, dialect: Dialect) -> Node:
        with suppress(Unreadable):
            return dialect.read_reply(Node(read_payload(self.body, dialect).value)).error
        return ABSENT


class ModelAnswer(NamedTuple):
    transcript: Transcript

    truncated: bool
    """This is true if a token cap, a filter or a failure ended the reply early."""

    headers: Headers
    ms: float

    @property
    def text(self) -> str:
        return self.transcript.text

    @property
    def model(self) -> str | None:
        return self.transcript.model or None

    @property
    def is_a_refusal(self) -> bool:
        parts = (part for _, part in self.transcript.parts())
        says_so = any(isinstance(part, Text) and part.is_refusal for part in parts)
        return says_so or StopReason.FILTERED in self.transcript.stop_reasons.values()


def read_answer(reply: RawReply, dialect: Dialect) -> ModelAnswer:
    """Raises `Unreadable`."""
    assembly = read_payload(reply.body, dialect)
    transcript = dialect.read_reply(body := Node(assembly.value))
    was_aborted = any(
        reason is StopReason.OTHER and body.at(*path).text.lower() not in _ALSO_FINISHED
        for path, reason in transcript.stop_reasons.items()
    )
    was_cut = reply.broke or not assembly.ended
    truncated = transcript.was_stopped_early or was_aborted or was_cut
    return ModelAnswer(transcript, truncated, reply.headers, reply.ms)
