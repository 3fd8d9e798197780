"""The command that prints an exchange or a conversation."""

from collections.abc import Iterator
from itertools import chain

import click
import msgspec
from rich.text import Text

from ...integrity.dialects.dialect import Direction
from ...integrity.history_entries import HistoryEntry
from ...proxy.diagnosis.stored import Step, sources_of, steps_of
from ...proxy.ledger.reader import Filters, open_ledger
from ...proxy.reporting.terminal import alert_lines, comparison_lines, make_console, printable
from ...proxy.vocabulary import MISQUOTES
from ...proxy.wording import counts_line
from .. import options
from ..views import records
from ..views.streams import print_bytes, print_json, say


@click.command()
@click.argument("exchange", required=False)
@click.option("--conversation", metavar="ID", help="Print this whole conversation instead.")
@options.ledger
@click.option("--tap", type=click.Choice(["client", "hopdiff", "gateway"]), help="Print its body.")
@click.option("--direction", type=options.DIRECTION, default="request", help="With --tap.")
@options.as_json
def show(
    exchange: str | None,
    conversation: str | None,
    store: str | None,
    tap: str | None,
    direction: Direction,
    as_json: bool,
) -> None:
    """Show one exchange and what changed in it. The start of its id is enough.

    A tap is named after what a request has just left.

    \b
    Example:
      hopdiff show 3fa85f64 --tap gateway
    """
    if exchange and not conversation:
        _show_exchange(exchange, store, tap, direction, as_json)
    elif conversation and not (exchange or tap):
        _show_conversation(conversation, store, as_json)
    else:
        raise click.UsageError("give an exchange's id, or else --conversation with no --tap")


def _show_conversation(prefix: str, store: str | None, as_json: bool) -> None:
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
                console.print(*_step_lines(step, last_turn), sep="\n")
                last_turn = step.record.id if step.is_turn else last_turn
    records.warn_of_damage(reader.damage)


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


def _step_lines(step: Step, last_turn: str | None) -> Iterator[Text]:
    record, change, remarks = step.record, step.change, list(records.advice(step.record))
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
        yield Text.assemble((entry.label, "bold"), printable(f" {entry.name}".rstrip()))
        # Every line of a payload is indented, so that none can pass for a heading.
        if entry.text:
            lines = entry.text.replace("\r\n", "\n").rstrip("\n").split("\n")
            indented = "\n".join(printable(f"    {line}") for line in lines)
            yield Text(indented, "dim" if entry.is_result else "")
    for hop in record.hops:
        if hop.verdict.is_finding:
            yield from comparison_lines(hop.comparison, f"{hop.direction}, hop {hop.hop}: ")
    for alert in records.other_alerts(record):
        yield from alert_lines(alert, Text())
    yield Text()


def _show_exchange(
    exchange: str, store: str | None, tap: str | None, direction: Direction, as_json: bool
) -> None:
    with open_ledger(store) as reader:
        record = reader.find(exchange)
        if tap:
            print_bytes(reader.body_at(record, tap, direction))
            if record.sent_on and direction == "request":
                note = f"hopdiff: sent on: {counts_line(record.sent_on)}. {records.SENT_ON_MEANS}"
                say(note, err=True)
            return
        places, edits = sources_of(reader, record), reader.edits(record)
    if as_json:
        sent_on = [msgspec.to_builtins(place) | {"source": source} for place, source in places]
        derived = {"changes": record.changes, "sent_on": sent_on, "alerts": record.events}
        print_json(msgspec.to_builtins(record) | {"edits": edits} | derived)
    else:
        make_console().print(
            *records.record_lines(record, edits, records.sent_on_lines(record, places)), sep="\n"
        )
