"""Decide what the rules make of each string of a request, by the field that it stands in."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..cache import Cache
from ..dialects.segments import Form, Segment
from ..dialects.shape import TOOL_TRAFFIC, Role
from ..jsontext.pointers import Path
from ..jsontext.unicode import well_formed
from ..rules.rule import Rule
from .exemptions import is_exempt
from .masking import is_models_own
from .omission import first_to_omit, omit_spans, omit_whole
from .text import NOTHING, Decisions, SentOn, decide, find_matches, unseen_by, watch
from .tool_traffic import decide_in_tool_traffic

_LONGEST_NAME = 40
_MOST_NAMES = 20_000
_VALUE_LENGTHS = range(7, 1_000)

Mask = Callable[[Segment, Decisions], Decisions]
"""It gives the model its own stand-ins back, in one of its segments."""


class Decided(NamedTuple):
    segment: Segment
    decisions: Decisions


class FieldRules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._for_results = [rule for rule in rules if rule.tool_results]
        self._watching_results = [rule for rule in rules if not rule.tool_results]
        self._for_data = [rule for rule in rules if rule.finds_data]
        self._omits = any(rule.in_code == "omit" for rule in rules)
        # Schemas and arguments repeat a few short names very often.
        self._unmatched_names = Cache[bool](_MOST_NAMES)

    def decide(self, segments: Sequence[Segment], mask: Mask | None = None) -> list[Decided]:
        """Return the decisions on the segments that are not exempt, in their order."""
        decided = [Decided(s, self._decide(s, mask)) for s in segments if not is_exempt(s)]
        return _with_omissions(decided) if self._omits else decided

    def _decide(self, segment: Segment, mask: Mask | None) -> Decisions:
        is_prose = segment.form is Form.STRING and segment.role is Role.PROSE
        decided = decide(segment.text, self._rules) if is_prose else self._outside_prose(segment)
        if segment.form is Form.STRING and segment.role in TOOL_TRAFFIC:
            decided = self._under_its_name(segment, decided)
        if mask and is_models_own(segment):
            decided = mask(segment, decided)
        return omit_spans(segment.text, decided, self._rules) if is_prose else decided

    def _under_its_name(self, segment: Segment, decided: Decisions) -> Decisions:
        """Only its name gives a random value away, and here the name is another string."""
        name = segment.path[-1]
        if not (self._for_data and isinstance(name, str) and len(segment.text) in _VALUE_LENGTHS):
            return decided
        lead = f'{name[-_LONGEST_NAME:]}: "'
        found = [
            SentOn(rule, start - len(lead), end - len(lead), "tool traffic")
            for rule, start, end in find_matches(well_formed(lead + segment.text), self._for_data)
            if start >= len(lead)
        ]
        hidden = unseen_by(decided, found)
        return decided._replace(sent_on=[*decided.sent_on, *hidden]) if hidden else decided

    def _outside_prose(self, segment: Segment) -> Decisions:
        _, role, text, _, form, within, _ = segment
        is_a_name = len(text) <= _LONGEST_NAME
        if is_a_name and self._unmatched_names.get(text):
            return NOTHING
        if form is Form.STRING and role is Role.TOOL_RESULT:
            decided = decide_in_tool_traffic(text, self._for_results, self._watching_results)
        elif role in TOOL_TRAFFIC:
            decided = decide_in_tool_traffic(text, (), self._rules)
        else:
            where = "document" if role is Role.DOCUMENT else "not a prose field"
            decided = watch(text, self._rules, "signed turn" if within.is_signed else where)
        if is_a_name and not any(decided):
            self._unmatched_names.add(str(text), True)
        return decided


def _with_omissions(decided: list[Decided]) -> list[Decided]:
    """A tool's result may have several texts. All of them go, and one note stands for them."""
    wholes: dict[Path, Rule] = {}
    for segment, decisions in decided:
        if _can_be_left_out(segment) and (rule := first_to_omit(decisions.sent_on)):
            wholes.setdefault(segment.within.result or segment.path, rule)
    noted, kept = set[Path](), []
    for segment, decisions in decided:
        whole = segment.within.result or segment.path
        if _can_be_left_out(segment) and whole in wholes:
            what = "this tool result" if segment.within.result else "this text"
            is_the_cause = whole not in noted and bool(first_to_omit(decisions.sent_on))
            decisions = omit_whole(
                segment.text, decisions, wholes[whole], what if is_the_cause else None
            )
            noted |= {whole} if is_the_cause else set()
        kept.append(Decided(segment, decisions))
    return kept


def is_omittable(segment: Segment) -> bool:
    """Say whether `in_code = "omit"` could leave out what holds a match in this segment."""
    return _can_be_left_out(segment) or (segment.form, segment.role) == (Form.STRING, Role.PROSE)


def _can_be_left_out(segment: Segment) -> bool:
    is_text = segment.form is Form.STRING and bool(segment.text) and not segment.within.is_signed
    return is_text and segment.role in (Role.TOOL_RESULT, Role.DOCUMENT)
