"""Make records of exchanges, and add them to one writer's chain. No key gets past this point."""

import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Engine, Insert, Table, bindparam, exists, select
from sqlalchemy.dialects import postgresql, sqlite

from ...integrity.dialects.registry import is_a_binary_stream
from ...integrity.dialects.transcript import Transcript
from ...integrity.edits import Edit, index_after, marks_of
from ...integrity.jsontext.values import Json, spell, well_formed
from ...integrity.redaction import conceal
from ...integrity.scrubbing.sightings import counts_by_rule, values_by_rule
from ...integrity.verdicts import Comparison
from ..alerts import Alert
from ..config.settings import Config
from ..exchange import Capture, Exchange, Reply
from ..times import timestamp
from ..vocabulary import Gap, Tried
from .bodies import Parts
from .chain import Head
from .database import cause_of
from .packer import AS_IT_WAS, Concealed, Packer
from .records import (
    MOST_STRINGS_WITH_SECRETS,
    HopRecord,
    Notes,
    Place,
    Record,
    SentValues,
    TapRecord,
    to_row,
)
from .schema import blobs, chains, exchanges, gaps, ledger, packs
from .snapshots import Row

_ROW_BYTES = 520
"""A row's other columns and its index entries take roughly this much."""

_SIZED_COLUMNS = ("taps", "hops", "edits", "notes", "alerts", "learnt")
_STATE = select(
    ledger.c.epoch,
    select(chains.c.head_hash).where(chains.c.writer == bindparam("writer")).scalar_subquery(),
    exists().where(packs.c.series == bindparam("series")),
).with_for_update(read=True, of=ledger)
"""While this lock is held the epoch stays, so nothing that was stored in it is pruned."""

_MOST_PLACES = 20
_MOST_QUIET_PLACES = 3
_LEFT_OUT = "only the log has the details"


class Appended(NamedTuple):
    exchanges: int
    gap: Gap | None
    size: int
    incomplete: dict[str, str]  # The cause, for each exchange that kept only its digests.


class ChainLost(Exception):
    """The ledger no longer has what this writer wrote to it."""


class Appender:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine, self._config = engine, config
        self._packer = self._new_packer()
        self._head = Head(secrets.token_hex(6))
        self._epoch: int | None = None
        self._unconfirmed: tuple[Head, Appended] | None = None
        self._add_exchanges = self._as_sql(exchanges.insert(), exchanges)
        self._keep_packs = self._upsert(packs, "data", "contents")
        self._keep_blobs = self._upsert(blobs, "epoch")
        self._keep_head = self._upsert(chains, "head_position", "head_hash")

    def append(self, batch: Iterable[Exchange], gap: Gap | None, why_bare: str = "") -> Appended:
        """After a failure, call it again with a batch that starts the same way.

        With `why_bare`, only digests are kept. Raises `ChainLost`, and then needs replacing.
        """
        try:
            with self._engine.begin() as connection:
                ours = {"writer": self._head.writer, "series": self._packer.series}
                epoch, stored_head, has_packs = connection.execute(_STATE, ours).one()
                # A connection may fail after its commit has taken effect.
                if not (self._unconfirmed and stored_head == self._unconfirmed[0].hash):
                    self._unconfirmed = None
                    if (stored_head or "") != self._head.hash:
                        raise ChainLost
                    # A series lies within one epoch, so that pruning can drop it whole.
                    if not (has_packs and epoch == self._epoch):
                        self._packer, self._epoch = self._new_packer(), epoch
                    self._unconfirmed = self._write(connection, batch, gap, why_bare)
        except Exception:
            self._packer = self._new_packer()
            raise
        (self._head, written), self._unconfirmed = self._unconfirmed, None
        return written

    def _new_packer(self) -> Packer:
        return Packer(self._config.limits.cache_entries, self._config.ledger.bodies)

    def _write(
        self, connection: Connection, batch: Iterable[Exchange], gap: Gap | None, why_bare: str
    ) -> tuple[Head, Appended]:
        packer, head, rows, incomplete = self._packer, self._head, list[Row](), dict[str, str]()
        if gap:
            row: Row = {"time": timestamp(gap.since), "lost": gap.lost, "cause": gap.cause}
            head = head.extended(gaps.name, row)
            connection.execute(gaps.insert(), row)
        shares = []
        for exchange in batch:
            before = packer.new_bytes
            row, cause = self._row_of(exchange, why_bare)
            incomplete |= {exchange.id: cause} if cause else {}
            shares.append(packer.new_bytes - before)
            head = head.extended(exchanges.name, row)
            rows.append(row)
        per_new_byte = self._write_bodies(connection) / max(sum(shares), 1)
        for row, share in zip(rows, shares, strict=True):
            text = sum([len(row[name] or "") for name in _SIZED_COLUMNS])
            row["epoch"], row["size"] = self._epoch, _ROW_BYTES + text + int(share * per_new_byte)
        if rows:
            connection.exec_driver_sql(self._add_exchanges, rows)
        start = {"writer": head.writer, "pruned_position": 0, "pruned_hash": ""}
        end = {"head_position": head.position, "head_hash": head.hash}
        connection.exec_driver_sql(self._keep_head, start | end)
        return head, Appended(len(rows), gap, sum(row["size"] for row in rows), incomplete)

    def _row_of(self, exchange: Exchange, why_bare: str) -> tuple[Row, str]:
        if not why_bare:
            try:
                row = to_row(record := record_of(exchange, self._packer))
                if any(uses := record.uses):
                    self._packer.note_use(record.id, *uses)
                return row, ""
            except Exception as error:
                why_bare = cause_of(error)
        return to_row(bare_record_of(exchange, why_bare)), why_bare

    def _write_bodies(self, connection: Connection) -> int:
        """Return the bytes that they add."""
        packed, epoch = self._packer.take(), {"epoch": self._epoch}
        if packed.packs:
            new = [pack._asdict() | epoch for pack in packed.packs]
            connection.exec_driver_sql(self._keep_packs, new)
        if packed.blobs:
            # Blobs go in one order, or two writers could each hold a row that the other waits for.
            new = [{"address": a, "data": d, **epoch} for a, d in sorted(packed.blobs.items())]
            connection.exec_driver_sql(self._keep_blobs, new)
        return packed.growth_bytes

    def _upsert(self, table: Table, *renewed: str) -> str:
        insert = (postgresql if self._engine.dialect.name == "postgresql" else sqlite).insert(table)
        upsert = insert.on_conflict_do_update(
            index_elements=table.primary_key, set_={name: insert.excluded[name] for name in renewed}
        )
        return self._as_sql(upsert, table)

    def _as_sql(self, insert: Insert, table: Table) -> str:
        """The driver takes a row several times faster than SQLAlchemy prepares one."""
        columns = [column.name for column in table.columns if column.name != "seq"]
        return str(insert.inline().compile(self._engine, column_keys=columns))


def record_of(exchange: Exchange, packer: Packer | None) -> Record:
    """With no `packer`, no edits are kept, and neither are bodies nor excerpts of them."""
    of_bodies = packer if packer and packer.keeps_bodies else None
    hops = [
        HopRecord(*at, *msgspec.structs.astuple(found if of_bodies else found.without_excerpts()))
        for at, found in exchange.hops.items()
    ]

    def label(value: Json) -> str | None:
        return exchange.label(value) if isinstance(value, str) else None

    delivered = exchange.delivered.transcript if exchange.delivered else Transcript()
    given = exchange.given.transcript if exchange.given else delivered
    request_ids = (reply.provider_request_id for reply in exchange.replies.values())
    keeps_history = exchange.answering and exchange.answering.dialect.keeps_history
    (taps, concealed, key_in_reply), usage = _taps(exchange, of_bodies), exchange.usage
    return Record(
        exchange.id,
        timestamp(exchange.started),
        exchange.verdict,
        exchange.subject.route,
        exchange.method,
        label(exchange.path) or "",
        exchange.answering.dialect.name if exchange.answering else None,
        exchange.model_asked,
        label(given.model or None),
        label(given.provider or delivered.provider or None),
        exchange.status,
        label(next(filter(None, request_ids), None)),
        exchange.added_ms,
        exchange.first_byte_ms,
        exchange.total_ms,
        usage.input_tokens,
        usage.output_tokens,
        usage.prompt_tokens,
        usage.cached_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
        exchange.gateway.paired_by,
        exchange.last_tap,
        taps,
        hops,
        packer.pack_edits(exchange.edited, concealed) if packer else [],
        Notes(
            exchange.refusal.reason if exchange.refusal else None,
            exchange.cut,
            exchange.client_left,
            len(exchange.gateway.tried),
            counts_by_rule(exchange.in_code),
            label(exchange.gateway.path),
            label(delivered.reply_id or None) if keeps_history else None,
            label(exchange.route.next_hop_name) if exchange.route else None,
            _places(exchange, concealed if of_bodies else None),
            dict(exchange.restored),
            tuple(exchange.history_keys),
            exchange.echoed,
            exchange.is_experiment,
            {name: exchange.label(value) for name, value in exchange.feature_headers.items()},
            written=tuple(exchange.written),
            pending=delivered.is_pending,
            fetched=exchange.fetched_from is not None,
            tried=tuple(exchange.gateway.tried),
            values=_values(exchange, packer) if packer else {},
            standing=exchange.standing,
            secrets=_secrets(exchange, concealed),
            key_in_reply=key_in_reply,
        ),
        exchange.conversation,
        [alert.own_fields(with_excerpts=bool(of_bodies)) for alert in exchange.alerts],
        dict(exchange.learnt),
    )


def bare_record_of(exchange: Exchange, cause: str) -> Record:
    """Keep what hopdiff wrote itself, when something that came with the exchange cannot be kept."""
    hops = {
        place: Comparison(found.verdict, omitted=len(found.changes) + found.omitted)
        for place, found in exchange.hops.items()
    }
    counts = Transcript(usage=exchange.usage)
    replies = {
        t: Reply(Capture(r.capture.digests), None, counts) for t, r in exchange.replies.items()
    }
    bare = msgspec.structs.replace(
        exchange,
        conversation=_ascii(exchange.conversation),
        path=_ascii(exchange.path),
        model_asked=None,
        requests={tap: Capture(capture.digests) for tap, capture in exchange.requests.items()},
        replies=replies,
        hops=hops,
        sent_on=(),
        feature_headers={},
        written=(),
        gateway=exchange.gateway._replace(tried=[_bare(one) for one in exchange.gateway.tried]),
        alerts=[
            Alert(a.event, _LEFT_OUT, {}, {}, a.level, None, a.is_repeat, a.time)
            for a in exchange.alerts
        ],
    )
    record = record_of(bare, None)
    record.alerts.append(incomplete_alert(_ascii(cause)).own_fields(False) | {"time": record.time})
    notes = msgspec.structs.replace(record.notes, incomplete=_ascii(cause))
    return msgspec.structs.replace(record, notes=notes)


def _bare(tried: Tried) -> Tried:
    return msgspec.structs.replace(tried, path=_ascii(tried.path), model=None)


def incomplete_alert(cause: str) -> Alert:
    return Alert("ledger.incomplete", f"only its verdicts and digests were kept: {cause}")


def _ascii(text: str) -> str:
    """A database that is not in UTF-8 refuses some characters."""
    return text.encode("ascii", "backslashreplace").decode()


def _places(exchange: Exchange, concealed: Concealed | None) -> tuple[Place, ...]:
    """A history is resent on every turn, so a record keeps only the newest places of each rule."""
    seen, places = Counter[str](), []
    for found in reversed(exchange.sent_on):
        rule, pointer, line, matches = found[:4]
        seen[rule.name] += 1
        if seen[rule.name] <= (_MOST_QUIET_PLACES if rule.in_code == "keep" else _MOST_PLACES):
            moved, (start, end) = index_after((concealed or {}).get(pointer, ())), found.chars
            chars = None if concealed is None else (moved(start), moved(end))
            label, values = exchange.label(pointer), len(found.values)
            places.append(Place(rule.name, matches, line, label, values, chars))
    return tuple(reversed(places))


def _values(exchange: Exchange, packer: Packer) -> dict[str, SentValues]:
    by_rule = values_by_rule(exchange.sent_on).items()
    return {rule: SentValues(len(found), packer.pack_values(found)) for rule, found in by_rule}


def _secrets(exchange: Exchange, concealed: Concealed) -> dict[str, str]:
    """The word itself is of no interest beside a key, so strings with keys are kept first."""

    def letter(edit: Edit, replaced: Sequence[tuple[int, int]]) -> str:
        _, start, end, _ = edit
        if edit.rule == AS_IT_WAS:
            return "r" if any(a < end and start < b for a, b in replaced) else "w"
        return "r" if any(a <= start and end <= b for a, b in replaced) else "k"

    by_need = sorted(concealed, key=lambda at: any(e.rule != AS_IT_WAS for e in concealed[at]))
    kept = {pointer: list[tuple[int, int]]() for pointer in by_need[-MOST_STRINGS_WITH_SECRETS:]}
    for mark in marks_of(one for one in exchange.edited if one.pointer in kept) if kept else ():
        kept[mark.pointer] += mark.places
    return {
        exchange.label(pointer): "".join([letter(edit, kept[pointer]) for edit in edits])
        for pointer, edits in concealed.items()
        if pointer in kept
    }


def _taps(exchange: Exchange, packer: Packer | None) -> tuple[list[TapRecord], Concealed, bool]:
    """Also return what was taken out of the first request, and whether a reply had a key.

    Taps may share one body object.
    """
    taps, keys, key_in_reply = list[TapRecord](), exchange.keys, False
    concealed: Concealed = {}
    packed: dict[int, tuple[Parts | None, Parts | None]] = {}
    for tap, capture in exchange.requests.items():
        if packer and (body := capture.body) is not None and id(body) not in packed:
            parts, taken_out = packer.pack(body, capture.outline, keys)
            packed[id(body)], concealed = (parts, None), concealed if taps else taken_out
        taps.append(TapRecord(tap, "request", capture.digests, *packed.get(id(capture.body), ())))
    for tap, reply in exchange.replies.items():
        digests, body = reply.capture[:2]
        if packer and body is not None and id(body) not in packed:
            packed[id(body)], has_key = _pack_reply(reply, body, packer, keys)
            key_in_reply |= has_key
        taps.append(TapRecord(tap, "response", digests, *packed.get(id(body), ())))
    return taps, concealed, key_in_reply


def _pack_reply(
    reply: Reply, body: bytes, packer: Packer, keys: Sequence[str]
) -> tuple[tuple[Parts | None, Parts | None], bool]:
    # Binary frames may hold base64, so only what was read out of them can be searched for keys.
    is_all_read = reply.assembly and reply.assembly.ended and not reply.assembly.unreadable_events
    may_hide_a_key = not is_all_read and is_a_binary_stream(body)
    if reply.assembled is None:
        safe = conceal(body, keys)
        return (None if may_hide_a_key else packer.pack_whole(safe), None), safe != body
    assembled = well_formed(spell(reply.assembled)).encode()
    concealed = conceal(assembled, keys)
    # A key that is split over several deltas cannot be taken out of them.
    is_safe = concealed == assembled and not may_hide_a_key
    raw = packer.pack_unsearched(conceal(body, keys)) if is_safe else None
    return (raw, packer.pack_whole(concealed)), concealed != assembled
