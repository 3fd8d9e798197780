"""Leave out whatever holds a match of a rule with `in_code = "omit"`, and tell the model so.

A note depends on nothing but its rule, so a history that is resent stays the same on every turn.
"""

from bisect import bisect_right
from collections.abc import Sequence

from ..edits import Edit
from ..rules.rule import Rule
from ..spans import Span
from .text import Decisions, SentOn, find_matches, spans_around, uncovered

_ALSO_LEFT_OUT = "[left out]"


def first_to_omit(matches: Sequence[SentOn]) -> Rule | None:
    return next((match.rule for match in matches if match.rule.in_code == "omit"), None)


def note(rule: Rule, what: str) -> str:
    named = f'the rule "{" ".join(rule.name.split())}"' if rule.may_be_named else "a rule"
    return (
        f"[hopdiff left out {what} because it matched {named}. "
        "Do not fetch it another way, and do not copy this note.]"
    )


def omit_whole(text: str, decided: Decisions, rule: Rule, what: str | None) -> Decisions:
    """`what` is None for the further texts of a thing whose note stands elsewhere."""
    replacement = note(rule, what) if what else _ALSO_LEFT_OUT
    return Decisions([Edit(rule.name, 0, len(text), replacement)], omitted=decided.sent_on)


def omit_spans(text: str, decided: Decisions, rules: Sequence[Rule]) -> Decisions:
    """Leave out each span of code, in a prose text, that holds such a match."""
    if not first_to_omit(decided.sent_on):
        return decided
    spans = spans_around(text, find_matches(text, rules))
    holders = [
        Edit(match.rule.name, *_holder_of(match, spans, text), note(match.rule, "this code"))
        for match in decided.sent_on
        if match.rule.in_code == "omit"
    ]
    edits = _joined([*holders, *decided.edits], holders)
    sent_on = uncovered(decided.sent_on, edits)
    left = set(sent_on)
    omitted = [match for match in decided.sent_on if match not in left]
    return Decisions(edits, sent_on, omitted, decided.stand_ins)


def _holder_of(match: SentOn, spans: Sequence[Span], text: str) -> tuple[int, int]:
    """Where only the guard saw code, or an escape hid the match, its line is taken."""
    first = bisect_right(spans, match.char_start, key=lambda span: span.char_end)
    after = bisect_right(spans, match.char_end - 1, key=lambda span: span.char_start)
    if first < after:
        start, end = spans[first].char_start, spans[after - 1].char_end
    else:
        start, end = text.rfind("\n", 0, match.char_start) + 1, text.find("\n", match.char_end)
        end = len(text) if end < 0 else end
    while end > match.char_end and text[end - 1] in "\r\n":
        end -= 1
    return min(start, match.char_start), max(end, match.char_end)


def _joined(edits: Sequence[Edit], notes: Sequence[Edit]) -> list[Edit]:
    """Edits that overlap become one, and a note outweighs a replacement."""
    is_a_note = set(notes).__contains__
    joined: list[Edit] = []
    has_a_note = False
    for edit in sorted(edits, key=lambda edit: edit.char_start):
        if not joined or edit.char_start >= joined[-1].char_end:
            joined.append(edit)
            has_a_note = is_a_note(edit)
            continue
        start, end = joined[-1].char_start, max(joined[-1].char_end, edit.char_end)
        joined[-1] = (joined[-1] if has_a_note else edit)._replace(char_start=start, char_end=end)
        has_a_note = has_a_note or is_a_note(edit)
    return joined
