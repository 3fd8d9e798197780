"""Check each `[N]` claim of an answer against source N by its words. A true paraphrase can fail."""

import re
from collections.abc import Iterator, Mapping

import msgspec

from ..spans import find_spans
from .lexical import Wording, sentences
from .quotes import plain_lines

DEFAULT_THRESHOLD = 0.4

_MARKER = re.compile(
    r"[\[【]\^?(\d{1,4}(?:\s*[,;，、–-]\s*\d{1,4})*)[\]】](?:\(https?://[^\s()]*\))?"
)
_MARKERS = re.compile(rf"(?:{_MARKER.pattern})(?:[ ,]?(?:{_MARKER.pattern}))*")
_REFERENCE_LIST = re.compile(r"^[ \t]*(?:[-*] )?\[\^?\d+\]:? +\S.*$", re.MULTILINE)
_SOURCES_HEADING = re.compile(
    r"^\W*(?:sources|references|citations)\W*$", re.IGNORECASE | re.MULTILINE
)
_USED_AS_A_VALUE = re.compile(r"\s*[=+*/<>\[(]|\.\w")
_PLACEHOLDER = "\ue000"


class Claim(msgspec.Struct, frozen=True):
    text: str
    source: int

    score: float
    """This is the share of its words, stop words aside, that the source has."""

    supported: bool
    reason: str | None = None


class Citations(msgspec.Struct, frozen=True):
    claims: list[Claim]

    uncited: int
    """This many sentences cite nothing."""


def check_citations(
    answer: str, sources: Mapping[int, str], threshold: float = DEFAULT_THRESHOLD
) -> Citations:
    read = {number: _Source(text) for number, text in sources.items()}
    claims, uncited = list[Claim](), 0
    for text, numbers in _cited_sentences(plain_lines(answer)):
        claims += [_check(text, number, read.get(number), threshold) for number in numbers]
        uncited += not numbers
    return Citations(claims, uncited)


class _Source:
    def __init__(self, text: str) -> None:
        self.whole = Wording(text)
        self.passages = [Wording(sentence) for sentence in sentences(plain_lines(text))]


def _check(text: str, number: int, source: _Source | None, threshold: float) -> Claim:
    claim = Wording(text)
    if source is None:
        return Claim(text, number, 0.0, False, "its source was not given")
    score = len(claim.words & source.whole.words) / max(len(claim.words), 1)
    # Of passages that match equally well, one that agrees speaks for the claim.
    passage = max(
        source.passages or [source.whole],
        key=lambda p: (len(claim.words & p.words), bool(p.negated) == bool(claim.negated)),
    )
    reason = None
    if score < threshold or not claim.words:
        reason = "too few of its words are in the source"
    elif absent := claim.numbers - source.whole.numbers:
        reason = f"the source lacks the number {min(absent)}"
    elif claim.negated and not passage.negated:
        reason = "it has a negation that the best-matching passage lacks"
    elif not claim.negated and passage.negated & claim.words:
        reason = "the best-matching passage negates it"
    return Claim(text, number, round(score, 4), reason is None, reason)


def _cited_sentences(answer: str) -> Iterator[tuple[str, list[int]]]:
    if heading := _SOURCES_HEADING.search(answer):
        answer = answer[: heading.start()] + _REFERENCE_LIST.sub("", answer[heading.end() :])
    marked, cited = _with_placeholders(answer.replace(_PLACEHOLDER, ""))
    # A marker after the full stop, or on the next line, belongs to the sentence before it.
    marked = re.sub(
        rf"([.!?。！？]+[\"'”’)]*)[ \t]*\n?[ \t]*({_PLACEHOLDER}+)\.?", r"\2\1 ", marked
    )
    numbers = iter(cited)
    for sentence in sentences(marked):
        for clause in _clauses(sentence):
            mine = [n for _ in range(clause.count(_PLACEHOLDER)) for n in next(numbers)]
            text = " ".join(re.sub(rf"\s*{_PLACEHOLDER}", "", clause).split()).lstrip(",;，、 ")
            if mine or (any(map(str.isalpha, text)) and not text.startswith("#")):
                yield text, list(dict.fromkeys(mine))


def _clauses(sentence: str) -> list[str]:
    """Return each clause with its own marker, if each says enough to be checked alone."""
    clauses = re.split(rf"(?<={_PLACEHOLDER})(?=.*?{_PLACEHOLDER})", sentence, flags=re.DOTALL)
    return clauses if all(len(Wording(clause).words) >= 3 for clause in clauses) else [sentence]


def _with_placeholders(answer: str) -> tuple[str, list[list[int]]]:
    """Return the answer without fenced code, and with one character for each run of markers."""
    # With its markers in, "Paris[1]" would look like code itself.
    spans = find_spans(_MARKERS.sub(lambda run: " " * len(run[0]), answer))
    layer_at = [""] * (len(answer) + 1)
    for start, end, layer in spans:
        layer_at[start:end] = [layer] * (end - start)
    characters = [
        c if layer != "fence" or c == "\n" else ""
        for c, layer in zip(answer, layer_at, strict=False)
    ]
    cited = []
    for run in _MARKERS.finditer(answer):
        start, end = run.span()
        is_attached = bool(re.fullmatch(r"[A-Za-z0-9_)]", answer[start - 1 : start]))
        in_code = layer_at[start - 1] in ("lines", "fragment") or _USED_AS_A_VALUE.match(
            answer, end
        )
        if layer_at[start] not in ("fence", "markdown") and not (is_attached and in_code):
            characters[start:end] = [_PLACEHOLDER] + [""] * (end - start - 1)
            cited.append([n for marker in _MARKER.findall(run[0]) for n in _numbers(marker)])
    return "".join(characters), cited


def _numbers(marker: str) -> Iterator[int]:
    for first, last in re.findall(r"(\d+)(?:\s*[–-]\s*(\d+))?", marker):
        yield from range(int(first), min(max(int(last or 0), int(first)), int(first) + 50) + 1)
