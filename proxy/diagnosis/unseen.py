"""Find the messages that a later turn's server probably left out of what the model read.

An alert names them by their pointers in its own request. A page shows each message where it was
first said, so there it is known by what it says, and by how often that was said before.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress

from ...integrity.errors import InputError
from ...integrity.history_entries import HistoryEntry, entries_of
from ..checks.context import LostPart
from ..ledger.reader import Reader
from .stored import Step, stored_transcript


class Losses:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._lost = defaultdict[Hashable, list[tuple[int, bool]]](list)
        """By thread and entry: each turn that lost it, and whether some of it may have stayed."""

    def add(self, step: Step, number: int, thread: Hashable) -> None:
        """Give the turns in order."""
        record = step.record
        for lost in (a["lost"] for a in record.alerts if isinstance(a.get("lost"), dict)):
            with suppress(InputError, TypeError):
                part, sent = LostPart(**lost), step.history
                if record.last_tap == "gateway":
                    sent = entries_of(stored_transcript(self._reader, record, "gateway", "request"))
                sayings = _sayings(sent)
                for at, is_partly in part.among(sent):
                    self._lost[thread, sayings[at]].append((number, is_partly))

    def notes_on(self, step: Step, number: int, thread: Hashable) -> list[str]:
        """Return one for each entry of the step's request and reply. Most are empty."""
        request = step.request
        if not self._lost:
            return [""] * (len(request) + len(step.reply))
        sayings = _sayings([*step.history, *step.reply])
        sent = {entry.pointer: saying for entry, saying in zip(step.history, sayings, strict=False)}
        asked = [self._note(thread, sent.get(entry.pointer), number) for entry in request]
        return asked + [self._note(thread, one, number + 1) for one in sayings[len(step.history) :]]

    def _note(self, thread: Hashable, saying: Hashable, since: int) -> str:
        losses = [loss for loss in self._lost.get((thread, saying), ()) if loss[0] >= since]
        if not losses:
            return ""
        number, is_partly = losses[0]
        later = ", and again later" if losses[1:] else ""
        return f"probably not seen{' whole' if is_partly else ''} in turn {number}{later}"


def _sayings(entries: Iterable[HistoryEntry]) -> list[tuple[int, int]]:
    said, sayings = Counter[int](), []
    for entry in entries:
        said[entry.key] += 1
        sayings.append((entry.key, said[entry.key]))
    return sayings
