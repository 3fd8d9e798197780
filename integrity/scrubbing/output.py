"""Apply rules to what a tool printed, or to a file that was attached.

Source is never edited, comments and all. In data, a value may get a stand-in, and a key only if all
of it is a match. A document is prose. Code inside a value or a document stays.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from ..jsontext.values import may_spell_json, well_formed
from ..margins import without_line_numbers
from ..printed.fields import DataField, Form, fields_of
from ..printed.origins import DATA, NO_ORIGIN, Kind, Origin
from ..printed.recognition import is_a_statement, is_source
from ..printed.sections import Section, sections_of
from ..rules.rule import Rule
from ..rules.views import RAW_COLOUR, View
from ..rules.words import Words
from . import decisions
from .decisions import (
    NOTHING,
    Decisions,
    RuleMatch,
    SentOn,
    combined,
    find_matches,
    replaced,
    watch,
)
from .omission import omit_lines, omit_matches, with_the_rest

FindOrigin = Callable[[], Origin]
"""Finding a result's call takes work, so it is put off until a rule has matched."""

_REASON = "tool traffic"
_HAS_A_MEMBER = re.compile(r'^[^\w\n"]*+"[^"\n]*" ?:|\A\s*[\[{]\s*["\[{]', re.MULTILINE).search
_NAMES_A_SCRIPT = re.compile(r"run|(?:\w+_)?scripts?|command|cmd|entrypoint").fullmatch
_SECRET = "pass|pwd|secret|token|key"
_NAMES_A_SECRET = re.compile(_SECRET, re.IGNORECASE).search
SECRET_COLUMN = rf'(?i:{_SECRET})\w*"?(?:[,;|\t]\S|\r?\n.*[,;|\t]\S)'
_HAS_A_SECRET_COLUMN = re.compile(SECRET_COLUMN).search

# These judge one value of data.
_VARIABLE = re.compile(r"\s*(?:[A-Z][A-Z\d_]*=)?")
_FORMATTING = re.compile(r"</?(?:[abipu]|br|div|em|h\d|li|ol|span|strong|ul)(?: [^<>]*)?/?>")
_IS_ONE_WORD = re.compile(r"[^\s()\"'`{}<>]*").fullmatch
_IS_A_LABEL = re.compile(
    r"(?:[^\W_a-z]\w*+(?:[.,]? |[-/&'’]| & )?){1,2}(?:\w++[.,]? ?){0,2}"
).fullmatch
_IS_A_DOMAIN = re.compile(r"(?:www\.)?[\w-]+\.(?:com|org|net|io|co|de|fr|eu|co\.uk)").fullmatch
_JOINS_A_WORD = re.compile(r"[^\W\d_]{2}")


class Reach(NamedTuple):
    editing: Sequence[Rule]
    """Those that restore reach values and prose, and the others only prose and JSON's strings."""

    watching: Sequence[Rule]

    @property
    def all(self) -> list[Rule]:
        return [*self.editing, *self.watching]

    def restores(self, rule: Rule) -> bool:
        return bool(rule.stand_ins) and rule in self.editing


def known(origin: Origin) -> FindOrigin:
    return lambda: origin


_DATA_FILE = known(Origin(frozenset({Kind.JSON})))
_SCRIPT = known(Origin(frozenset({Kind.SOURCE})))


def decide_in_prose(text: str, reach: Reach, in_a_tool_result: bool = False) -> Decisions:
    decided = decisions.decide(text, reach.editing, in_a_tool_result)
    if reach.watching:
        decided = combined(decided, watch(text, reach.watching, _REASON))
    if not any(match.rule.in_code == "omit" for match in decided.sent_on):
        return decided
    text = well_formed(text)
    spans = decisions.spans_around(text, find_matches(text, reach.all), in_a_tool_result)
    return omit_lines(text, decided, spans)


def decide_in_output(text: str, origin: FindOrigin, reach: Reach, lead: str = "") -> Decisions:
    """`lead` is what names the text, if that stands outside it."""
    text, rules = well_formed(text), reach.all
    if not reach.editing and all(rule.in_code == "keep" for rule in rules):
        # Matches that are only counted are not worth a closer reading.
        return watch(text, rules, _REASON, lead)
    if "\x1b" in text and RAW_COLOUR.search(text) and origin().kinds != {Kind.SOURCE}:
        plain = View(text).rewritten(RAW_COLOUR, "")
        return decide_in_output(plain.text, origin, reach).moved(plain.in_original)
    seen = watch(text, rules, _REASON, lead).sent_on
    if may_spell_json(text) and _is_json(text):
        # It is data, or else it wraps what a tool printed.
        decided = _in_fields(text, fields_of(text, Kind.JSON, False), seen, origin, reach)
    elif seen and lead and "\n" not in text and origin().kinds == NO_ORIGIN.kinds:
        decided = _in_a_string(text, origin, reach, lead)
    elif seen or _may_hide_a_match(text, rules):
        sections = (s for s in sections_of(text, origin()) if s.char_start < s.char_end)
        decided = decisions.in_sequence(_in_section(text, section, reach) for section in sections)
    else:
        return NOTHING
    # These are in margins and headings, or lie across two sections.
    return with_the_rest(text, decided, seen)


def _is_json(text: str) -> bool:
    """`parse` gives up far sooner, and names in deeper data would then be sent on."""
    with suppress(ValueError, RecursionError):
        json.loads(text.lstrip("\ufeff"), parse_int=str)
        return True
    return False


def _may_hide_a_match(text: str, rules: Sequence[Rule]) -> bool:
    """A margin cuts a match of several lines. A column or an escape parts a key from its name."""
    if any(rule.finds_keys for rule in rules) and _HAS_A_SECRET_COLUMN(text, 0, 2_000):
        return True
    plain = without_line_numbers(text).replace('\\"', '"') if "\n" in text else text
    return len(plain) < len(text) and bool(find_matches(plain, rules))


def _in_section(text: str, section: Section, reach: Reach) -> Decisions:
    bare, kind = section.bare(text), section.kind
    if kind is Kind.DOCUMENT:
        decided = decide_in_prose(bare.text, reach, in_a_tool_result=True)
    elif kind is Kind.SOURCE:
        decided = _in_source(bare.text, reach)
    else:
        decided = _in_data(bare.text, section, reach)
    return decided.moved(bare.in_original).shifted(section.char_start)


def _in_source(text: str, reach: Reach) -> Decisions:
    return omit_lines(text, watch(text, reach.all, "source"))


def _in_data(text: str, section: Section, reach: Reach) -> Decisions:
    plain = [rule for rule in reach.editing if not rule.stand_ins and section.kind is not Kind.JSON]
    reach = Reach([rule for rule in reach.editing if rule not in plain], reach.watching)
    seen = watch(text, reach.all, _REASON).sent_on
    fields = fields_of(text, section.kind, section.may_have_header)
    in_values = _in_fields(text, fields, seen, _DATA_FILE, reach)
    if not plain:
        return in_values
    return omit_lines(
        text, combined(in_values, decisions.decide(text, plain, in_a_tool_result=True))
    )


def _in_fields(
    text: str, fields: Iterator[DataField], seen: Sequence[SentOn], origin: FindOrigin, reach: Reach
) -> Decisions:
    # A pattern may be anchored, and so match a string but not the text around it.
    reads_all = any(not (rule.finds_data or isinstance(rule.find, Words)) for rule in reach.all)
    seen = sorted(seen, key=attrgetter("char_start"))
    parts, across = list[Decisions](), list[RuleMatch]()
    for field in fields:
        start, end, form, name = field
        first, after = (bisect_left(seen, at, key=attrgetter("char_start")) for at in (start, end))
        is_escaped = form is Form.QUOTED and text.find("\\", start, end) >= 0
        lead = f'{name}: "' if form is Form.CELL and _NAMES_A_SECRET(name) else ""
        if first < after or is_escaped or lead or (reads_all and form is Form.QUOTED):
            inside = [m.match for m in seen[first:after] if m.char_end <= end]
            named = decisions.named_by(lead, text[start:end], reach.all)
            inside += {RuleMatch(rule, a + start, b + start) for rule, a, b in named} - {*inside}
            parts.append(_in_field(text, field, inside, origin, reach))
            if form is not Form.KEY:
                across += [m.match for m in seen[first:after] if m.char_end > end]
    # A first name and a surname may stand in two cells, and a key may have a comma.
    across = [match for match in across if reach.restores(match.rule)]
    decided = decisions.in_sequence(parts)
    decided = combined(
        decided, replaced(text, decisions.unedited_parts(decisions.in_order(across), decided.edits))
    )
    return with_the_rest(text, decided, seen)


def _in_field(
    text: str, field: DataField, matches: Sequence[RuleMatch], origin: FindOrigin, reach: Reach
) -> Decisions:
    start, end, form, name = field
    value = text[start:end]
    is_a_script = _NAMES_A_SCRIPT(name) and form is not Form.CELL and " " in value.strip()
    if form is Form.QUOTED:
        with suppress(ValueError):
            decoded = well_formed(json.loads(f'"{value}"'))
            lead = text[max(start - decisions.LONGEST_LEAD, 0) : start]
            decided = _in_a_string(decoded, _SCRIPT if is_a_script else origin, reach, lead)
            return decided.respelled(text, start - 1)
    if form is Form.INDENTED:
        indent = len(value.lstrip("\r\n")) - len(value.lstrip())
        block = View(value).rewritten(re.compile(rf"^ {{1,{max(indent, 1)}}}", re.M), "")
        decided = _in_a_string(block.text, _SCRIPT if is_a_script else _DATA_FILE, reach)
        return decided.moved(block.in_original).shifted(start)
    if is_a_script:
        return _in_source(value, reach).shifted(start)
    matches = decisions.in_order(RuleMatch(rule, a - start, b - start) for rule, a, b in matches)
    if form in (Form.KEY, Form.NUMBER):
        whole = [m for m in matches if _is_all_of(value, m) and reach.restores(m.rule)]
        is_data = whole and Kind.SOURCE not in origin().kinds
        return replaced(value, whole).shifted(start) if is_data else NOTHING
    return _in_value(value, matches, reach.editing, form is Form.WORDS).shifted(start)


def _in_a_string(text: str, origin: FindOrigin, reach: Reach, lead: str = "") -> Decisions:
    """A string of JSON is a value, or else it is all that a tool printed."""
    if "\n" in text.strip() or (text[:1] in "[{" and _is_json(text)):
        return decide_in_output(text, lambda: _of_a_string(text, origin()), reach)
    found = find_matches(text, rules := reach.all)
    matches = decisions.in_order({*found, *decisions.named_by(lead, text, rules)})
    if not matches:
        return omit_matches(text, watch(text, rules, _REASON, found=found))
    kinds = origin().kinds
    if Kind.SOURCE in kinds or (Kind.UNKNOWN in kinds and is_a_statement(text)):
        return omit_lines(text, watch(text, rules, "source", lead, found))
    if kinds & DATA - {Kind.JSON} or _HAS_A_MEMBER(text):
        return decide_in_output(text, origin, reach)
    decided = _in_value(text, matches, reach.editing)
    return with_the_rest(text, decided, watch(text, rules, "escaped text", found=found).sent_on)


def _of_a_string(text: str, origin: Origin) -> Origin:
    """Several lines in a value of a JSON file could be anything."""
    return NO_ORIGIN if origin.kinds == {Kind.JSON} and not _HAS_A_MEMBER(text) else origin


def _is_all_of(value: str, match: RuleMatch) -> bool:
    """A list of environment variables has each one's name in the same string."""
    variable = _VARIABLE.match(value)
    start = variable.end() if variable and variable.end() <= match.char_start else 0
    return match.char_start <= start and len(value.rstrip()) <= match.char_end


def _in_value(
    value: str, matches: Sequence[RuleMatch], editing: Sequence[Rule], is_words: bool = False
) -> Decisions:
    """Code and paths in it stay. With `is_words`, as for a commit's subject, only marked code."""
    editable = [match for match in matches if match.rule in editing]
    sent_on = [SentOn(*match, _REASON) for match in matches if match.rule not in editing]
    allowed, in_doubt = list[RuleMatch](), list[RuleMatch]()
    for match in editable:
        (allowed if _is_plainly_data(value, match) else in_doubt).append(match)
    if in_doubt:
        words = _FORMATTING.sub(lambda tag: " " * len(tag[0]), value)
        is_code = is_source if "\n" in value.strip() else is_a_statement
        if not (is_words or _IS_ONE_WORD(value.strip())) and is_code(words):
            return omit_lines(value, Decisions(sent_on=[SentOn(*m, "source") for m in matches]))
        spans = decisions.spans_around(words, editable, True, only_inline=is_words)
        more, in_code = decisions.outside_code(words, in_doubt, spans)
        allowed, sent_on = decisions.in_order([*allowed, *more]), [*sent_on, *in_code]
    decided = replaced(value, allowed)
    return omit_lines(value, decided._replace(sent_on=decisions.uncovered(sent_on, decided.edits)))


def _is_plainly_data(value: str, match: RuleMatch) -> bool:
    """So is a password in a URL, a website, and a label such as `Globex/EMEA` or `GLOBEX_01`."""
    rule, start, end = match
    if _is_all_of(value, match):
        return True
    if rule.stand_ins is None or len(value) > 2_000:
        return False
    if rule.finds_data and _IS_ONE_WORD(value.strip()):
        return True
    edges = (value[max(at - 1, 0) : at + 1] for at in (start, end))
    bare = value.strip()
    is_a_label = _IS_A_DOMAIN(bare) or (value[start].isupper() and _IS_A_LABEL(bare))
    return bool(is_a_label) and not any(map(_JOINS_A_WORD.fullmatch, edges))
