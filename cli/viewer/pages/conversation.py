"""Show a conversation as a chat, some turns to a page."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from ....integrity.rules.rule import Rule
from ....proxy.diagnosis.conversation import Revision, Step, steps_of
from ....proxy.ledger.conversations import turns_of
from ....proxy.ledger.reader import Reader
from ..blocks import Block, differing, reply_blocks, request_blocks
from ..marking import Run
from .exchanges import number_in

_TURNS = 25
_TURNS_READ_BEFORE = 12
"""The first turns of a page are compared with these, since reading all would take too long."""

_MOST_UNFOLDED_CONTEXT = 2
_CONTEXT_CHARS = 200
_LONGEST_WITH_WORDS_MARKED = 20_000


class Shown(NamedTuple):
    step: Step

    groups: list[tuple[bool, list[Block]]]
    """The blocks come in runs, each with whether it is folded away as an agent's own context."""

    revisions: list[tuple[str, list[list[Run] | None]]]


def values(reader: Reader, query: Mapping[str, str], rules: Sequence[Rule]) -> dict[str, object]:
    name = reader.find_conversation(query.get("id", ""))
    turns = list(turns_of(reader, name))
    numbers = {turn.exchange: number for number, turn in enumerate(turns, start=1)}
    wanted = numbers.get(query.get("at", "")) or number_in(query, "turn") or 1
    first = (min(wanted, len(turns)) - 1) // _TURNS * _TURNS
    read = turns[max(first - _TURNS_READ_BEFORE, 0) : first + _TURNS]
    records = reader.at_places([turn.place for turn in read]).values()
    steps = (step for step in steps_of(reader, records) if numbers[step.record.id] > first)
    return {
        "name": name,
        "turns": turns,
        "numbers": numbers,
        "page": range(first + 1, min(first + _TURNS, len(turns)) + 1),
        "shown": list(map(_shown, steps)),
    }


def _shown(step: Step) -> Shown:
    blocks = request_blocks(step.request, step.record) + reply_blocks(step.reply, step.record)
    runs = (list(run) for _, run in groupby(blocks, key=lambda block: block.said.is_context))
    groups = [(run[0].said.is_context and len(run) > _MOST_UNFOLDED_CONTEXT, run) for run in runs]
    return Shown(step, groups, [(one.description, _sides(one)) for one in step.revisions])


def _sides(revision: Revision) -> list[list[Run] | None]:
    """A system prompt in which only the date changed is shown around that date."""
    before, after = (said.text if said else None for said in revision)
    if before is None or after is None:
        return [None if text is None else [Run(text)] for text in (before, after)]
    head = max(Prefix.similarity(before, after) - _CONTEXT_CHARS, 0)
    tail = max(Postfix.similarity(before[head:], after[head:]) - _CONTEXT_CHARS, 0)
    before, after = (
        f"{'…' if head else ''}{text[head : len(text) - tail]}{'…' if tail else ''}"
        for text in (before, after)
    )
    if max(len(before), len(after)) > _LONGEST_WITH_WORDS_MARKED:
        return [[Run(before)], [Run(after)]]
    return differing(before, after)
