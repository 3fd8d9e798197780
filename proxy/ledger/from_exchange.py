"""Make a record of an exchange that has ended. No key gets past this point."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from ...integrity.dialects.registry import is_a_binary_stream
from ...integrity.dialects.transcript import Transcript
from ...integrity.edits import Mark, marks_of
from ...integrity.jsontext.unicode import well_formed
from ...integrity.jsontext.values import Json, spell
from ...integrity.redaction.bodies import conceal
from ...integrity.redaction.marks import concealed_marks
from ...integrity.scrubbing.sightings import counts_by_rule
from ...integrity.verdicts import Comparison
from ..alerts import Alert
from ..exchange import Capture, Exchange, Reply
from ..times import timestamp
from .manifests import Parts
from .packer import Packer
from .records import HopRecord, Notes, Place, Record, TapRecord

_MOST_PLACES = 20
_MOST_QUIET_PLACES = 3
_LEFT_OUT = "only the log has the details"


def record_of(exchange: Exchange, packer: Packer | None) -> Record:
    """With no `packer`, neither bodies nor excerpts of them are kept."""
    hops = []
    for (hop, direction), found in exchange.hops.items():
        found = found if packer else found.without_excerpts()
        hops.append(HopRecord(hop, direction, *msgspec.structs.astuple(found)))

    def label(value: Json) -> str | None:
        return exchange.label(value) if isinstance(value, str) else None

    delivered = exchange.delivered.transcript if exchange.delivered else Transcript()
    given = exchange.given.transcript if exchange.given else delivered
    request_ids = (reply.provider_request_id for reply in exchange.replies.values())
    keeps_history = exchange.endpoint and exchange.endpoint.dialect.keeps_history
    taps = _taps(exchange, packer)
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
        taps,
        hops,
        _marks(exchange, taps, packer),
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
            written=tuple(exchange.written),
        ),
        exchange.conversation,
        [alert.own_fields(with_excerpts=bool(packer)) for alert in exchange.alerts],
        dict(exchange.learnt) if packer else {},
    )


def bare_record_of(exchange: Exchange, cause: str) -> Record:
    """Keep what hopdiff wrote itself, when something that came with the exchange cannot be kept."""
    hops = {
        place: Comparison(found.verdict, omitted=len(found.changes) + found.omitted)
        for place, found in exchange.hops.items()
    }
    replies = {tap: Reply(Capture(r.capture.digests)) for tap, r in exchange.replies.items()}
    bare = msgspec.structs.replace(
        exchange,
        conversation=_ascii(exchange.conversation),
        path=_ascii(exchange.path),
        model_asked=None,
        requests={tap: Capture(capture.digests) for tap, capture in exchange.requests.items()},
        replies=replies,
        hops=hops,
        edited=(),
        sent_on=(),
        feature_headers={},
        written=(),
        alerts=[
            Alert(a.event, _LEFT_OUT, {}, {}, a.level, None, a.is_repeat, a.time)
            for a in exchange.alerts
        ],
    )
    record = record_of(bare, None)
    record.alerts.append(incomplete_alert(_ascii(cause)).own_fields(False) | {"time": record.time})
    notes = msgspec.structs.replace(record.notes, incomplete=_ascii(cause))
    return msgspec.structs.replace(record, notes=notes)


def incomplete_alert(cause: str) -> Alert:
    return Alert("ledger.incomplete", f"only its verdicts and digests were kept: {cause}")


def _ascii(text: str) -> str:
    """A database that is not in UTF-8 refuses some characters."""
    return text.encode("ascii", "backslashreplace").decode()


def _marks(exchange: Exchange, taps: Sequence[TapRecord], packer: Packer | None) -> list[Mark]:
    marks = marks_of(exchange.edited)
    if marks and packer and taps and packer.has_concealed(taps[0].searched):
        body = exchange.requests[taps[0].tap].body or b"{}"
        return list(concealed_marks(marks, body, exchange.keys))
    return marks


def _places(exchange: Exchange) -> tuple[Place, ...]:
    """A history is resent on every turn, so a record keeps only the newest places of each rule."""
    seen, places = Counter[str](), []
    for rule, pointer, line, matches, *_ in reversed(exchange.sent_on):
        seen[rule.name] += 1
        if seen[rule.name] <= (_MOST_QUIET_PLACES if rule.in_code == "keep" else _MOST_PLACES):
            places.append(Place(rule.name, matches, line, exchange.label(pointer)))
    return tuple(reversed(places))


def _taps(exchange: Exchange, packer: Packer | None) -> list[TapRecord]:
    """Taps that saw the same body share one object, which is packed once."""
    taps, keys = list[TapRecord](), exchange.keys
    packed: dict[int, tuple[Parts | None, Parts | None]] = {}
    for tap, capture in exchange.requests.items():
        if packer and (body := capture.body) is not None and id(body) not in packed:
            packed[id(body)] = packer.pack(body, capture.outline, keys), None
        taps.append(TapRecord(tap, "request", capture.digests, *packed.get(id(capture.body), ())))
    for tap, reply in exchange.replies.items():
        digests, body = reply.capture[:2]
        if packer and body is not None and id(body) not in packed:
            packed[id(body)] = _pack_reply(reply, body, packer, keys)
        taps.append(TapRecord(tap, "response", digests, *packed.get(id(body), ())))
    if packer and packed:
        searched: dict[str, set[str]] = {"request": set(), "response": set()}
        for one in taps:
            searched[one.direction].update(one.searched)
        packer.note_use(exchange.id, *searched.values())
    return taps


def _pack_reply(
    reply: Reply, body: bytes, packer: Packer, keys: Sequence[str]
) -> tuple[Parts | None, Parts | None]:
    # Binary frames may hold base64, so only what was read out of them can be searched for keys.
    is_all_read = reply.assembly and reply.assembly.ended and not reply.assembly.unreadable_events
    may_hide_a_key = not is_all_read and is_a_binary_stream(body)
    if reply.assembled is None:
        return None if may_hide_a_key else packer.pack_whole(conceal(body, keys)), None
    assembled = well_formed(spell(reply.assembled)).encode()
    concealed = conceal(assembled, keys)
    # A key that is split over several deltas cannot be taken out of them.
    is_safe = concealed == assembled and not may_hide_a_key
    raw = packer.pack_unsearched(conceal(body, keys)) if is_safe else None
    return raw, packer.pack_whole(concealed)
