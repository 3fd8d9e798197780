"""One request and its reply, as the taps see them."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..integrity.dialects.dialect import Direction
from ..integrity.dialects.endpoint import Endpoint
from ..integrity.dialects.transcript import Transcript
from ..integrity.digests import Digests
from ..integrity.edits import EditedString
from ..integrity.jsontext.pieces import Run
from ..integrity.jsontext.values import Json
from ..integrity.scrubbing.body import SentOnInString
from ..integrity.verdicts import Comparison, Verdict, worst
from .http.headers import EXCHANGE, VERDICT
from .http.refusals import Refusal
from .routes import Route

TapName = Literal["client", "hopdiff", "gateway"]
"""A tap is named after what a request has just left. A reply passes them in reverse."""

TAPS: tuple[TapName, ...] = ("client", "hopdiff", "gateway")

HopName = Literal["hopdiff", "gateway"]
PairedBy = Literal["header", "bytes", "segments", "words"]

_ids = random.Random()  # Seeded by the system, and not by a test's `random.seed`.


class Capture(NamedTuple):
    digests: Digests
    """Of the bytes on the wire."""

    body: bytes | None = None
    """Without its content coding, and with every edit in place of what it replaced."""

    runs: Sequence[Run] = ()
    """The body's outline, if it is at hand."""


class Reply(NamedTuple):
    """A reply as it passed one tap, once it has been read."""

    capture: Capture
    transcript: Transcript = Transcript()

    assembled: Json = None
    """If it was a stream, this is the reply that its deltas add up to."""

    ended: bool | None = None
    """Whether the API's own ending is there. It is None if there is no way to tell."""


@dataclass
class Exchange:
    route: Route | None
    method: str

    path: str
    """As sent on, without the query, which may hold a key."""

    endpoint: Endpoint | None

    id: str = field(default_factory=lambda: _ids.randbytes(8).hex())
    started: float = field(default_factory=time.time)
    clock: float = field(default_factory=time.perf_counter)

    requests: dict[TapName, Capture] = field(default_factory=dict)
    replies: dict[TapName, Capture] = field(default_factory=dict)
    hops: dict[tuple[HopName, Direction], Comparison] = field(default_factory=dict)
    edited: Sequence[EditedString] = ()
    sent_on: Sequence[SentOnInString] = ()

    keys: Sequence[str] = field(default=(), repr=False)
    """The credentials that came with it, so that an echo of one can be taken out."""

    paired_by: PairedBy | None = None
    attempts: int = 0

    repeats: int = 0
    """How many of its changes an earlier alert had named."""

    far_path: str | None = None
    """What the gateway called, which is another API if it translates."""

    status: int | None = None
    refusal: Refusal | None = None
    cut: str | None = None
    client_left: bool = False

    reply: Reply | None = None
    """What was delivered, as the API's non-streamed reply."""

    given_reply: Reply | None = None
    """The same for what the upstream gave to a gateway."""

    provider_request_id: str | None = None
    added_ms: float | None = None
    first_byte_ms: float | None = None
    total_ms: float | None = None

    @property
    def verdict(self) -> Verdict:
        return worst((hop.verdict for hop in self.hops.values()), Verdict.UNVERIFIED)

    @property
    def request_verdict(self) -> Verdict:
        verdicts = (hop.verdict for (_, way), hop in self.hops.items() if way == "request")
        return worst(verdicts, Verdict.UNVERIFIED)

    @property
    def last_tap(self) -> TapName:
        """What lies beyond it is unobserved."""
        return next(reversed(self.requests), "client")

    def bytes_held(self) -> int:
        bodies = {id(c.body): c.body for c in (*self.requests.values(), *self.replies.values())}
        return sum(len(body) for body in bodies.values() if body)

    def own_headers(self) -> dict[str, str]:
        return {EXCHANGE: self.id, VERDICT: self.request_verdict.value}

    def refuse(self, refusal: Refusal) -> tuple[int, dict[str, str], bytes]:
        """Record a refusal, and give the status, headers and body to answer with."""
        status, headers, body = refusal.answer(self.endpoint)
        self.refusal, self.status = refusal, status
        return status, headers | self.own_headers(), body

    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self.clock) * 1000, 2)
