"""Say which entry became which, and collect what the comparisons of the entries find."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...dialects.shape import Role
from ...jsontext.values import Json
from ...verdicts import Verdict
from ..alignment import line_up
from ..differences import Difference, Happening
from .entries import Entry


class Pair(NamedTuple):
    sent: Entry
    received: Entry


@dataclass
class Findings:
    differences: list[Difference] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)

    moved: list[Entry] = field(default_factory=list)

    lost: dict[Entry, Verdict] = field(default_factory=dict)
    gained: dict[Entry, Verdict] = field(default_factory=dict)
    """These have no counterpart. Their verdicts stand unless something else explains them."""

    def match(
        self,
        sent: Sequence[Entry],
        received: Sequence[Entry],
        weigh: Callable[[Entry], Verdict] = lambda entry: Verdict.CORRUPTED,
        key: Callable[[Entry], str] = lambda entry: entry.key,
    ) -> Iterator[Pair]:
        """Yield the pairs, for the caller to compare. `weigh` judges an entry that has none."""
        for i, j, was_moved in line_up([*map(key, sent)], [*map(key, received)]):
            if i is not None and j is not None:
                self.pairs.append(pair := Pair(sent[i], received[j]))
                if was_moved:
                    self.moved.append(pair.sent)
                yield pair
            elif i is not None:
                self.lost[sent[i]] = weigh(sent[i])
            elif j is not None:
                self.gained[received[j]] = weigh(received[j])

    def settled(self) -> list[Difference]:
        """Return all the differences, once nothing more can be explained."""
        for entry in dict.fromkeys(self.moved):
            self.report(entry, "moved")
        for entry, verdict in self.lost.items():
            self.report(entry, "dropped", verdict)
        for entry, verdict in self.gained.items():
            self.report(entry, "added", verdict)
        return self.differences

    def report(self, entry: Entry, what: Happening, verdict: Verdict = Verdict.CORRUPTED) -> None:
        """Report something that happened to a whole entry."""
        before, after = (None, entry.value) if what == "added" else (entry.value, None)
        self.differences.append(
            Difference(entry.path, what, verdict, entry.role, entry.noun, before, after)
        )

    def changed(
        self,
        entry: Entry,
        noun: str,
        before: Json,
        after: Json,
        verdict: Verdict = Verdict.CORRUPTED,
    ) -> None:
        """Report a change in one thing about an entry, such as who said it."""
        self.differences.append(
            Difference(entry.path, "changed", verdict, Role.OPAQUE, noun, before, after)
        )
