"""Find the records whose bodies hold something. Each distinct blob is looked at once."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import compress

from ...integrity.errors import InputError
from .bodies import members
from .reader import Filters, Reader
from .records import Parts, Record

Progress = Callable[[int], None]
"""It is told how many more records were searched."""


class Search:
    def __init__(self, reader: Reader, holds: Callable[[bytes], bool]) -> None:
        self._reader, self._holds = reader, holds
        self._known: dict[str, bool] = {}

    def among(self, records: list[Record]) -> Iterator[bool]:
        parts = (part for record in records for body in _bodies(record) for part in body)
        self._reader.fetch(p[1:] for p in parts if p[0] != "=" and p not in self._known)
        return (any(map(self._in_parts, _bodies(record))) for record in records)

    def in_reply(self, record: Record) -> bool:
        replies = (tap for tap in record.taps if tap.direction == "response")
        return any(self._in_parts(tap.assembled or tap.body or ()) for tap in replies)

    def _in_parts(self, parts: Parts) -> bool:
        return any(map(self._in_part, parts))

    def _in_part(self, part: str) -> bool:
        if part not in self._known:
            self._known[part] = False
            with suppress(InputError):  # A damaged blob is for `verify` to report.
                content = part[1:].encode() if part[0] == "=" else self._reader.blob(part[1:])
                found = self._in_parts(members(content)) if part[0] == "*" else self._holds(content)
                self._known[part] = found
        return self._known[part]


def _bodies(record: Record) -> set[Parts]:
    return {tap.assembled or tap.body or () for tap in record.taps}


def holding_text(texts: Sequence[str]) -> Callable[[bytes], bool]:
    """Match one of the texts in any ASCII case, and as JSON may spell it, once or twice over."""
    spellings = set(texts)
    for _ in range(2):
        spellings |= {json.dumps(s, ensure_ascii=a)[1:-1] for s in spellings for a in (True, False)}
    # Go's encoder escapes these three as well.
    html_safe = {ord(char): f"\\u{ord(char):04x}" for char in "<>&"}
    spellings |= {spelling.translate(html_safe) for spelling in spellings}
    needles = {spelling.encode(errors="replace").lower() for spelling in spellings}
    return lambda content: any(map(content.lower().__contains__, needles))


def listing(
    reader: Reader,
    filters: Filters,
    texts: Sequence[str],
    limit: int,
    before: int | None = None,
    seconds: float = float("inf"),
) -> tuple[list[Record], int | None]:
    """Return up to `limit` records, newest first, and where to go on from if there may be more."""
    search = Search(reader, holding_text(texts)) if texts else None
    found, give_up = list[Record](), time.monotonic() + seconds
    for records, seqs in reader.pages(filters, before, 200 if search else min(limit + 1, 500)):
        hits = search.among(records) if search else (True for _ in records)
        for record, seq, is_hit in zip(records, seqs, hits, strict=True):
            if is_hit and len(found) == limit:
                return found, seq + 1
            if is_hit:
                found.append(record)
        if time.monotonic() > give_up:
            return found, seqs[-1]
    return found, None


def follow(reader: Reader, filters: Filters, texts: Sequence[str], shown: int) -> Iterator[Record]:
    """Yield the last `shown` records, oldest first, and then each new one as it is written."""
    search = Search(reader, holding_text(texts)) if texts else None
    seen = reader.positions()
    yield from reversed(listing(reader, filters, texts, shown)[0])
    while True:
        reader.refresh()
        time.sleep(0.2)
        if records := reader.written_after(seen, filters):
            yield from compress(records, search.among(records)) if search else records
        seen = reader.positions()
