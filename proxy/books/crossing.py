"""Say what crosses between the relay and its worker, and in what form an exchange does.

The worker has the same config, so a route, a rule and an endpoint go by name. What was read from a
reply stays behind, and is read again. A body goes once, however many taps hold it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from ...integrity.dialects.registry import endpoint_of_history, find_endpoint
from ...integrity.dialects.transcript import Transcript
from ...integrity.edits import EditedString, Written
from ...integrity.errors import InputError
from ...integrity.jsontext.pieces import Run
from ...integrity.scrubbing.sightings import Sighting
from ...integrity.verdicts import Comparison, Direction
from ..config.settings import Config
from ..exchange import Capture, Ending, Exchange, GatewayHop, Reply
from ..http.refusals import Refusal
from ..reporting.counts import Series
from ..vocabulary import HopName, LogEvent
from .terms import Compiled, EarlierTurn

STALL_SECONDS = 10
"""A worker that says nothing for this long, or whose check takes this long, is replaced."""

_UNREAD = Transcript()


class _Typed(msgspec.Struct):
    """These fields go as builtins. Pickle is slow on named tuples and enums, and very on UNSET."""

    hops: dict[tuple[HopName, Direction], Comparison]
    edited: tuple[EditedString, ...]
    written: tuple[Written, ...]
    gateway: GatewayHop
    ending: Ending


class Terms(NamedTuple):
    """A config, numbered from the first. No exchange is open under one before `oldest`."""

    number: int
    oldest: int
    config: Config
    key: bytes


class WorkerReport(msgspec.Struct):
    """What a worker has to say since its last report."""

    events: list[LogEvent] = []
    counts: Counter[Series] = msgspec.field(default_factory=Counter)
    done: int = 0  # Of all the exchanges that it was sent, those that it no longer holds.
    unnoted: int = 0  # Losses whose gap is not yet in the ledger.
    is_stuck: bool = False  # In a check, so it asks to be replaced.
    late_refusal: InputError | None = None
    failure: str = ""  # Why it is about to end.

    opened: tuple[Sequence[str], list[EarlierTurn]] | None = None
    """The events of all alerts, and the ledger's last turns. It is said once."""


def packed(exchange: Exchange) -> tuple[dict[str, Any], list[bytes]]:
    """Return its fields as values that are quick to pickle, and its bodies."""
    fields, bodies = msgspec.structs.asdict(exchange), dict[int, bytes]()

    def plain(capture: Capture) -> tuple[object, ...]:
        digests, body, runs, envelope = capture
        if body is not None:
            bodies[id(body)] = body
        place = None if body is None else list(bodies).index(id(body))
        # Pickle writes a list once, so taps that share an outline share most of this.
        return digests, place, list(map(tuple, runs)), envelope

    fields["requests"] = {tap: plain(capture) for tap, capture in exchange.requests.items()}
    fields["replies"] = {
        tap: (plain(r.capture), r.assembly is not None, *_beside_its_body(r))
        for tap, r in exchange.replies.items()
    }
    fields["route"] = exchange.route and exchange.route.name
    fields["endpoint"], fields["fetched_from"] = (
        bool(exchange.endpoint),
        bool(exchange.fetched_from),
    )
    fields["in_code"] = fields["sent_on"] = _named(exchange.in_code)
    if exchange.sent_on is not exchange.in_code:
        fields["sent_on"] = _named(exchange.sent_on)
    if refusal := exchange.refusal:
        fields["refusal"] = refusal.reason, refusal.message, exchange.status, refusal.excerpt
    for name in ("feature_headers", "hops", "restored"):
        fields[name] = dict(fields[name])
    fields |= msgspec.to_builtins({name: fields[name] for name in _Typed.__struct_fields__})
    return fields, list(bodies.values())


def _beside_its_body(reply: Reply) -> tuple[object, ...]:
    return reply.provider_request_id, reply.ended, reply.belies_its_digest, reply.content_type


def _named(sightings: Iterable[Sighting]) -> list[tuple[object, ...]]:
    return [(found.rule.name, found[1:]) for found in sightings]


def unpacked(fields: dict[str, Any], bodies: Sequence[bytes], compiled: Compiled) -> Exchange:
    """Undo `packed`, under the config that the exchange began under."""

    def capture(digests: Any, place: int | None, runs: Any, envelope: str) -> Capture:
        body = None if place is None else bodies[place]
        return Capture(digests, body, list(map(Run._make, runs)), envelope)

    path, rules = fields["path"], {rule.name: rule for rule in compiled.rules}
    fields["requests"] = {tap: capture(*plain) for tap, plain in fields["requests"].items()}
    fields["route"] = next((r for r in compiled.routes.all if r.name == fields["route"]), None)
    fields["endpoint"] = find_endpoint(path) if fields["endpoint"] else None
    fields["fetched_from"] = endpoint_of_history(path) if fields["fetched_from"] else None
    is_all_sent_on = fields["sent_on"] is fields["in_code"]
    for name in ["in_code"] if is_all_sent_on else ["in_code", "sent_on"]:
        fields[name] = tuple([Sighting(rules[rule], *rest) for rule, rest in fields[name]])
    fields["sent_on"] = fields["in_code" if is_all_sent_on else "sent_on"]
    fields["refusal"] = fields["refusal"] and Refusal(*fields["refusal"])
    fields |= msgspec.structs.asdict(msgspec.convert(fields, _Typed))
    plain_replies, fields["replies"] = fields["replies"], {}
    exchange, read = Exchange(**fields), dict[int, Reply]()
    for tap, (plain, was_read, request_id, *rest) in plain_replies.items():
        reply = Reply(capture(*plain), request_id, _UNREAD, None, *rest)
        if was_read and (endpoint := exchange.endpoint_at(tap) or exchange.fetched_from):
            if (same := read.get(place := plain[1])) is None:
                same = read[place] = reply.read_as(endpoint, exchange.fetched_from is not None)
            reply = Reply(reply.capture, request_id, same.transcript, same.assembly, *rest)
        fields["replies"][tap] = reply
    return exchange
