"""An exchange is one request and its reply, as the taps saw them. Every value here is frozen."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from types import MappingProxyType
from typing import Any, NamedTuple

import msgspec

from ..integrity.dialects.endpoint import Endpoint, decode_events, read_payload
from ..integrity.dialects.registry import find_endpoint
from ..integrity.dialects.streams import Assembly
from ..integrity.dialects.transcript import Transcript, Usage
from ..integrity.digests import Digests
from ..integrity.edits import EditedString, Written
from ..integrity.jsontext.pieces import Run, outline, piece_value
from ..integrity.jsontext.values import Json
from ..integrity.redaction import safe_label
from ..integrity.scrubbing.sightings import Sighting
from ..integrity.verdicts import Comparison, Direction, Verdict, worst
from .alerts import Alert
from .http.refusals import Refusal
from .routes import Route
from .vocabulary import HopName, PairedBy, Standing, Subject, TapName, Tried

TAPS: tuple[TapName, ...] = ("client", "hopdiff", "gateway")

HOP_TAPS: dict[HopName, tuple[TapName, TapName]] = {
    "hopdiff": ("client", "hopdiff"),
    "gateway": ("hopdiff", "gateway"),
}
"""A request passes the first of these taps before the hop, and the second after it."""

HOP_WORDS = {"hopdiff": "hopdiff's own hop", "gateway": "the gateway"}

TOKEN_COUNTS = tuple(name for name in Usage.__struct_fields__ if name.endswith("_tokens"))

_BYTES_BESIDE_BODIES = 4_096
_NONE: Mapping[Any, Any] = MappingProxyType({})


class Ending(Enum):
    COMPLETE = auto()
    REFUSED = auto()
    CLIENT_LEFT = auto()
    NO_TERMINAL_EVENT = auto()
    UPSTREAM_BROKE = auto()
    UPSTREAM_SILENT = auto()
    CUT_BY_FAULT = auto()
    SHUTDOWN = auto()

    @property
    def cut_message(self) -> str | None:
        return _CUT_MESSAGES.get(self)

    @property
    def is_cut(self) -> bool:
        return self.cut_message is not None


_CUT_MESSAGES = {
    Ending.NO_TERMINAL_EVENT: "the reply ended without its terminal event",
    Ending.UPSTREAM_BROKE: "the upstream's connection broke",
    Ending.UPSTREAM_SILENT: "the upstream fell silent (limits.upstream_silence_seconds)",
    Ending.CUT_BY_FAULT: "the cut-stream fault cut it",
    Ending.SHUTDOWN: "hopdiff stopped before the reply had ended (server.drain_seconds)",
}


class Capture(NamedTuple):
    """A body as it passed one tap."""

    digests: Digests  # Of the bytes on the wire.

    body: bytes | None = None
    """It has no content coding, and every edit stands in place of what it replaced.

    A reply has its stand-ins at every tap.
    """

    runs: Sequence[Run] = ()  # The body's outline, if it is at hand.
    envelope: str = ""

    @property
    def outline(self) -> Sequence[Run]:
        return self.runs or outline(self.body or b"", self.envelope)

    @property
    def model(self) -> Json:
        runs = [run for run in self.outline if run[:2] == (("model",), False)] if self.body else []
        return piece_value(self.body, runs[0], 0) if self.body and runs else None


class Reply(msgspec.Struct, frozen=True):
    """A reply as it passed one tap, once it has been read."""

    capture: Capture
    provider_request_id: str | None = None
    transcript: Transcript = Transcript()
    assembly: Assembly | None = None  # None if the reply could not be read.

    ended: bool | None = None
    """Whether the API's own ending is there. It is None if there is no way to tell."""

    belies_its_digest: bool = False
    """All of it came, and it is not what its Content-Digest header says."""

    content_type: str = ""

    def read_as(self, endpoint: Endpoint, is_fetched: bool = False) -> "Reply":
        """Return it with the assembly and the transcript of its body. Raises `Unreadable`."""
        body = self.capture.body or b""
        assembly = read_payload(body, endpoint.dialect, self.content_type)
        if is_fetched:
            assembly = _as_it_ended(body, assembly, endpoint)
        transcript = endpoint.transcript(assembly.value, "response")
        return msgspec.structs.replace(self, transcript=transcript, assembly=assembly)

    @property
    def assembled(self) -> Json:
        """If it was a stream, return the reply that its deltas add up to."""
        return self.assembly.value if self.assembly and self.assembly.framing else None


def _as_it_ended(body: bytes, assembly: Assembly, endpoint: Endpoint) -> Assembly:
    """A resumed stream lacks its first deltas, but its last event may repeat the whole answer."""
    if not (assembly.framing and assembly.ended):
        return assembly
    framer, dialect = assembly.framing(), endpoint.dialect
    events = decode_events([*framer.feed(body), *framer.close()]).payloads
    last = dialect.assemble(list(filter(dialect.owns_event, events))[-1:]).value
    has_it = endpoint.transcript(last, "response").turns
    return msgspec.structs.replace(assembly, value=last) if has_it else assembly


class GatewayHop(NamedTuple):
    """What the far tap adds to an exchange that went through a gateway."""

    tried: Sequence[Tried] = ()
    paired_by: PairedBy | None = None
    path: str | None = None  # What the gateway called, which may be another API's path.
    upstream_ending: Ending | None = None  # A gateway may hide this from the client.


class Exchange(msgspec.Struct, frozen=True, kw_only=True):
    """A flow begins with the fields that have no default, and fills in the others."""

    id: str
    conversation: str
    is_conversation_named: bool  # By the client; hopdiff did not work it out.
    history_keys: Sequence[str] = ()  # A request that continues it will have one of these.
    is_experiment: bool
    started: float
    route: Route | None
    method: str

    path: str
    """The path as it was sent on. The query is left out, because it may hold a key."""

    endpoint: Endpoint | None

    fetched_from: Endpoint | None = None
    """The request has no prompt, and its reply is the answer to an earlier one at this endpoint."""

    is_idle_poll: bool = False
    """It asked after a stored reply that was not ready, or whose answer had been seen already."""

    model_asked: str | None  # It is safe to log.
    feature_headers: Mapping[str, str] = _NONE

    traceparent: str = ""
    tracestate: Sequence[str] = ()  # Both are as the caller sent them, so may be malformed.

    keys: Sequence[str]
    """Its credentials, which are held so that an echo of one can be taken out."""

    requests: Mapping[TapName, Capture] = _NONE
    replies: Mapping[TapName, Reply] = _NONE
    """Both are in the order in which the taps were passed."""

    hops: Mapping[tuple[HopName, Direction], Comparison] = _NONE
    repeats: int = 0  # Changes that an earlier alert had named.
    edited: Sequence[EditedString] = ()
    in_code: Sequence[Sighting] = ()  # The matches that were not replaced.
    sent_on: Sequence[Sighting] = ()  # The same, unless hopdiff refused the request.

    stand_ins: frozenset[str] = frozenset()
    """The tokens that could be restored in the reply. The values behind them are not here."""

    restored: Mapping[str, int] = _NONE  # The stand-ins that were turned back, by rule.
    written: Sequence[Written] = ()  # How the model spelled each string of the reply.
    gateway: GatewayHop = GatewayHop()

    status: int | None = None
    refusal: Refusal | None = None
    ending: Ending = Ending.COMPLETE

    added_ms: float | None = None
    first_byte_ms: float | None = None
    total_ms: float = 0.0

    alerts: Sequence[Alert] = ()  # The flow's own, and then the checks'.
    learnt: Mapping[str, object] = {}
    standing: Standing = Standing()
    echoed: int = 0  # The checks fill these three in, as `Seen` describes.

    def __repr__(self) -> str:
        """Its fields hold keys and prompts, which no traceback should show."""
        return f"<Exchange {self.id}>"

    @property
    def subject(self) -> Subject:
        route = self.route.name if self.route else None
        return Subject(self.id, self.conversation, route, self.model_asked, self.is_experiment)

    @property
    def answering(self) -> Endpoint | None:
        """Return the endpoint whose reply this exchange has."""
        return self.endpoint or self.fetched_from

    @property
    def verdict(self) -> Verdict:
        """The worst verdict on any hop, or `unverified` if none was judged."""
        return worst([hop.verdict for hop in self.hops.values()], Verdict.UNVERIFIED)

    @property
    def edit_count(self) -> int:
        return sum(len(string.edits) for string in self.edited)

    @property
    def has_failed(self) -> bool:
        return (self.status or 0) >= 400

    @property
    def last_tap(self) -> TapName:
        """What lies beyond this tap is unobserved."""
        return next(reversed(list(self.requests)), "client")

    def endpoint_at(self, tap: TapName) -> Endpoint | None:
        far_path = self.gateway.path if tap == "gateway" else None
        return find_endpoint(far_path) if far_path else self.endpoint

    @property
    def given(self) -> Reply | None:
        """Return the reply at the tap nearest to the upstream."""
        return next(iter(self.replies.values()), None)

    @property
    def delivered(self) -> Reply | None:
        """Return the reply at the tap nearest to the client."""
        return self.replies.get("client") or self.given

    @property
    def usage(self) -> Usage:
        """The upstream's own count comes first, since a gateway may hide it or make one up."""
        reported = [reply.transcript.usage for reply in self.replies.values()]
        counted = (usage for usage in reported if usage.input_tokens or usage.output_tokens)
        return next(counted, reported[-1] if reported else Usage())

    @property
    def usage_to_add_up(self) -> Usage:
        """A gateway's unpaired call may have answered a request, whose exchange counts it too."""
        return self.usage if "client" in self.requests else Usage()

    @property
    def cut(self) -> str | None:
        """Say why the reply was cut, on either side of a gateway, for people to read."""
        upstream = self.gateway.upstream_ending
        return self.ending.cut_message or (upstream.cut_message if upstream else None)

    @property
    def client_left(self) -> bool:
        return self.ending is Ending.CLIENT_LEFT

    def label(self, text: str) -> str:
        """Make a path or a name that came with this exchange fit to log and store."""
        return safe_label(text, self.keys)

    def settled(self, may_wait: bool) -> "Exchange":
        """Return it with each alert that another replica logged as a repeat."""
        if not self.alerts:
            return self
        alerts = tuple([alert.settled(may_wait) for alert in self.alerts])
        return msgspec.structs.replace(self, alerts=alerts)

    def size_in_a_queue(self) -> int:
        return _BYTES_BESIDE_BODIES + self.bytes_held()

    def bytes_held(self) -> int:
        bodies = [capture.body for capture in self.requests.values()]
        bodies += [reply.capture.body for reply in self.replies.values()]
        return sum({id(body): len(body) for body in bodies if body}.values())
