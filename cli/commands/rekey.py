from pathlib import Path

import click

from .. import options


@click.command()
@click.option(
    "--config",
    "config_file",
    type=options.FILE,
    required=True,
    help="The proxy's settings, which name the ledger and the key.",
)
def rekey(config_file: Path) -> None:
    """Make a config's key the one that its ledger accepts.

    Use it after you changed or lost the key. No record changes.

    \b
    Example:
      hopdiff rekey --config hopdiff.toml
    """
    from ...proxy.config.locations import OFF, default_store, shared_fingerprint, shown
    from ...proxy.config.settings import load_config
    from ...proxy.ledger.writer import replace_key
    from ...proxy.reporting.terminal import printable

    config = load_config(config_file)
    store = config.ledger.store or default_store()
    if store == OFF or not (fingerprint := shared_fingerprint(config.server.key_file, store)):
        click.echo("Nothing to do: with these settings, no ledger checks the key.")
    elif replace_key(store, fingerprint):
        click.echo(f"The ledger {printable(shown(store))} now accepts only this key.")
        click.echo("Restart any replica that still runs with another.")
    else:
        click.echo(f"Nothing to do: the ledger {printable(shown(store))} has this key already.")
