"""Rule on each claim. Sources that are cited together may support it between them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import msgspec

from ..quotes import plain_lines
from .answer import cited_sentences
from .figures import Figures
from .markers import SourceName, SourceNames
from .source import Passage, Source
from .vocabulary import EXCLUSIVE
from .wording import Clause, Wording

DEFAULT_THRESHOLD = 0.4

# A claim is listed once for each source that it cites, so an endless one is cut.
_LONGEST_TEXT = 2_000
_TOO_FEW_WORDS = "too few of its words are in the source"


class Claim(msgspec.Struct, frozen=True):
    text: str
    source: SourceName

    score: float
    """This is the share of its words, stop words aside, that the source has."""

    supported: bool
    reason: str | None = None

    together_with: list[SourceName] = []
    """If the source supports only a part of the claim, these support the rest."""


class Citations(msgspec.Struct, frozen=True):
    claims: list[Claim]

    uncited: int
    """This many sentences cite nothing."""

    passed: bool
    """This is false if a claim is unsupported, or if there were sources and no claim to check."""


def check_citations(
    answer: str,
    sources: Mapping[SourceName, str],
    threshold: float = DEFAULT_THRESHOLD,
    file_names: Mapping[SourceName, str] | None = None,
) -> Citations:
    """An answer may also cite a source by its entry in `file_names`."""
    read = {name: Source(text) for name, text in sources.items()}

    @cache
    def check(text: str, cited: tuple[SourceName, ...]) -> list[Claim]:
        return list(_rule(text, {name: read.get(name) for name in cited}, threshold))

    claims, uncited = list[Claim](), 0
    for text, cited in cited_sentences(plain_lines(answer), SourceNames(sources, file_names or {})):
        claims += check(text, cited) if cited else []
        uncited += not cited
    passed = all(claim.supported for claim in claims) and bool(claims or not sources)
    return Citations(claims, uncited, passed)


def _rule(
    text: str, cited: Mapping[SourceName, Source | None], threshold: float
) -> Iterator[Claim]:
    check = _Check(Wording(text), threshold)
    text = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
    given = {name: source for name, source in cited.items() if source}
    reasons = {name: check.objection([source]) for name, source in given.items()}
    sharing = check.sharing(given) if len(given) > 1 and any(reasons.values()) else []
    for name, source in cited.items():
        if source is None:
            yield Claim(text, name, 0.0, False, "its source was not given")
            continue
        score, reason = round(_share(check.claim.words, [source]), 4), reasons[name]
        if reason and name in sharing:
            yield Claim(text, name, score, True, None, [n for n in sharing if n != name])
        else:
            yield Claim(text, name, score, reason is None, reason)


class _Check:
    def __init__(self, claim: Wording, threshold: float) -> None:
        self.claim, self._threshold = claim, threshold
        self._figures = Figures(claim, threshold)

    def objection(self, sources: Sequence[Source]) -> str | None:
        """Say why the sources, read as one, do not support the claim."""
        if not self.claim.words or _share(self.claim.words, sources) < self._threshold:
            return _TOO_FEW_WORDS
        objections = (self._objection_to(clause, sources) for clause in self.claim.clauses)
        return next(filter(None, objections), None)

    def sharing(self, sources: Mapping[SourceName, Source]) -> list[SourceName]:
        """Name the sources that each bear a part of the claim, if together they bear all of it."""
        bearing = {name: source for name, source in sources.items() if self._bears_a_part(source)}
        together = list(bearing.values())
        is_covered = all(
            _share(clause.words, together) >= self._threshold for clause in self.claim.clauses
        )
        return list(bearing) if is_covered and not self.objection(together) else []

    def _bears_a_part(self, source: Source) -> bool:
        """A source that contradicts one clause is no support, whatever else it has."""
        bears = False
        for clause in self.claim.clauses:
            passages = source.passages_like(clause)
            stated = [not self._figures.objection(f, clause, passages) for f in clause.figures]
            is_like = _share(clause.words, [source]) >= self._threshold
            if self._contradicts(clause, passages, stated):
                return False
            has_other_words = len(clause.words) - len(stated) >= 4 and is_like
            bears = bears or any(stated) or (is_like and not stated) or has_other_words
        return bears

    def _contradicts(self, clause: Clause, passages: list[Passage], stated: list[bool]) -> bool:
        words = clause.stems - {figure.number.term for figure in clause.figures}
        lacking = [f.number for f, found in zip(clause.figures, stated, strict=True) if not found]
        same_words = [p for p in passages if words <= p.sentence.stems]
        return bool(same_words) and (
            _disagreement(clause, same_words) is not None
            or any(
                theirs.number.is_like(ours) and theirs.number.term not in self.claim.words
                for passage in same_words
                for theirs in passage.clause.figures
                for ours in lacking
            )
        )

    def _objection_to(self, clause: Clause, sources: Sequence[Source]) -> str | None:
        passages = [passage for source in sources for passage in source.passages_like(clause)]
        for figure in clause.figures:
            if objection := self._figures.objection(figure, clause, passages):
                return objection
        if not passages and len(clause.words) >= 3 and self._threshold:
            return "none of the words of one clause are in the source"
        return _disagreement(clause, passages)


def _share(words: set[str], sources: Sequence[Source]) -> float:
    found = {word for source in sources for word in words & source.words}
    return len(found) / len(words) if words else 1.0


def _disagreement(clause: Clause, passages: Sequence[Passage]) -> str | None:
    """Of passages that match equally well, one that agrees speaks for the claim."""
    fits = [passage.fit(clause.stems) for passage in passages]
    best_fit = max(fits, default=0)
    best = [p.clause for p, fit in zip(passages, fits, strict=True) if fit == best_fit]
    reasons = [_negation(clause, c) or _opposite(clause, c) for c in best or [Clause()]]
    return reasons[0] if all(reasons) else None


def _negation(ours: Clause, theirs: Clause) -> str | None:
    denied, theirs_denied = ours.negated - {""}, theirs.negated - {""}
    denies_another_thing = denied & theirs.stems and theirs_denied and not denied & theirs_denied
    if ours.negated and (not theirs.negated or denies_another_thing):
        return "it has a negation that the best-matching passage lacks"
    if not ours.negated and theirs_denied & ours.stems:
        return "the best-matching passage negates it"
    return None


def _opposite(ours: Clause, theirs: Clause) -> str | None:
    for choices in EXCLUSIVE:
        we_say = {choice for choice in choices if choice & ours.stems}
        they_say = {choice for choice in choices if choice & theirs.stems}
        if we_say and they_say and not we_say & they_say:
            return "the best-matching passage has another direction, bound or month"
    return None
