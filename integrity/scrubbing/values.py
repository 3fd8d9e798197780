"""Apply rules to one value of data. It may hold code or a path, and those stay."""

import re
from collections.abc import Sequence

from ..printed.recognition import is_a_statement, is_source
from ..rules.rule import Rule
from .omission import omit_lines
from .text import (
    Decisions,
    RuleMatch,
    SentOn,
    in_order,
    outside_code,
    replaced,
    spans_around,
    uncovered,
)

_VARIABLE = re.compile(r"\s*(?:[A-Z][A-Z\d_]*=)?")
_FORMATTING = re.compile(r"</?(?:[abipu]|br|div|em|h\d|li|ol|span|strong|ul)(?: [^<>]*)?/?>")
_IS_ONE_WORD = re.compile(r"[^\s()\"'`{}<>]*").fullmatch
_IS_A_LABEL = re.compile(
    r"(?:[^\W_a-z]\w*+(?:[.,]? |[-/&'’]| & )?){1,2}(?:\w++[.,]? ?){0,2}"
).fullmatch
_IS_A_DOMAIN = re.compile(r"(?:www\.)?[\w-]+\.(?:com|org|net|io|co|de|fr|eu|co\.uk)").fullmatch
_JOINS_A_WORD = re.compile(r"[^\W\d_]{2}")


def is_all_of(value: str, match: RuleMatch) -> bool:
    """A list of environment variables has each one's name in the same string."""
    variable = _VARIABLE.match(value)
    start = variable.end() if variable and variable.end() <= match.char_start else 0
    return match.char_start <= start and len(value.rstrip()) <= match.char_end


def decide_in_value(
    value: str, matches: Sequence[RuleMatch], editing: Sequence[Rule], is_words: bool = False
) -> Decisions:
    """With `is_words`, as for a commit's subject, only code that is marked as such counts."""
    editable = [match for match in matches if match.rule in editing]
    sent_on = [SentOn(*match, "tool traffic") for match in matches if match.rule not in editing]
    allowed, in_doubt = list[RuleMatch](), list[RuleMatch]()
    for match in editable:
        (allowed if _is_plainly_data(value, match) else in_doubt).append(match)
    if in_doubt:
        words = _FORMATTING.sub(lambda tag: " " * len(tag[0]), value)
        is_code = is_source if "\n" in value.strip() else is_a_statement
        if not (is_words or _IS_ONE_WORD(value.strip())) and is_code(words):
            return omit_lines(value, Decisions(sent_on=[SentOn(*m, "source") for m in matches]))
        spans = spans_around(words, editable, True, only_inline=is_words)
        more, in_code = outside_code(words, in_doubt, spans)
        allowed, sent_on = in_order([*allowed, *more]), [*sent_on, *in_code]
    decided = replaced(value, allowed)
    return omit_lines(value, decided._replace(sent_on=uncovered(sent_on, decided.edits)))


def _is_plainly_data(value: str, match: RuleMatch) -> bool:
    """So is a password in a URL, a website, and a label such as `Globex/EMEA` or `GLOBEX_01`."""
    rule, start, end = match
    if is_all_of(value, match):
        return True
    if rule.stand_ins is None or len(value) > 2_000:
        return False
    if rule.finds_data and _IS_ONE_WORD(value.strip()):
        return True
    edges = (value[max(at - 1, 0) : at + 1] for at in (start, end))
    is_a_label = _IS_A_DOMAIN(value.strip()) or (
        value[start].isupper() and _IS_A_LABEL(value.strip())
    )
    return bool(is_a_label) and not any(map(_JOINS_A_WORD.fullmatch, edges))
