"""Commands that check, rekey and browse a ledger."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...proxy.config.locations import OFF, default_store, shared_fingerprint, shown
from ...proxy.ledger import verify as checks
from ...proxy.ledger.reader import open_ledger
from ...proxy.reporting.terminal import printable
from .. import options
from ..views.streams import print_json, say

if TYPE_CHECKING:
    from ...integrity.rules.rule import Rule


@click.command()
@options.ledger
@click.option("--head", help="A head that an earlier run printed. It must still be in the ledger.")
@options.as_json
def verify(store: str | None, head: str | None, as_json: bool) -> int:
    """Check that no record or body was edited, removed or reordered.

    \b
    Example:
      hopdiff verify --head "$(cat kept-head.txt)"
    """
    kept = checks.parse_heads(head or "")
    with open_ledger(store) as reader:
        result = checks.verify(reader, kept)
    if as_json:
        print_json(result)
        return int(not result.ok)
    for problem in result.problems:
        say(problem)
    counts = f"{result.records:,} records, and {result.pruned:,} pruned before them"
    click.echo(f"{'Verified' if result.ok else 'NOT verified'}: {counts}.")
    if result.gaps:
        click.echo(f"Gaps recorded: {result.gaps:,}. Exchanges lost in them: {result.lost:,}.")
    if result.ok and result.head:
        click.echo(f"Keep this head elsewhere, for --head:\n{printable(result.head)}")
    return int(not result.ok)


@click.command()
@options.config("The proxy's settings, which name the ledger and the key.", required=True)
def rekey(config_file: Path) -> None:
    """Make a config's key the one that its ledger accepts.

    Use it after you changed or lost the key. No record changes.

    \b
    Example:
      hopdiff rekey --config hopdiff.toml
    """
    from ...proxy.config.settings import load_config  # `verify` needs neither, and both are slow.
    from ...proxy.ledger.writer import replace_key

    config = load_config(config_file)
    store = config.ledger.store or default_store()
    if store == OFF or not (fingerprint := shared_fingerprint(config.server.key_file, store)):
        click.echo("Nothing to do: with these settings, no ledger checks the key.")
    elif replace_key(store, fingerprint):
        click.echo(f"The ledger {printable(shown(store))} now accepts only this key.")
        click.echo("Restart any replica that still runs with another.")
    else:
        click.echo(f"Nothing to do: the ledger {printable(shown(store))} has this key already.")


@click.command()
@options.ledger
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default="127.0.0.1:0",
    help="On loopback. The default is a free port.",
)
def ui(store: str | None, rules: list["Rule"], listen: str) -> None:
    """Browse the ledger in a read-only page.

    \b
    Example:
      hopdiff ui
    """
    import asyncio

    from ...proxy.config.settings import Address
    from ..viewer.server import view  # The other commands here need no web server.

    address = Address.parse(listen, "--listen")
    asyncio.run(view(store, rules, address, lambda url: click.echo(f"Open {url}")))
