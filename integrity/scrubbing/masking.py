"""Give the model its own words back, in the turns that a client resends with values in them.

No other edit is made in code, and this one only undoes hopdiff's own restoring. Without it a
value would leak in the next turn's tool call, and a signed turn would no longer be what was signed.
A string that hopdiff saw the model write goes back exactly. In any other, known values are masked.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from ahocorasick_rs import AhoCorasick, Implementation

from ..dialects.shape import ARGUMENTS, SUMMARY, JsonKind, Role, Segment
from ..edits import Edit, Written
from ..jsontext.values import well_formed
from ..rules.rule import Rule
from ..rules.stand_ins import OMITTED_LABEL, SPECIAL, StandIn
from . import decisions
from .decisions import LONGEST_LEAD, Decisions, RuleMatch, combined, replaced, watch
from .memory import TELLING_LINE, Recall
from .omission import omit_matches

_REASON = "the model's turn"
_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"?', re.DOTALL)
_OPENS_AS_JSON = re.compile(r'\s*[\[{]\s*["\[{]')
_LONGEST_COMMON_SPELLING = 5
"""A short spelling turns up inside other words by chance, as "Ann" does in "Annual"."""

_PLURAL = re.compile(r"e?s(?![a-z])")
_PLURAL_OF_A_NAME = re.compile(r"\b([A-Z]\w{2,}?)s\b")
_TOKEN = re.compile(r"\w+$")
_JOINS_PARTS = re.compile(f" *[{SPECIAL}][{SPECIAL} ]*")


def is_models_own(segment: Segment) -> bool:
    """A reply gets its values back in these places. Thinking is not among them."""
    is_said = segment.within.is_models and segment.declared is Role.PROSE
    is_text = is_said or segment.role is Role.TOOL_CALL or segment.noun == SUMMARY.noun
    return segment.form is not JsonKind.NUMBER and is_text


def may_be_retold(decided: Decisions) -> bool:
    """A file of source stays as it is, even where the model wrote it."""
    return any(match.rule.stand_ins and match.reason != "source" for match in decided.sent_on)


def retells(raw: bytes, recall: Recall) -> bool:
    """Say whether a piece has a line for `Mask.retold`. That costs far less than reading it."""
    texts = (json.loads(string[0]) for string in _STRING.finditer(raw.decode()))
    lines = (line for text in texts for line in TELLING_LINE.findall(text))
    return any(recall.written(line, b"") for line in lines)


class Spellings:
    """The values that got a stand-in in one request, in this order."""

    def __init__(self, stand_ins: Sequence[StandIn] = ()) -> None:
        self._stand_ins = stand_ins

    def edits_in(self, text: str, count: int) -> list[Edit]:
        """Mask the first `count` of them."""
        if not count:
            return []
        indexes, automaton = self._search
        found = automaton.find_matches_as_indexes(text, overlapping=True)
        masked: list[tuple[Edit, bool]] = []
        for index, start, end in sorted(found, key=lambda match: (match[1], -match[2])):
            is_free = not masked or masked[-1][0].char_end <= start
            if indexes[index] < count and is_free and not _is_inside_a_word(text, start, end):
                rule, token, value, is_part = self._stand_ins[indexes[index]]
                masked.append((Edit(rule, start, end, token), is_part and len(value) < 3))
        return list(_without_lone_stubs(text, masked)) if masked else []

    @cached_property
    def _search(self) -> tuple[list[int], AhoCorasick]:
        """What a note stands for is ordinary code, such as a closing bracket."""
        numbered = enumerate(self._stand_ins)
        indexes = [at for at, one in numbered if not one.token.startswith(OMITTED_LABEL)]
        values = [self._stand_ins[at].value for at in indexes]
        return indexes, AhoCorasick(values, implementation=Implementation.ContiguousNFA)


class Mask:
    """Decides on the model's strings in one piece of a request."""

    def __init__(self, spellings: Spellings, count: int, recall: Recall | None, raw: bytes) -> None:
        self._spellings, self._count, self._recall, self._raw = spellings, count, recall, raw

        self.made_up = set[str]()
        """The model wrote these keys itself."""

    def knows_a_value_in(self, segment: Segment) -> bool:
        """If it knows none, only a rule's match can change one of the model's strings."""
        if not (self._count or (self._recall and self._recall.memory.restored_rules)):
            return False
        text = well_formed(segment.text)
        return any(
            ((written := self._written(one)) and written.edits)
            or self._spellings.edits_in(one, self._count)
            for one in (text, *(_decoded(literal) or literal for literal in _STRING.findall(text)))
        )

    def decide(self, segment: Segment, rules: Sequence[Rule], lead: str) -> Decisions:
        text = well_formed(segment.text)
        is_prose = segment.form is JsonKind.STRING and segment.role is Role.PROSE
        is_arguments = segment.form is JsonKind.STRING and segment.noun == ARGUMENTS.noun
        opens_as_json = _OPENS_AS_JSON.match(text)
        if not (is_arguments or opens_as_json) or (not is_arguments and self._written(text)):
            return self._in_text(text, rules, lead, is_prose)
        in_strings = decisions.in_sequence(self._in_json(text, rules))
        # Between the strings of arguments, a stand-in would not be valid JSON.
        if not (is_arguments and opens_as_json):
            around = self._in_text(text, rules, lead, is_prose)
            return combined(around, in_strings._replace(sent_on=()))
        between = _STRING.sub(lambda string: " " * len(string[0]), text)
        return combined(in_strings, watch(between, rules, _REASON))

    def retold(self, text: str, decided: Decisions) -> Decisions:
        """A client may hand the model's lines back in a summary, or in a subagent's report."""
        if not (self._recall and may_be_retold(decided)):
            return decided
        lines = ((m, self._recall.written(m[0], b"")) for m in TELLING_LINE.finditer(text))
        known = (_as_written(m[0], written).shifted(m.start()) for m, written in lines if written)
        return combined(decided, decisions.in_sequence(known))

    def _written(self, text: str) -> Written | None:
        return self._recall.written(text, self._raw) if self._recall else None

    def _in_json(self, source: str, rules: Sequence[Rule]) -> Iterator[Decisions]:
        """Keys are read too, and so are arguments that were cut short."""
        for literal in _STRING.finditer(source):
            text, at = literal[1], literal.start()
            lead = source[max(at - LONGEST_LEAD, 0) : at + 1]
            if (decoded := _decoded(text)) is None:
                yield self._in_text(text, rules, lead).shifted(at + 1)
            else:
                yield self._in_text(decoded, rules, lead).respelled(source, at)

    def _in_text(
        self, text: str, rules: Sequence[Rule], lead: str, is_prose: bool = False
    ) -> Decisions:
        if (written := self._written(text)) is None:
            return self._guessed(text, rules, lead, is_prose)
        exact = _as_written(text, written)
        settled = [rule for rule in rules if written.is_final or rule.finds_keys]
        own = combined(exact, watch(text, settled, _REASON, lead)).sent_on
        keys = [seen.match for seen in own if seen.rule.finds_keys]
        # A key that has a restored value in it is not the model's, whatever the model added.
        wholly_own = set(keys).intersection(decisions.unedited_parts(keys, written.edits))
        self.made_up |= {text[start:end] for _, start, end in wholly_own}
        # The provider wrote these, so they are no leak, and there is nothing to leave out.
        counted = (m for m in own if m.rule.in_code == "block" or not m.rule.finds_keys)
        exact = exact._replace(sent_on=[m for m in counted if m.rule.in_code != "omit"])
        if written.is_final:
            return exact
        others = [rule for rule in rules if not rule.finds_keys]
        return combined(exact, self._guessed(text, others, lead, is_prose))

    def _guessed(self, text: str, rules: Sequence[Rule], lead: str, is_prose: bool) -> Decisions:
        names = {rule.name for rule in rules}
        known = [edit for edit in self._spellings.edits_in(text, self._count) if edit.rule in names]
        by_rules = decisions.decide(text, rules) if is_prose else watch(text, rules, _REASON, lead)
        decided = combined(by_rules, Decisions(known))
        restored = [m.match for m in decided.sent_on if self._may_be_restored(text, m.match)]
        decided = combined(decided, replaced(text, restored), self._plurals(text, rules))
        return omit_matches(text, decided)._replace(omitted=())

    def _plurals(self, text: str, rules: Sequence[Rule]) -> Decisions:
        """No rule finds `Ann` in `Anns`."""
        listing = [rule for rule in rules if rule.stand_ins and not rule.finds_data]
        singular = _PLURAL_OF_A_NAME.sub(r"\1 ", text) if self._recall and listing else text
        found = decisions.find_matches(singular, listing) if singular != text else ()
        plurals = (m for m in found if text[m.char_end : m.char_end + 1] == "s")
        return replaced(text, (m for m in plurals if self._may_be_restored(text, m)))

    def _may_be_restored(self, text: str, match: RuleMatch) -> bool:
        """A key may have been restored before a restart, so any key counts."""
        rule, start, end = match
        if rule.stand_ins is None:
            return False
        if rule.finds_keys and rule.in_code != "block":
            return True
        parts = rule.stand_ins.spell(rule.name, text[start:end])[1] if self._recall else []
        return bool(parts) and all(self._recall and self._recall.stand_in(p.token) for p in parts)


def _decoded(literal: str) -> str | None:
    try:
        return well_formed(json.loads(f'"{literal}"', strict=False)) if "\\" in literal else literal
    except ValueError:
        return None


def _as_written(text: str, written: Written) -> Decisions:
    stand_ins = [
        StandIn(rule, _TOKEN.findall(spelled)[0], text[start:end])
        for rule, start, end, spelled in written.edits
    ]
    return Decisions(written.edits, stand_ins=stand_ins)


def _without_lone_stubs(text: str, masked: Sequence[tuple[Edit, bool]]) -> Iterator[Edit]:
    """The `s` of `Macy's` is masked only beside the rest of its value."""
    edits = [edit for edit, _ in masked]
    joins = (_JOINS_PARTS.fullmatch(text, a.char_end, b.char_start) for a, b in pairwise(edits))
    sides = pairwise([None, *joins, None])
    for (edit, is_a_stub), (before, after) in zip(masked, sides, strict=False):
        if before or after or not is_a_stub:
            yield edit


def _is_inside_a_word(text: str, start: int, end: int) -> bool:
    """A model may join a stand-in to anything, as in `get_NAME…s`, so this is seldom assumed."""
    follows_an_escape = text[max(start - 2, 0) : start] in ("\\n", "\\r", "\\t")
    is_a_plural = text[start].isupper() and end - start > 2 and _PLURAL.match(text, end)
    edges = [start] * (not follows_an_escape) + [end] * (not is_a_plural)
    for pair in (text[edge - 1 : edge + 1] for edge in edges if 0 < edge < len(text)):
        is_one_word = pair.isalpha() and (pair.islower() or pair.isupper() or pair.istitle())
        is_cased = all(char.lower() != char.upper() for char in pair)
        if pair.isdigit() or (is_one_word and is_cased and end - start <= _LONGEST_COMMON_SPELLING):
            return True
    return False
