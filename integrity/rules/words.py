"""Find whole words and phrases, in any case. One automaton finds any number of them in one pass.

A phrase is also found as code would spell it: `blue-heron`, `blue_heron`, `BlueHeron`.
"""

import re
from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from ..errors import InputError
from .ranges import Ranges, Screen, is_hump, is_part_of_a_name, word_stands_alone
from .views import View

# A phrase may wrap onto the next line, past the marks of a quotation. A blank line becomes two
# spaces, and so ends it. The pattern opens with one class because `re` can skip ahead to that.
_MARGIN = r"[^\S\n]*(?:>[> \t]*)?"
_GAP = re.compile(rf"\s(?:(?<=\n){_MARGIN}|[^\S\n]*\n{_MARGIN}|[^\S\n]+|(?<! ))")
_APOSTROPHE = re.compile("’")
_RUN = re.compile(r"[^\W_]+")
_PART = re.compile(r"[^\s,.&_-]+")
_JOINERS = ("-", "_", "")
# Short parts run together into other words, as "Li Ke" does, so only their humps can tell.
_FEWEST_CHARS_WITHOUT_HUMPS = 8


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
        self._spellings = sorted(entries | joined)
        self._needing_a_hump = {
            spelling
            for spelling in map("".join, phrases)
            if len(spelling) < _FEWEST_CHARS_WITHOUT_HUMPS and spelling not in entries
            if spelling.isalpha() and spelling.islower()
        }
        self._automaton = _automaton_for(self._spellings)
        openings = {spelling.partition(" ")[0] for spelling in entries if " " in spelling}
        self._phrase_openings = _automaton_for(sorted(openings)) if openings else None
        runs = {max(_RUN.findall(spelling), key=len, default="") for spelling in entries}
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
        matches = self._automaton.find_matches_as_indexes(searched, overlapping=True)
        for word, _, end in matches:
            char_end = end if is_ascii else char_end + len(searched[counted_bytes:end].decode())
            spelling = self._spellings[word]
            counted_bytes, char_start = end, char_end - len(spelling)
            found = view.in_original(char_start, char_end) if view else (char_start, char_end)
            if self._has_edges(text, *found) and (
                spelling not in self._needing_a_hump
                or any(is_hump(text, at) for at in range(found[0] + 1, found[1]))
            ):
                yield found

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


def _automaton_for(spellings: Iterable[str]) -> BytesAhoCorasick:
    """The automaton for `str` would build a table of eight bytes for each byte that it reads."""
    return BytesAhoCorasick([spelling.encode() for spelling in spellings])


def _folded(text: str) -> View:
    view = View(text).caseless().plain()
    return view.rewritten(_APOSTROPHE, "'") if "’" in text else view
