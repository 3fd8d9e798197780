"""Read from the ledger what each page shows. A page's template has its name."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from rapidfuzz.distance import Postfix, Prefix

from ...integrity.dialects.transcript import Speaker
from ...integrity.errors import InputError
from ...integrity.evidence.quotes import Quote
from ...integrity.history import Revision
from ...integrity.history_entries import EntryKind
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.dry_run import spellings_of
from ...integrity.verdicts import Direction, Verdict
from ...proxy.diagnosis.blame_report import explanation, nearest, note, sentence, stops
from ...proxy.diagnosis.blame_search import blame
from ...proxy.diagnosis.stored import Step, steps_of, stored_entries
from ...proxy.diagnosis.summary import summarise
from ...proxy.ledger.needles import any_case, places_in_any_case
from ...proxy.ledger.overviews import Bucket, newest_conversations, turns_of, verdicts_over_time
from ...proxy.ledger.reader import Filters, Reader
from ...proxy.ledger.records import Record
from ...proxy.ledger.search import listing
from ..views.records import sent_on_lines
from .blocks import MarkedText, Places, blocks_of, differing, snippet_of

Query = Mapping[str, str]
Values = dict[str, object]

_CONVERSATIONS = 30
FILTERS = ("verdict", "route", "model", "sent_on", "text", "conversation")
_EXCHANGES = 50
_TURNS = 25
_TURNS_READ_BEFORE = 12
"""The first turns of a page are compared with these, since reading all would take too long."""

_MOST_UNFOLDED_CONTEXT = 2
_CONTEXT_CHARS = 200
_LONGEST_WITH_WORDS_MARKED = 20_000
_BLAME_SECONDS = 15
_LONGEST_QUOTE = 10_000
_LONGEST_LINK_TEXT = 200
_CHART_HEIGHT = 72


def front_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    older_than = _number_in(query, "older")
    conversations, has_more = newest_conversations(reader, older_than, _CONVERSATIONS)
    return {
        "conversations": [(one, _topic(reader, one.first)) for one in conversations],
        "older": conversations[-1].place if has_more and conversations else None,
        "attention": None if older_than else _attention(reader),
    }


def exchanges_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    asked = {name: query.get(name, "").strip() for name in FILTERS}
    filters = Filters(
        [asked["verdict"]] if asked["verdict"] else [],
        asked["route"],
        asked["model"],
        sent_on=bool(asked["sent_on"]),
        conversation=asked["conversation"],
    )
    before, places = _number_in(query, "before"), _places_asked_for(query, rules)
    needle = any_case(spellings_of(asked["text"], rules)) if places else None
    records, has_more = listing(reader, filters._replace(before=before), needle, _EXCHANGES)
    return {
        "asked": asked,
        "rows": [(record, places and snippet_of(reader, record, places)) for record in records],
        "before": reader.place_of(records[-1]) if has_more else None,
        # Only a search reads the bodies, so the chart could not honour a filter on text.
        "chart": None if before or needle else _chart_of(reader, filters),
        "has_no_bodies": needle
        and not records
        and any(one.tally.no_bodies for one in reader.tallies(filters)),
    }


def conversation_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    name = reader.find_conversation(query.get("id", ""))
    turns = list(turns_of(reader, name))
    numbers = {turn.exchange: number for number, turn in enumerate(turns, start=1)}
    wanted = numbers.get(query.get("at", "")) or _number_in(query, "turn") or 1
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


def exchange_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    record, places = reader.find(query.get("id", "")), _places_asked_for(query, rules)
    request = blocks_of(stored_entries(reader, record, "request"), record, "request", places)
    reply = blocks_of(stored_entries(reader, record, "response"), record, "response", places)
    tools = [block for block in request if block.entry.kind is EntryKind.TOOL]
    sent = request[len(tools) :]
    answers = [at for at, block in enumerate(sent) if block.entry.speaker is Speaker.ASSISTANT]
    newest = answers[-1] + 1 if answers else 0
    hits = [block for block in request + reply if block.first_hit]
    return {
        "record": record,
        "sent_on": sent_on_lines(record, reader.sources_of(record)),
        "hops": {(hop.hop, hop.direction): hop for hop in record.hops},
        "tools": tools,
        "history": sent[:newest],
        "newest": sent[newest:] + reply,
        "last_hit": hits[-1] if hits else None,
        # A hit may be in a setting, or only in what a gateway made of the body.
        "hit_elsewhere": snippet_of(reader, record, places) if places and not hits else None,
    }


def body_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    record, tap = reader.find(query.get("id", "")), query.get("tap", "client")
    direction: Direction = "response" if query.get("direction") == "response" else "request"
    body = reader.body_at(record, tap, direction).decode(errors="backslashreplace")
    return {"record": record, "tap": tap, "direction": direction, "body": body}


def blame_page(reader: Reader, query: Query, rules: Sequence[Rule]) -> Values:
    quote, give_up = Quote(query.get("quote", "")), time.monotonic() + _BLAME_SECONDS
    if len(quote.text) > _LONGEST_QUOTE:
        raise InputError(
            f"that quote has {len(quote.text):,} characters, and this page takes"
            f" {_LONGEST_QUOTE:,}; paste only the line or two that look wrong"
        )

    def keep_time(searched: int) -> None:
        if time.monotonic() > give_up:
            raise InputError(
                "this search is too long for a page; run `hopdiff blame` in a terminal"
            )

    found = blame(reader, quote, None, keep_time, rules)
    passed = stops(found)
    # A quote may be spaced otherwise than the stored line, so a link searches for that line.
    line = next((stop.line or "" for stop in passed if stop.has_quote), "").strip("…")
    return {
        "quote": quote.text,
        "blame": found,
        "sentence": sentence(found),
        "note": note(found),
        "stops": passed,
        "text": (found.quote.bare if found.quote.bare in line else line)[:_LONGEST_LINK_TEXT],
        "nearest": nearest(found),
        "others": [(other, explanation(other)) for other in found.others],
    }


PAGES = {
    "front": front_page,
    "exchanges": exchanges_page,
    "conversation": conversation_page,
    "exchange": exchange_page,
    "body": body_page,
    "blame": blame_page,
}


def _attention(reader: Reader) -> Values:
    """Experiments break things on purpose, so they count only if the ledger has nothing else."""
    scope = Filters(no_experiments=bool(reader.count(Filters(no_experiments=True), at_most=1)))
    summary = summarise(reader, Filters(), with_experiments=not scope.no_experiments)
    return {
        "summary": summary,
        # A verdict's alerts are shown by what changed.
        "alerts": [kind for kind in summary.alerts if "digests" not in kind.example],
        "changes": [change for change in summary.changes if change.verdict.is_finding],
        "chart": _chart_of(reader, scope),
    }


def _topic(reader: Reader, first: Record) -> str:
    said = stored_entries(reader, first, "request")
    asked = [one for one in said if (one.speaker, one.kind) == (Speaker.USER, EntryKind.TEXT)]
    typed = [one for one in asked if not one.is_context] or asked
    return " ".join(typed[-1].text.lstrip()[:1_000].split()) if typed else ""


def _places_asked_for(query: Query, rules: Sequence[Rule]) -> Places | None:
    text = query.get("text", "").strip()
    return places_in_any_case(spellings_of(text, rules)) if text else None


def _number_in(query: Query, name: str) -> int | None:
    return int(digits[:18]) if (digits := query.get(name, "")).isdecimal() else None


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


def _chart_of(reader: Reader, filters: Filters) -> Values:
    buckets = verdicts_over_time(reader, filters)
    totals = {v: n for v in Verdict if (n := sum(bucket.counts.get(v, 0) for bucket in buckets))}
    return {"buckets": buckets, "bars": list(_bars(buckets)), "totals": totals}


def _bars(buckets: list[Bucket]) -> Iterator[Values]:
    tallest = max((sum(bucket.counts.values()) for bucket in buckets), default=0)
    for column, (start, counts) in enumerate(buckets):
        y = _CHART_HEIGHT + 12.0
        for verdict in reversed(Verdict):
            if count := counts.get(verdict):
                # One corruption among thousands must still be seen.
                height = max(count / tallest * _CHART_HEIGHT, 2)
                y -= height
                place = {"column": column, "y": round(y, 1), "height": round(height, 1)}
                yield place | {"verdict": verdict, "exchanges": count, "start": start}
