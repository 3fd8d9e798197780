"""Find where an exchange has the text that was searched for, and cut a snippet around it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...integrity.errors import InputError
from ...integrity.evidence.passages import opened
from ...integrity.jsontext.node import Node
from ...integrity.jsontext.pointers import pointer
from ...integrity.jsontext.values import parse_if_json
from ...integrity.restoring.offline import spellings_of
from ...integrity.rules.ranges import Range
from ...integrity.rules.rule import Rule
from ...proxy.ledger.needles import places_in_any_case
from ...proxy.ledger.reader import Reader
from ...proxy.ledger.records import Record, TapRecord
from .marking import Marking, Run, runs_of

Places = Callable[[str], Iterator[Range]]

_CHARS_BEFORE, _CHARS_AFTER = 50, 90


class Snippet(NamedTuple):
    tap: TapRecord
    pointer: str
    runs: list[Run]


def places_asked_for(query: Mapping[str, str], rules: Sequence[Rule]) -> Places | None:
    text = query.get("text", "").strip()
    return places_in_any_case(spellings_of(text, rules)) if text else None


def snippet_of(reader: Reader, record: Record, places: Places) -> Snippet | None:
    """The client's side is tried first, and the newest text first, since a history is resent."""
    by_side = sorted(record.taps, key=lambda tap: (tap.tap != "client", tap.direction == "request"))
    for tap in by_side:
        with suppress(InputError, RecursionError):
            for place, text in _newest_first(reader.body(tap.searched).decode(errors="replace")):
                if hit := next(places(text), None):
                    return Snippet(tap, place, _around(text, *hit))
    return None


def _newest_first(body: str) -> Iterator[tuple[str, str]]:
    """The body as it is spelled comes last, for a hit in a number or in a field's name."""
    for string in reversed(list(Node(parse_if_json(body)).strings())):
        yield from ((pointer(string.path), text) for _, text in opened(string))
    yield "", body


def _around(text: str, start: int, end: int) -> list[Run]:
    first, last = max(start - _CHARS_BEFORE, 0), end + _CHARS_AFTER
    lead, trail = "…" if first else "", "…" if last < len(text) else ""
    shift = len(lead) - first
    return runs_of(lead + text[first:last] + trail, [Marking(start + shift, end + shift, "hit")])
