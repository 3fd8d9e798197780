from typing import TYPE_CHECKING

import click

from .. import options

if TYPE_CHECKING:
    from ...integrity.rules.rule import Rule


@click.command()
@options.ledger
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default="127.0.0.1:0",
    help="On loopback. The default is a free port.",
)
def ui(store: str | None, rules: "list[Rule]", listen: str) -> None:
    """Browse the ledger in a read-only page.

    \b
    Example:
      hopdiff ui
    """
    import asyncio

    from ...proxy.config.settings import Address
    from ..viewer.server import view

    address = Address.parse(listen, "--listen")
    asyncio.run(view(store, rules, address, lambda url: click.echo(f"Open {url}")))
