"""Read a ledger, which may be written meanwhile.

Order is the time at which exchanges began. A row's number, its *place*, only breaks ties: replicas
write in batches, and a long reply is written after a short one that began later.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...integrity.cache import Cache
from ...integrity.edits import Mark
from ...integrity.errors import InputError, errors_from
from ...integrity.jsontext.values import well_formed
from ...integrity.verdicts import Direction, Verdict
from ..config.locations import OFF, default_store, demo_store, is_url, shown
from ..times import is_a_timestamp
from ..vocabulary import MISQUOTES
from .bodies import Parts, StoredBodies, is_a_group, members
from .outcomes import ERROR_REPLY, HAS_REFUSAL, OUTCOME
from .records import TOO_MANY, Place, Record, Tally, from_row, read_tally, without_values
from .snapshots import HAS_ALERTS, HAS_LEARNT, Row, Snapshot, Sql, holds, open_snapshot

_PAGE = 200
_MOST_ROWS = 2**63 - 1
_POLL_SECONDS = 0.2
_MOST_MARKS_HELD = 2_000_000
_read_tally = msgspec.json.Decoder(Tally).decode
_read_marks = msgspec.json.Decoder(Mark).decode_lines
VERDICTS = frozenset(Verdict)

OLDEST_FIRST, NEWEST_FIRST = "time, seq", "time DESC, seq DESC"
CONVERSATION = "coalesce(conversation, id)"
"""A row of version 1 names no conversation, and counts as one of its own."""

_PLACE_DIGITS = 15
TIME_AND_PLACE = f"time || CAST(seq + {10**_PLACE_DIGITS} AS TEXT)"
"""One text that sorts as `OLDEST_FIRST` does, so that `max` finds the newest of a group."""

NO_ROUTE = "(none)"
"""As a filter's route, this selects the requests that no route serves."""

_IN_VERSION_2 = dict(zip(MISQUOTES, ("damaged", "invented", "suspects"), strict=True))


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
    events: Sequence[str] = ()  # Only records that have one of these alerts.
    has_learnt: bool = False
    no_experiments: bool = False
    ids: Sequence[str] | None = None
    of_format_1: bool = False
    only_experiments: bool = False
    status: str | None = None
    outcome: str | None = None
    reason: str | None = None  # Why it was refused, failed or was cut.
    action: str | None = None  # What an alert says that a rule did.
    rule: str | None = None  # Only records that sent on a match of it.
    change: str | None = None  # A change's verdict, a space and its kind.

    before: int | None = None
    """Only what began before the exchange at this place, as `Reader.place_of` gives one."""

    @property
    def where(self) -> Sql:
        conditions = list(self._conditions())
        return Sql(" AND ".join(["(?)"] * len(conditions)) or "TRUE", conditions)

    def _conditions(self) -> Iterator[Sql]:
        if self.verdicts:
            yield Sql("verdict IN (?)", [self.verdicts])
        if self.route == NO_ROUTE:
            yield Sql("route IS NULL")
        elif self.route:
            yield Sql("route = ?", ["/" + self.route.strip("/")])
        if self.model:
            models = "model_asked", "model_answered"
            yield Sql("? OR ?", [holds(model, self.model, "lower") for model in models])
        if self.since:
            yield Sql("time >= ?", [self.since])
        if name := self.conversation:
            yield Sql("conversation = ? OR (conversation IS NULL AND id = ?)", [name, name])
        if self.exchange:
            yield Sql("id = ?", [self.exchange])
        if self.reply_id:
            yield holds("notes", f'"reply_id":"{self.reply_id}"')
        if self.ids is not None:
            yield Sql("id IN (?)", [self.ids])
        if self.of_format_1:
            yield Sql("conversation IS NULL")
        if self.before is not None:
            began = Sql("SELECT time FROM exchanges WHERE seq = ?", [self.before])
            yield Sql("time <= (?) AND (time < (?) OR seq < ?)", [began, began, self.before])
        if self.has_alerts:
            yield Sql(HAS_ALERTS)
        if self.events:
            named = [holds("alerts", f'"event":"{event}"') for event in self.events]
            older = filter(None, map(_IN_VERSION_2.get, self.events))
            named += [holds("quotes", f'"{name}":[{{') for name in older]
            yield Sql(" OR ".join("?" * len(named)), named)
        if self.has_learnt:
            yield Sql(HAS_LEARNT)
        if self.no_experiments:
            yield Sql("tally IS NULL OR NOT ?", [has_in_tally("experiment")])
        if self.only_experiments:
            yield has_in_tally("experiment")
        yield from self._what_happened()

    def _what_happened(self) -> Iterator[Sql]:
        if self.status:
            yield Sql("CAST(status AS TEXT) = ?", [self.status])
        if self.outcome:
            yield Sql("? = ?", [OUTCOME, self.outcome])
        if self.reason == ERROR_REPLY:
            yield Sql("NOT ?", [HAS_REFUSAL])
        elif self.reason:
            noted = (f'"{key}":{_spelled(self.reason)}' for key in ("refused", "cut"))
            yield Sql("? OR ?", [holds("notes", text) for text in noted])
        if self.action:
            yield holds("alerts", f'"action":{_spelled(self.action)}')
        if self.change:
            verdict, _, kind = map(_spelled, self.change.partition(" "))
            yield _holds_exactly("hops", f'"kind":{kind},"verdict":{verdict}')
        if self.rule:
            # The notes also count by rule what was restored, and the tally does not.
            key = f"{_spelled(self.rule)}:"
            yield _holds_exactly("coalesce(tally, notes)", key)
            yield holds("notes", '"withheld":{', then=key)
        if self.sent_on or self.rule:
            # A quote inside a JSON string is escaped, so these can only be the notes' own keys.
            keys = '"withheld":{', '"sent_on":[', '"refused":"', f'"refused":"{TOO_MANY}"'
            yield Sql("? AND (? OR NOT ?) AND NOT ?", [holds("notes", key) for key in keys])


def _holds_exactly(column: str, text: str) -> Sql:
    """SQLite's LIKE ignores case, and the two databases share no function that finds a text."""
    return Sql(f"replace({column}, ?, '') <> {column}", [text])


def _spelled(text: str) -> str:
    return msgspec.json.encode(well_formed(text)).decode()


def time_and_place(joined: str) -> tuple[str, int]:
    """Take a `TIME_AND_PLACE` apart. A time that is damaged is left empty."""
    began = joined[: -_PLACE_DIGITS - 1]
    return began if is_a_timestamp(began) else "", int(joined[-_PLACE_DIGITS:])


def has_in_tally(flag: str) -> Sql:
    """A rule's name is a key there too, but its value is a number."""
    return holds("tally", f'"{flag}":true')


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
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.bodies = snapshot, StoredBodies(snapshot)
        # All but the last parts of a manifest recur from turn to turn.
        self._marks = Cache[list[Mark]](_MOST_MARKS_HELD)

        self.damage: set[str] = set()
        """Lists and searches pass over what is damaged, and say so here."""

    def count(self, filters: Filters = _EVERYTHING, at_most: int = _MOST_ROWS) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM exchanges WHERE ? LIMIT ?) AS found"
        return int(self.snapshot.value(query, filters.where, at_most))

    def conversations(self, filters: Filters) -> int:
        query = f"SELECT count(DISTINCT {CONVERSATION}) FROM exchanges WHERE ?"
        return int(self.snapshot.value(query, filters.where))

    def pages(self, filters: Filters, size: int = _PAGE) -> Iterator[Page]:
        """The newest records come first."""
        query = f"SELECT * FROM exchanges WHERE ? ORDER BY {NEWEST_FIRST} LIMIT ?"
        while True:
            if rows := self.snapshot.named_rows(query, filters.where, size):
                yield Page(self._records(rows), rows[-1]["seq"], len(rows) == size)
            if len(rows) < size:
                return
            filters = filters._replace(before=rows[-1]["seq"])

    def newest_first(self, filters: Filters, size: int = _PAGE) -> Iterator[Record]:
        return (record for page in self.pages(filters, size) for record in page.records)

    def oldest_first(self, filters: Filters) -> Iterator[list[Record]]:
        query = f"SELECT seq FROM exchanges WHERE ? ORDER BY {OLDEST_FIRST}"
        places = self.snapshot.column(query, filters.where)
        for start in range(0, len(places), _PAGE):
            yield list(self.at_places(places[start : start + _PAGE]).values())

    def listed(self, filters: Filters) -> Iterable[tuple[str, str, bool]]:
        """List each record's id and conversation, and whether it is from a client.

        The oldest comes first. Records of format 1 are left out.
        """
        return self.snapshot.rows(
            "SELECT id, conversation, NOT (? OR ?) FROM exchanges"
            f" WHERE ? AND tally IS NOT NULL ORDER BY {OLDEST_FIRST}",
            *map(has_in_tally, ("experiment", "no_client")),
            filters.where,
        )

    def tallies(self, filters: Filters) -> list[Tallied]:
        """List each different tally once, with the one that was met most lately last.

        Those that differ only in their `values` are joined. Only records of format 1 are read.
        """
        found, totals = [], f"count(*), max({TIME_AND_PLACE})"
        alike = defaultdict[tuple[str | None, str, str, bool], list[tuple[str, int, str]]](list)
        query = f"SELECT route, verdict, tally, {totals} FROM exchanges WHERE ? GROUP BY 1, 2, 3"
        for route, verdict, stored, count, last in self.snapshot.rows(query, filters.where):
            if stored is not None and verdict in VERDICTS and isinstance(route, str | None):
                rest, values = without_values(str(stored))
                alike[route, verdict, rest, bool(values)].append((last, count, values))
            elif stored is not None:
                self.damage.add("a record's verdict or route is damaged")
        for (route, verdict, rest, _), rows in alike.items():
            lasts, counts, lists = zip(*rows, strict=True)
            tally, last = replace(self.tally_from(rest), values=self._joined(lists)), max(lasts)
            place = time_and_place(last)[1]
            found.append((last, Tallied(route, Verdict(verdict), tally, sum(counts), place)))
        query = f"SELECT seq, {TIME_AND_PLACE} FROM exchanges WHERE ?"
        older = self.snapshot.rows(query, filters._replace(of_format_1=True).where)
        for page in (dict(older[start : start + _PAGE]) for start in range(0, len(older), _PAGE)):
            for place, one in self.at_places(list(page)).items():
                found.append((page[place], Tallied(one.route, one.verdict, one.tally, 1, place)))
        return [tallied for _, tallied in sorted(found, key=lambda pair: pair[0])]

    def _joined(self, tallies: Iterable[str]) -> dict[str, Parts]:
        parts = defaultdict[str, list[str]](list)
        try:
            for stored in filter(None, tallies):
                for rule, own in _read_tally(stored).values.items():
                    parts[rule] += own
        except msgspec.DecodeError:
            self.damage.add("a record's tally is damaged")
            return {}
        return {rule: tuple(own) for rule, own in parts.items()}

    def at_places(self, places: Sequence[int]) -> dict[int, Record]:
        """They come in the order of `places`."""
        records = {}
        for start in range(0, len(places), _PAGE):
            query = "SELECT * FROM exchanges WHERE seq IN (?)"
            for row in self.snapshot.named_rows(query, places[start : start + _PAGE]):
                for record in self._records([row]):
                    records[row["seq"]] = record
        return {place: records[place] for place in places if place in records}

    def place_of(self, record: Record) -> int:
        return int(self.snapshot.value("SELECT seq FROM exchanges WHERE id = ?", record.id))

    def have_one_writer(self, records: Iterable[Record]) -> bool:
        query = "SELECT DISTINCT writer FROM exchanges WHERE id IN (?)"
        return len(self.snapshot.rows(query, [record.id for record in records])) == 1

    def _records(self, rows: Iterable[Row]) -> list[Record]:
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
                self.snapshot.release()
                self.bodies.refresh()
                time.sleep(_POLL_SECONDS)
                self.snapshot.renew()
                records, seen = self._written_after(seen, filters), self._positions()
                yield records

        return batches(self._positions())

    def _positions(self) -> dict[str, int]:
        """Say how far each chain has got. With several writers, a lower `seq` may still come."""
        return dict(self.snapshot.rows("SELECT writer, head_position FROM chains"))

    def _written_after(self, seen: Mapping[str, int], filters: Filters) -> list[Record]:
        rows: list[Row] = []
        for writer, position in self._positions().items():
            if count := position - seen.get(writer, 0):
                newest = "SELECT seq FROM exchanges WHERE writer = ? ORDER BY seq DESC LIMIT ?"
                query = f"SELECT * FROM exchanges WHERE seq IN ({newest}) AND position > ? AND ?"
                values = writer, count, position - count, filters.where
                rows += self.snapshot.named_rows(query, *values)
        return self._records(sorted(rows, key=lambda row: (str(row["time"]), row["seq"])))

    def find(self, prefix: str) -> Record:
        prefix = prefix.strip().lower()
        rows = self._rows_starting(prefix, 2)
        if not rows:
            raise InputError(f"no exchange has the id {prefix!r}; `hopdiff log` lists them")
        if len(rows) > 1:
            raise InputError(f"several exchanges' ids start with {prefix!r}; give more of it")
        with _pointing_to_verify():
            return from_row(rows[0])

    def starting(self, prefix: str, limit: int) -> list[Record]:
        """Return some of the records whose ids start so."""
        return self._records(self._rows_starting(prefix.lower(), limit))

    def _rows_starting(self, prefix: str, limit: int) -> list[Row]:
        query = "SELECT * FROM exchanges WHERE id >= ? AND id <= ? LIMIT ?"
        is_possible = prefix.isalnum()
        return self.snapshot.named_rows(query, prefix, prefix + "z", limit) if is_possible else []

    def resolve(self, filters: Filters) -> Filters:
        """Return the filters with a whole id wherever a person gave the start of one."""
        return filters._replace(
            conversation=filters.conversation and self.find_conversation(filters.conversation),
            exchange=filters.exchange and self.find(filters.exchange).id,
        )

    def find_conversation(self, prefix: str) -> str:
        """Return the conversation that has this id, or the only one whose id starts with it."""
        prefix = well_formed(prefix.strip()).replace("\0", "")
        names = self.conversations_starting(prefix, 2)
        if not (names and prefix):
            raise InputError(f"no conversation has the id {prefix!r}; `hopdiff log` lists them")
        if len(names) > 1:
            raise InputError(f"several conversations' ids start with {prefix!r}; give more of it")
        return names[0]

    def conversations_starting(self, prefix: str, limit: int) -> list[str]:
        """One that has just this id comes alone."""
        names_of = f"SELECT DISTINCT {CONVERSATION} FROM exchanges WHERE ? LIMIT ?"
        begun = Sql(f"substr({CONVERSATION}, 1, ?) = ?", [len(prefix), prefix])
        names = self.snapshot.column(names_of, Filters(conversation=prefix).where, 1)
        return list(map(str, names or self.snapshot.column(names_of, begun, limit)))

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

    def sources_of(self, record: Record) -> list[tuple[Place, str | None]]:
        """Return each place where a match was sent on, with its tool call or file if that is known.

        This is worked out when it is read, so that no turn pays for it and no record repeats it.
        """
        places = record.places_sent_on
        if places and (endpoint := record.endpoint_at("client")):
            from ...integrity.scrubbing.sightings import Sources  # Few records need these imports.

            with suppress(InputError):
                sources = Sources(endpoint, self.body_at(record, "client", "request"))
                return [(place, sources.of(place.pointer, place.line)) for place in places]
        return [(place, None) for place in places]

    def edits(self, record: Record) -> list[Mark]:
        marks: list[Mark] = []
        with _pointing_to_verify():
            for one in record.edits:
                marks += self._marks_in(one) if isinstance(one, str) else [one]
        return marks

    def _marks_in(self, part: str) -> list[Mark]:
        if (marks := self._marks.get(part)) is None:
            marks = self._read_marks_in(part)
            self._marks.add(part, marks, len(marks))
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
    with errors_from(f"ledger {shown(store)}"):
        if store == OFF or not (is_url(store) or Path(store).is_file()):
            has_demo = Path(demo_store()).is_file()
            demo = f"; the demo's is --ledger {demo_store()}" if has_demo else ""
            raise InputError(f"there is none; `hopdiff serve` makes one, and says where{demo}")
    with open_snapshot(store) as snapshot:
        yield Reader(snapshot)
