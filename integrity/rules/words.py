"""Find whole words and phrases, in any case. One automaton finds any number of them in one pass.

A phrase is also found as code would spell it: `blue-heron`, `blue_heron`, `BlueHeron`.
"""

import re
from collections.abc import Iterable, Iterator
from operator import itemgetter

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from ..errors import InputError
from .ranges import Range, Screen, is_hump, is_part_of_a_name, word_stands_alone
from .views import View

# A phrase may wrap onto the next line, past the marks of a quotation. A blank line becomes two
# spaces, and so ends it. The pattern opens with one class because `re` can skip ahead to that.
_MARGIN = r"[^\S\n]*(?:>[> \t]*)?"
_GAP = re.compile(rf"\s(?:(?<=\n){_MARGIN}|[^\S\n]*\n{_MARGIN}|[^\S\n]+|(?<! ))")
_RUN = re.compile(r"[^\W_]+")
_PART = re.compile(r"[^\s,.&_-]+")
_JOINERS = ("-", "_", "")
# Short parts run together into other words, as "Li Ke" does, so only their humps can tell.
_FEWEST_CHARS_WITHOUT_HUMPS = 8

_Hit = tuple[int, int, int]
"""The number of one of the automaton's patterns, and its start and end."""


class Words:
    """With `in_identifiers`, an entry is also found as a part of `GlobexClient` or `globex_id`."""

    def __init__(self, words: Iterable[str], *, in_identifiers: bool = False) -> None:
        self.listed = tuple(words)
        self._has_edges = is_part_of_a_name if in_identifiers else word_stands_alone
        entries = {" ".join(_folded(word).text.split()) for word in self.listed} - {""}
        if not entries:
            raise InputError("it has no words")
        phrases = [parts for parts in map(_parts_of, entries) if parts]
        joined = {joiner.join(parts) for parts in phrases for joiner in _JOINERS}
        spellings = sorted(entries | joined)
        run_together = {"".join(parts) for parts in phrases} - entries
        self._needing_a_hump = {
            number
            for number, spelling in enumerate(spellings)
            if len(spelling) < _FEWEST_CHARS_WITHOUT_HUMPS and spelling in run_together
            if spelling.isalpha() and spelling.islower()
        }
        # The first words of phrases come after the spellings. They show where one may be wrapped.
        openings = sorted({entry.partition(" ")[0] for entry in entries if " " in entry})
        self._first_opening, self._patterns = len(spellings), spellings + openings
        # The automaton for `str` would build a table of eight bytes for each byte that it reads.
        self._automaton = BytesAhoCorasick([pattern.encode() for pattern in self._patterns])
        self._longest = max(map(len, spellings))
        self._room_for_a_phrase = re.compile(rf"(?:[^\s>]?[\s>]*+){{{self._longest}}}")
        runs = {max(_RUN.findall(spelling), key=len, default="") for spelling in entries}
        self.may_match: Screen | None = None
        if "" not in runs:
            # Only with leftmost matches does the automaton skip ahead with vector instructions.
            automaton = BytesAhoCorasick([run.encode() for run in runs], MatchKind.LeftmostFirst)
            self.may_match = automaton.find_matches_as_indexes

    def __call__(self, text: str) -> list[Range]:
        # Most strings are short, ASCII and without a match, and a view would double their cost.
        view = None if text.isascii() else _folded(text)
        if not (hits := self._hits(folded := view.text if view else text.lower())):
            return []
        if openings := [hit for hit in hits if hit[0] >= self._first_opening]:
            hits = [hit for hit in hits if hit[0] < self._first_opening]
            if wrapped := list(self._wrapped(folded, openings)):
                hits = sorted(hits + wrapped, key=itemgetter(2))
        if view:
            hits = [(number, *view.in_original(start, end)) for number, start, end in hits]
        has_edges, needing_a_hump = self._has_edges, self._needing_a_hump
        return [
            (start, end)
            for number, start, end in hits
            if has_edges(text, start, end)
            if number not in needing_a_hump or _has_a_hump(text, start, end)
        ]

    def _hits(self, folded: str) -> list[_Hit]:
        searched = folded.encode()
        hits = self._automaton.find_matches_as_indexes(searched, overlapping=True)
        if len(searched) == len(folded):
            return hits
        # Hits come in the order of their ends, so each byte is decoded once at most.
        in_chars, counted_bytes, end = list[_Hit](), 0, 0
        for number, _, byte_end in hits:
            end += len(searched[counted_bytes:byte_end].decode())
            counted_bytes = byte_end
            in_chars.append((number, end - len(self._patterns[number]), end))
        return in_chars

    def _wrapped(self, folded: str, openings: Iterable[_Hit]) -> Iterator[_Hit]:
        """Find the phrases that have something other than one space between two of their words."""
        for _, start, end in openings:
            if folded[end : end + 1].isspace() and _GAP.search(folded, end, start + self._longest):
                room = self._room_for_a_phrase.match(folded, start)
                assert room
                plain = View(room[0]).rewritten(_GAP, " ")
                for number, first, last in self._hits(plain.text):
                    is_a_phrase = first == 0 and last > end - start and number < self._first_opening
                    if is_a_phrase and not room[0].startswith(self._patterns[number]):
                        yield number, start, start + plain.in_original(first, last)[1]

    def usual_spellings(self) -> Iterator[str]:
        """Yield the ways in which people and programs write each entry, once for that entry."""
        for listed in self.listed:
            entry = " ".join(listed.split())
            forms = [entry, entry.replace("'", "’"), entry.replace("’", "'")]
            if parts := _parts_of(entry):
                for cased in (parts, [part.capitalize() for part in parts]):
                    forms += [joiner.join(cased) for joiner in _JOINERS]
                    forms.append("".join([cased[0].lower(), *cased[1:]]))
            cases = (str, str.lower, str.upper, str.title, str.capitalize)
            yield from dict.fromkeys(case(form) for form in forms for case in cases if form)


def _parts_of(entry: str) -> list[str]:
    """Return what an identifier keeps of a phrase, or nothing if the entry is a single word."""
    parts = _PART.findall(entry.replace("'", "").replace("’", "")) if " " in entry else []
    return parts if len(parts) > 1 else []


def _has_a_hump(text: str, start: int, end: int) -> bool:
    return any(is_hump(text, at) for at in range(start + 1, end))


def _folded(text: str) -> View:
    return View(text.replace("’", "'")).caseless().plain()
