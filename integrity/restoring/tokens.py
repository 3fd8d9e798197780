"""Find the stand-ins in a reply: whole or begun, with the note that may stand before one.

What is left once those are restored is a placeholder, which a client may write to disk. That is a
stand-in that is unknown or mangled, or a plain replacement such as `[NAME]`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from ..dialects.transcript import Part, Text, Thinking, ToolCall, Transcript
from ..edits import Edit
from ..jsontext.node import Node, pointer
from ..jsontext.values import parse_if_json
from ..rules import stand_ins
from ..rules.rule import Rule
from ..rules.stand_ins import CODE, CODE_CHARS, NOTE_OPENING, NOTE_WORDS, OMITTED_LABEL, StandIn
from ..spans.finder import delimited_spans

LookUp = Callable[[str], StandIn | None]
"""It gives a token's value. A token that is to stay as it is has itself for a value."""

_NOTE = [*map(re.escape, NOTE_OPENING), NOTE_WORDS, r"\]", " ?"]
_LONGEST = 140

_CODE = re.compile(CODE)
_LONE_NOTE = re.compile(rf"{re.escape(NOTE_OPENING)}(?!{NOTE_WORDS}] ?{OMITTED_LABEL})")
_SEPARATORS = re.compile(r"[\\_ -]")
_MOST_WRONG_CHARS = 3
_SHORTEST_STUMP = 4
_LABEL_SIZES = range(2, stand_ins.LONGEST_LABEL + 1)


class Tokens:
    def __init__(self, labels: Iterable[str], look_up: LookUp) -> None:
        self._look_up = look_up
        self._whole, self._unfinished, self._begun = _patterns(frozenset(labels))

    def may_be_in(self, spelled: str) -> bool:
        """Take a quick look at JSON as it is spelled, in which an escape could hide a letter."""
        return self._whole.search(spelled) is not None or "\\u00" in spelled

    def may_begin_in(self, spelled: str) -> bool:
        """Say whether JSON may hold a stand-in, or a string that ends in the start of one."""
        return self._begun.search(spelled) is not None or "\\u00" in spelled

    def edits_in(self, text: str) -> list[Edit]:
        """Each edit's replacement is a real value, so the edits must never be logged or stored."""
        return self.read(text)[0]

    def read(self, text: str) -> tuple[list[Edit], str | None]:
        """Return the edits, and the first stand-in whose value is not known."""
        edits, unknown, cursor = list[Edit](), dict[int, str](), 0
        while found := self._whole.search(text, cursor):
            token = found["token"] or found["noted"]
            stand_in = self._look_up(token)
            # One label may end in another, so the search goes on inside an unknown token.
            cursor = found.end() if stand_in else found.end() - len(token) + 1
            if stand_in is None:
                unknown.setdefault(found.end(), token)
                continue
            unknown.pop(found.end(), None)
            if stand_in.value != token:
                edits.append(Edit(stand_in.rule, *found.span(), stand_in.value))
        return edits, next(iter(unknown.values()), None)

    def unfinished_at(self, text: str, cursor: int) -> int:
        """Return where an ending begins that may become a stand-in, or else the text's length."""
        found = self._unfinished.search(text, max(cursor, len(text) - _LONGEST))
        return found.start() if found else len(text)


@lru_cache(maxsize=64)
def _patterns(labels: frozenset[str]) -> tuple[re.Pattern[str], ...]:
    noted = f"{''.join(_NOTE)}(?P<noted>{OMITTED_LABEL}{CODE})"
    whole = f"(?P<token>(?:{'|'.join(sorted(labels))}){CODE})|{noted}"
    forms = [[*label, *stand_ins.CODE_ATOMS[:-1]] for label in sorted(labels)]
    begun = [rf'{_starts_of(list(label))}"|{label}\d' for label in sorted(labels)]
    if OMITTED_LABEL in labels:
        forms.append([*_NOTE, *OMITTED_LABEL, *stand_ins.CODE_ATOMS[:-1]])
        opening = _NOTE[: len(NOTE_OPENING)]
        begun += [f'{_starts_of(opening)}"', "".join(opening)]
    unfinished = "|".join(rf"{_starts_of(form)}\Z" for form in forms)
    return re.compile(whole), re.compile(unfinished), re.compile("|".join(begun))


def _starts_of(atoms: Sequence[str]) -> str:
    """Make a pattern for the first atom, the first two, and so on."""
    return "(?:".join(atoms) + ")?" * (len(atoms) - 1)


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
