"""Find whole words and phrases, in any case. One automaton finds any number of them in one pass."""

import re
from collections.abc import Iterable

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from ..errors import InputError
from .plain_view import View
from .ranges import Ranges, Screen
from .word_edges import word_stands_alone

# A phrase may wrap onto the next line, past the marks of a quotation. A blank line becomes two
# spaces, and so ends it. The pattern opens with one class because `re` can skip ahead to that.
_MARGIN = r"[^\S\n]*(?:>[> \t]*)?"
_GAP = re.compile(rf"\s(?:(?<=\n){_MARGIN}|[^\S\n]*\n{_MARGIN}|[^\S\n]+|(?<! ))")
_APOSTROPHE = re.compile("’")
_RUN = re.compile(r"[^\W_]+")


class Words:
    def __init__(self, words: Iterable[str]) -> None:
        self._spellings = sorted({" ".join(_folded(word).text.split()) for word in words} - {""})
        if not self._spellings:
            raise InputError("it has no words")
        self._automaton = _automaton_for(self._spellings)
        openings = {spelling.partition(" ")[0] for spelling in self._spellings if " " in spelling}
        self._phrase_openings = _automaton_for(sorted(openings)) if openings else None
        runs = {max(_RUN.findall(spelling), key=len, default="") for spelling in self._spellings}
        self.may_match: Screen | None = None
        if "" not in runs:
            # Only with leftmost matches does the automaton skip ahead with vector instructions.
            automaton = BytesAhoCorasick([run.encode() for run in runs], MatchKind.LeftmostFirst)
            self.may_match = automaton.find_matches_as_indexes

    def __call__(self, text: str) -> Ranges:
        # Most strings are short, ASCII and without a match, and a view would double their cost.
        view = None if text.isascii() else _folded(text)
        searched = (view.text if view else text.lower()).encode()
        if self._phrase_openings and self._phrase_openings.find_matches_as_indexes(searched):
            view = (view or View(text.lower())).rewritten(_GAP, " ")
            searched = view.text.encode()
        # Matches come in the order of their ends, so each byte is decoded once at most.
        counted_bytes, char_end, is_ascii = 0, 0, searched.isascii()
        for word, _, byte_end in self._automaton.find_matches_as_indexes(
            searched, overlapping=True
        ):
            char_end = (
                byte_end if is_ascii else char_end + len(searched[counted_bytes:byte_end].decode())
            )
            counted_bytes, char_start = byte_end, char_end - len(self._spellings[word])
            found = view.original_range(char_start, char_end) if view else (char_start, char_end)
            if word_stands_alone(text, *found):
                yield found


def _automaton_for(spellings: Iterable[str]) -> BytesAhoCorasick:
    """The automaton for `str` would build a table of eight bytes for each byte that it reads."""
    return BytesAhoCorasick([spelling.encode() for spelling in spellings])


def _folded(text: str) -> View:
    view = View(text).caseless().plain()
    return view.rewritten(_APOSTROPHE, "'") if "’" in text else view
