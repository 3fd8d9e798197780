"""A sighting says where a rule's matches were not replaced. It never holds their text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from ..dialects.segments import Segment
from ..jsontext.unicode import well_formed
from ..rules.rule import Rule
from .fields import is_omittable, is_refused
from .text import SentOn


class Sighting(NamedTuple):
    """This counts one rule's matches in one string."""

    rule: Rule
    pointer: str

    line: int
    """This is the line of the first match."""

    matches: int

    fingerprint: int
    """This is the same whenever the same message is resent."""

    is_omittable: bool
    is_refused: bool = False

    values: tuple[tuple[int, int], ...] = ()
    """For each distinct value of a restoring rule, this has a digest and its first line."""


def sightings_of(
    segment: Segment, place: str, matches: Sequence[SentOn], seed: int
) -> list[Sighting]:
    by_rule: dict[Rule, list[SentOn]] = {}
    for match in matches:
        by_rule.setdefault(match.rule, []).append(match)
    return [
        Sighting(
            rule,
            place,
            line=1 + segment.text.count("\n", 0, min(match.char_start for match in found)),
            matches=len(found),
            fingerprint=xxh3_128_intdigest(well_formed(segment.text).encode(), seed),
            is_omittable=is_omittable(segment),
            is_refused=is_refused(rule, segment),
            values=_values(segment.text, found, seed) if rule.stand_ins else (),
        )
        for rule, found in by_rule.items()
    ]


def _values(text: str, matches: Sequence[SentOn], seed: int) -> tuple[tuple[int, int], ...]:
    lines, line, cursor = dict[int, int](), 1, 0
    for _, start, end, _ in sorted(matches, key=lambda match: match.char_start):
        line, cursor = line + text.count("\n", cursor, start), start
        value = well_formed(text[start:end]).casefold().encode()
        lines.setdefault(xxh3_128_intdigest(value, seed), line)
    return tuple(lines.items())


def counts_by_rule(sightings: Iterable[Sighting]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for sighting in sightings:
        counts[sighting.rule.name] = counts.get(sighting.rule.name, 0) + sighting.matches
    return counts
