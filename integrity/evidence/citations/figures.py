"""Hold a claim's numbers against the passages that speak of the same thing.

That a number is somewhere in a source proves nothing. It must stand in a passage about what the
claim says, and no other number of its kind may fit the claim's words better.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .source import Passage
from .vocabulary import FALLING, RISING
from .wording import Clause, Figure, Wording

_MOST_BACKGROUND_WORDS = 40
_BACKGROUND_WEIGHT = 0.01
_MOST = 0.6


class _Claimed(NamedTuple):
    figure: Figure
    clause: Clause


class _Stated(NamedTuple):
    figure: Figure
    passage: Passage


class Figures:
    """These are the numbers of one claim."""

    def __init__(self, claim: Wording, threshold: float) -> None:
        self._threshold = threshold
        self._claimed = {
            figure.number.term: _Claimed(figure, clause)
            for clause in claim.clauses
            for figure in clause.figures
        }
        words = (s for c in claim.clauses for s in sorted(c.stems) if s not in self._claimed)
        self._background = set(list(words)[:_MOST_BACKGROUND_WORDS])
        """The subject of a later clause is among these words, so they settle a tie."""

    def objection(self, figure: Figure, clause: Clause, passages: Sequence[Passage]) -> str | None:
        claimed, spelling = _Claimed(figure, clause), figure.number.spelling
        stated = [_Stated(theirs, p) for p in passages for theirs in p.figures]
        same = [candidate for candidate in stated if _agree(claimed, candidate)]
        if not same:
            return f"the source lacks the number {spelling}"
        best = max(same, key=lambda candidate: self._fit(claimed, candidate))
        if rival := self._rival(claimed, best, stated):
            return f"the passage that fits it has {rival.figure.number.spelling}, not {spelling}"
        if not self._is_about(claimed, best, passages):
            return f"the source has the number {spelling} only in a passage about something else"
        return None

    def _fit(self, claimed: _Claimed, stated: _Stated, ignoring: str = "") -> float:
        stems = claimed.clause.stems - {claimed.figure.number.term, ignoring}
        background = _BACKGROUND_WEIGHT * stated.passage.fit(self._background)
        return stated.passage.fit(stems) + claimed.figure.likeness(stated.figure) + background

    def _rival(self, claimed: _Claimed, best: _Stated, stated: list[_Stated]) -> _Stated | None:
        number, to_beat = claimed.figure.number, self._fit(claimed, best)
        for other in stated:
            if not number.is_like(other.figure.number) or _agree(claimed, other):
                continue
            fits_better = self._fit(claimed, other) > to_beat
            sibling = self._claimed.get(other.figure.number.term)
            if fits_better and sibling and _agree(sibling, other):
                fits_better = self._are_swapped(claimed, best, sibling, other)
            if fits_better or _has_the_subject(claimed, other, instead_of=best):
                return other
        return None

    def _are_swapped(self, one: _Claimed, its: _Stated, other: _Claimed, theirs: _Stated) -> bool:
        """Say whether two of the claim's numbers would each fit better in the other's place."""
        one_term, other_term = one.figure.number.term, other.figure.number.term
        as_claimed = self._fit(one, its, other_term) + self._fit(other, theirs, one_term)
        swapped = self._fit(one, theirs, other_term) + self._fit(other, its, one_term)
        return round(swapped - as_claimed, 6) > 0

    def _is_about(self, claimed: _Claimed, stated: _Stated, passages: Sequence[Passage]) -> bool:
        numbers = {figure.number.term for figure in claimed.clause.figures}
        stems = claimed.clause.stems - numbers or {claimed.figure.before} - {""}
        sentence, previous = stated.passage.sentence, stated.passage.previous
        own = stems & sentence.stems
        known = own | (stems & stated.passage.heading.stems)
        known |= stems & previous.stems if sentence.refers_back else set()
        # A sentence that has all of these words and more is the one that the claim rests on.
        is_outdone = any(known < stems & passage.sentence.stems for passage in passages)
        available = {s for passage in passages for s in stems & passage.sentence.stems}
        is_enough = len(known) >= self._share_needed(claimed.figure, stated.figure) * len(available)
        return not stems or bool(own and is_enough and not is_outdone)

    def _share_needed(self, ours: Figure, theirs: Figure) -> float:
        """The word after a count says what is counted, so it is strong evidence either way."""
        if not ours.after or not theirs.after:
            return self._threshold
        if ours.after == theirs.after:
            return 0
        return max(self._threshold, _MOST) if ours.number.kind == "count" else self._threshold


def _has_the_subject(claimed: _Claimed, rival: _Stated, instead_of: _Stated) -> bool:
    """Say whether two passages say a like thing of two subjects, and the claim's is the rival's."""
    subject, holder = claimed.clause.opening, instead_of.passage
    verbs = {claimed.figure.before, rival.figure.before, instead_of.figure.before}
    return (
        (len(verbs) == 1 or verbs <= FALLING | RISING)
        and subject == rival.passage.clause.opening
        and not any(subject in said.stems for said in (holder.clause, holder.heading))
        and holder.clause.opening not in claimed.clause.stems | verbs
        and not holder.sentence.refers_back
    )


def _agree(claimed: _Claimed, stated: _Stated) -> bool:
    """A fall of 5% is a change of −5%, though only one of the two has a sign."""
    ours, theirs = claimed.figure.number, stated.figure.number
    if ours.is_stated_by(theirs):
        return True
    we_fall = _is_a_fall(claimed.figure)
    they_fall = _is_a_fall(stated.figure)
    if we_fall and not _is_negative(claimed.figure) and not they_fall:
        return ours.negated().is_stated_by(theirs) and stated.figure.role != "to"
    if they_fall and not _is_negative(stated.figure) and not we_fall:
        return ours.is_stated_by(theirs.negated()) and claimed.figure.role != "to"
    return False


def _is_a_fall(figure: Figure) -> bool:
    return not figure.role and not FALLING.isdisjoint((figure.before, figure.after))


def _is_negative(figure: Figure) -> bool:
    value = figure.number.value
    return not isinstance(value, str) and value < 0
