"""Apply rules to a request body: structure first, then text.

The result for each piece of a body is remembered by its digest, so a long conversation costs
only its newest message. What is remembered never includes matched text.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from ..cache import Cache
from ..dialects.segments import Form, Segment, all_segments
from ..dialects.shape import TOOL_TRAFFIC, Role, Shape
from ..edits import EditedString
from ..errors import Unreadable
from ..jsontext.parser import DEEPEST, offset_of, parse_located
from ..jsontext.pieces import Run, outline, shifted
from ..jsontext.pointers import Path, pointer
from ..jsontext.splice import Patch, byte_offsets, patches_for, respell, splice
from ..jsontext.unicode import well_formed
from ..jsontext.values import decode_text
from ..rules.rule import Rule
from .exemptions import is_binary
from .fields import Decided, FieldRules, is_omittable
from .text import SentOn


class Sighting(NamedTuple):
    """This counts a rule's unreplaced matches in one string. It never holds their text."""

    rule: Rule
    pointer: str

    line: int
    """This is the line of the first match."""

    matches: int

    fingerprint: int
    """This is the same whenever the same message is resent."""

    is_omittable: bool


def counts_by_rule(sightings: Iterable[Sighting]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for sighting in sightings:
        counts[sighting.rule.name] = counts.get(sighting.rule.name, 0) + sighting.matches
    return counts


class Scrubbed(NamedTuple):
    body: bytes
    edited: Sequence[EditedString] = ()

    sent_on: Sequence[Sighting] = ()
    """These matches are still in `body`."""

    runs: Sequence[Run] = ()
    """This is the outline of `body`."""

    omitted: Sequence[Sighting] = ()

    is_foreign: bool = False
    """This is true if the body has text, and none of it where its API keeps a conversation."""


class OverBudget(Exception):
    """What was worked out so far is remembered, so a second try goes on from there."""


class _Matched(NamedTuple):
    """Its pointers and offsets start from its piece."""

    patches: Sequence[Patch]
    edited: Sequence[EditedString]
    sent_on: Sequence[Sighting]
    omitted: Sequence[Sighting]


class _Outcome(NamedTuple):
    """This is the result for one piece."""

    has_content: bool
    has_stray_text: bool
    matched: _Matched | None


_CONTENT_ROLES = {Role.PROSE, Role.DOCUMENT, *TOOL_TRAFFIC}
_MATCH_COST = 16
"""Finding spans costs at least this many times as much as finding that nothing matches."""


class Scrubber:
    def __init__(
        self, rules: Sequence[Rule], cache_entries: int = 50_000, json_depth: int = DEEPEST
    ) -> None:
        self._json_depth = json_depth
        self._fields = FieldRules(tuple(rules))
        self._outcomes = Cache[_Outcome](cache_entries)
        # xxh3 is not collision-resistant. Without the seed, nobody can aim at an entry.
        self._seed = secrets.randbits(64)

    def scrub(self, body: bytes, shape: Shape, budget: float = float("inf")) -> Scrubbed:
        """Raises `Unreadable` if the body is not a JSON object.

        Raises `OverBudget` rather than work on more than `budget` new bytes in which rules match.
        """
        patches, edited = list[Patch](), list[EditedString]()
        sent_on, omitted = list[Sighting](), list[Sighting]()
        runs, growths, has_content, has_stray_text = outline(body), [], False, False
        for run, outcomes in self._outcomes_of(body, runs, shape, budget):
            has_content = has_content or any(outcome.has_content for outcome in outcomes)
            has_stray_text |= not has_content and any(
                outcome.has_stray_text for outcome in outcomes
            )
            for index, (_, _, matched) in enumerate(outcomes):
                if matched:
                    at, base = run.byte_starts[index], pointer(run.path_of(index))
                    patches += [Patch(at + a, at + b, text) for a, b, text in matched.patches]
                    edited += [EditedString(base + p, at + a, e) for p, a, e in matched.edited]
                    sent_on += [s._replace(pointer=base + s.pointer) for s in matched.sent_on]
                    omitted += [s._replace(pointer=base + s.pointer) for s in matched.omitted]
                    growths.append((at, sum(len(text) - b + a for a, b, text in matched.patches)))
        if patches:
            body, runs = splice(body, patches), shifted(runs, growths)
        return Scrubbed(body, edited, sent_on, runs, omitted, has_stray_text and not has_content)

    def decisions(self, source: str, shape: Shape) -> list[Decided]:
        """Return what the rules make of each segment of a whole body that they look at."""
        return self._fields.decide(all_segments(parse_located(source, self._json_depth), shape))

    def _outcomes_of(
        self, body: bytes, runs: Sequence[Run], shape: Shape, budget: float
    ) -> Iterator[tuple[Run, list[_Outcome]]]:
        view = memoryview(body)
        for run in runs:
            field = run.path[0] if run.path else None
            pieces = [view[start:end] for start, end in zip(*run[2:], strict=True)]
            keys = [(shape, field, run.is_list, xxh3_128_intdigest(p, self._seed)) for p in pieces]
            outcomes = []
            for index, outcome in enumerate(self._outcomes.get_all(keys)):
                if outcome is None:
                    if len(pieces[index]) > budget:
                        raise OverBudget
                    outcome = self._work_out(bytes(pieces[index]), shape, run.path_of(index))
                    self._outcomes.add(
                        keys[index], outcome, 1 + sum(map(len, outcome.matched or ()))
                    )
                    budget -= len(pieces[index]) / (1 if outcome.matched else _MATCH_COST)
                outcomes.append(outcome)
            yield run, outcomes

    def _work_out(self, raw: bytes, shape: Shape, path: Path) -> _Outcome:
        """`shape` is that of the whole body, and `raw` is its piece at `path`."""
        source = decode_text(raw)
        try:
            segments = all_segments(
                parse_located(source, self._json_depth - len(path)), shape, path
            )
            decided = self._fields.decide(segments)
        except RecursionError:
            raise Unreadable("JSON nested too deeply") from None
        if not path and not source.lstrip("\ufeff \t\r\n").startswith("{"):
            raise Unreadable("not a JSON object")
        matched = [pair for pair in decided if any(pair.decisions)]
        return _Outcome(
            has_content=any(s.role in _CONTENT_ROLES or is_binary(s) for s in segments),
            has_stray_text=any(_is_stray_text(segment) for segment, _ in decided),
            matched=self._matched(source, matched, len(path)) if matched else None,
        )

    def _matched(self, source: str, decided: Sequence[Decided], depth: int) -> _Matched:
        """`depth` is the length of the piece's own path."""
        changed = [(segment, decisions.edits) for segment, decisions in decided if decisions.edits]
        offsets = [offset_of(segment.text) for segment, _ in changed]
        keys = {segment.path for segment, _ in decided if segment.form is Form.KEY}
        spelled, edited = [], []
        for (segment, edits), offset, byte_start in zip(
            changed, offsets, byte_offsets(source, offsets), strict=True
        ):
            spelled += respell(source, offset, edits)
            edited.append(EditedString(pointer(segment.path[depth:]), byte_start, tuple(edits)))
        sent_on, omitted = [], []
        for segment, decisions in decided:
            place = pointer(_without_keys(segment.path, keys)[depth:])
            sent_on += self._counted(segment, place, decisions.sent_on)
            omitted += self._counted(segment, place, decisions.omitted)
        return _Matched(patches_for(source, spelled), edited, sent_on, omitted)

    def _counted(self, segment: Segment, place: str, matches: Sequence[SentOn]) -> list[Sighting]:
        text = segment.text
        by_rule: dict[Rule, list[SentOn]] = {}
        for match in matches:
            by_rule.setdefault(match.rule, []).append(match)
        return [
            Sighting(
                rule,
                place,
                line=1 + text.count("\n", 0, min(match.char_start for match in found)),
                matches=len(found),
                fingerprint=xxh3_128_intdigest(well_formed(text).encode(), self._seed),
                is_omittable=is_omittable(segment),
            )
            for rule, found in by_rule.items()
        ]


def _is_stray_text(segment: Segment) -> bool:
    """A setting that hopdiff does not know is one word in lower case, and text is anything else."""
    is_a_setting = segment.text.isascii() and segment.text.islower() and " " not in segment.text
    return segment.form is Form.STRING and segment.within.is_unnamed and not is_a_setting


def _without_keys(path: Path, matched: set[Path]) -> Path:
    """A pointer is logged, so it must not spell a key that a rule matched."""
    return tuple("*" if path[: at + 1] in matched else step for at, step in enumerate(path))
