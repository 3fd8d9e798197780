"""Decide, for each match in one text, whether it is edited or sent on.

In doubt, it is code: a match that touches a span, or that the guard objects to, stays as it is.
"""

import re
import secrets
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter, itemgetter
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from ..cache import Cache
from ..edits import Edit, apply_edits
from ..jsontext.splice import respell, respell_ranges
from ..jsontext.values import well_formed
from ..rules.ranges import Range
from ..rules.rule import DEFAULT_REPLACEMENT, Rule
from ..rules.stand_ins import StandIn, StandIns
from ..rules.views import unescaped
from ..rules.words import Words
from ..spans import NAME_LAYER, Span, find_spans
from ..spans.contact_details import as_words
from ..spans.finder import inline_spans
from .guard import objection

LONGEST_LEAD = 60
LINE = re.compile(r"\S(?:.*\S)?")
_VALUE_LENGTHS = range(4, 1_000)
_start = attrgetter("char_start")

# A text with a key in its code is read up to four times. Only a digest of it is kept.
_recent_spans, _SEED = Cache[list[Span]](20_000), secrets.randbits(64)
_FEWEST_CHARS_REMEMBERED = 1_000

_new = tuple.__new__
"""It makes a named tuple in half the time, which tells where a text has thousands of matches."""


class RuleMatch(NamedTuple):
    rule: Rule
    char_start: int
    char_end: int


class SentOn(NamedTuple):
    """A match that was left in place."""

    rule: Rule
    char_start: int
    char_end: int

    reason: str
    """The span layer, the guard's objection, or the kind of field that protects it."""

    @property
    def match(self) -> RuleMatch:
        return RuleMatch(self.rule, self.char_start, self.char_end)


class Decisions(NamedTuple):
    edits: Sequence[Edit] = ()
    sent_on: Sequence[SentOn] = ()

    omitted: Sequence[SentOn] = ()
    """These would have been sent on, and an edit leaves out what holds them."""

    stand_ins: Sequence[StandIn] = ()
    """The rules gave these. They hold values, so they are never logged or stored."""

    def moved(self, place: Callable[[int, int], Range]) -> "Decisions":
        """Carry those on a stretch, or on a view of it, over to the text that holds it."""
        return Decisions(
            [Edit(rule, *place(start, end), text) for rule, start, end, text in self.edits],
            [SentOn(rule, *place(start, end), why) for rule, start, end, why in self.sent_on],
            [SentOn(rule, *place(start, end), why) for rule, start, end, why in self.omitted],
            self.stand_ins,
        )

    def shifted(self, by: int) -> "Decisions":
        return self.moved(lambda start, end: (start + by, end + by))

    def respelled(self, source: str, offset: int) -> "Decisions":
        """Carry those on a decoded string over to the JSON that has it at `offset`."""
        if not any(self):
            return self
        ranges = [found[1:3] for found in (*self.sent_on, *self.omitted)]
        places = dict(zip(ranges, respell_ranges(source, offset, ranges), strict=True))
        matches = self._replace(edits=()).moved(lambda start, end: places[start, end])
        return matches._replace(edits=respell(source, offset, self.edits))


NOTHING = Decisions()


def find_matches(text: str, rules: Iterable[Rule]) -> list[RuleMatch]:
    """Matches come leftmost first, then longest first, and then in the order of the rules."""
    matches = [
        _new(RuleMatch, (rule, start, end))
        for rule in rules
        for start, end in rule.find(text)
        if not (rule.ignored and text[start:end].casefold() in rule.ignored)
    ]
    return _leftmost_then_longest(matches) if len(matches) > 1 else matches


def _leftmost_then_longest(matches: list[RuleMatch]) -> list[RuleMatch]:
    """Sorting twice by a plain key is quicker than making a pair for each match."""
    return sorted(sorted(matches, key=itemgetter(2), reverse=True), key=itemgetter(1))


def in_order(matches: Iterable[RuleMatch]) -> list[RuleMatch]:
    """They may come from a set, so the rule's name breaks a tie."""
    return _leftmost_then_longest(sorted(matches, key=attrgetter("rule.name")))


def spans_around(
    text: str,
    matches: Iterable[RuleMatch],
    in_a_tool_result: bool = False,
    only_inline: bool = False,
) -> Sequence[Span]:
    """A key or a card number must not make its own line look like code, so it reads as a word."""
    text = as_words(text, [(start, end) for rule, start, end in matches if rule.finds_data])
    if only_inline:
        return inline_spans(text)
    if len(text) < _FEWEST_CHARS_REMEMBERED:
        return find_spans(text, in_a_tool_result=in_a_tool_result)
    key = xxh3_128_intdigest(text.encode(errors="surrogatepass"), _SEED), in_a_tool_result
    if (spans := _recent_spans.get(key)) is None:
        spans = find_spans(text, in_a_tool_result=in_a_tool_result)
        _recent_spans.add(key, spans, 1 + len(spans))
    return spans


def decide(text: str, rules: Sequence[Rule], in_a_tool_result: bool = False) -> Decisions:
    text = well_formed(text)
    matches = find_matches(text, rules)
    decided = NOTHING
    if matches:
        spans = spans_around(text, matches, in_a_tool_result)
        allowed, sent_on = outside_code(text, matches, spans)
        decided = combined(replaced(text, allowed), Decisions(sent_on=sent_on))
    return _and_behind_escapes(decided, text, rules, "escaped text")


def outside_code(
    text: str, matches: Iterable[RuleMatch], spans: Sequence[Span]
) -> tuple[list[RuleMatch], list[SentOn]]:
    """Return the matches that may be replaced, and then the others."""
    span_starts = [*(span.char_start for span in spans), len(text)]
    span_ends = [span.char_end for span in spans]
    allowed, sent_on = list[RuleMatch](), list[SentOn]()
    for match in matches:
        _, start, end = match
        at = bisect_right(span_ends, start)
        layer = span_starts[at] < end and _protecting_layer(match, spans, at)
        if reason := layer or objection(text, start, end):
            sent_on.append(SentOn(*match, reason))
        else:
            allowed.append(match)
    return allowed, sent_on


def replaced(
    text: str,
    matches: Iterable[RuleMatch],
    stand_ins_of: Callable[[Rule], StandIns | None] = attrgetter("stand_ins"),
) -> Decisions:
    """The matches must be in order. A stand-in takes one line at most, so margins can stay."""
    edits, stand_ins = list[Edit](), list[StandIn]()
    spellings: dict[tuple[str, str], list[tuple[int, int, str]]] = {}
    for rule, start, end in merged(matches):
        if (kind := stand_ins_of(rule)) is None:
            edits.append(Edit(rule.name, start, end, rule.replacement))
            continue
        # A text tends to repeat its few names, and each costs a keyed digest.
        if (lines := spellings.get(key := (rule.name, text[start:end]))) is None:
            lines = spellings[key] = []
            for line in LINE.finditer(key[1]):
                spelled, parts = kind.spell(rule.name, line[0])
                lines.append((*line.span(), spelled))
                stand_ins += parts
        for first, last, spelled in lines:
            edits.append(_new(Edit, (rule.name, start + first, start + last, spelled)))
    # APIs refuse a text block that is empty or blank.
    if edits and not edits[0].replacement.strip() and not apply_edits(text, edits).strip():
        edits[0] = edits[0]._replace(replacement=DEFAULT_REPLACEMENT)
    return Decisions(edits, stand_ins=stand_ins)


def unedited_parts(matches: Iterable[RuleMatch], edits: Sequence[Edit]) -> Iterator[RuleMatch]:
    """An edit may hide more than its own match, so a later one must go around it."""
    for rule, start, end in merged(matches):
        at = bisect_right(edits, start, key=attrgetter("char_end"))
        while start < end:
            stop = min(edits[at].char_start, end) if at < len(edits) else end
            if start < stop:
                yield RuleMatch(rule, start, stop)
            start, at = edits[at].char_end if stop < end else end, at + 1


def combined(*parts: Decisions) -> Decisions:
    """Join the decisions on one text. Where edits overlap, that of the earlier part stands."""
    edits: Sequence[Edit] = ()
    for part in parts:
        edits = _added(edits, part.edits) if edits else part.edits
    sent_on = uncovered([match for part in parts for match in part.sent_on], edits)
    return Decisions(
        edits,
        sorted(sent_on, key=_start),
        [match for part in parts for match in part.omitted],
        [stand_in for part in parts for stand_in in part.stand_ins],
    )


def _added(edits: Sequence[Edit], more: Sequence[Edit]) -> list[Edit]:
    joined, taken = list[Edit](), 0
    for edit in more:
        while taken < len(edits) and edits[taken].char_end <= edit.char_start:
            joined.append(edits[taken])
            taken += 1
        if taken == len(edits) or edit.char_end <= edits[taken].char_start:
            joined.append(edit)
    return [*joined, *edits[taken:]]


def in_sequence(parts: Iterable[Decisions]) -> Decisions:
    """Join the decisions on stretches that follow one another."""
    return Decisions(*(list(chain.from_iterable(column)) for column in zip(*parts, strict=True)))


def named_by(lead: str, text: str, rules: Iterable[Rule]) -> list[RuleMatch]:
    """Only its name gives a value away. `lead` has that name, and then a quotation mark."""
    if not (lead and len(text) in _VALUE_LENGTHS):
        return []
    named, start = well_formed(f'{lead}{text}"'), len(lead)
    found = find_matches(named, (rule for rule in rules if rule.finds_data))
    return [RuleMatch(r, a - start, b - start) for r, a, b in found if start <= a < b < len(named)]


def watch(
    text: str,
    rules: Sequence[Rule],
    reason: str,
    lead: str = "",
    found: Sequence[RuleMatch] | None = None,
) -> Decisions:
    """Find the matches in a text that may not be edited. `found` is what `find_matches` gave."""
    text = well_formed(text)
    found = find_matches(text, rules) if found is None else found
    seen = Decisions(sent_on=[SentOn(*match, reason) for match in found])
    if named := [SentOn(*match, reason) for match in named_by(lead, text, rules)]:
        seen = and_sent_on(seen, named)
    return _and_behind_escapes(seen, text, rules, reason)


def every_match(text: str, rules: Sequence[Rule]) -> list[RuleMatch]:
    """Return the matches in code and behind escapes too, with those that overlap joined."""
    return merged(seen.match for seen in watch(text, rules, "").sent_on)


def without_matches(text: str, rules: Sequence[Rule]) -> str:
    """Put its rule's replacement in place of every match, in code too, for a message to show."""
    matches = every_match(text, rules)
    return apply_edits(text, [Edit("", start, end, r.replacement) for r, start, end in matches])


def uncovered(matches: Iterable[SentOn], edits: Sequence[Edit]) -> list[SentOn]:
    """Return the matches that no edit takes away."""

    def is_edited(index: int) -> bool:
        at = bisect_right(edits, index, key=_start) - 1
        return at >= 0 and index < edits[at].char_end

    return [m for m in matches if not (is_edited(m.char_start) and is_edited(m.char_end - 1))]


def and_sent_on(decided: Decisions, matches: Sequence[SentOn]) -> Decisions:
    """Add the matches that no edit takes away, and that are not yet listed under their rule."""
    listed = {(rule.name, edge) for rule, a, b, _ in decided.sent_on for edge in (a, -b)}
    new = [m for m in matches if listed.isdisjoint([(m.rule.name, m[1]), (m.rule.name, -m[2])])]
    return combined(decided, Decisions(sent_on=new))


def _and_behind_escapes(
    decided: Decisions, text: str, rules: Sequence[Rule], reason: str
) -> Decisions:
    """The `n` of a line end in JSON joins the next word, and hides it from a plain search."""
    if not rules or (plain := unescaped(text)) is None:
        return decided
    found = find_matches(plain.text, rules)
    return and_sent_on(decided, [SentOn(r, *plain.in_original(a, b), reason) for r, a, b in found])


def _protecting_layer(match: RuleMatch, spans: Sequence[Span], index: int) -> str | None:
    while index < len(spans) and (span := spans[index]).char_start < match.char_end:
        # A rule that spells a whole URL or identifier means that very thing.
        named = match.char_start <= span.char_start and span.char_end <= match.char_end
        # So does a listed phrase that has a word like `A$AP` in it.
        is_longer = match.char_end - match.char_start > span.char_end - span.char_start
        is_listed = is_longer and span.layer == "fragment" and isinstance(match.rule.find, Words)
        if not (named and (span.layer == NAME_LAYER or is_listed)):
            return span.layer
        index += 1
    return None


def merged(matches: Iterable[RuleMatch]) -> list[RuleMatch]:
    """Overlapping matches become one under the first one's rule, so no tail is left."""
    joined, reached = list[RuleMatch](), 0
    for match in matches:
        _, start, end = match
        if start >= reached:
            joined.append(match)
            reached = end
        elif end > reached:
            joined[-1], reached = joined[-1]._replace(char_end=end), end
    return joined
