"""A finding passes only if its quote is whole, consecutive lines of the file that it names.

That a quote is real does not make its claim true.
"""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from ..redaction import without_secrets
from .findings import Finding
from .quotes import COPIED, Liberty, LineIndex, Match, Quote, QuotePlace

Strictness = Literal["exact", "trimmed"]

_HONEST = COPIED | Liberty.FRAGMENT | Liberty.RETOUCHED
"""Such a quote is not fabricated, though it is accepted only if it is exact or trimmed."""

CAVEAT = "A real quote does not make a claim true: the gate checks only that the lines are there."


class Ruling(msgspec.Struct, frozen=True):
    accepted: bool
    match: Match
    reason: str

    fabricated: bool = False
    """The file contradicts it. A finding may also be rejected for only quoting loosely."""

    file: str | None = None

    line: int | None = None
    """Where the quote really is, or else the nearest real line."""

    last_line: int | None = None
    source_line: str | None = None


def rule_on(finding: Finding, name: str, source: str, strictness: Strictness) -> Ruling:
    """`source` is the text of the file that the finding names, which is called `name`."""
    index, quote = LineIndex(source), Quote(finding.quote)
    if quote.is_blank:
        return Ruling(False, Match.ABSENT, "it has no quote", file=name)
    place = index.find(quote, _HONEST, finding.line)
    if place is None:
        nearest = index.nearest(quote.bare) if quote.has_word else None
        shown = _lines_shown(index, nearest.line if nearest else finding.line)
        return Ruling(False, Match.ABSENT, "the quote is not in the file", True, name, *shown)
    if not quote.has_word and not (place.match.is_whole and place.line == finding.line):
        reason = "a quote with no word in it must be a whole line, at the line that it gives"
        return Ruling(False, place.match, reason, True, name, *_lines_shown(index, finding.line))
    if strictness == "exact" and quote.has_word:
        place = index.find(quote, Liberty.NONE, finding.line) or place
    contradiction = _contradiction(finding, place, index)
    objection = contradiction or _looseness(place.match, strictness)
    moved = "" if finding.line in (None, place.line) else f", not {finding.line}"
    reason = objection or f"the quote is at line {place.line}{moved}"
    shown = _lines_shown(index, place.line, place.last_line)
    return Ruling(not objection, place.match, reason, bool(contradiction), name, *shown)


def _lines_shown(
    index: LineIndex, line: int | None, last_line: int | None = None
) -> tuple[int | None, int | None, str | None]:
    if not (line and 0 < line <= len(index.lines)):
        return None, None, None
    return line, last_line or line, without_secrets(index.lines[line - 1])[:500]


def _looseness(match: Match, strictness: Strictness) -> str | None:
    if match is Match.PARTIAL:
        return "the quote is only part of a line, or is spaced otherwise"
    if match is Match.TRIMMED and strictness == "exact":
        return "the quote differs in outer whitespace or a line number; --match trimmed allows that"
    return None


# A claim that a word is missing is false if the quoted lines have that word.
_KEYWORDS = frozenset(
    """continue break return await async else elif raise throw yield pass goto defer finally const
    let var new self this static""".split()
)
_KIND = r"(?: (?P<kind>keyword|statement|word|call))?"
_WORD = (
    rf"(?:(?:an?|the|any) )?(?:(?:keyword|word) )?(?P<mark>[`'\"])?(?P<word>\w+);?[`'\"]?{_KIND}"
)
_THEN = (
    r"(?= *(?:$|[.,;:)—-])| (?:here|from|after|before|in|on|so|and|which|inside|to|mean|caus"
    r"|(?:because|since|at|will|makes|leads|lets|allows|leaves|breaks|results in)\b))"
)
_SAYS_SO = [
    re.compile(
        rf"(?:\b(?:missing|lacks|lacking|omits|omitted|forgot|forgets|no|without|absence of"
        rf"|lack of|forg[eo]ts? to (?:add|write|put)|(?:should|must|needs? to) add)"
        rf"|(?:n['’]t| not) (?:have|contain|include)):? {_WORD}{_THEN}",
        re.IGNORECASE,
    ),
    re.compile(
        rf"(?<![\w.]){_WORD} (?:is|was|has been|seems(?: to be)?|appears(?: to be)?|went)? ?"
        rf"(?:missing|absent|omitted|left out|dropped|removed|not there|not present){_THEN}",
        re.IGNORECASE,
    ),
]
_SUPPOSED = re.compile(r"(?i)\b(?:if|when|whenever|unless|where|case|would|not)\b[^,.;]*$")
_AN_IF_STATEMENT = re.compile(
    r"(?i)\b(?:the|this|an|empty) `?if\b|`if\b|\bif[ -](?:statement|body)"
)
_ELSEWHERE = re.compile(r" (?:after|before|in|on|inside) (?!this\b|the (?:if|loop|line)\b)")
_MOST_LINES_OF_ONE_PLACE = 2


def _contradiction(finding: Finding, place: QuotePlace, index: LineIndex) -> str | None:
    for word in filter(None, _said_to_be_missing(finding)):
        pattern = r"(?<!\w)" * word[0].isalnum() + re.escape(word) + r"(?!\w)" * word[-1].isalnum()
        if re.search(pattern, "\n".join(index.lines[place.line - 1 : place.last_line])):
            return f"it says that {word!r} is missing, and that is there"
    return None


def _said_to_be_missing(finding: Finding) -> Iterator[str]:
    if given := (finding.missing or "").strip():
        named = re.fullmatch(_WORD, given, re.IGNORECASE)
        yield named["word"] if named else given.strip("`")
    claim = " ".join(finding.claim.split())[:2_000]
    is_one_place = finding.quote.strip().count("\n") < _MOST_LINES_OF_ONE_PLACE
    for found in (found for pattern in _SAYS_SO for found in pattern.finditer(claim)):
        word = found["word"].lower() if found["word"].lower() in _KEYWORDS else found["word"]
        # "It fails when `price` is missing" is about the data, and not about the code.
        is_supposed = _SUPPOSED.search(_AN_IF_STATEMENT.sub("", claim[: found.start()]))
        is_code = word in _KEYWORDS or found["kind"] or found["mark"]
        # A name, unlike a keyword, may be missing in a record or a type that the line only uses.
        is_of_the_line = is_one_place and (word in _KEYWORDS or found["kind"])
        is_elsewhere = not is_of_the_line and _ELSEWHERE.match(claim, found.end())
        if is_code and not (is_supposed or is_elsewhere):
            yield word
