"""Apply rules to a request body: structure first, then text.

The result for each piece of a body is remembered by its digest, so a long conversation costs
only its newest message. What is remembered never includes matched text.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from ..cache import Cache
from ..dialects.segments import Segment, segments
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
from .text import Decisions, SentOn, decide, watch
from .tool_traffic import decide_in_tool_traffic

# Gemini CLI sends an attached file as a bare part, after a part that ends like this.
_ANNOUNCES_A_FILE = re.compile(r"Content from @?\S[^\n]*:\s*$")


class SentOnInString(NamedTuple):
    """This counts a rule's matches that were left in one string. It never holds their text."""

    rule: Rule
    pointer: str

    line: int
    """This is the line of the first match."""

    matches: int

    fingerprint: int
    """This is the same whenever the same message is resent."""


class Scrubbed(NamedTuple):
    body: bytes
    edited: Sequence[EditedString] = ()
    sent_on: Sequence[SentOnInString] = ()

    runs: Sequence[Run] = ()
    """This is the outline of `body`."""


class OverBudget(Exception):
    """What was worked out so far is remembered, so a second try goes on from there."""


class _Outcome(NamedTuple):
    """This is the result for one piece. Its pointers and offsets start from that piece."""

    patches: Sequence[Patch]
    edited: Sequence[EditedString]
    sent_on: Sequence[SentOnInString]


_NOTHING = _Outcome((), (), ())
_MATCH_COST = 16
"""Finding spans costs at least this many times as much as finding that nothing matches."""


class Scrubber:
    def __init__(
        self, rules: Sequence[Rule], cache_entries: int = 50_000, json_depth: int = DEEPEST
    ) -> None:
        self._json_depth = json_depth
        self.rules = tuple(rules)
        self._alerting = [rule for rule in rules if rule.in_code != "keep"]
        self._for_results = [rule for rule in rules if rule.tool_results]
        self._watching_results = [rule for rule in self._alerting if not rule.tool_results]
        self._roles = {Role.PROSE}
        if self._alerting or self._for_results:
            self._roles |= {*TOOL_TRAFFIC, Role.DOCUMENT}
        self._outcomes = Cache[_Outcome](cache_entries)
        # xxh3 is not collision-resistant. Without the seed, nobody can aim at an entry.
        self._seed = secrets.randbits(64)

    def scrub(self, body: bytes, shape: Shape, budget: float = float("inf")) -> Scrubbed:
        """Raises `Unreadable` if the body is not a JSON object.

        Raises `OverBudget` rather than work on more than `budget` new bytes in which rules match.
        """
        patches, edited, sent_on = list[Patch](), list[EditedString](), list[SentOnInString]()
        view, runs, growths = memoryview(body), outline(body), []
        for run in runs:
            place, seed = shape.at(run.path_of(0)), self._seed
            pieces = [view[start:end] for start, end in zip(*run[2:], strict=True)]
            keys = [(place, xxh3_128_intdigest(piece, seed)) for piece in pieces]
            for index, outcome in enumerate(self._outcomes.get_all(keys)):
                if outcome is None:
                    if len(pieces[index]) > budget:
                        raise OverBudget
                    outcome = self._work_out(bytes(pieces[index]), place, run.path_of(index))
                    self._outcomes.add(keys[index], outcome, 1 + sum(map(len, outcome)))
                    budget -= len(pieces[index]) / (_MATCH_COST if outcome is _NOTHING else 1)
                if outcome is not _NOTHING:
                    at, base = run.byte_starts[index], pointer(run.path_of(index))
                    patches += [Patch(at + a, at + b, text) for a, b, text in outcome.patches]
                    edited += [EditedString(base + p, at + a, e) for p, a, e in outcome.edited]
                    sent_on += [s._replace(pointer=base + s.pointer) for s in outcome.sent_on]
                    growths.append((at, sum(len(text) - b + a for a, b, text in outcome.patches)))
        if not patches:
            return Scrubbed(body, edited, sent_on, runs)
        return Scrubbed(splice(body, patches), edited, sent_on, shifted(runs, growths))

    def decisions(
        self, source: str, shape: Shape, path: Path = ()
    ) -> Iterator[tuple[Segment, Decisions]]:
        """Yield what the rules make of each segment of the JSON `source` that they look at."""
        previous = ""
        for segment in segments(
            parse_located(source, self._json_depth - len(path)), shape, self._roles
        ):
            yield segment, self._decide(segment, previous)
            previous = segment.text

    def _decide(self, segment: Segment, previous: str) -> Decisions:
        match segment.role:
            case Role.PROSE if not (previous and _ANNOUNCES_A_FILE.search(previous[-300:])):
                return decide(segment.text, self.rules)
            case Role.PROSE:
                return watch(segment.text, self.rules, "attached file")
            case Role.TOOL_RESULT:
                return decide_in_tool_traffic(
                    segment.text, self._for_results, self._watching_results
                )
            case Role.TOOL_CALL:
                return decide_in_tool_traffic(segment.text, (), self._alerting)
            case _:
                return watch(segment.text, self._alerting, "document")

    def _work_out(self, raw: bytes, shape: Shape, path: Path) -> _Outcome:
        source = decode_text(raw)
        try:
            decided = [pair for pair in self.decisions(source, shape, path) if any(pair[1])]
        except RecursionError:
            raise Unreadable("JSON nested too deeply") from None
        if not path and not source.lstrip("\ufeff \t\r\n").startswith("{"):
            raise Unreadable("not a JSON object")
        if not decided:
            return _NOTHING
        offsets = [offset_of(segment.text) for segment, _ in decided]
        spelled, edited, sent_on = [], [], []
        for (segment, (edits, kept)), offset, byte_start in zip(
            decided, offsets, byte_offsets(source, offsets), strict=True
        ):
            if edits:
                spelled += respell(source, offset, edits)
                edited.append(EditedString(pointer(segment.path), byte_start, tuple(edits)))
            sent_on += self._counted(segment, kept)
        return _Outcome(patches_for(source, spelled), edited, sent_on)

    def _counted(self, segment: Segment, sent_on: Sequence[SentOn]) -> list[SentOnInString]:
        by_rule: dict[Rule, list[SentOn]] = {}
        for match in sent_on:
            by_rule.setdefault(match.rule, []).append(match)
        return [
            SentOnInString(
                rule,
                pointer(segment.path),
                line=1 + segment.text.count("\n", 0, matches[0].char_start),
                matches=len(matches),
                fingerprint=xxh3_128_intdigest(well_formed(segment.text).encode(), self._seed),
            )
            for rule, matches in by_rule.items()
        ]
