"""Print a conversation turn by turn, without repeating its history."""

from collections.abc import Iterator
from itertools import chain

from rich.text import Text

from ...integrity.history_entries import EntryKind, HistoryEntry
from ...integrity.verdicts import Direction
from ...proxy.diagnosis.hidden_keys import secret_notes
from ...proxy.diagnosis.stored import Step, steps_of
from ...proxy.ledger.reader import Filters, open_ledger
from ...proxy.ledger.turns import TurnSize
from ...proxy.reporting.terminal import alert_lines, comparison_lines, make_console, printable
from ...proxy.vocabulary import MISQUOTES
from . import records
from .streams import print_json


def print_conversation(prefix: str, store: str | None, as_json: bool) -> None:
    with open_ledger(store) as reader:
        conversation = reader.find_conversation(prefix)
        pages = reader.oldest_first(Filters(conversation=conversation))
        steps = steps_of(reader, chain.from_iterable(pages))
        if as_json:
            exchanges = list(map(_step_json, steps))
            print_json({"conversation": conversation, "exchanges": exchanges})
        else:
            console, last_turn = make_console(), None
            for step in steps:
                console.print(*_step_lines(step, last_turn, store), sep="\n")
                last_turn = step.record.id if step.is_turn else last_turn
    records.warn_of_damage(reader.damage)


def size_line(size: TurnSize) -> str:
    """Such as "1,947 tokens in, 800 cached; expected 2,100 to 3,400"."""
    if size.tokens is None:
        return "no count of tokens"
    line = f"{size.tokens:,} tokens in" + (f", {size.cached:,} cached" if size.cached else "")
    least, most = size.expected.at_least, size.expected.at_most
    if not least:
        return line
    return f"{line}; expected " + (f"{least:,} to {most:,}" if most else f"at least {least:,}")


def _step_json(step: Step) -> dict[str, object]:
    def shown(entry: HistoryEntry | None) -> dict[str, str] | None:
        fields = ("speaker", "kind", "text", "name", "pointer")
        return entry and {name: getattr(entry, name) for name in fields}

    return records.summary(step.record) | {
        "is_turn": step.is_turn,
        "request": list(map(shown, step.request)),
        "reply": list(map(shown, step.reply)),
        "continues": step.change.continues,
        "revisions": [
            {"kind": kind, "before": shown(before), "after": shown(after)}
            for kind, before, after in step.change.revisions
        ],
        "alerts": step.record.events,
        "findings": [one for one in records.other_alerts(step.record) if one["event"] in MISQUOTES],
    }


def _step_lines(step: Step, last_turn: str | None, store: str | None) -> Iterator[Text]:
    record, change, remarks = step.record, step.change, list(records.advice(step.record))
    size = TurnSize.of(record, record.notes.standing)
    if step.is_turn and size.tokens:
        remarks.append(f"{size_line(size)}.")
    if record.api and not step.is_turn:
        remarks.append(f"A side call to {record.path}, and no turn.")
    if change.continues not in (None, last_turn):
        remarks.append(f"This continues {change.continues!s:.8}.")
    yield Text.assemble(("── ", "dim"), records.summary_line(record))
    yield from (Text(printable(sentence), "dim") for sentence in remarks)
    if change.revisions:
        yield Text(printable(f"The history changed: {change.summary}."), "yellow")
    revised = [new for _, old, new in change.revisions if new and not (old and old.key == new.key)]
    for entry in (*revised, *step.request, *step.reply):
        name = printable(", ".join(filter(None, (entry.name, entry.remark))))
        yield Text.assemble((entry.label, "bold"), f" {name}".rstrip())
        # Every line of a payload is indented, so that none can pass for a heading.
        if entry.text:
            lines = entry.text.replace("\r\n", "\n").rstrip("\n").split("\n")
            indented = "\n".join(printable(f"    {line}") for line in lines)
            yield Text(indented, "dim" if entry.is_result else "")
            side: Direction = "response" if any(entry is one for one in step.reply) else "request"
            is_in_order = entry.kind is not EntryKind.TOOL_CALL
            for note in secret_notes(entry.text, record, side, entry.pointer, is_in_order):
                yield Text(note, "yellow")
    for hop in record.hops:
        if hop.verdict.is_finding:
            yield from comparison_lines(hop.comparison, f"{hop.direction}, hop {hop.hop}: ")
    for alert in records.other_alerts(record):
        yield from alert_lines(records.with_ledger(store, alert), Text())
    yield Text()
