"""Find whole words and phrases, in any case. One automaton finds any number of them in one pass."""

import re
from collections.abc import Iterable

from ahocorasick_rs import AhoCorasick

from ..errors import InputError
from .plain_view import View
from .ranges import Ranges
from .word_edges import UNSPACED, word_stands_alone

__all__ = ["UNSPACED", "Words"]

# A phrase may wrap onto the next line, past the marks of a quotation. A blank line becomes two
# spaces, and so ends it. The pattern opens with one class because `re` can skip ahead to that.
_MARGIN = r"[^\S\n]*(?:>[> \t]*)?"
_GAP = re.compile(rf"\s(?:(?<=\n){_MARGIN}|[^\S\n]*\n{_MARGIN}|[^\S\n]+|(?<! ))")
_APOSTROPHE = re.compile("’")


class Words:
    def __init__(self, words: Iterable[str]) -> None:
        spellings = {" ".join(_folded(word).text.split()) for word in words} - {""}
        if not spellings:
            raise InputError("it has no words")
        self._automaton = AhoCorasick(sorted(spellings))
        openings = {spelling.partition(" ")[0] for spelling in spellings if " " in spelling}
        self._phrase_openings = AhoCorasick(sorted(openings)) if openings else None

    def __call__(self, text: str) -> Ranges:
        # Most strings are short, ASCII and without a match, and a view would double their cost.
        view = None if text.isascii() else _folded(text)
        searched = view.text if view else text.lower()
        if self._phrase_openings and self._phrase_openings.find_matches_as_indexes(searched):
            view = (view or View(searched)).rewritten(_GAP, " ")
            searched = view.text
        for _, start, end in self._automaton.find_matches_as_indexes(searched, overlapping=True):
            found = view.original_range(start, end) if view else (start, end)
            if word_stands_alone(text, *found):
                yield found


def _folded(text: str) -> View:
    view = View(text).caseless().plain()
    return view.rewritten(_APOSTROPHE, "'") if "’" in text else view
