"""One conversation, as a chat."""

from collections.abc import Sequence
from itertools import groupby

from rapidfuzz.distance import Postfix, Prefix

from ....integrity.history import Revision
from ....integrity.rules.rule import Rule
from ....proxy.diagnosis.stored import Step, steps_of
from ....proxy.ledger.reader import Reader
from ....proxy.ledger.turns import turns_of
from ..blocks import MarkedText, blocks_of, differing
from .query import Query, Values, number_in

_TURNS = 25
_TURNS_READ_BEFORE = 12
"""The first turns of a page are compared with these, since reading all would take too long."""

_MOST_UNFOLDED_CONTEXT = 2
_CONTEXT_CHARS = 200
_LONGEST_WITH_WORDS_MARKED = 20_000


def conversation_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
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


def _shown(step: Step) -> tuple[Step, object, object]:
    """The blocks come in runs, each with whether it is folded away as an agent's own context."""
    blocks = blocks_of(step.request, step.record, "request")
    blocks += blocks_of(step.reply, step.record, "response")
    runs = (list(run) for _, run in groupby(blocks, key=lambda block: block.entry.is_context))
    groups = [(run[0].entry.is_context and len(run) > _MOST_UNFOLDED_CONTEXT, run) for run in runs]
    return step, groups, [(one.description, _sides(one)) for one in step.change.revisions]


def _sides(revision: Revision) -> list[list[MarkedText] | None]:
    """A system prompt in which only the date changed is shown around that date."""
    before, after = (entry and entry.text for entry in (revision.before, revision.after))
    if before is None or after is None:
        return [None if text is None else [MarkedText(text)] for text in (before, after)]
    head = max(Prefix.similarity(before, after) - _CONTEXT_CHARS, 0)
    tail = max(Postfix.similarity(before[head:], after[head:]) - _CONTEXT_CHARS, 0)
    before, after = (
        f"{'…' if head else ''}{text[head : len(text) - tail]}{'…' if tail else ''}"
        for text in (before, after)
    )
    if max(len(before), len(after)) > _LONGEST_WITH_WORDS_MARKED:
        return [[MarkedText(before)], [MarkedText(after)]]
    return differing(before, after)
