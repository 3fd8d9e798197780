from importlib.util import find_spec
from pathlib import Path

import click

from .. import options


@click.command()
@options.config
@options.listen
def intercept(config_file: Path | None, listen: str | None) -> None:
    """Run as an HTTP(S) proxy, for tools with no base-URL setting.

    It inspects the routes' upstream hosts and tunnels the rest.

    \b
    Example:
      hopdiff intercept --config config.example.toml
    """
    if find_spec("mitmproxy") is None:
        raise click.UsageError("intercept needs mitmproxy; in the checkout: pip install '.[mitm]'")
    import asyncio

    from ...proxy.config.settings import config_from
    from ...proxy.launch.intercept import intercept_until_stopped

    asyncio.run(intercept_until_stopped(config_from(config_file, listen)))
