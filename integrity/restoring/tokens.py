"""Find the stand-ins in a reply: whole or begun, with the note that may stand before one.

What is left once those are restored is a placeholder, which a client may write to disk. That is a
stand-in that is unknown or mangled, or a plain replacement such as `[NAME]`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from math import ceil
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
_PARTS = _MOST_WRONG_CHARS + 1
_CUTS = [ceil(CODE_CHARS * part / _PARTS) for part in range(_PARTS + 1)]
"""Cut there, a code has one part more than may be wrong, so one of them is right."""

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
    known = _KnownTokens(restored)
    for _, part in reply.parts() if unseen else ():
        for string in part.said() if isinstance(part, ToolCall | Text) else ():
            texts = [string.text]
            if isinstance(part, ToolCall):
                # Arguments are often JSON inside a string, where escapes could hide a replacement.
                texts += [inner.text for inner in Node(parse_if_json(string.text)).strings()]
            for rule in list(unseen):
                if found := _placeholder_in(part, texts, rule, known):
                    unseen.remove(rule)
                    yield Placeholder(rule, pointer(string.path), found)


def is_in_request(text: str, request: Transcript) -> bool:
    """Thinking does not count. It keeps its stand-ins, even once their values have been dropped."""
    parts = [*request.tools, *(part for _, part in request.parts())]
    strings = (s for part in parts if not isinstance(part, Thinking) for s in part.strings())
    return any(text in string.text for string in strings)


class _KnownTokens:
    def __init__(self, tokens: Collection[str]) -> None:
        self.all = tokens

    def has_one_like(self, label: str, code: str) -> bool:
        head = code[:CODE_CHARS]
        sizes = {end - start for start, end in pairwise(_CUTS)}
        parts = {head[at : at + size] for size in sizes for at in range(len(head))}
        codes = [known for part in parts for known in self._by_part.get((label, part), ())]
        if len(code) >= _SHORTEST_STUMP and any(known.startswith(code) for known in codes):
            return True
        closest = process.extractOne(
            head, codes, scorer=Levenshtein.distance, score_cutoff=_MOST_WRONG_CHARS
        )
        return closest is not None

    @cached_property
    def _by_part(self) -> dict[tuple[str, str], list[str]]:
        codes = defaultdict(list)
        for token in self.all:
            label, code = token[:-CODE_CHARS], token[-CODE_CHARS:]
            for start, end in pairwise(_CUTS):
                codes[label, code[start:end]].append(code)
        return codes


def _placeholder_in(part: Part, texts: list[str], rule: Rule, known: _KnownTokens) -> str | None:
    strays = (stray for text in texts for stray in _strays(text, rule.labels, known))
    if (stray := next(strays, None)) or rule.stand_ins or not rule.replacement.strip():
        return stray
    if isinstance(part, Text) and rule.replacement in (text := texts[0]):
        # Agents such as aider call no tool, and apply the edit blocks in a reply's text.
        texts = [text[start:end] for start, end, _ in delimited_spans(text)]
    return rule.replacement if any(rule.replacement in t for t in texts) else None


def _strays(text: str, labels: Iterable[str], known: _KnownTokens) -> Iterator[str]:
    """Yield what has a stand-in's exact form and is unknown, or is close to one that is known."""
    capitals = text.upper()
    has_a_code = _CODE.search(capitals)
    for label in labels:
        if label == OMITTED_LABEL and (note := _LONE_NOTE.search(text)):
            yield note[0]
        begun, near_form = _near_forms(label)
        for found in near_form.finditer(text) if has_a_code or begun.search(capitals) else ():
            start, end = found.span("code")
            whole = text[max(start - len(label), 0) : start + CODE_CHARS]
            if any(text[start - size : start + CODE_CHARS] in known.all for size in _LABEL_SIZES):
                continue
            if whole.startswith(label) and _CODE.fullmatch(whole, len(label)):
                yield whole
            elif known.has_one_like(label, _SEPARATORS.sub("", found["code"]).upper()):
                yield text[found.start() : end]


@lru_cache(maxsize=64)
def _near_forms(label: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """A model may change the case, add a separator, drop the label, or get characters wrong.

    The first pattern is the second's start, which is found far sooner in a text in capitals.
    """
    begun = rf"{label}\\?[_ -]?(?=[A-Z]?\d)"
    whole = rf"(?ai)(?:{begun}|(?={CODE}))(?P<code>[a-z\d][a-z\d_-]{{0,13}})"
    return re.compile(begun), re.compile(whole)
