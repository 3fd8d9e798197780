"""Add slips up, for each path, until one word has gone missing too often to be the model's doing.

A case opens at a word's first slip, and it closes as soon as the evidence against it weighs as much
as the evidence for it. So a clean past counts for nothing, and a path that turns bad is caught as
quickly as one that always was. Each conversation votes by its majority, which lets a model repair
some of what it quotes. A line counts once, however often it is quoted.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

import msgspec

from .quoted import Stance
from .slips import WORD, Echo, Slip, is_an_ordinary_edit


class Intent(StrEnum):
    """How likely it is that the model meant to change a line."""

    NONE = "none"
    SOME = "some"
    MUCH = "much"


_WEIGHTS = {Intent.NONE: (1.0,) * 8, Intent.SOME: (1.0, 0.5), Intent.MUCH: (0.75, 0.25)}
"""A conversation's lines weigh this much, in turn. A renaming has many lines, all in one."""

_WEIGHT_OF_A_KEPT_LINE = 0.5
_ENOUGH = 3.0
_MOST_LINES_FROM_A_REPLY = 2
_MOST_CASES, _MOST_VOTES = 256, 16
_MOST_LOSSES, _MOST_EXAMPLES = 16, 4

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Example(msgspec.Struct, frozen=True):
    sent: str
    quote: str
    doubt: Intent
    exchange: str


class Loss(msgspec.Struct, frozen=True):
    """One reply lost one word in one way, from this many lines."""

    lost: str
    instead: str
    lines: int
    examples: tuple[Example, ...]


class Evidence(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that one reply adds. Adding the same again, in order, gives the same cases.

    Ledgers store it, and all that it holds, by the names of the fields.
    """

    losses: tuple[Loss, ...] = ()

    kept: dict[str, int] = {}
    """For each word that has a case, this counts the echoes that still had it."""


class Suspect(msgspec.Struct, frozen=True):
    lost: str
    instead: str
    examples: tuple[Example, ...]


@dataclass
class _Vote:
    lost: int = 0
    kept: int = 0
    examples: list[Example] = field(default_factory=list)

    @property
    def weight(self) -> float:
        if self.kept >= self.lost:
            return -min((self.kept - self.lost) * _WEIGHT_OF_A_KEPT_LINE, _ENOUGH)
        return sum(sum(weights[: self._lines(doubt)]) for doubt, weights in _WEIGHTS.items())

    def admits(self, example: Example) -> bool:
        return self._lines(example.doubt) < len(_WEIGHTS[example.doubt])

    def _lines(self, doubt: Intent) -> int:
        return sum(example.doubt is doubt for example in self.examples)


class _Case:
    def __init__(self) -> None:
        self._votes: dict[str, _Vote] = {}

    def add(self, conversation: str, loss: Loss | None, kept: int) -> None:
        vote = _recent(self._votes, conversation, _Vote(), _MOST_VOTES)
        vote.lost, vote.kept = vote.lost + (loss.lines if loss else 0), vote.kept + kept
        known = {example.sent for other in self._votes.values() for example in other.examples}
        room = len(vote.examples) + _MOST_LINES_FROM_A_REPLY
        for example in loss.examples if loss else ():
            if example.sent not in known and vote.admits(example) and len(vote.examples) < room:
                vote.examples.append(example)

    @property
    def weight(self) -> float:
        return sum(vote.weight for vote in self._votes.values())

    @property
    def examples(self) -> tuple[Example, ...]:
        return tuple(e for vote in self._votes.values() if vote.weight > 0 for e in vote.examples)


class Cases:
    """The open cases of one path, and the words that were already reported on it."""

    def __init__(self) -> None:
        self._open: dict[Slip, _Case] = {}
        self._reported: dict[str, None] = {}

    def evidence_in(self, echoes: Sequence[Echo], exchange: str) -> Evidence:
        slipped: dict[Slip, list[Echo]] = {}
        for echo in echoes:
            if echo.slip and echo.slip.lost not in self._reported:
                slipped.setdefault(echo.slip, []).append(echo)
        kept = _count_kept({slip.lost for slip in (*slipped, *self._open)}, echoes)
        losses = [
            Loss(*slip, len(found), _examples(found, slip, exchange))
            for slip, found in sorted(slipped.items(), key=lambda item: -len(item[1]))
            if slip in self._open or len(found) > kept[slip.lost]
        ][:_MOST_LOSSES]
        words = {slip.lost for slip in self._open} | {loss.lost for loss in losses}
        return Evidence(tuple(losses), {word: n for word, n in kept.items() if word in words})

    def add(self, conversation: str, evidence: Evidence) -> list[Suspect]:
        """Return the suspects whose cases this completes."""
        suspects = []
        losses = {Slip(loss.lost, loss.instead): loss for loss in evidence.losses}
        touched = [slip for slip in self._open if slip.lost in evidence.kept]
        for slip in dict.fromkeys([*losses, *touched]):
            case = _recent(self._open, slip, _Case(), _MOST_CASES)
            case.add(conversation, losses.get(slip), evidence.kept.get(slip.lost, 0))
            if not 0 < case.weight < _ENOUGH:
                del self._open[slip]
            if case.weight >= _ENOUGH and slip.lost not in self._reported:
                _recent(self._reported, slip.lost, None, _MOST_CASES)
                suspects.append(Suspect(*slip, case.examples))
        return suspects


def _count_kept(words: set[str], echoes: Sequence[Echo]) -> Counter[str]:
    signs, kept = {word for word in words if not word.isidentifier()}, Counter[str]()
    for echo in echoes if words else ():
        found = words.intersection(WORD.findall(echo.quoted))
        found.update(sign for sign in signs if sign in echo.quoted)
        kept.update(found.difference(echo.slip[:1] if echo.slip else ()))
    return kept


def _examples(echoes: Sequence[Echo], slip: Slip, exchange: str) -> tuple[Example, ...]:
    found = (Example(e.sent, e.quoted, _intent(e, slip), exchange) for e in echoes)
    return tuple(sorted(found, key=lambda e: list(Intent).index(e.doubt))[:_MOST_EXAMPLES])


def _intent(echo: Echo, slip: Slip) -> Intent:
    if echo.stance in (Stance.ANCHOR, Stance.DIFF):
        return Intent.NONE
    if is_an_ordinary_edit(slip.instead):
        return Intent.MUCH
    may_be_new = echo.stance is Stance.DRAFT or (echo.stance is Stance.SHOWN and echo.is_tidy)
    return Intent.SOME if may_be_new else Intent.NONE


def _recent(entries: dict[_Key, _Value], key: _Key, new: _Value, most: int) -> _Value:
    """Return the key's entry, or else `new`. The entry that was used longest ago makes room."""
    entry = entries[key] = entries.pop(key, new)
    if len(entries) > most:
        del entries[next(iter(entries))]
    return entry
