"""Decide, for each match in one text, whether it is edited or sent on.

In doubt, it is code: a match that touches a span, or that the guard objects to, stays as it is.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..edits import Edit, apply_edits
from ..jsontext.unicode import well_formed
from ..rules.rewording import unescaped
from ..rules.rule import DEFAULT_REPLACEMENT, Rule
from ..rules.stand_ins import StandIn
from ..spans import NAME_LAYER, Span, find_spans
from ..spans.data import as_words
from .guard import objection


class RuleMatch(NamedTuple):
    rule: Rule
    char_start: int
    char_end: int


class SentOn(NamedTuple):
    """This match was left in place."""

    rule: Rule
    char_start: int
    char_end: int

    reason: str
    """This names the span layer, the guard's objection, or the kind of field that protects it."""


class Decisions(NamedTuple):
    edits: Sequence[Edit] = ()
    sent_on: Sequence[SentOn] = ()

    omitted: Sequence[SentOn] = ()
    """These would have been sent on, and an edit leaves out what holds them."""

    stand_ins: Sequence[StandIn] = ()
    """The rules gave these. They hold values, so they are never logged or stored."""


NOTHING = Decisions()


def find_matches(text: str, rules: Iterable[Rule]) -> list[RuleMatch]:
    """Matches come leftmost first, then longest first, and then in the order of the rules."""
    matches = [
        RuleMatch(rule, start, end)
        for rule in rules
        for start, end in rule.find(text)
        if not (rule.ignored and text[start:end].casefold() in rule.ignored)
    ]
    return sorted(matches, key=_leftmost_then_longest) if matches[1:] else matches


def _leftmost_then_longest(match: RuleMatch) -> tuple[int, int]:
    return match[1], -match[2]


def spans_around(
    text: str, matches: Iterable[RuleMatch], in_a_tool_result: bool = False
) -> list[Span]:
    """A key or a card number must not make its own line look like code, so it reads as a word."""
    data = [(start, end) for rule, start, end in matches if rule.finds_data]
    return find_spans(as_words(text, data), in_a_tool_result=in_a_tool_result)


def decide(text: str, rules: Sequence[Rule], in_a_tool_result: bool = False) -> Decisions:
    text = well_formed(text)
    matches = find_matches(text, rules)
    if not matches:
        return _and_behind_escapes(NOTHING, text, rules, "escaped text")
    spans = spans_around(text, matches, in_a_tool_result)
    span_ends = [span.char_end for span in spans]
    allowed, sent_on = list[RuleMatch](), list[SentOn]()
    for match in matches:
        _, start, end = match
        layer = _protecting_layer(match, spans, bisect_right(span_ends, start)) if spans else None
        if reason := layer or objection(text, start, end):
            sent_on.append(SentOn(*match, reason))
        else:
            allowed.append(match)
    edits, stand_ins = list[Edit](), list[StandIn]()
    for rule, start, end in merged(allowed):
        replacement = rule.replacement
        if rule.stand_ins:
            replacement = rule.stand_ins.token_for(text[start:end])
            stand_ins.append(StandIn(rule.name, replacement, text[start:end]))
        edits.append(Edit(rule.name, start, end, replacement))
    decided = Decisions(_never_blank(text, edits), sent_on, stand_ins=stand_ins)
    return _and_behind_escapes(decided, text, rules, "escaped text")


def watch(text: str, rules: Sequence[Rule], reason: str) -> Decisions:
    """Find the matches in a text that may not be edited at all."""
    text = well_formed(text)
    sent_on = [SentOn(*match, reason) for match in find_matches(text, rules)]
    return _and_behind_escapes(Decisions(sent_on=sent_on), text, rules, reason)


def uncovered(matches: Iterable[SentOn], edits: Sequence[Edit]) -> list[SentOn]:
    """Return the matches that no edit takes away."""

    def is_covered(match: SentOn) -> bool:
        at = bisect_right(edits, match.char_start, key=lambda edit: edit.char_start) - 1
        return at >= 0 and match.char_end <= edits[at].char_end

    return [match for match in matches if not is_covered(match)]


def unseen_by(decided: Decisions, matches: Sequence[SentOn]) -> list[SentOn]:
    """Return the matches that no edit takes away, and that are not listed under their rule."""
    listed = {(m.rule.name, edge) for m in decided.sent_on for edge in (m.char_start, -m.char_end)}
    return [
        match
        for match in uncovered(matches, decided.edits)
        if listed.isdisjoint(
            (match.rule.name, edge) for edge in (match.char_start, -match.char_end)
        )
    ]


def _and_behind_escapes(
    decided: Decisions, text: str, rules: Sequence[Rule], reason: str
) -> Decisions:
    """The `n` of a line end in JSON joins the next word, and hides it from a plain search."""
    if not rules or (plain := unescaped(text)) is None:
        return decided
    found = [
        SentOn(rule, *plain.in_original(start, end), reason)
        for rule, start, end in find_matches(plain.text, rules)
    ]
    hidden = unseen_by(decided, found)
    sent_on = sorted([*decided.sent_on, *hidden], key=lambda match: match.char_start)
    return decided._replace(sent_on=sent_on) if hidden else decided


def _protecting_layer(match: RuleMatch, spans: Sequence[Span], index: int) -> str | None:
    while index < len(spans) and (span := spans[index]).char_start < match.char_end:
        # A rule that spells a whole URL or identifier means that very thing.
        named = match.char_start <= span.char_start and span.char_end <= match.char_end
        if not (named and span.layer == NAME_LAYER):
            return span.layer
        index += 1
    return None


def merged(matches: Iterable[RuleMatch]) -> list[RuleMatch]:
    """Overlapping matches become one under the first one's rule, so no tail is left."""
    joined: list[RuleMatch] = []
    for match in matches:
        if not joined or match.char_start >= joined[-1].char_end:
            joined.append(match)
        elif match.char_end > joined[-1].char_end:
            joined[-1] = joined[-1]._replace(char_end=match.char_end)
    return joined


def _never_blank(text: str, edits: list[Edit]) -> list[Edit]:
    """APIs refuse a text block that is empty or blank."""
    if edits and not edits[0].replacement.strip() and not apply_edits(text, edits).strip():
        edits[0] = edits[0]._replace(replacement=DEFAULT_REPLACEMENT)
    return edits
