"""Find the words that a finding says are missing from the code that it quotes."""

import re
from collections.abc import Iterator

from .findings import Finding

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
