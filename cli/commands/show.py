"""The command that prints an exchange or a conversation."""

import click
import msgspec

from ...integrity.verdicts import Direction
from ...proxy.diagnosis.hidden_keys import secret_notes
from ...proxy.ledger.reader import open_ledger
from ...proxy.reporting.terminal import make_console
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
        from ..views.conversations import print_conversation  # It needs every dialect.

        print_conversation(conversation, store, as_json)
    else:
        raise click.UsageError("give an exchange's id, or else --conversation with no --tap")


def _show_exchange(
    exchange: str, store: str | None, tap: str | None, direction: Direction, as_json: bool
) -> None:
    with open_ledger(store) as reader:
        record = reader.find(exchange)
        if tap:
            print_bytes(body := reader.body_at(record, tap, direction))
            if record.sent_on and direction == "request":
                say(f"hopdiff: sent on: {records.sent_on_count(record)}.", err=True)
            text, pointer = body.decode(errors="replace"), None if tap == "gateway" else ""
            for note in secret_notes(text, record, direction, pointer):
                say(f"hopdiff: {note}", err=True)
            return
        places, edits = reader.sources_of(record), reader.edits(record)
    if as_json:
        sent_on = [msgspec.to_builtins(place) | {"source": source} for place, source in places]
        derived = {"changes": record.changes, "sent_on": sent_on, "alerts": record.events}
        more = {"values_sent_on": record.values_sent_on, "stopped_at": record.stopped_at}
        print_json(msgspec.to_builtins(record) | {"edits": edits} | derived | more)
    else:
        lines = records.record_lines(record, edits, records.sent_on_lines(record, places), store)
        make_console().print(*lines, sep="\n")
