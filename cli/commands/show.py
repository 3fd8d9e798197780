from typing import TYPE_CHECKING

import click

from .. import options
from ..views.raw import print_bytes, print_json

if TYPE_CHECKING:
    from ...integrity.dialects.dialect import Direction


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
    direction: "Direction",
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
    from ...proxy.diagnosis.conversation import steps_of
    from ...proxy.ledger.reader import Filters, open_ledger
    from ...proxy.reporting.terminal import make_console
    from ..views.conversation import step_json, step_lines
    from ..views.records import warn_of_damage

    with open_ledger(store) as reader:
        conversation = reader.find_conversation(prefix)
        pages = reader.oldest_first(Filters(conversation=conversation))
        steps = steps_of(reader, (record for records in pages for record in records))
        if as_json:
            exchanges = list(map(step_json, steps))
            print_json({"conversation": conversation, "exchanges": exchanges})
        else:
            console = make_console()
            for step in steps:
                console.print(*step_lines(step), sep="\n")
    warn_of_damage(reader.damage)


def _show_exchange(
    exchange: str, store: str | None, tap: str | None, direction: "Direction", as_json: bool
) -> None:
    import msgspec

    from ...proxy.diagnosis.stored import sources_of
    from ...proxy.ledger.reader import open_ledger
    from ...proxy.reporting.terminal import make_console, printable
    from ...proxy.wording import counts_line
    from ..views.records import SENT_ON_MEANS, record_lines, sent_on_lines

    with open_ledger(store) as reader:
        record = reader.find(exchange)
        if tap:
            print_bytes(reader.body_at(record, tap, direction))
            if record.sent_on and direction == "request":
                note = f"hopdiff: sent on: {counts_line(record.sent_on)}. {SENT_ON_MEANS}"
                click.echo(printable(note), err=True)
            return
        places = sources_of(reader, record)
    if as_json:
        sent_on = [msgspec.to_builtins(place) | {"source": source} for place, source in places]
        derived = {"changes": record.changes, "sent_on": sent_on, "alerts": record.events}
        print_json(msgspec.to_builtins(record) | derived)
    else:
        make_console().print(*record_lines(record, sent_on_lines(record, places)), sep="\n")
