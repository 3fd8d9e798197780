"""Find what a reply has in place of a value, and what a client may therefore write to disk.

That is a plain replacement such as `[NAME]`, or a stand-in that is unknown or mangled.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from ..dialects.transcript import Part, Text, Thinking, ToolCall, Transcript
from ..jsontext.node import Node
from ..jsontext.pointers import pointer
from ..jsontext.values import parse_if_json
from ..rules.rule import Rule
from ..rules.stand_ins import (
    CODE,
    CODE_CHARS,
    LONGEST_LABEL,
    NOTE_OPENING,
    NOTE_WORDS,
    OMITTED_LABEL,
)
from ..spans.finder import delimited_spans

_CODE = re.compile(CODE)
_LONE_NOTE = re.compile(rf"{re.escape(NOTE_OPENING)}(?!{NOTE_WORDS}] ?{OMITTED_LABEL})")
_SEPARATORS = re.compile(r"[\\_ -]")
_MOST_WRONG_CHARS = 3
_SHORTEST_STUMP = 4
_LABEL_SIZES = range(2, LONGEST_LABEL + 1)


class Placeholder(NamedTuple):
    rule: Rule
    pointer: str
    text: str


def find_placeholders(
    reply: Transcript, rules: Sequence[Rule], restored: Collection[str] = ()
) -> Iterator[Placeholder]:
    """Yield the first of each rule. `reply` still has its stand-ins, and `restored` are known."""
    unseen = [rule for rule in rules if rule.labels or rule.replacement.strip()]
    for _, part in reply.parts() if unseen else ():
        for string in part.said() if isinstance(part, ToolCall | Text) else ():
            for rule in list(unseen):
                if found := _placeholder_in(part, string.text, rule, restored):
                    unseen.remove(rule)
                    yield Placeholder(rule, pointer(string.path), found)


def is_in_request(text: str, request: Transcript) -> bool:
    """Thinking does not count. It keeps its stand-ins, even once their values have been dropped."""
    parts = [*request.tools, *(part for _, part in request.parts())]
    strings = (s for part in parts if not isinstance(part, Thinking) for s in part.strings())
    return any(text in string.text for string in strings)


def _placeholder_in(part: Part, text: str, rule: Rule, restored: Collection[str]) -> str | None:
    texts = [text]
    if isinstance(part, ToolCall):
        # Arguments are often JSON inside a string, where escapes could hide the replacement.
        texts += [inner.text for inner in Node(parse_if_json(text)).strings()]
    strays = (s for t in texts for label in rule.labels for s in _strays(t, label, restored))
    if (stray := next(strays, None)) or rule.stand_ins or not rule.replacement.strip():
        return stray
    if isinstance(part, Text) and rule.replacement in text:
        # Agents such as aider call no tool, and apply the edit blocks in a reply's text.
        texts = [text[start:end] for start, end, _ in delimited_spans(text)]
    return rule.replacement if any(rule.replacement in t for t in texts) else None


def _strays(text: str, label: str, restored: Collection[str]) -> Iterator[str]:
    """Yield what has a stand-in's exact form and is unknown, or is close to one that is known."""
    if label == OMITTED_LABEL and (note := _LONE_NOTE.search(text)):
        yield note[0]
    for found in _near_forms(label).finditer(text):
        start, end = found.span("code")
        whole = text[max(start - len(label), 0) : start + CODE_CHARS]
        if any(text[start - size : start + CODE_CHARS] in restored for size in _LABEL_SIZES):
            continue
        if whole.startswith(label) and _CODE.fullmatch(whole, len(label)):
            yield whole
        elif _is_close(_SEPARATORS.sub("", found["code"]).upper(), label, restored):
            yield text[found.start() : end]


def _is_close(code: str, label: str, restored: Collection[str]) -> bool:
    codes = [token.removeprefix(label) for token in restored if token[:-CODE_CHARS] == label]
    if len(code) >= _SHORTEST_STUMP and any(known.startswith(code) for known in codes):
        return True
    closest = process.extractOne(
        code[:CODE_CHARS], codes, scorer=Levenshtein.distance, score_cutoff=_MOST_WRONG_CHARS
    )
    return closest is not None


@lru_cache(maxsize=64)
def _near_forms(label: str) -> re.Pattern[str]:
    """A model may change the case, add a separator, drop the label, or get characters wrong."""
    after_the_label = rf"{label}\\?[_ -]?(?=[a-z]?\d)"
    return re.compile(rf"(?:{after_the_label}|(?={CODE}))(?P<code>[a-z\d][a-z\d_-]{{0,13}})", re.I)
