"""Index a source by clause, to find the passages that a claim may rest on.

A search reads a bounded number of passages, those with the claim's rarest words first. So the time
is linear in the answer and the source, and not their product.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, islice

from ..quotes import plain_lines
from .sentences import sentences
from .tables import with_columns_named
from .wording import Clause, Figure, Wording

_MOST_PASSAGES = 48
_MOST_FIGURES = 48
_MOST_IN_A_HEADING = 3
_SAME_SENTENCE, _NEARBY = 0.75, 0.5
_OWN_FOOTNOTE = re.compile(r"\[\^?\d{1,3}\]")


@dataclass(frozen=True, eq=False)
class Passage:
    clause: Clause
    sentence: Wording

    previous: Wording
    heading: Wording
    """A subject is often named only in the sentence before, or in the heading."""

    @property
    def figures(self) -> list[Figure]:
        """A heading's number, such as a version or a year, holds for all that is under it."""
        headed = [figure for clause in self.heading.clauses[:1] for figure in clause.figures]
        return self.clause.figures + headed[:_MOST_IN_A_HEADING]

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
        """Return them with the best fit first."""
        lists = [self._having[stem] for stem in sorted(clause.stems) if self.has(stem)]
        lists.sort(key=len)
        passages = list(dict.fromkeys(islice(chain.from_iterable(lists), _MOST_PASSAGES)))
        passages.sort(key=lambda passage: -passage.fit(clause.stems))
        figures_so_far = accumulate(len(passage.figures) for passage in passages)
        return passages[: sum(count <= _MOST_FIGURES for count in figures_so_far)]


def _passages(text: str) -> Iterator[Passage]:
    text = with_columns_named(_OWN_FOOTNOTE.sub("", plain_lines(text)))
    previous = heading = Wording("")
    for sentence in sentences(text):
        wording = Wording(sentence)
        yield from (Passage(clause, wording, previous, heading) for clause in wording.clauses)
        heading = wording if sentence.startswith("#") or sentence.endswith(":") else heading
        previous = wording
