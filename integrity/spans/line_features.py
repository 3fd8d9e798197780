"""Describe each line, and each step from one line to the next, by named features.

After adding a feature, run `make fit-spans` to give it a weight.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import pairwise, repeat, starmap
from typing import NamedTuple

from .layouts import OUTPUT_LINE
from .tokens import kinds_of

_MOST_CHARS = 600
"""Of a longer line, the two ends are enough."""

_WIDEST_BULLET = 3
"""The later lines of an item in a list are indented by as much as this."""

_LEAD = re.compile(
    r"(?P<slashes>//|/\*|\*/)|(?P<directive>#(?:[A-Za-z!\[]| +(?:define|include|e?n?d?if|else)\b))"
    r"|(?P<hashes>#{2,6} )|(?P<hash>#)|(?P<double_dash>-- |;;)|(?P<checkbox>[-*] \[[ xX]\] )"
    r"|(?P<dash>- )|(?P<star>\* )|(?P<bullet>[•+–] )|(?P<numbered>\(?(?:\d\d?|[a-z])[.)] )"
)
_BULLETS = frozenset({"dash", "star", "bullet"})
_LIST_LEADS = _BULLETS | {"checkbox", "numbered"}
_WRITTEN_STARTS = frozenset({"capital", "label", "bold", "backtick"})
_COMMENT_LEADS = frozenset({"slashes", "double_dash"})
_START = re.compile(
    r"(?P<key>[a-z_][\w.-]*:(?:\s|$))|(?P<label>[A-Z][a-z]+(?: [A-Za-z]+){0,2}:(?:\s|$))"
    r"|(?P<header>[A-Z]\w*[A-Z_-][\w-]*:(?:\s|$))|(?P<assignment>[\w.$\[\]-]+ ?[-+:]?=)"
    r"|(?P<section>\[[\w.\" -]+\]$)|(?P<bold>\*\*\w)|(?P<capital>[A-Z])|(?P<lower_case>[a-z])"
    r"|(?P<digit>\d)|(?P<closer>[})\]])|(?P<brace>\{)|(?P<square>\[)|(?P<paren>\()|(?P<quote>[\"'])"
    r"|(?P<angle><)|(?P<at>@)|(?P<bar>\|)|(?P<dot>\.)|(?P<backtick>`)|(?P<symbol>[!-~])"
)
_TRAILING_COMMENT = re.compile(r"(?<=\S)\s+(?://|/\*|# |-- (?<=[;,] -- )).*")
_QUOTED = re.compile(
    r"(`+)[^`]+\1|\"(?:[^\"\\]|\\.)*\"|(?<![\w])'[^']*'(?!\w)|</?[A-Za-z?!][^<>@]*>"
)
_FEWEST_SPACES_IN_A_QUOTATION = 3
_MAY_QUOTE = re.compile("[`\"'<]")
_PLACEHOLDERS = {"`": "``", "<": " <> ", '"': '""', "'": '""'}
_SENTENCE_BREAK = re.compile(r"[a-z)][.?!] +[A-Z]")
_ENDINGS = {
    **dict.fromkeys(".。", "full stop"),
    **dict.fromkeys("?!？！", "question or exclamation"),
    **dict.fromkeys(":：", "colon"),
    **dict.fromkeys("{[(\\=+&", "opener"),
    **dict.fromkeys("\"'", "quote"),
    **{mark: mark for mark in ";,)]}>|`*"},
}
_MARKS = {
    **dict.fromkeys(["stop_word", "personal_word", "foreign_word", "unspaced_script"], "s"),
    **dict.fromkeys(["word", "capitalised", "hyphenated", "shared_keyword", "complaint"], "w"),
    **dict.fromkeys(["statement_keyword", "declaration_keyword", "number", "capitals"], "w"),
    **dict.fromkeys(["backticked", "quotation"], "w"),
}
_SHARES_OF_ENGLISH = [f"share {kind}" for kind in _MARKS]
_CLASSES = {
    **dict.fromkeys(["stop_word", "foreign_word", "unspaced_script"], "stop word"),
    **dict.fromkeys(["word", "hyphenated"], "word"),
    **dict.fromkeys(["statement_keyword", "declaration_keyword", "sql_keyword"], "keyword"),
    **dict.fromkeys(["backticked", "quotation", "string"], "quoted"),
    **dict.fromkeys(["number", "version", "quantity", "time"], "figure"),
    **dict.fromkeys(["snake_case", "camel_case", "pascal_case", "constant", "dotted"], "name"),
    **dict.fromkeys(["path", "url", "alternatives"], "place"),
    **{kind: kind for kind in ("personal_word", "shared_keyword", "complaint", "capitalised")},
    **{kind: kind for kind in ("capitals", "call")},
}
_INTRODUCES = re.compile(
    r"[:：]$|\b(?:with|says|gives|prints|shows|returns|throws|has|is|get|got|me|this|like|below"
    r"|following|output|logs?|trace)$"
)
_SENTENCE_ENDS = ("full stop", "question or exclamation", "colon", "letter")
_SPEAKS_OF_CODE = re.compile(r"^ w?s|s $")
_SIZES = ["0", "1", "2", "3-4", "3-4", *["5-8"] * 4, *["9-16"] * 8]


class Traits(NamedTuple):
    """All that a step from one line to the next depends on. Many lines share these."""

    indent: int
    lead: str
    start: str
    ending: str
    output: str | None
    reads_as: str
    introduces: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class LineLooks:
    """Lines that look alike share one of these, so what is worked out from it can be cached."""

    features: Mapping[str, float]
    traits: Traits


def read_line(text: str, margin: int = 0) -> LineLooks:
    """`text` is not blank. `margin` is the indent that the whole message has."""
    text = text.rstrip()
    if len(text) > _MOST_CHARS:
        text = f"{text[: _MOST_CHARS - 100]} {text[-100:]}"
    output = found.lastgroup if (found := OUTPUT_LINE.match(text)) else None
    unquoted = text.lstrip("> ").strip() if text[0] == ">" and not output else ""
    body = unquoted or text.lstrip()
    indent = 0
    if not unquoted and len(body) < len(text):
        indent = max(len(text[: -len(body)].expandtabs(4)) - margin, 0)
    lead = str(found.lastgroup) if (found := _LEAD.match(body)) else ""
    if found and lead != "directive":
        body = body[found.end() :].lstrip() or body
    start = str(found.lastgroup) if (found := _START.match(body)) else "other"
    if output or lead in _COMMENT_LEADS:
        return _message_line(indent, lead, start, output)

    may_comment = "/" in body or "# " in body or "-- " in body
    body, comments = _TRAILING_COMMENT.subn("", body) if may_comment else (body, 0)
    ending = _ENDINGS.get(body[-1]) or ("digit" if body[-1].isdigit() else "letter")
    marks = [] if body.isalnum() else list(_punctuation(body))
    if not indent and start not in ("key", "header") and _INTRODUCES.search(body[-12:]):
        marks.append("introduces")
    notes = (("trailing comment",) if comments else ()) + (("quoted reply",) if unquoted else ())
    return _line(indent, lead, start, ending, kinds_of(_masked(body)), tuple(marks), notes)


@lru_cache(maxsize=256)
def opening(line: LineLooks, comment_kind: str) -> LineLooks:
    """Return the same line, as the first of a long comment."""
    return replace(line, features={**line.features, f"opens {comment_kind}": 1.0})


def _layout(indent: int, lead: str) -> list[str]:
    return [f"indent {_size(indent)}", f"lead {lead or 'none'}"]


@lru_cache(maxsize=256)
def _message_line(indent: int, lead: str, start: str, output: str | None) -> LineLooks:
    """What a program's message or a comment says is English, and no evidence."""
    features = dict.fromkeys([*_layout(indent, lead), f"output {output}"], 1.0)
    return LineLooks(features, Traits(indent, lead, start, "", output, "message"))


@lru_cache(maxsize=2_048)
def _line(
    indent: int,
    lead: str,
    start: str,
    ending: str,
    kinds: tuple[str, ...],
    marks: tuple[str, ...],
    notes: tuple[str, ...],
) -> LineLooks:
    word_marks = "".join(map(_MARKS.get, kinds, repeat(" ")))
    features, flags = _token_features(kinds, word_marks), _layout(indent, lead)
    if lead == "hash" or (lead == "hashes" and indent):
        features = {name: value for name, value in features.items() if name.startswith("tokens")}
        flags += [f"hash, starts {start}", f"hash, ends {ending}"]
    else:
        flags += [f"starts {start}", f"ends {ending}", *marks]
        flags += _sentence_features(features, indent, lead, start, ending)
    features |= dict.fromkeys([*flags, *notes], 1.0)
    may_lead_in = not indent and start in _WRITTEN_STARTS and ending == "colon"
    reads_as, introduces = _reads_as(kinds, word_marks, lead, may_lead_in), "introduces" in features
    return LineLooks(features, Traits(indent, lead, start, ending, None, reads_as, introduces))


def _reads_as(kinds: tuple[str, ...], marks: str, lead: str, may_lead_in: bool) -> str:
    """It is coarse, so that each pair of neighbouring lines is common enough to have a weight."""
    if lead in ("hash", "hashes"):
        return lead
    if kinds == ("tag",):
        return "tag"
    if 3 * marks.count(" ") > len(marks):
        return "symbols"
    if may_lead_in and len(marks) > 2:
        return "lead-in"
    return "sentence" if "s" in marks and len(marks) > 3 else "words"


def _sentence_features(
    features: dict[str, float], indent: int, lead: str, start: str, ending: str
) -> Iterator[str]:
    """Each of these traits is common in code too. It is their meeting that marks a sentence."""
    ends = f"ends {ending if ending in _SENTENCE_ENDS else 'otherwise'}"
    is_item = lead in _LIST_LEADS
    place = "item" if is_item else lead or ("indented" if indent > _WIDEST_BULLET else "flush")
    yield f"{place}, starts {start}"
    if start in _WRITTEN_STARTS:
        yield f"{place}, starts as written, {ends}"
        if is_item and indent:
            yield "nested item, starts as written"
    if voice := _voice(features):
        yield f"{place}, {voice}"
        if place != "indented":
            yield f"{voice}, {ends}"


def _voice(features: dict[str, float]) -> str | None:
    """Programs write English too, but they complain, and seldom say "I" or name a function."""
    english = sum(map(features.get, _SHARES_OF_ENGLISH, repeat(0.0)))
    if english < 0.5 or "stop words 0" in features:
        return None
    if "has personal_word" in features:
        return "personal sentence"
    if "has call" in features or "has camel_case" in features:
        return "sentence about code"
    return "complaining sentence" if "has complaint" in features else "plain sentence"


def _size(count: int) -> str:
    return _SIZES[count] if count < len(_SIZES) else "17+"


def _masked(body: str) -> str:
    """Return the line with a placeholder for each string, tag and backticked run."""
    is_quotation = body[0] == body[-1] == '"' and body.count('"') == 2
    if is_quotation or not _MAY_QUOTE.search(body):
        return body
    return _QUOTED.sub(_placeholder, body)


def _placeholder(quoted: re.Match[str]) -> str:
    is_long = quoted[0].count(" ") >= _FEWEST_SPACES_IN_A_QUOTATION
    return '"…"' if is_long and quoted[0][0] == '"' else _PLACEHOLDERS[quoted[0][0]]


@cache
def _has_and_share(kind: str) -> tuple[str, str]:
    """Looking a name up is quicker than spelling and hashing it again for each line."""
    return f"has {kind}", f"share {kind}"


@cache
def _sequence(first: str, second: str) -> str:
    return f"{first} then {second}"


def _token_features(kinds: tuple[str, ...], marks: str) -> dict[str, float]:
    features = {
        f"first {kinds[0]}": 1.0,
        f"last {kinds[-1]}": 1.0,
        f"tokens {_size(len(kinds))}": 1.0,
    }
    for kind in dict.fromkeys(kinds):
        has, share = _has_and_share(kind)
        features[has], features[share] = 1.0, kinds.count(kind) / len(kinds)
    classes = ["start", *map(_CLASSES.get, kinds, repeat("symbol")), "end"]
    features |= dict.fromkeys(starmap(_sequence, pairwise(classes)), 1.0)
    stop_words = kinds.count("stop_word") + kinds.count("personal_word")
    features[f"stop words {_size(stop_words)}"] = 1.0
    # A sentence that mentions code has signs of both. Only its runs of plain words tell.
    run = _size(max(map(len, marks.split(" "))))
    mix = "plain" if " " not in marks else "mixed"
    features[f"{mix}, run of {run}, {'with' if stop_words else 'no'} stop word"] = 1.0
    if _SPEAKS_OF_CODE.search(marks):
        features["code beside a stop word"] = 1.0
    return features


def _punctuation(body: str) -> Iterator[str]:
    if body[0] == body[-1] == "|":
        yield "table row"
    if "  " in body or "\t" in body:
        yield "columns" if "   " in body or "\t" in body else "double space"
    if _SENTENCE_BREAK.search(body):
        yield "sentence break"
    if ", " in body:
        yield "comma"
    if ": " in body:
        yield "colons" if body.count(": ") > 1 else "colon"
    if body.count("(") != body.count(")"):
        yield "unbalanced parentheses"
    if body.endswith((");", "};", "];", "{")):
        yield "closes a statement or opens a block"
    if body.endswith("..."):
        yield "ellipsis"


@lru_cache(maxsize=2_048)
def step_features(before: Traits, after: Traits, apart: bool) -> tuple[str, ...]:
    """Whether two lines belong together depends most on whether a blank line parts them."""
    is_unfinished = before.ending in ("letter", ",") and not after.lead
    is_level, is_lower_case = before.indent == after.indent, after.start == "lower_case"
    starts_alike = (before.lead, before.start) == (after.lead, after.start)
    are_written = before.start in _WRITTEN_STARTS and after.start in _WRITTEN_STARTS
    items = (before.lead in _LIST_LEADS) + (after.lead in _LIST_LEADS)
    hashes = "hash above" if before.lead == "hash" else "hash below"
    leads, reads_as = (before.lead, after.lead), after.reads_as
    features = (
        "any",
        f"after {before.ending or 'output or comment'}",
        f"{before.reads_as} then {after.reads_as}",
        not is_level and ("deeper" if after.indent > before.indent else "shallower"),
        not is_level and before.reads_as == "lead-in" and "set off from a lead-in",
        is_level and before.indent and "both indented",
        starts_alike and ("same start" if before.start != "capital" else "both capitals"),
        is_unfinished and is_lower_case and "runs on",
        is_unfinished and before.reads_as == "sentence" and f"unfinished sentence then {reads_as}",
        "hash" in leads and ("between hashes" if before.lead == after.lead else hashes),
        before.output and is_lower_case and not after.output and "output runs on",
        before.introduces and "after an introduction",
        after.introduces and "before an introduction",
        after.start == "label" and after.lead in _BULLETS and "before a labelled item",
        are_written and f"both start as written, {items} in a list",
        before.lead == "hashes" and "after a heading",
        after.lead == "hashes" and "before a heading",
        before.output and f"after {before.output}",
        after.output and f"before {after.output}",
    )
    return tuple(f"{'blank' if apart else 'tight'}, {feature}" for feature in features if feature)
