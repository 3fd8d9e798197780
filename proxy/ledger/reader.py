"""Read a ledger, which may be written meanwhile."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, RowMapping, func, or_, select
from sqlalchemy.exc import DBAPIError

from ...integrity.cache import Cache
from ...integrity.dialects.dialect import Direction
from ...integrity.errors import InputError, errors_from
from ...integrity.jsontext.unicode import well_formed
from ..config.locations import OFF, default_store, demo_store, is_url, shown
from .bodies import chunks, open_blob
from .database import as_input_errors, cause_of, connect
from .records import Parts, Record, from_row
from .schema import VERSION, blobs, chains, exchanges, migrate, version_of

_PAGE = 200


class Filters(NamedTuple):
    verdicts: Sequence[str] = ()
    route: str | None = None
    model: str | None = None
    since: str | None = None
    sent_on: bool = False
    conversation: str | None = None
    exchange: str | None = None
    has_quotes: bool = False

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
        if self.has_quotes:
            yield exchanges.c.quotes.is_not(None)
        if self.sent_on:
            # A quote inside a JSON string is escaped, so these can only be the notes' own keys.
            has = partial(exchanges.c.notes.contains, autoescape=True)
            yield has('"withheld":{') & (has('"sent_on":[') | ~has('"refused":"'))


class Page(NamedTuple):
    records: list[Record]

    seqs: list[int]
    """This gives each record's place in the ledger."""


class Reader:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._blobs = Cache[bytes](64 * 1024 * 1024)

    def refresh(self) -> None:
        """See what was written since the first read."""
        self.connection.rollback()

    def count(self) -> int:
        return self.connection.scalar(select(func.count()).select_from(exchanges)) or 0

    def pages(
        self, filters: Filters, before: int | None = None, size: int = _PAGE
    ) -> Iterator[Page]:
        """The newest records come first."""
        query = select(exchanges).where(*filters.conditions()).order_by(exchanges.c.seq.desc())
        while True:
            older = query if before is None else query.where(exchanges.c.seq < before)
            if not (rows := self.connection.execute(older.limit(size)).mappings().all()):
                return
            yield Page([from_row(row) for row in rows], [row["seq"] for row in rows])
            before = rows[-1]["seq"]

    def oldest_first(self, filters: Filters) -> Iterator[list[Record]]:
        query = select(exchanges).where(*filters.conditions()).order_by(exchanges.c.seq)
        page = query
        while rows := self.connection.execute(page.limit(_PAGE)).mappings().all():
            yield [from_row(row) for row in rows]
            page = query.where(exchanges.c.seq > rows[-1]["seq"])

    def turns_before(self, record: Record) -> list[Record]:
        """Return the earlier exchanges of its conversation, with the oldest first."""
        turns = chain.from_iterable(self.oldest_first(Filters(conversation=record.conversation)))
        return list(takewhile(lambda turn: turn.id != record.id, turns))

    def positions(self) -> dict[str, int]:
        """Say how far each chain has got.

        With several writers, a lower `seq` may still be to come.
        """
        rows = self.connection.execute(select(chains.c.writer, chains.c.head_position))
        return dict(rows.tuples().all())

    def written_after(self, seen: Mapping[str, int], filters: Filters) -> list[Record]:
        """The oldest records come first."""
        rows: list[RowMapping] = []
        for writer, position in self.positions().items():
            if count := position - seen.get(writer, 0):
                newest = select(exchanges.c.seq).where(exchanges.c.writer == writer)
                newest = newest.order_by(exchanges.c.seq.desc()).limit(count)
                query = select(exchanges).where(
                    exchanges.c.seq.in_(newest), exchanges.c.position > position - count
                )
                rows += self.connection.execute(query.where(*filters.conditions())).mappings()
        return [from_row(row) for row in sorted(rows, key=lambda row: row["seq"])]

    def find(self, prefix: str) -> Record:
        prefix = prefix.strip().lower()
        query = select(exchanges).where(exchanges.c.id >= prefix, exchanges.c.id <= prefix + "z")
        rows = self.connection.execute(query.limit(2)).mappings().all() if prefix.isalnum() else []
        if not rows:
            raise InputError(f"no exchange has the id {prefix!r}; `hopdiff log` lists them")
        if len(rows) > 1:
            raise InputError(f"several exchanges' ids start with {prefix!r}; give more of it")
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
        name = func.coalesce(exchanges.c.conversation, exchanges.c.id)
        exact = select(name).where(*Filters(conversation=prefix).conditions()).limit(1)
        begun = select(name).where(func.substr(name, 1, len(prefix)) == prefix).distinct().limit(2)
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
            raise InputError(f"that body was not stored: {why}")
        return self.body(parts)

    def body(self, parts: Parts) -> bytes:
        self.fetch(part[1:] for part in parts if part[0] != "=")
        return b"".join(chunks(parts, self.blob))

    def blob(self, address: str) -> bytes:
        if (content := self._blobs.get(address)) is None:
            data = self.connection.scalar(select(blobs.c.data).where(blobs.c.address == address))
            content = open_blob(address, data)
            self._blobs.add(address, content, len(content))
        return content

    def fetch(self, addresses: Iterable[str]) -> None:
        """Ask for many blobs in few queries, ahead of `blob`, which reports a damaged one."""
        wanted = [address for address in set(addresses) if self._blobs.get(address) is None]
        for start in range(0, len(wanted), 500):
            query = select(blobs.c.address, blobs.c.data)
            query = query.where(blobs.c.address.in_(wanted[start : start + 500]))
            for address, data in self.connection.execute(query):
                with suppress(InputError):
                    content = open_blob(address, data)
                    self._blobs.add(address, content, len(content))


@contextmanager
def open_ledger(store: str | None) -> Iterator[Reader]:
    """Without a `store`, it opens the default one."""
    store = store or default_store()
    store = store if is_url(store) else str(Path(store).expanduser())
    with errors_from(f"ledger {shown(store)}"), as_input_errors():
        if store == OFF or not (is_url(store) or Path(store).is_file()):
            demo = (
                f"; the demo's is --ledger {demo_store()}" if Path(demo_store()).is_file() else ""
            )
            raise InputError(f"there is none; `hopdiff serve` makes one, and says where{demo}")
        engine = connect(store, writing=False)
        with engine.connect() as connection:
            version = version_of(connection)
        if not version:
            raise InputError("it is empty; `hopdiff serve` sets it up")
        if version < VERSION:
            with connect(store, writing=True).begin() as connection:
                migrate(connection)
    try:
        with engine.connect() as connection:
            yield Reader(connection)
    except DBAPIError as error:
        raise InputError(f"ledger {shown(store)}: {cause_of(error)}") from None
    finally:
        engine.dispose()
