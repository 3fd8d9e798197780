from typing import TYPE_CHECKING

import click

from .. import options

if TYPE_CHECKING:
    from ...integrity.dialects.dialect import Direction


@click.command()
@click.argument("exchange")
@options.ledger
@click.option("--tap", type=click.Choice(["client", "hopdiff", "gateway"]), help="Print its body.")
@click.option("--direction", type=options.DIRECTION, default="request", help="With --tap.")
@options.as_json
def show(
    exchange: str, store: str | None, tap: str | None, direction: "Direction", as_json: bool
) -> None:
    """Show one exchange and what changed in it. The start of its id is enough.

    A tap is named after what a request has just left.

    \b
    Example:
      hopdiff show 3fa85f64 --tap gateway
    """
    import msgspec

    from ...proxy.ledger.reader import open_ledger
    from ...proxy.reporting.terminal import make_console
    from ..views.records import record_lines

    with open_ledger(store) as reader:
        record = reader.find(exchange)
        if tap:
            options.print_bytes(reader.body_at(record, tap, direction))
        elif as_json:
            options.print_json(msgspec.to_builtins(record) | {"changes": record.changes})
        else:
            make_console().print(*record_lines(record), sep="\n")
