"""List the turns of one conversation, and sort them into threads, without reading their bodies.

A thread is a line of turns that continue one another. A subagent has its own, and so has a call
that makes up a title. Sizes can be compared only within one.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from ...integrity.dialects.registry import find_endpoint
from ...integrity.dialects.transcript import Usage
from ...integrity.token_counts import is_counted, prompt_size
from ..vocabulary import ID_START, Standing
from .outcomes import OUTCOME, Outcome
from .reader import OLDEST_FIRST, Filters, Reader

_MOST_THREADS_TRIED = 24


class TurnSize(NamedTuple):
    tokens: int | None  # None if the reply gave no count.
    cached: int | None
    expected: Standing

    @classmethod
    def of(cls, row: Any, expected: Standing) -> "TurnSize":
        """`row` has a record's counts. Before format 3, the input was the only one."""
        usage = Usage(
            prompt_tokens=row.prompt_tokens or row.input_tokens,
            cached_tokens=row.cached_tokens,
            cache_write_tokens=row.cache_write_tokens,
        )
        return cls(prompt_size(usage) if is_counted(usage) else None, row.cached_tokens, expected)


class ListedTurn(NamedTuple):
    number: int
    place: int
    exchange: str
    verdict: str
    model: str
    size: TurnSize

    is_turn: bool
    """A call that only counts or embeds is none."""

    outcome: Outcome
    events: Sequence[str]

    has_news: bool
    """One of its alerts was logged, or is the first of its kind in this conversation."""

    window: int | None
    names_a_loss: bool  # These two are as its alerts say.


class _ListedNotes(msgspec.Struct):
    standing: Standing = Standing()


class _ListedAlert(msgspec.Struct):
    window: Any = None
    lost: Any = None


class _ListedRow(msgspec.Struct):
    seq: int
    id: str
    verdict: str
    path: str = ""
    api: str | None = None
    model_asked: str | None = None
    input_tokens: int | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    tally: str | None = None
    notes: str = "{}"
    alerts: str | None = None


def turns_of(reader: Reader, conversation: str) -> Iterator[ListedTurn]:
    """They come in the order in which they began."""
    columns = ", ".join(_ListedRow.__struct_fields__)
    query = f"SELECT {columns}, ? AS outcome FROM exchanges WHERE ? ORDER BY {OLDEST_FIRST}"
    rows = reader.snapshot.named_rows(query, OUTCOME, Filters(conversation=conversation).where)
    met = set[str]()
    for number, stored in enumerate(rows, 1):
        try:
            row = msgspec.convert(stored, _ListedRow)
            notes = msgspec.json.decode(row.notes, type=_ListedNotes)
            alerts = msgspec.json.decode(row.alerts or "[]", type=list[_ListedAlert])
        except (ValueError, RecursionError):
            reader.damage.add(f"exchange {str(stored['id'])[:40]} is damaged")
            row = _ListedRow(stored["seq"], str(stored["id"]), str(stored["verdict"]))
            notes, alerts = _ListedNotes(), []
        tally, endpoint = reader.tally_from(row.tally or "{}"), find_endpoint(row.path)
        events = list(tally.alerts | tally.repeats)
        yield ListedTurn(
            number,
            row.seq,
            row.id,
            row.verdict,
            row.model_asked or "",
            TurnSize.of(row, notes.standing),
            # A fetched answer has an API, and a path that is no endpoint's.
            is_turn=bool(row.api) and (not endpoint or endpoint.is_main),
            outcome=Outcome(stored["outcome"]),
            events=events,
            has_news=bool(tally.alerts) or not met.issuperset(events),
            window=next((one.window for one in alerts if isinstance(one.window, int)), None),
            names_a_loss=any(isinstance(one.lost, dict) for one in alerts),
        )
        met.update(events)


def threads_of(turns: Sequence[ListedTurn]) -> list[list[ListedTurn]]:
    """They come in the order in which they began."""
    threads, holding = list[list[ListedTurn]](), dict[str, list[ListedTurn]]()
    for turn in (turn for turn in turns if turn.is_turn):
        continues = turn.size.expected.continues
        thread = holding.get(continues or "")
        if thread is None and continues != "":
            thread = _likeliest(threads[-_MOST_THREADS_TRIED:], turn)
        if thread is None:
            threads.append(thread := [])
        thread.append(turn)
        holding[turn.exchange[:ID_START]] = thread
    return threads


def _likeliest(threads: Sequence[list[ListedTurn]], turn: ListedTurn) -> list[ListedTurn] | None:
    """Where the checks could not say what a turn continues, its model and its size must do."""

    def distance(thread: list[ListedTurn]) -> tuple[int, int]:
        last = thread[-1]
        return abs((last.size.tokens or 0) - (turn.size.tokens or 0)), -last.number

    alike = (thread for thread in threads if turn.model in ("", thread[0].model))
    return min(alike, key=distance, default=None)
