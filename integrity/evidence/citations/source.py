"""Index a source by clause, to find the passages that a claim may rest on.

A search reads a bounded number of passages, those with the claim's rarest words first. So the time
is linear in the answer and the source, and not their product.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, islice, repeat

from ..quotes import plain_lines
from .sentences import sentences
from .wording import Clause, Wording

_MOST_PASSAGES = 48
_MOST_FIGURES = 120
_LONGEST_COLUMN_NAME = 60
_SAME_SENTENCE, _NEARBY = 0.75, 0.5
_OWN_FOOTNOTE = re.compile(r"\[\^?\d{1,3}\]")
_TABLE_RULE = re.compile(r"[ |:]*+-[ |:-]*+")


@dataclass(frozen=True, eq=False)
class Passage:
    clause: Clause
    sentence: Wording

    previous: Wording
    heading: Wording
    """A subject is often named only in the sentence before, or in the heading."""

    def fit(self, stems: set[str]) -> float:
        """Count the stems that it has. One that only stands near it counts for less."""
        elsewhere = stems - self.clause.stems
        outside = elsewhere - self.sentence.stems
        nearby = (outside & self.previous.stems) | (outside & self.heading.stems)
        in_sentence = len(elsewhere) - len(outside)
        return len(stems) - len(elsewhere) + _SAME_SENTENCE * in_sentence + _NEARBY * len(nearby)


class Source:
    def __init__(self, text: str) -> None:
        self.words = set[str]()
        self._having: dict[str, list[Passage]] = defaultdict(list)
        for passage in _passages(text):
            self.words |= passage.clause.words
            for stem in passage.clause.stems:
                self._having[stem].append(passage)

    def has(self, stem: str) -> bool:
        return stem in self._having

    def passages_like(self, clause: Clause) -> list[Passage]:
        lists = [self._having[stem] for stem in sorted(clause.stems) if self.has(stem)]
        lists.sort(key=len)
        passages = list(dict.fromkeys(islice(chain.from_iterable(lists), _MOST_PASSAGES)))
        figures_so_far = accumulate(len(passage.clause.figures) for passage in passages)
        return passages[: sum(count <= _MOST_FIGURES for count in figures_so_far)]


def _passages(text: str) -> Iterator[Passage]:
    text = "\n".join(_with_columns_named(_OWN_FOOTNOTE.sub("", plain_lines(text)).split("\n")))
    previous = heading = Wording("")
    for sentence in sentences(text):
        wording = Wording(sentence)
        yield from (Passage(clause, wording, previous, heading) for clause in wording.clauses)
        heading = wording if sentence.startswith("#") or sentence.endswith(":") else heading
        previous = wording


def _with_columns_named(lines: list[str]) -> Iterator[str]:
    """Put each column's name in its cells, so that a table's row reads like a sentence."""
    names = list[str]()
    for above, line in zip(["", *lines], lines, strict=False):
        if "|" not in line:
            names = []
        elif _TABLE_RULE.fullmatch(line):
            names = [name[:_LONGEST_COLUMN_NAME] for name in _cells(above)]
        elif names:
            named = zip(chain(names, repeat("")), _cells(line), strict=False)
            line = "".join(f"| {_named_cell(name, cell)} " for name, cell in named)
        yield line


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip().strip("|").split("|")]


def _named_cell(name: str, cell: str) -> str:
    is_a_share = "%" in name and cell[-1:].isdigit()
    return f"{name}: {cell}{'%' * is_a_share}"
