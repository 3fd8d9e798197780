"""Find code with no markup at all.

Each line gets a linear score, and each step between lines a score for staying in prose or code or
crossing over. Viterbi picks the best labelling of the whole text. `make fit-spans` fits the weights
as a conditional random field, and writes them to the two `.tsv` files beside this one.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from .layouts import prompt_margin
from .line_features import LineLooks, Traits, opening, read_line, step_features

BIAS_TO_CODE = 0.55
"""In doubt, it is code."""

_PLAINLY_PROSE = -2.5
_NOT_BLANK = re.compile(r"^[^\S\n]*+\S.*", re.MULTILINE)
_NO_STEP = (0.0, 0.0, 0.0)

_OPENING = re.compile(
    r"(?P<block_comment>(?<![\w/*.])/\*)|(?P<triple_quotes>\"\"\"|''')|(?P<markup_comment><!--)"
    r"|(?P<bracket_comment>(?:#|--)\[=*\[)|(?P<pod>^=(?:head\d|pod|item|over|begin)\b)"
    r"|(?P<here_document><<[-~\\]? ?[\"']?(?P<word>[A-Z_]{2,20})\b)",
    re.MULTILINE,
)
_SIGNS = ("/*", '"""', "'''", "<!--", "#[", "--[", "\n=", "<<")


class LongComment(NamedTuple):
    """A comment or a string of several lines. Its English belongs to the code."""

    kind: str
    inside_start: int
    inside_end: int


class Unit(NamedTuple):
    """A line, or several that one long comment holds together."""

    char_start: int
    char_end: int
    line: LineLooks
    step: tuple[str, ...]
    comment: LongComment | None


def find_code_lines(text: str, offset: int = 0) -> Iterator[tuple[int, int]]:
    units = read_units(text)
    run_start: int | None = None
    labels = _with_comments(units, _by_layout(units, _best_labels(units)))
    for unit, is_code, next_is_code in zip(units, labels, [*labels[1:], False], strict=False):
        if is_code:
            run_start = unit.char_start if run_start is None else run_start
            if not next_is_code:
                yield offset + run_start, offset + unit.char_end
                run_start = None
        elif unit.comment:  # People also put triple quotes round a text that they paste.
            _, start, end = unit.comment
            yield from find_code_lines(text[start:end], offset + start)


def read_units(text: str) -> list[Unit]:
    margin, comments = prompt_margin(text), _long_comments(text)
    upcoming = next(comments, None)
    units: list[Unit] = []
    known: dict[str, LineLooks] = {}
    cursor = 0
    while found := _NOT_BLANK.search(text, cursor):
        start, end = found.span()
        comment = None
        while upcoming and upcoming.inside_start <= end:
            comment = comment or upcoming
            end = line_end if (line_end := text.find("\n", upcoming.inside_end)) >= 0 else len(text)
            upcoming = next(comments, None)
        written = text[start : comment.inside_start] if comment else found[0]
        line = known.get(written) or known.setdefault(written, read_line(written, margin))
        if comment:
            line = opening(line, comment.kind)
        step: tuple[str, ...] = ("first line",)
        if units:
            is_apart = text.count("\n", cursor, start) > 1
            step = step_features(units[-1].line.traits, line.traits, is_apart)
        units.append(Unit(start, end, line, step, comment))
        cursor = end
    return units


def _best_labels(units: list[Unit]) -> list[bool]:
    prose, code = 0.0, float("-inf")
    came_from_code: list[tuple[bool, bool]] = []
    for unit in units:
        enter, leave, stay = _step_scores(unit.step)
        came_from_code.append((code + leave > prose, code + stay > prose + enter))
        prose, code = max(prose, code + leave), max(prose + enter, code + stay) + _score(unit.line)
    labels, is_code = [], code > prose
    for choices in reversed(came_from_code):
        labels.append(is_code)
        is_code = choices[is_code]
    return labels[::-1]


@cache
def _weights(name: str) -> dict[str, tuple[float, ...]]:
    _, *rows = (files(__package__) / name).read_text(encoding="utf-8").splitlines()
    cells = (row.split("\t") for row in rows)
    return {feature: tuple(map(float, weights)) for feature, *weights in cells}


@lru_cache(maxsize=2_048)
def _score(line: LineLooks) -> float:
    score, weights_of = BIAS_TO_CODE, _weights("line_weights.tsv").get
    for name, value in line.features.items():
        if weights := weights_of(name):
            score += weights[0] * value
    return score


@lru_cache(maxsize=4_096)
def _step_scores(features: tuple[str, ...]) -> tuple[float, ...]:
    """Score entering code, leaving it and staying in it. Staying in prose scores 0."""
    weights = (_weights("step_weights.tsv").get(feature, _NO_STEP) for feature in features)
    return tuple(map(sum, zip(*weights, strict=True)))


def _by_layout(units: list[Unit], labels: list[bool]) -> list[bool]:
    """Two layouts leave no doubt, whatever the lines around them score."""
    for index, unit in enumerate(units):
        # People put quotes and comment marks round prose, but never `<<EOF`.
        if unit.comment and unit.comment.kind == "here_document":
            labels[index] = True
        # This is how Markdown brings in an indented block.
        if "blank, set off from a lead-in" in unit.step and _is_sentence(units[index - 1].line):
            labels[index - 1] = False
    return labels


def is_plainly_a_sentence(line: str) -> bool:
    """Judge a line, which is not blank, without its neighbours."""
    return _is_sentence(read_line(line))


def _is_sentence(line: LineLooks) -> bool:
    return line.traits.reads_as in ("sentence", "lead-in") and _score(line) < _PLAINLY_PROSE


def _with_comments(units: list[Unit], labels: list[bool]) -> list[bool]:
    """A `#` line that touches code is a comment, though it reads like a heading."""
    touching = [at for at in range(1, len(units)) if units[at].step[0].startswith("tight")]
    for at in touching:
        labels[at] |= labels[at - 1] and _is_hash(units[at].line.traits)
    for at in reversed(touching):
        labels[at - 1] |= labels[at] and _is_hash(units[at - 1].line.traits)
    return labels


def _is_hash(line: Traits) -> bool:
    """A line with several hashes that is written as a title is left to its score."""
    is_title = not line.indent and line.start == "capital" and line.ending != "full stop"
    return line.lead == "hash" or (line.lead == "hashes" and not is_title)


def _long_comments(text: str) -> Iterator[LongComment]:
    if not any(sign in text for sign in _SIGNS):
        return
    cursor, failures = 0, 0
    # Each search that fails has read to the end, so only a few may.
    while failures < 20 and (opening := _OPENING.search(text, cursor)):
        cursor = opening.end()
        closing = re.compile(_closing_for(opening), re.MULTILINE).search(text, cursor)
        if closing is None:
            failures += 1
            continue
        if "\n" in text[cursor : closing.start()]:
            yield LongComment(str(opening.lastgroup), cursor, closing.start())
        cursor = closing.end()


def _closing_for(opening: re.Match[str]) -> str:
    return {
        "block_comment": r"\*/",
        "triple_quotes": opening[0],
        "markup_comment": "-->",
        "bracket_comment": r"\]=*\]",
        "pod": "^=(cut|end)",
        "here_document": rf"^[ \t]*+{opening['word']}\b",
    }[str(opening.lastgroup)]
