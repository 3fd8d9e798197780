"""Cut a text into runs, so that a page can mark ranges of it that may overlap."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

_MAY_BE_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


class Marking(NamedTuple):
    start: int
    end: int

    style: str
    """This is a class of the style sheet."""

    title: str = ""


class Run(NamedTuple):
    text: str
    styles: tuple[str, ...] = ()
    title: str = ""


def runs_of(text: str, markings: Iterable[Marking]) -> list[Run]:
    """A marking of no characters becomes a run of no text, in its place."""
    opening, closing = defaultdict[int, list[Marking]](list), defaultdict[int, list[Marking]](list)
    for marking in markings:
        if marking.end <= len(text):
            opening[marking.start].append(marking)
            closing[marking.end].append(marking)
    runs, active = list[Run](), list[Marking]()
    for start, end in pairwise([*sorted({0, len(text), *opening, *closing}), len(text)]):
        runs += [Run("", (m.style,), m.title) for m in opening[start] if m.end == start]
        active = [m for m in active + opening[start] if m.end > start]
        # Half of a CRLF would be shown as a stray control code.
        piece = text[start:end].removesuffix("\r" if text[end : end + 1] == "\n" else "")
        if piece:
            styles = tuple(dict.fromkeys(marking.style for marking in active))
            runs.append(Run(piece, styles, "; ".join(m.title for m in active if m.title)))
    return runs


def right_to_left_lines(text: str) -> Iterator[int]:
    """Yield the start of each line most of whose words are written from right to left.

    A browser goes by a line's first letter, which is wrong for one that opens with a Latin name.
    """
    start = 0
    for line in text.split("\n") if _MAY_BE_RIGHT_TO_LEFT.search(text) else ():
        kinds = Counter(unicodedata.bidirectional(word[0]) for word in re.findall(r"\w+", line))
        if kinds["R"] + kinds["AL"] > kinds["L"]:
            yield start
        start += len(line) + 1
