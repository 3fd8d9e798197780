"""Find whole words and phrases, in any case. One automaton finds any number of them in one pass."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

from ahocorasick_rs import AhoCorasick

from ..errors import InputError

# A phrase may wrap onto the next line. A blank line becomes two spaces, and so ends it.
_GAP = re.compile(r"[^\S\n]*\n[^\S\n]*|[^\S\n]{2,}|[^\S ]")
# Thai, Lao, Myanmar, Khmer and CJK put no space between words or before particles.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)


class Words:
    def __init__(self, words: Iterable[str]) -> None:
        spellings = {
            _fold(unicodedata.normalize(form, " ".join(word.split())))
            for word in words
            for form in ("NFC", "NFD")
        } - {""}
        if not spellings:
            raise InputError("it has no words")
        self._automaton = AhoCorasick(sorted(spellings))
        openings = {spelling.partition(" ")[0] for spelling in spellings if " " in spelling}
        self._phrase_openings = AhoCorasick(sorted(openings)) if openings else None

    def __call__(self, text: str) -> Iterator[tuple[int, int]]:
        folded = _fold(text)
        openings = self._phrase_openings
        may_have_a_phrase = openings is not None and openings.find_matches_as_indexes(folded)
        searched = _GAP.sub(" ", folded) if may_have_a_phrase else folded
        found = self._automaton.find_matches_as_indexes(searched, overlapping=True)
        if not found:
            return
        in_folded = _before_closing_gaps(folded) if len(searched) < len(folded) else int
        in_text = _before_folding(text) if len(folded) > len(text) else int
        for _, searched_start, searched_end in found:
            start = in_text(in_folded(searched_start))
            end = in_text(in_folded(searched_end - 1)) + 1
            if _stands_alone(text, start, end):
                yield start, end


def _fold(text: str) -> str:
    return text.casefold().replace("’", "'")


def _before_folding(text: str) -> Callable[[int], int]:
    """Folding lengthens a few characters, such as ß."""
    return [index for index, char in enumerate(text) for _ in char.casefold()].__getitem__


def _before_closing_gaps(text: str) -> Callable[[int], int]:
    starts, shifts = [0], [0]
    for gap in _GAP.finditer(text):
        shifts.append(shifts[-1] + len(gap[0]) - 1)
        starts.append(gap.end() - shifts[-1])
    return lambda index: index + shifts[bisect_right(starts, index) - 1]


def _stands_alone(text: str, start: int, end: int) -> bool:
    # An underscore joins an identifier when more of it follows. Otherwise it marks _emphasis_.
    before = text[max(start - 4, 0) : start].rstrip("_")[-1:]
    after = text[end : end + 4].lstrip("_")[:1]
    return not (_joins(before, text[start]) or _joins(after, text[end - 1]))


def _joins(outside: str, inside: str) -> bool:
    return _in_spaced_word(outside) and _in_spaced_word(inside)


def _in_spaced_word(char: str) -> bool:
    if char.isascii():
        return char.isalnum()
    is_mark = unicodedata.category(char).startswith("M") and char != "\ufe0f"
    return (char.isalnum() or is_mark) and not UNSPACED.match(char)
