"""Read a ledger, which may be written meanwhile.

Order is the time at which exchanges began. A row's number, its *place*, only breaks ties: replicas
write in batches, and a long reply is written after a short one that began later.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, RowMapping, Text, func, literal, or_, select
from sqlalchemy.exc import DBAPIError

from ...integrity.dialects.dialect import Direction
from ...integrity.edits import Mark
from ...integrity.errors import InputError
from ...integrity.jsontext.values import well_formed
from ...integrity.verdicts import Verdict
from ..config.locations import OFF, default_store, demo_store, is_url, shown
from . import schema
from .bodies import Parts, StoredBodies, is_a_group, members
from .database import cause_of, connect, errors_of
from .records import Record, Tally, from_row, read_tally
from .schema import CONVERSATION, chains, exchanges

_PAGE = 200
_POLL_SECONDS = 0.2
_MOST_PARTS_HELD = 256
_read_marks = msgspec.json.Decoder(Mark).decode_lines
_VERDICTS = frozenset(Verdict)

OLDEST_FIRST = exchanges.c.time, exchanges.c.seq
NEWEST_FIRST = exchanges.c.time.desc(), exchanges.c.seq.desc()

_PLACE_DIGITS = 15
_TIME_AND_PLACE = exchanges.c.time.concat((exchanges.c.seq + 10**_PLACE_DIGITS).cast(Text))
"""One text that sorts as `OLDEST_FIRST` does, so that `max` finds the newest of a group."""


class Filters(NamedTuple):
    verdicts: Sequence[str] = ()
    route: str | None = None
    model: str | None = None
    since: str | None = None
    sent_on: bool = False
    conversation: str | None = None
    exchange: str | None = None
    reply_id: str | None = None
    has_alerts: bool = False
    events: Sequence[str] = ()  # Only records that may have one of these alerts.
    has_learnt: bool = False
    no_experiments: bool = False
    ids: Sequence[str] | None = None
    of_format_1: bool = False

    before: int | None = None
    """Only what began before the exchange at this place, as `Reader.place_of` gives one."""

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.verdicts:
            yield exchanges.c.verdict.in_(self.verdicts)
        if self.route:
            yield exchanges.c.route == "/" + self.route.strip("/")
        if self.model:
            models = exchanges.c.model_asked, exchanges.c.model_answered
            yield or_(*(model.icontains(self.model, autoescape=True) for model in models))
        if self.since:
            yield exchanges.c.time >= self.since
        if self.conversation:
            is_its_own = exchanges.c.conversation.is_(None) & (exchanges.c.id == self.conversation)
            yield (exchanges.c.conversation == self.conversation) | is_its_own
        if self.exchange:
            yield exchanges.c.id == self.exchange
        if self.reply_id:
            yield exchanges.c.notes.contains(f'"reply_id":"{self.reply_id}"', autoescape=True)
        if self.ids is not None:
            yield exchanges.c.id.in_(self.ids)
        if self.of_format_1:
            yield exchanges.c.conversation.is_(None)
        if self.before is not None:
            other = exchanges.alias()
            began = select(other.c.time).where(other.c.seq == self.before).scalar_subquery()
            yield exchanges.c.time <= began
            yield (exchanges.c.time < began) | (exchanges.c.seq < self.before)
        if self.has_alerts:
            yield schema.HAS_ALERTS
        if self.events:
            named = (exchanges.c.alerts.contains(f'"event":"{event}"') for event in self.events)
            yield or_(*named, exchanges.c.quotes.is_not(None))
        if self.has_learnt:
            yield schema.HAS_LEARNT
        if self.no_experiments:
            yield exchanges.c.tally.is_(None) | ~has_in_tally("experiment")
        if self.sent_on:
            # A quote inside a JSON string is escaped, so these can only be the notes' own keys.
            has = partial(exchanges.c.notes.contains, autoescape=True)
            yield has('"withheld":{') & (has('"sent_on":[') | ~has('"refused":"'))


def has_in_tally(flag: str) -> ColumnElement[bool]:
    """A rule's name is a key there too, but its value is a number."""
    return exchanges.c.tally.contains(f'"{flag}":true')


_EVERYTHING = Filters()


class Tallied(NamedTuple):
    route: str | None
    verdict: Verdict
    tally: Tally
    records: int
    newest: int  # The place of the newest record that has it.


class Page(NamedTuple):
    records: list[Record]
    oldest: int  # Its last row's place.
    is_full: bool


class Reader:
    def __init__(self, connection: Connection) -> None:
        self.connection, self.bodies = connection, StoredBodies(connection)
        # All but the last parts of a manifest recur from turn to turn.
        self._marks_in = lru_cache(_MOST_PARTS_HELD)(self._read_marks_in)

        self.damage: set[str] = set()
        """Lists and searches pass over what is damaged, and say so here."""

    def count(self, filters: Filters = _EVERYTHING, at_most: int | None = None) -> int:
        rows = select(literal(1)).select_from(exchanges).where(*filters.conditions()).limit(at_most)
        return self.connection.scalar(select(func.count()).select_from(rows.subquery())) or 0

    def conversations(self, filters: Filters) -> int:
        names = select(CONVERSATION).where(*filters.conditions()).distinct().subquery()
        return self.connection.scalar(select(func.count()).select_from(names)) or 0

    def pages(self, filters: Filters, size: int = _PAGE) -> Iterator[Page]:
        """The newest records come first."""
        while True:
            query = select(exchanges).where(*filters.conditions()).order_by(*NEWEST_FIRST)
            if rows := self.connection.execute(query.limit(size)).mappings().all():
                yield Page(self._records(rows), rows[-1]["seq"], len(rows) == size)
            if len(rows) < size:
                return
            filters = filters._replace(before=rows[-1]["seq"])

    def newest_first(self, filters: Filters, size: int = _PAGE) -> Iterator[Record]:
        return (record for page in self.pages(filters, size) for record in page.records)

    def oldest_first(self, filters: Filters) -> Iterator[list[Record]]:
        query = select(exchanges.c.seq).where(*filters.conditions()).order_by(*OLDEST_FIRST)
        places = self.connection.scalars(query).all()
        for start in range(0, len(places), _PAGE):
            yield list(self.at_places(places[start : start + _PAGE]).values())

    def listed(self, filters: Filters) -> Iterable[tuple[str, str, bool]]:
        """List each record's id and conversation, and whether it is from a client.

        The oldest comes first. Records of format 1 are left out.
        """
        is_from_a_client = ~(has_in_tally("experiment") | has_in_tally("no_client"))
        query = select(exchanges.c.id, exchanges.c.conversation, is_from_a_client)
        query = query.where(*filters.conditions(), exchanges.c.tally.is_not(None))
        return self.connection.execute(query.order_by(*OLDEST_FIRST)).yield_per(_PAGE)

    def tallies(self, filters: Filters) -> list[Tallied]:
        """List each different tally once, with the one that was met most lately last.

        Only records of format 1 have to be read for that.
        """
        key, found = (exchanges.c.route, exchanges.c.verdict, exchanges.c.tally), []
        query = select(*key, func.count(), func.max(_TIME_AND_PLACE)).where(*filters.conditions())
        for route, verdict, stored, count, last in self.connection.execute(query.group_by(*key)):
            if stored is not None and verdict in _VERDICTS and isinstance(route, str | None):
                tally, place = self.tally_from(stored), int(last[-_PLACE_DIGITS:])
                found.append((last, Tallied(route, Verdict(verdict), tally, count, place)))
            elif stored is not None:
                self.damage.add("a record's verdict or route is damaged")
        older = filters._replace(of_format_1=True)
        query = select(exchanges, _TIME_AND_PLACE.label("last")).where(*older.conditions())
        for row in self.connection.execute(query).mappings():
            for one in self._records([row]):
                tallied = Tallied(one.route, one.verdict, one.tally, 1, row["seq"])
                found.append((row["last"], tallied))
        return [tallied for _, tallied in sorted(found, key=lambda pair: pair[0])]

    def at_places(self, places: Sequence[int]) -> dict[int, Record]:
        """They come in the order of `places`."""
        records = {}
        for start in range(0, len(places), _PAGE):
            query = select(exchanges).where(exchanges.c.seq.in_(places[start : start + _PAGE]))
            for row in self.connection.execute(query).mappings():
                for record in self._records([row]):
                    records[row["seq"]] = record
        return {place: records[place] for place in places if place in records}

    def place_of(self, record: Record) -> int:
        query = select(exchanges.c.seq).where(exchanges.c.id == record.id)
        return int(self.connection.execute(query).scalar_one())

    def have_one_writer(self, records: Iterable[Record]) -> bool:
        ids = Filters(ids=[record.id for record in records])
        writers = select(exchanges.c.writer).where(*ids.conditions()).distinct()
        return len(self.connection.scalars(writers).all()) == 1

    def _records(self, rows: Iterable[RowMapping]) -> list[Record]:
        records = []
        for row in rows:
            try:
                records.append(from_row(row))
            except InputError as damage:
                self.damage.add(str(damage))
        return records

    def tally_from(self, stored: str) -> Tally:
        try:
            return read_tally(stored)
        except (ValueError, TypeError):
            self.damage.add("a record's tally is damaged")
            return Tally()

    def turns_before(self, record: Record) -> list[Record]:
        """Return the earlier exchanges of its conversation, with the oldest first."""
        turns = chain.from_iterable(self.oldest_first(Filters(conversation=record.conversation)))
        return list(takewhile(lambda turn: turn.id != record.id, turns))

    def with_its_request(self, record: Record) -> Record:
        """Give a fetched answer the request that it answers, if the ledger has that."""
        if not record.notes.fetched:
            return record
        # A replica that did not see the request could not tell the conversation.
        known = None if record.conversation == record.id else record.conversation
        among = Filters(conversation=known, reply_id=record.notes.reply_id)
        found = (one for one in self.newest_first(among, 1) if not one.notes.fetched)
        if not (asked := record.notes.reply_id and next(found, None)):
            return record
        taps = [tap for tap in asked.taps if tap.direction == "request"]
        taps += [tap for tap in record.taps if tap.direction == "response"]
        notes = replace(record.notes, far_path=asked.notes.far_path, fetched=False)
        theirs = {name: getattr(asked, name) for name in ("method", "path", "model_asked", "edits")}
        return replace(record, taps=taps, notes=notes, **theirs)

    def arrivals(self, filters: Filters) -> Iterator[list[Record]]:
        """Wait for ever, and yield each batch of the records that are written after this call."""

        def batches(seen: Mapping[str, int]) -> Iterator[list[Record]]:
            while True:
                self.connection.rollback()
                self.bodies.refresh()
                time.sleep(_POLL_SECONDS)
                records, seen = self._written_after(seen, filters), self._positions()
                yield records

        return batches(self._positions())

    def _positions(self) -> dict[str, int]:
        """Say how far each chain has got. With several writers, a lower `seq` may still come."""
        rows = self.connection.execute(select(chains.c.writer, chains.c.head_position))
        return {row.writer: row.head_position for row in rows}

    def _written_after(self, seen: Mapping[str, int], filters: Filters) -> list[Record]:
        rows: list[RowMapping] = []
        for writer, position in self._positions().items():
            if count := position - seen.get(writer, 0):
                newest = select(exchanges.c.seq).where(exchanges.c.writer == writer)
                newest = newest.order_by(exchanges.c.seq.desc()).limit(count)
                query = select(exchanges).where(
                    exchanges.c.seq.in_(newest), exchanges.c.position > position - count
                )
                rows += self.connection.execute(query.where(*filters.conditions())).mappings()
        return self._records(sorted(rows, key=lambda row: (str(row["time"]), row["seq"])))

    def find(self, prefix: str) -> Record:
        prefix = prefix.strip().lower()
        query = select(exchanges).where(exchanges.c.id >= prefix, exchanges.c.id <= prefix + "z")
        rows = self.connection.execute(query.limit(2)).mappings().all() if prefix.isalnum() else []
        if not rows:
            raise InputError(f"no exchange has the id {prefix!r}; `hopdiff log` lists them")
        if len(rows) > 1:
            raise InputError(f"several exchanges' ids start with {prefix!r}; give more of it")
        with _pointing_to_verify():
            return from_row(rows[0])

    def resolve(self, filters: Filters) -> Filters:
        """Return the filters with a whole id wherever a person gave the start of one."""
        return filters._replace(
            conversation=filters.conversation and self.find_conversation(filters.conversation),
            exchange=filters.exchange and self.find(filters.exchange).id,
        )

    def find_conversation(self, prefix: str) -> str:
        """Return the conversation that has this id, or the only one whose id starts with it."""
        prefix = well_formed(prefix.strip()).replace("\0", "")
        names_of = select(CONVERSATION).where
        exact = names_of(*Filters(conversation=prefix).conditions()).limit(1)
        begun = names_of(func.substr(CONVERSATION, 1, len(prefix)) == prefix).distinct().limit(2)
        names = self.connection.scalars(exact).all() or self.connection.scalars(begun).all()
        if not (names and prefix):
            raise InputError(f"no conversation has the id {prefix!r}; `hopdiff log` lists them")
        if len(names) > 1:
            raise InputError(f"several conversations' ids start with {prefix!r}; give more of it")
        return str(names[0])

    def body_at(self, record: Record, tap: str, direction: Direction) -> bytes:
        stored = record.at(tap, direction)
        if stored is None:
            taps = ", ".join(t.tap for t in record.taps if t.direction == direction) or "none"
            raise InputError(f"its {direction} did not pass the tap {tap}; it passed: {taps}")
        if (parts := stored.body or stored.assembled) is None:
            why = "it was refused, an upload, too large, or ledger.bodies was off"
            why = f"keeping it failed ({cause})" if (cause := record.notes.incomplete) else why
            raise InputError(f"that body was not stored: {why}")
        return self.body(parts)

    def edits(self, record: Record) -> list[Mark]:
        marks: list[Mark] = []
        with _pointing_to_verify():
            for one in record.edits:
                marks += self._marks_in(one) if isinstance(one, str) else [one]
        return marks

    def _read_marks_in(self, part: str) -> list[Mark]:
        content = self.bodies.content_of(part)
        if is_a_group(part):
            return list(chain.from_iterable(map(self._marks_in, members(content))))
        try:
            return _read_marks(content)
        except msgspec.DecodeError:
            raise InputError("a list of edits is damaged") from None

    def body(self, parts: Parts) -> bytes:
        with _pointing_to_verify():
            return self.bodies.body(parts)


@contextmanager
def _pointing_to_verify() -> Iterator[None]:
    try:
        yield
    except InputError as damage:
        raise InputError(f"{damage}; run `hopdiff verify`") from None


@contextmanager
def open_ledger(store: str | None) -> Iterator[Reader]:
    """Without a `store`, it opens the default one."""
    store = store or default_store()
    store = store if is_url(store) else str(Path(store).expanduser())
    with errors_of(store):
        if store == OFF or not (is_url(store) or Path(store).is_file()):
            has_demo = Path(demo_store()).is_file()
            demo = f"; the demo's is --ledger {demo_store()}" if has_demo else ""
            raise InputError(f"there is none; `hopdiff serve` makes one, and says where{demo}")
        engine = connect(store, writing=False)
        with engine.connect() as connection:
            version = schema.version_of(connection)
        if not version:
            raise InputError("it is empty; `hopdiff serve` sets it up")
        if version < schema.VERSION:
            with connect(store, writing=True).begin() as connection:
                schema.migrate(connection)
    try:
        with engine.connect() as connection:
            yield Reader(connection)
    except DBAPIError as error:
        raise InputError(f"ledger {shown(store)}: {cause_of(error)}") from None
    finally:
        engine.dispose()
