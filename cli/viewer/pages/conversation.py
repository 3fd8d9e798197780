"""One conversation, as a chat, under a chart of its tokens."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from ....integrity.history import Revision
from ....integrity.rules.rule import Rule
from ....integrity.scrubbing.dry_run import spellings_of
from ....proxy.diagnosis.stored import Step, steps_of
from ....proxy.diagnosis.unseen import Losses
from ....proxy.ledger.needles import any_case
from ....proxy.ledger.reader import Reader
from ....proxy.ledger.search import Search
from ....proxy.ledger.turns import ListedTurn, threads_of, turns_of
from ....proxy.vocabulary import ID_START, LogEvent
from ...views.conversations import size_line
from ...views.records import other_alerts
from ..blocks import Block, MarkedText, Places, blocks_of, differing, excerpt, snippet_of
from .query import Query, Values, number_in, places_asked_for
from .token_chart import token_chart
from .turn_strip import strip_of

_TURNS = 25
_MOST_TURNS_FOLLOWED = 50
_TURNS_READ_BEFORE = 12
"""The first turns of a page are compared with these, since reading all would take too long."""

_TURNS_SEARCHED_AT_ONCE = 100
_MOST_UNFOLDED_CONTEXT = 2
_CONTEXT_CHARS = 200
_LONGEST_WITH_WORDS_MARKED = 20_000

Thread = Sequence[ListedTurn]


class ShownTurn(NamedTuple):
    listed: ListedTurn
    step: Step
    size: str

    blocks: list[tuple[Block, str]]
    """Each comes with what to say of it, if the model probably did not see it."""

    revisions: Sequence[tuple[str, object]]

    alerts: list[tuple[LogEvent, bool]]
    """Each comes with whether it only repeats one that the page has shown."""

    @property
    def runs(self) -> list[tuple[bool, list[tuple[Block, str]]]]:
        """Each run of blocks comes with whether it is folded away as an agent's own context."""
        runs = groupby(self.blocks, key=lambda noted: noted[0].entry.is_context)
        listed = ((is_context, list(run)) for is_context, run in runs)
        return [(folds and len(run) > _MOST_UNFOLDED_CONTEXT, run) for folds, run in listed]


def conversation_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    name = reader.find_conversation(query.get("id", ""))
    turns = list(turns_of(reader, name))
    by_id, threads = {turn.exchange: turn for turn in turns}, threads_of(turns)
    thread_of = {turn.exchange: thread for thread in threads for turn in thread}
    at = turns[-1] if query.get("at") == "newest" else by_id.get(query.get("at", ""))
    places, found = places_asked_for(query, rules), None
    if places:
        own = thread_of.get(at.exchange, [at]) if at else []
        spellings = spellings_of(query["text"].strip(), rules)
        found = _first_with(reader, spellings, [*own, *turns])
    opened, followed = found or at, number_in(query, "follow")
    if followed:
        page = turns[min(followed, len(turns)) - 1 :][-_MOST_TURNS_FOLLOWED:]
    else:
        wanted = opened.number if opened else number_in(query, "turn") or 1
        page = turns[(min(wanted, len(turns)) - 1) // _TURNS * _TURNS :][:_TURNS]
    shown = _shown(reader, turns, page, thread_of, places)
    charted = _thread_to_chart(threads, thread_of.get(opened.exchange, []) if opened else [])
    return {
        "name": name,
        "turns": turns,
        "by_id": by_id,
        "page": range(page[0].number, page[-1].number + 1),
        "shown": shown[::-1] if followed else shown,
        "is_following": bool(followed),
        "strip": list(strip_of(turns)),
        "threads": threads,
        "charted": charted,
        "chart": token_chart(charted),
        "sought": query["text"].strip() if places else None,
        "at": at,
        "found": found,
        **_hit_in(reader, (one for one in shown if one.listed is found), places),
    }


def _thread_to_chart(threads: Sequence[Thread], opened: Thread) -> Thread:
    """An agent's own thread spans its subagents'. If each has one turn, all are drawn."""
    if opened[1:]:
        return opened
    widest = max(threads, key=lambda thread: thread[-1].number - thread[0].number, default=[])
    return widest if widest[1:] else [thread[0] for thread in threads]


def _first_with(reader: Reader, texts: Sequence[str], turns: Thread) -> ListedTurn | None:
    search = Search(reader, any_case(texts))
    for start in range(0, len(turns), _TURNS_SEARCHED_AT_ONCE):
        some = {turn.exchange: turn for turn in turns[start : start + _TURNS_SEARCHED_AT_ONCE]}
        records = reader.at_places([turn.place for turn in some.values()])
        if record := next(search.among(list(records.values())), None):
            return some[record.id]
    return None


def _hit_in(reader: Reader, found: Iterable[ShownTurn], places: Places | None) -> Values:
    """A text may also be in what no block shows, such as a tool's definition."""
    turn = next(iter(found), None)
    hit = turn and next((block for block, _ in turn.blocks if block.first_hit), None)
    elsewhere = (
        snippet_of(reader, turn.step.record, places) if turn and places and not hit else None
    )
    return {"hit": hit, "hit_elsewhere": elsewhere}


def _shown(
    reader: Reader,
    turns: Sequence[ListedTurn],
    page: Sequence[ListedTurn],
    thread_of: Mapping[str, Thread],
    places: Places | None,
) -> list[ShownTurn]:
    steps = _steps(reader, turns, page, thread_of)
    losses, shown, met = Losses(reader), list[ShownTurn](), set[str]()
    openers = {exchange: thread[0].exchange for exchange, thread in thread_of.items()}
    for number, step in steps.items():
        losses.add(step, number, openers.get(step.record.id))
    for turn in (turn for turn in page if turn.number in steps):
        step, alerts = steps[turn.number], []
        record = step.record
        blocks = blocks_of(step.request, record, "request", places)
        blocks += blocks_of(step.reply, record, "response", places)
        notes = losses.notes_on(step, turn.number, openers.get(record.id))
        for alert in other_alerts(record, with_repeats=True):
            alerts.append((alert, "repeat" in alert and alert["event"] in met))
            met.add(alert["event"])
        revisions = [(one.description, _sides(one)) for one in step.change.revisions]
        size = size_line(turn.size) if turn.is_turn else ""
        noted = list(zip(blocks, notes, strict=True))
        shown.append(ShownTurn(turn, step, size, noted, revisions, alerts))
    return shown


def _steps(
    reader: Reader,
    turns: Sequence[ListedTurn],
    page: Sequence[ListedTurn],
    thread_of: Mapping[str, Thread],
) -> dict[int, Step]:
    """Read a page's turns, those that they continue, and each thread's last loss, by number."""
    first, continued = page[0].number - 1, {turn.size.expected.continues for turn in page}
    read = [*turns[max(first - _TURNS_READ_BEFORE, 0) : first], *page]
    read += [turn for turn in turns[:first] if turn.exchange[:ID_START] in continued]
    for thread in {t[0].number: t for turn in page if (t := thread_of.get(turn.exchange))}.values():
        read += [turn for turn in thread[::-1] if turn.names_a_loss][:1]
    by_number = dict(sorted({turn.number: turn for turn in read}.items()))
    numbers = {turn.exchange: number for number, turn in by_number.items()}
    records = reader.at_places([turn.place for turn in by_number.values()]).values()
    return {numbers[step.record.id]: step for step in steps_of(reader, records)}


def _sides(revision: Revision) -> list[list[MarkedText] | None]:
    """A system prompt in which only the date changed is shown around that date."""
    before, after = (entry and entry.text for entry in (revision.before, revision.after))
    if before is None or after is None:
        return [None if text is None else excerpt(text) for text in (before, after)]
    head = max(Prefix.similarity(before, after) - _CONTEXT_CHARS, 0)
    tail = max(Postfix.similarity(before[head:], after[head:]) - _CONTEXT_CHARS, 0)
    before, after = (
        f"{'…' if head else ''}{text[head : len(text) - tail]}{'…' if tail else ''}"
        for text in (before, after)
    )
    if max(len(before), len(after)) > _LONGEST_WITH_WORDS_MARKED:
        return [excerpt(before), excerpt(after)]
    return differing(before, after)
