"""Find the stand-ins in a text, whole or begun, with the note that may stand before one."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from ..edits import Edit
from ..rules.stand_ins import CODE, CODE_ATOMS, NOTE_OPENING, NOTE_WORDS, OMITTED_LABEL, StandIn

LookUp = Callable[[str], StandIn | None]
"""It gives a token's value. A token that is to stay as it is has itself for a value."""

_NOTE = [*map(re.escape, NOTE_OPENING), NOTE_WORDS, r"\]", " ?"]
_LONGEST = 140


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
    forms = [[*label, *CODE_ATOMS[:-1]] for label in sorted(labels)]
    begun = [rf'{_starts_of(list(label))}"|{label}\d' for label in sorted(labels)]
    if OMITTED_LABEL in labels:
        forms.append([*_NOTE, *OMITTED_LABEL, *CODE_ATOMS[:-1]])
        opening = _NOTE[: len(NOTE_OPENING)]
        begun += [f'{_starts_of(opening)}"', "".join(opening)]
    unfinished = "|".join(rf"{_starts_of(form)}\Z" for form in forms)
    return re.compile(whole), re.compile(unfinished), re.compile("|".join(begun))


def _starts_of(atoms: Sequence[str]) -> str:
    """Make a pattern for the first atom, the first two, and so on."""
    return "(?:".join(atoms) + ")?" * (len(atoms) - 1)
