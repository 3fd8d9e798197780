"""Check every chain and every stored body, and the indexes by which readers find them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import msgspec

from ...integrity.errors import InputError
from .bodies import Pack, Parts, is_a_group, members, part_for
from .chain import Head, hash_of
from .reader import Reader
from .records import from_row
from .snapshots import Row

_MOST_PROBLEMS = 50
_NO_USES = hash((frozenset[str](),) * 3)


class Verification(msgspec.Struct):
    ok: bool = True
    records: int = 0
    gaps: int = 0
    lost: int = 0
    pruned: int = 0

    head: str = ""
    """Each chain's last link. If it is kept elsewhere, it vouches for all that came before."""

    problems: list[str] = []

    def add(self, problem: str) -> None:
        self.ok = False
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(problem)


def parse_heads(text: str) -> list[Head]:
    try:
        links = (link.split(":") for link in text.replace(",", " ").split())
        return [Head(writer, int(position), digest) for writer, position, digest in links]
    except ValueError:
        raise InputError("--head: give the whole head, as `hopdiff verify` printed it") from None


def verify(reader: Reader, kept: Sequence[Head] = ()) -> Verification:
    result, snapshot = Verification(), reader.snapshot
    stated = {row["writer"]: row for row in snapshot.named_rows("SELECT * FROM chains")}
    heads = {w: Head(w, row["pruned_position"], row["pruned_hash"]) for w, row in stated.items()}
    unmet, sound = set(kept) - set(heads.values()), set[str]()
    gaps_at = {(r["writer"], r["position"]): r for r in snapshot.named_rows("SELECT * FROM gaps")}

    def link(table: str, row: Row, name: str) -> None:
        head = heads.get(row["writer"])
        result.records += 1
        if head is None:
            result.add(f"{name} belongs to no chain")
        elif row["position"] != _next(head):
            result.add(f"{name} is out of order, or a record before it was removed")
        elif row["hash"] != hash_of(head.hash, table, row):
            result.add(f"{name} was edited")
        heads[row["writer"]] = Head(row["writer"], row["position"], row["hash"])
        unmet.discard(heads[row["writer"]])

    def link_gaps(writer: str) -> None:
        while (head := heads.get(writer)) and (row := gaps_at.pop((writer, _next(head)), None)):
            result.gaps, result.lost = result.gaps + 1, result.lost + _count(row["lost"])
            link("gaps", row, f"the gap at {row['time']}")

    uses: dict[str, int] = {}
    for rows in _pages(reader):
        for row in rows:
            link_gaps(row["writer"])
            link("exchanges", row, f"exchange {row['id']}")
        uses.update(_check_bodies(reader, rows, sound, result))
    _check_indexes(reader, uses, result)
    # SQLite compares its indexes with its tables. PostgreSQL needs an extension for that.
    for fault in snapshot.column("PRAGMA main.integrity_check(10)") if snapshot.is_sqlite else ():
        if fault != "ok":
            result.add(f"the database is damaged: {fault}")
    for writer, row in stated.items():
        link_gaps(writer)
        result.pruned += _count(row["pruned_position"])
        if heads[writer] != Head(writer, row["head_position"], row["head_hash"]):
            result.add(f"chain {writer} does not end at its head: its last records were removed")
    for row in gaps_at.values():
        result.add(f"the gap at {row['time']} is in no chain")
    for head in unmet:
        pruned = stated[head.writer]["pruned_position"] if head.writer in stated else 0
        gone = "was pruned, so it vouches for nothing here"
        fate = gone if head.position < _count(pruned) else "is not in this ledger"
        result.add(f"the kept head {head.writer}:{head.position} {fate}")
    live = (w for w, row in stated.items() if row["head_position"] != row["pruned_position"])
    result.head = ",".join(str(heads[writer]) for writer in sorted(live, key=str))
    return result


def _count(value: object) -> int:
    """SQLite lets any column hold anything."""
    return value if isinstance(value, int) else 0


def _next(head: Head) -> int:
    return _count(head.position) + 1


def _pages(reader: Reader) -> Iterator[Sequence[Row]]:
    read, page = reader.snapshot.named_rows, "ORDER BY seq LIMIT 500"
    rows = read(f"SELECT * FROM exchanges {page}")
    while rows:
        yield rows
        rows = read(f"SELECT * FROM exchanges WHERE seq > ? {page}", rows[-1]["seq"])


def _check_bodies(
    reader: Reader, rows: Sequence[Row], sound: set[str], result: Verification
) -> Iterator[tuple[str, int]]:
    """Yield each sound record that a pack's index may list, with a hash of its uses."""

    def check(parts: Parts) -> None:
        unchecked = [part for part in parts if part[:1] != "=" and part not in sound]
        reader.bodies.fetch(unchecked)
        for part in unchecked:
            content = reader.bodies.content_of(part)
            if is_a_group(part):
                check(members(content))
            sound.add(part)

    for row in rows:
        try:
            record = from_row(row)
            for tap in record.taps:
                check((tap.body or ()) + (tap.assembled or ()))
            check(record.parts_beside_bodies)
        except InputError as error:
            result.add(f"a body of exchange {row['id']} cannot be rebuilt: {error}")
        else:
            # Format 1 has no packs, and format 2 may list the bodies that it then failed to keep.
            if row["tally"] is not None and not (record.notes.incomplete and row["alerts"] is None):
                yield record.id, hash(record.uses)


def _check_indexes(reader: Reader, uses: dict[str, int], result: Verification) -> None:
    """No hash covers an index, since pruning rewrites it. So it is held to the records."""
    unlisted = {exchange for exchange, parts in uses.items() if parts != _NO_USES}
    for _, series in groupby(reader.bodies.packs(), key=lambda pack: pack.series):
        parts: dict[int, str] = {}
        for pack in series:
            try:
                _name_pieces(pack, parts)
            except InputError as damage:
                result.add(str(damage))
                continue
            # Pruning removes records first, so an index may still list some that are gone.
            for use in (use for use in pack.index.uses if use.exchange in uses):
                unlisted.discard(use.exchange)
                lists = use.requests, use.replies, use.edits
                if hash(tuple(frozenset(map(parts.get, n)) for n in lists)) != uses[use.exchange]:
                    result.add(f"the search index is wrong about exchange {use.exchange}")
    for exchange in sorted(unlisted):
        result.add(f"the search index leaves out exchange {exchange}")


def _name_pieces(pack: Pack, parts: dict[int, str]) -> None:
    """Add the part that each piece is, by its number. A group that is listed wrongly is none."""
    groups, numbers = pack.index.groups, pack.numbers
    if pack.first <= next(reversed(parts), -1) or [*groups] != [n for n in numbers if n in groups]:
        raise pack.damaged()
    for number in numbers:
        content, is_right = pack.piece(number) or b"", number not in groups
        if not is_right:
            with suppress(InputError):
                is_right = members(content) == tuple(map(parts.get, groups[number]))
        parts[number] = part_for(pack.series, number, content, number in groups) if is_right else ""
