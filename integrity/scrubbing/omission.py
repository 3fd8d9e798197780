"""Leave out the line or the path that holds a match of a rule with `in_code = "omit"`.

A note tells the model so. Stand-ins follow it, so that a model which copies the line gives the
original back. Both depend on nothing but the line, so a history that is resent stays the same.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter

from ..edits import Edit
from ..rules.rule import Rule
from ..rules.stand_ins import NOTES, StandIn
from ..spans import Span
from . import decisions
from .decisions import LINE, Decisions, RuleMatch, SentOn, combined, replaced

_NOTE_WITHOUT_A_KEY = "[hopdiff left out this {} by a rule; do not copy it]"
_LONGEST_LINE = 400
"""Of a line with this many other characters, only the string that holds the match is left out."""

_PATH_CHARS = re.compile(r"[\w.~@:/\\-]{0,200}")
_IS_A_PATH = re.compile(r"[\w.~][/\\]|[/\\][\w.]")
_ENDS_AS_A_FILE = re.compile(
    r"[\w-]*\.(?:csv|json|ya?ml|toml|md|txt|pdf|xlsx|sql|py|[jt]sx?)\b(?!\()"
)
_IN_A_LITERAL = re.compile(r"[^\"'`\n]{0,4000}")


def omit_lines(text: str, decided: Decisions, spans: Sequence[Span] = ()) -> Decisions:
    """Where a line is only partly code, as `spans` says, the rest of it stays."""
    matches = _to_omit(decided)
    if not matches:
        return decided
    holders = [_holder_of(m, text, spans) for m in matches if not _is_in_a_path(m, text)]
    edits, stand_ins = list[Edit](), list[StandIn]()
    for rule, start, end in decisions.merged(
        sorted(_widened(holders, decided.edits), key=lambda m: m[1])
    ):
        for line in LINE.finditer(text, start, end):
            is_a_part = "".join(_rest_of_line(text, *line.span())).strip()
            spelled, parts = _note(rule, line[0], "text" if is_a_part else "line")
            edits.append(Edit(rule.name, *line.span(), spelled))
            stand_ins += parts
    return omit_matches(text, _overlaid(Decisions(edits, stand_ins=stand_ins), decided))


def omit_matches(text: str, decided: Decisions) -> Decisions:
    """Give each match a stand-in where it is, for a place in which no line can be left out."""
    matches = _to_omit(decided)
    if not matches:
        return decided
    parts = list(decisions.unedited_parts(matches, decided.edits))
    paths = [part for part in parts if _is_in_a_path(part, text)]
    in_paths = replaced(text, paths, attrgetter("for_omissions"))
    others = replaced(text, parts, lambda rule: rule.stand_ins or rule.for_omissions)
    return _overlaid(combined(in_paths, others), decided)


def with_the_rest(text: str, decided: Decisions, seen: Sequence[SentOn]) -> Decisions:
    """Add those of the `seen` matches that `decided` has missed. Each is omitted or sent on."""
    return omit_matches(text, decisions.and_sent_on(decided, seen))


def _to_omit(decided: Decisions) -> list[RuleMatch]:
    matches = (seen.match for seen in decided.sent_on if seen.rule.in_code == "omit")
    return sorted(matches, key=lambda match: match.char_start)


def _overlaid(omissions: Decisions, decided: Decisions) -> Decisions:
    both = combined(omissions, decided)
    left = set(both.sent_on)
    return both._replace(omitted=[*both.omitted, *(m for m in decided.sent_on if m not in left)])


def _widened(holders: Sequence[RuleMatch], edits: Sequence[Edit]) -> Iterator[RuleMatch]:
    """An edit that a note overlaps is dropped, so the note has to take all that it hid."""
    for rule, start, end in holders:
        first = bisect_right(edits, start, key=attrgetter("char_end"))
        after = bisect_right(edits, end - 1, key=attrgetter("char_start"))
        if first < after:
            start, end = min(start, edits[first].char_start), max(end, edits[after - 1].char_end)
        yield RuleMatch(rule, start, end)


def _note(rule: Rule, line: str, what: str) -> tuple[str, list[StandIn]]:
    if rule.for_omissions is None:
        return _NOTE_WITHOUT_A_KEY.format(what), []
    spelled, stand_ins = rule.for_omissions.spell(rule.name, line)
    if not (stand_ins and spelled.startswith(stand_ins[0].token)):
        # The restorer knows a note by the stand-in that follows it.
        stand_ins.append(StandIn(rule.name, rule.for_omissions.token_for(""), ""))
        spelled = stand_ins[-1].token + spelled
    return NOTES[what] + spelled, stand_ins


def _rest_of_line(text: str, start: int, end: int) -> tuple[str, str]:
    before = text[max(start - _LONGEST_LINE, 0) : start].rpartition("\n")[2]
    return before, text[end : end + _LONGEST_LINE].partition("\n")[0]


def _is_in_a_path(match: RuleMatch, text: str) -> bool:
    """A key is never taken for a part of a path, although it may have a slash."""
    before, after = _runs_around(match, text, _PATH_CHARS, 200)
    is_a_path = _IS_A_PATH.search(f"{before}x{after}") or _ENDS_AS_A_FILE.match(after)
    return bool(is_a_path) and not match.rule.finds_keys


def _holder_of(match: RuleMatch, text: str, spans: Sequence[Span]) -> RuleMatch:
    rule, start, end = match
    before, after = _rest_of_line(text, start, end)
    if len(before) + len(after) >= _LONGEST_LINE:
        before, after = _runs_around(match, text, _IN_A_LITERAL, 4_000)
        opens, closes = start - len(before), end + len(after)
        if text[max(opens - 1, 0) : opens] + text[closes : closes + 1] not in ('""', "''", "``"):
            before = after = ""
    first, last = start - len(before), end + len(after)
    at = bisect_right(spans, start, key=attrgetter("char_end"))
    if at < len(spans) and spans[at].char_start <= start and end <= spans[at].char_end:
        first, last = max(first, spans[at].char_start), min(last, spans[at].char_end)
        while first < start and end < last and text[first] == text[last - 1] == "`":
            first, last = first + 1, last - 1
    return RuleMatch(rule, first, last)


def _runs_around(match: RuleMatch, text: str, run: re.Pattern[str], reach: int) -> tuple[str, str]:
    before = run.match(text[max(match.char_start - reach, 0) : match.char_start][::-1])
    after = run.match(text, match.char_end)
    assert before and after
    return before[0][::-1], after[0]
