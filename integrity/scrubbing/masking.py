"""Give the model its own stand-ins back, in the turns that a client resends with their values.

This is the one edit that is made in code, and it only undoes hopdiff's own restoring. Without it a
value would leak in the next turn's tool call, and a signed turn would no longer be what was signed.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from ahocorasick_rs import AhoCorasick, Implementation

from ..dialects.segments import Form, Segment
from ..dialects.shape import ARGUMENTS, Role
from ..edits import Edit
from ..jsontext.splice import respell
from ..jsontext.unicode import well_formed
from ..rules.stand_ins import StandIn
from .text import Decisions, uncovered

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_OPENS_AS_JSON = re.compile(r'\s*[\[{]\s*["\[{]')
_LONGEST_COMMON_SPELLING = 5
"""A short spelling turns up inside other words by chance, as "Ann" does in "Annual"."""


def is_models_own(segment: Segment) -> bool:
    """These are the places where a reply gets its values back. Thinking is not among them."""
    is_said = segment.within.is_models and segment.declared is Role.PROSE
    return segment.form is not Form.NUMBER and (is_said or segment.role is Role.TOOL_CALL)


class Spellings:
    """These got a stand-in in one request, in this order."""

    def __init__(self, stand_ins: Sequence[StandIn]) -> None:
        self._stand_ins = stand_ins

    def masked(self, segment: Segment, decided: Decisions, count: int) -> Decisions:
        """Add an edit for each of the first `count` spellings that no rule has edited already."""
        text = well_formed(segment.text)
        is_arguments = segment.form is Form.STRING and segment.noun == ARGUMENTS.noun
        edits = list(decided.edits)
        if is_arguments or _OPENS_AS_JSON.match(text):
            edits = _added(edits, self._in_json(text, count))
        # Between the strings of arguments, a stand-in would not be valid JSON.
        if not (is_arguments and _OPENS_AS_JSON.match(text)):
            edits = _added(edits, self._in_text(text, count))
        return decided._replace(edits=edits, sent_on=uncovered(decided.sent_on, edits))

    def _in_json(self, source: str, count: int) -> list[Edit]:
        """Keys are read too, and so are arguments that were cut short."""
        edits = []
        for literal in _STRING.finditer(source):
            with suppress(ValueError):
                text = well_formed(json.loads(literal[0], strict=False))
                edits += respell(source, literal.start(), self._in_text(text, count))
        return edits

    def _in_text(self, text: str, count: int) -> list[Edit]:
        found = self._automaton.find_matches_as_indexes(text, overlapping=True)
        edits: list[Edit] = []
        for index, start, end in sorted(found, key=lambda match: (match[1], -match[2])):
            is_free = not edits or edits[-1].char_end <= start
            if index < count and is_free and not _is_inside_another_word(text, start, end):
                rule, token, _ = self._stand_ins[index]
                edits.append(Edit(rule, start, end, token))
        return edits

    @cached_property
    def _automaton(self) -> AhoCorasick:
        values = [stand_in.value for stand_in in self._stand_ins]
        return AhoCorasick(values, implementation=Implementation.ContiguousNFA)


def _is_inside_another_word(text: str, start: int, end: int) -> bool:
    """A model may join a stand-in to anything, as in `get_NAME…s`, so this is seldom assumed."""
    follows_an_escape = text[max(start - 2, 0) : start] in ("\\n", "\\r", "\\t")
    edges = [end] if follows_an_escape else [start, end]
    for pair in (text[edge - 1 : edge + 1] for edge in edges if 0 < edge < len(text)):
        is_one_word = pair.isalpha() and (pair.islower() or pair.isupper() or pair.istitle())
        is_cased = all(char.lower() != char.upper() for char in pair)
        if pair.isdigit() or (is_one_word and is_cased and end - start <= _LONGEST_COMMON_SPELLING):
            return True
    return False


def _added(edits: Sequence[Edit], more: Sequence[Edit]) -> list[Edit]:
    """Both are sorted and disjoint. One of `more` is dropped if it overlaps one of `edits`."""
    joined, taken = list[Edit](), 0
    for edit in more:
        while taken < len(edits) and edits[taken].char_end <= edit.char_start:
            joined.append(edits[taken])
            taken += 1
        if taken == len(edits) or edit.char_end <= edits[taken].char_start:
            joined.append(edit)
    return [*joined, *edits[taken:]]
