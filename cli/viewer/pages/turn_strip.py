"""A strip with a cell for each turn of a conversation, which leads to those that need a look."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil
from typing import NamedTuple

from ....integrity.verdicts import Verdict
from ....proxy.ledger.turns import ListedTurn

_MOST_CELLS_ALIKE = 120


class CellLook(NamedTuple):
    """A sign goes with each colour that matters, for those who cannot tell colours apart."""

    meaning: str
    css_class: str
    sign: str = ""
    is_a_tab_stop: bool = False


class StripCell(NamedTuple):
    turns: Sequence[ListedTurn]
    look: CellLook


def strip_of(turns: Sequence[ListedTurn]) -> Iterator[StripCell]:
    """In a long conversation, neighbours that look alike share a cell."""
    each = ceil(len(turns) / _MOST_CELLS_ALIKE)
    for look, alike in groupby(turns, key=_look_of):
        run = list(alike)
        yield from (StripCell(run[at : at + each], look) for at in range(0, len(run), each))


def _look_of(turn: ListedTurn) -> CellLook:
    if turn.verdict == Verdict.CORRUPTED:
        return CellLook("corrupted", "corrupted", "≠", True)
    if turn.outcome.is_fault:
        return CellLook("failed, cut or refused", "has-failed", "×", True)
    if turn.has_news:
        return CellLook("alert", "alerted", "!", True)
    if turn.events:
        return CellLook("alert repeated", "repeated", "!")
    if turn.verdict in (Verdict.ALTERED, Verdict.UNVERIFIED):
        return CellLook(turn.verdict, turn.verdict, "~" if turn.verdict == Verdict.ALTERED else "?")
    if turn.verdict in (Verdict.IDENTICAL, Verdict.EQUIVALENT):
        return CellLook("identical or equivalent", "equivalent")
    return CellLook(turn.verdict, turn.verdict)
