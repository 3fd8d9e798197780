"""Make a record of an exchange that has ended. No key gets past this point."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from ...integrity.dialects.transcript import Transcript
from ...integrity.edits import marks_of
from ...integrity.jsontext.pieces import Run
from ...integrity.jsontext.unicode import well_formed
from ...integrity.jsontext.values import Json, spell
from ...integrity.redaction.bodies import conceal
from ...integrity.scrubbing.sightings import counts_by_rule
from ..exchange import Capture, Exchange, TapName
from .bodies import Packer
from .records import HopRecord, Notes, Parts, Place, Record, TapRecord
from .times import timestamp

_MOST_PLACES = 20
_MOST_QUIET_PLACES = 3


def record_of(exchange: Exchange, packer: Packer | None) -> Record:
    """With no `packer`, neither bodies nor excerpts of them are kept."""
    hops = []
    for (hop, direction), found in exchange.hops.items():
        found = found if packer else found.without_excerpts()
        hops.append(HopRecord(hop, direction, *msgspec.structs.astuple(found)))

    def label(value: Json) -> str | None:
        return exchange.label(value) if isinstance(value, str) else None

    requests = _with_outlines(exchange)
    delivered = exchange.delivered.transcript if exchange.delivered else Transcript()
    given = exchange.given.transcript if exchange.given else delivered
    request_ids = (reply.provider_request_id for reply in exchange.replies.values())
    keeps_history = exchange.endpoint and exchange.endpoint.dialect.keeps_history
    return Record(
        exchange.id,
        timestamp(exchange.started),
        exchange.verdict,
        exchange.route.name if exchange.route else None,
        exchange.method,
        label(exchange.path) or "",
        exchange.endpoint.dialect.name if exchange.endpoint else None,
        exchange.model_asked,
        label(given.model or None),
        exchange.status,
        label(next(filter(None, request_ids), None)),
        exchange.added_ms,
        exchange.first_byte_ms,
        exchange.total_ms,
        delivered.usage.input_tokens,
        delivered.usage.output_tokens,
        exchange.gateway.paired_by,
        exchange.last_tap,
        list(_taps(exchange, requests, packer)),
        hops,
        marks_of(exchange.edited),
        Notes(
            exchange.refusal.reason if exchange.refusal else None,
            exchange.cut,
            exchange.client_left,
            exchange.gateway.attempts,
            counts_by_rule(exchange.in_code),
            label(exchange.gateway.path),
            label(delivered.reply_id or None) if keeps_history else None,
            label(exchange.route.next_hop_name) if exchange.route else None,
            _places(exchange),
            dict(exchange.restored),
            tuple(exchange.history_keys),
            exchange.echoed,
            exchange.is_experiment,
            {name: exchange.label(value) for name, value in exchange.feature_headers.items()},
        ),
        exchange.conversation,
        exchange.quotes if packer else exchange.quotes.without_excerpts(),
    )


def _places(exchange: Exchange) -> tuple[Place, ...]:
    """A history is resent on every turn, so a record keeps only the newest places of each rule."""
    seen, places = Counter[str](), []
    for rule, pointer, line, matches, _, _ in reversed(exchange.sent_on):
        seen[rule.name] += 1
        if seen[rule.name] <= (_MOST_QUIET_PLACES if rule.in_code == "keep" else _MOST_PLACES):
            places.append(Place(rule.name, matches, line, exchange.label(pointer)))
    return tuple(reversed(places))


def _with_outlines(exchange: Exchange) -> dict[TapName, Capture]:
    known: dict[int, Sequence[Run]] = {}
    for capture in exchange.requests.values():
        if capture.body is not None and id(capture.body) not in known:
            known[id(capture.body)] = capture.outline
    return {
        tap: Capture(capture.digests, capture.body, known.get(id(capture.body), ()))
        for tap, capture in exchange.requests.items()
    }


def _taps(
    exchange: Exchange, requests: dict[TapName, Capture], packer: Packer | None
) -> Iterator[TapRecord]:
    packed: dict[int, tuple[Parts | None, Parts | None]] = {}
    for tap, (digests, body, runs, _) in requests.items():
        if packer and body is not None and id(body) not in packed:
            packed[id(body)] = packer.pack(body, runs, exchange.keys), None
        yield TapRecord(tap, "request", digests, *packed.get(id(body), ()))
    for tap, reply in exchange.replies.items():
        digests, body = reply.capture[:2]
        if packer and body is not None and id(body) not in packed:
            packed[id(body)] = _pack_reply(body, reply.assembled, packer, exchange.keys)
        yield TapRecord(tap, "response", digests, *packed.get(id(body), ()))


def _pack_reply(
    body: bytes, value: Json, packer: Packer, keys: Sequence[str]
) -> tuple[Parts | None, Parts | None]:
    if value is None:
        return packer.pack_whole(conceal(body, keys)), None
    assembled = well_formed(spell(value)).encode()
    concealed = conceal(assembled, keys)
    # A key that is split over several deltas cannot be taken out of them.
    raw = packer.pack_whole(conceal(body, keys)) if concealed == assembled else None
    return raw, packer.pack_whole(concealed)
