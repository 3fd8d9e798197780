"""A finding passes only if its quote is whole, consecutive lines of the file that it names.

That a quote is real does not make its claim true.
"""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from ..redaction.credentials import without_secrets
from .findings import Finding
from .loose_quotes import Source, bare, lines_to_check
from .quotes import Match, Place, Quote, nearest_line, plain_lines

Strictness = Literal["exact", "trimmed"]

CAVEAT = "A real quote does not make a claim true: the gate checks only that the lines are there."


class Ruling(msgspec.Struct, frozen=True):
    accepted: bool
    match: Match
    reason: str

    fabricated: bool = False
    """The file contradicts it. A finding may also be rejected for only quoting loosely."""

    file: str | None = None

    line: int | None = None
    """This is where the quote really is, or else the nearest real line."""

    last_line: int | None = None
    source_line: str | None = None


def rule_on(finding: Finding, name: str, source: str, strictness: Strictness) -> Ruling:
    """`source` is the text of the file that the finding names, which is called `name`."""
    source, quote = plain_lines(source), Quote(finding.quote)
    if quote.is_blank:
        return Ruling(False, Match.ABSENT, "it has no quote", file=name)
    lines = source.split("\n")
    place = _best_place(quote, source, finding.line, strictness) or _loose_place(quote, source)
    if place is None:
        nearest = nearest_line(quote.bare, source) if quote.has_word else None
        line = nearest[0] if nearest else finding.line
        place = Place(Match.ABSENT, line or 0, line or 0, False)
    contradiction = _contradiction(finding, quote, place, lines)
    looseness = _looseness(place.match, strictness)
    reason = contradiction or looseness or f"the quote is at line {place.line}"
    if not (contradiction or looseness) and finding.line not in (None, place.line):
        reason += f", not {finding.line}"
    # A wordless quote is contradicted by what really stands at its line.
    line = finding.line if contradiction and not quote.has_word else place.line
    line = line if line and 0 < line <= len(lines) else None
    return Ruling(
        not (contradiction or looseness),
        place.match,
        reason,
        contradiction is not None,
        name,
        line,
        line and line + place.last_line - place.line,
        without_secrets(lines[line - 1])[:500] if line else None,
    )


def _best_place(
    quote: Quote, source: str, hint: int | None, strictness: Strictness
) -> Place | None:
    def badness(place: Place) -> tuple[bool, bool, bool, int, int]:
        is_loose = _looseness(place.match, strictness) is not None
        misplaced = not quote.has_word and place.line != hint
        distance = abs(place.line - (hint or 1))
        return not place.match.is_whole, misplaced, is_loose, distance, place.match.rank

    return min(quote.places(source), key=badness, default=None)


def _loose_place(quote: Quote, source: str) -> Place | None:
    """A quote that leaves lines out must say so. Of a diff, either side may be the file."""
    # A model may escape a line break twice in its JSON.
    text = quote.unwrapped if "\n" in quote.unwrapped else quote.unwrapped.replace("\\n", "\n")
    lines, whole = lines_to_check(text, may_have_remarks=False), Source(source)
    is_a_diff = any(line.startswith(("+", "-")) for line in lines)
    sides = (
        [[line for line in lines if line[:1] != sign] for sign in "-+"] if is_a_diff else [lines]
    )
    for side in sides:
        said = [line for line in side if line]
        if said and all(map(whole.has, said)) and whole.has_in_turn(side):
            near = (nearest_line(bare(line), source) for line in said)
            numbers = [found[0] for found in near if found] or [1]
            return Place(Match.PARTIAL, numbers[0], max(numbers), False)
    return None


def _contradiction(finding: Finding, quote: Quote, place: Place, lines: list[str]) -> str | None:
    if place.match is Match.ABSENT:
        return "the quote is not in the file"
    if not quote.has_word and not (place.match.is_whole and place.line == finding.line):
        return "a quote with no word in it must be a whole line, at the line that it gives"
    for word in filter(None, said_to_be_missing(finding)):
        pattern = r"(?<!\w)" * word[0].isalnum() + re.escape(word) + r"(?!\w)" * word[-1].isalnum()
        if re.search(pattern, "\n".join(lines[place.line - 1 : place.last_line])):
            return f"it says that {word!r} is missing, and that is there"
    return None


def _looseness(match: Match, strictness: Strictness) -> str | None:
    if match is Match.PARTIAL:
        return "the quote is only part of a line, or is spaced otherwise"
    if match is Match.TRIMMED and strictness == "exact":
        return "the quote differs in outer whitespace or a line number; --match trimmed allows that"
    return None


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


def said_to_be_missing(finding: Finding) -> Iterator[str]:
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
