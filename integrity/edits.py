"""An edit is what a rule declares that it will change."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import msgspec


class Edit(NamedTuple):
    """One replacement in a text. It never holds the text that it replaces."""

    rule: str
    char_start: int
    char_end: int
    replacement: str


class EditedString(NamedTuple):
    """The edits to one string of a JSON body, sorted and disjoint."""

    pointer: str

    byte_start: int
    """The offset of the string's opening quote, in the body as it arrived."""

    edits: tuple[Edit, ...]


class Written(NamedTuple):
    """How the model spelled a string that was delivered. It holds no value."""

    digest: str
    """A keyed digest of the string as it was delivered."""

    edits: Sequence[Edit] = ()

    is_final: bool = False
    """A signature may cover it, so it must go back exactly as it was written."""

    anchor: str = ""
    """The message that holds it also holds this, such as a call's id."""

    client: str = ""
    """A keyed digest of whom it was delivered to."""


class Mark(msgspec.Struct, frozen=True):
    """Where one rule's replacements stand in one string, and not what they replaced."""

    rule: str
    pointer: str

    places: list[tuple[int, int]]
    """Ranges of characters in the edited string.

    In a ledger record they refer to the string as it was stored, with its keys taken out.
    """


def marks_of(edited: Iterable[EditedString]) -> list[Mark]:
    marks: list[Mark] = []
    for pointer, _, edits in edited:
        by_rule, shift = defaultdict[str, list[tuple[int, int]]](list), 0
        for rule, start, end, replacement in edits:
            new_end = start + shift + len(replacement)
            by_rule[rule].append((start + shift, new_end))
            shift = new_end - end
        marks += [Mark(rule, pointer, places) for rule, places in by_rule.items()]
    return marks


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    parts, cursor = list[str](), 0
    for edit in edits:
        parts += [text[cursor : edit.char_start], edit.replacement]
        cursor = edit.char_end
    return "".join([*parts, text[cursor:]])


def index_after(edits: Sequence[Edit]) -> Callable[[int], int]:
    """Map an index into the edited text. One inside an edit goes to the replacement's end."""
    starts, ends = [edit.char_start for edit in edits], [0, *(edit.char_end for edit in edits)]
    shifts = [0, *accumulate(len(text) - (end - start) for _, start, end, text in edits)]
    return lambda index: max(index, ends[at := bisect_left(starts, index)]) + shifts[at]
