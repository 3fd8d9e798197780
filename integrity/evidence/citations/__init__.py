"""Check each cited claim of an answer against its sources, by its words and numbers.

`claims` says which words each marker stands for, `wording` reads those and a source in the same
way, and `passages` holds the one against the other. Nothing here knows what a word means, so a
word that the passage lacks fails the claim, and a true paraphrase can fail.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import takewhile

import msgspec

from ...margins import plain_lines
from .claims import SourceName, cited_sentences
from .passages import CitedSource, Fit
from .wording import Phrase, phrases_of, terms_of

# A claim is listed once for each source that it cites, so an endless one is cut.
_LONGEST_TEXT = 2_000


class Claim(msgspec.Struct, frozen=True):
    text: str
    source: SourceName

    score: float
    """The share of its words and numbers, stop words aside, that the best-matching passage has."""

    supported: bool
    reason: str | None = None

    together_with: list[SourceName] = []
    """If the source supports only a part of the claim, these support the rest."""


class Citations(msgspec.Struct, frozen=True):
    claims: list[Claim]

    uncited: int
    """This many sentences cite nothing."""

    passed: bool
    """False if a claim is unsupported, or if there were sources and no claim to check."""


def check_citations(
    answer: str,
    sources: Mapping[SourceName, str],
    threshold: float = 1.0,
    file_names: Mapping[SourceName, str] | None = None,
) -> Citations:
    """An answer may also cite a source by its entry in `file_names`."""
    read = {name: CitedSource(text) for name, text in sources.items()}

    @cache
    def check(text: str, cited: tuple[SourceName, ...]) -> list[Claim]:
        return list(_rule(text, {name: read.get(name) for name in cited}, threshold))

    claims, uncited = list[Claim](), 0
    for text, cited in cited_sentences(plain_lines(answer), sources, file_names or {}):
        claims += check(text, cited) if cited else []
        uncited += not cited
    passed = all(claim.supported for claim in claims) and bool(claims or not sources)
    return Citations(claims, uncited, passed)


def _rule(
    text: str, cited: Mapping[SourceName, CitedSource | None], threshold: float
) -> Iterator[Claim]:
    claim = phrases_of(text)
    text = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
    given = {name: source for name, source in cited.items() if source}
    fits = {name: source.fit(claim, threshold) for name, source in given.items()}
    # A passage that has every term and disagrees is not outvoted by others.
    partial = {name: given[name] for name, fit in fits.items() if fit.missing or not fit.objection}
    sharing = _sharing(claim, partial, threshold) if any(f.objection for f in fits.values()) else {}
    for name in cited:
        if not (fit := fits.get(name)):
            yield Claim(text, name, 0.0, False, "its source was not given")
        elif fit.objection and name in sharing:
            yield Claim(text, name, sharing[name], True, None, [n for n in sharing if n != name])
        else:
            yield Claim(text, name, round(fit.score, 4), not fit.objection, fit.objection)


def _sharing(
    claim: list[Phrase], sources: Mapping[SourceName, CitedSource], threshold: float
) -> dict[SourceName, float]:
    """Return the sources that each support a part, with their shares, if all parts are supported.

    The parts are what "and" or "but" joins. A source that contradicts one supports no other.
    """
    parts = list[list[Phrase]]()
    for phrase in claim:
        if phrase.follows_a_joint or not parts:
            parts.append([])
        parts[-1].append(phrase)
    if len(parts) < 2 or any(len(terms_of(part)) < 2 for part in parts):
        return {}
    fits = {name: [s.fit(part, threshold) for part in parts] for name, s in sources.items()}
    fits = {name: own for name, own in fits.items() if not any(map(_contradicts, own))}
    known, shares = {term.key for term in terms_of(claim)}, dict[SourceName, float]()
    size = len(terms_of(claim))
    for at, part in enumerate(parts):
        good = {
            name: own[at]
            for name, own in fits.items()
            if not own[at].objection and _stands_alone(part, own[at], known, at, len(parts))
        }
        if not good:
            return {}
        for name, fit in good.items():
            share = fit.score * len(terms_of(part)) / size
            shares[name] = round(min(shares.get(name, 0) + share, 1), 4)
            if at == 0:
                known |= {term.key for term in fit.passage.terms}
    return {name: shares[name] for name in sources if name in shares}


def _contradicts(fit: Fit) -> bool:
    return bool(fit.objection) and all(term.is_number for term in fit.missing)


def _stands_alone(part: list[Phrase], fit: Fit, known: set[str], at: int, parts: int) -> bool:
    """A part must be a statement, and its passage must not be about another subject.

    So neither "the old bridge and the tunnel opened in 1992" nor "the bridge opened in 1932 and has
    8 lanes" gains from a sentence about the tunnel. Any cell may be a row's subject.
    """
    ours = {term.key for term in terms_of(part)}
    ends = (phrase.terms[-1].key for phrase in fit.passage.own)
    is_a_statement = any(phrase.numbers for phrase in part) or any(key in ours for key in ends)
    subject = takewhile(lambda term: term.key not in ours, fit.passage.terms)
    is_on_topic = at == 0 or all(term.key in known for term in subject)
    return not fit.passage.is_row and is_on_topic and (is_a_statement or at == parts - 1)
