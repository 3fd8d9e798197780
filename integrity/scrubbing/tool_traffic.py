"""Apply rules on tool calls and results, which are often JSON inside a string.

Only the string values of such JSON are edited, so it stays valid and keeps its keys.
"""

from collections.abc import Sequence

from ..edits import Edit
from ..errors import Unreadable
from ..jsontext.parser import Located, parse_located, strings_in
from ..jsontext.splice import respell, respell_ranges
from ..rules.rule import Rule
from .text import Decisions, SentOn, decide, watch

_REASON = "tool traffic"


def decide_in_tool_traffic(
    text: str, editing: Sequence[Rule], watching: Sequence[Rule]
) -> Decisions:
    strings = _strings_if_json(text)
    if strings is None:
        decided = decide(text, editing)
        return Decisions(decided.edits, [*decided.sent_on, *watch(text, watching, _REASON).sent_on])

    edits, sent_on = list[Edit](), list[SentOn]()
    for string in strings:
        inner = decide_in_tool_traffic(string, editing, watching)
        edits += respell(text, string.offset, inner.edits)
        ranges = [(match.char_start, match.char_end) for match in inner.sent_on]
        for match, place in zip(
            inner.sent_on, respell_ranges(text, string.offset, ranges), strict=True
        ):
            sent_on.append(SentOn(match.rule, *place, match.reason))

    # A key or a number is never edited, but a rule that alerts or blocks must still see it.
    settled = {found.char_end for found in edits} | {found.char_end for found in sent_on}
    alerting = [rule for rule in (*editing, *watching) if rule.in_code != "keep"]
    sent_on += [m for m in watch(text, alerting, _REASON).sent_on if m.char_end not in settled]
    return Decisions(edits, sent_on)


def _strings_if_json(text: str) -> list[Located] | None:
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        return list(strings_in(parse_located(text)))
    except Unreadable:
        return None
