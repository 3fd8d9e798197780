from pathlib import Path

import click

from .. import options


@click.command(context_settings={"allow_interspersed_args": False})
@options.config
@options.upstream
@click.option("--log", "log_file", type=options.FILE, help="Append the proxy's log to this file.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    config_file: Path | None, upstream: str | None, log_file: Path | None, command: tuple[str, ...]
) -> int:
    """Run a command or a coding agent behind a proxy of its own.

    Calls go on to where they would have gone, unless a route or --upstream says otherwise. It
    exits with the command's code.

    \b
    Examples:
      hopdiff run -- python my_agent.py
      hopdiff run --config rules.toml -- claude
    """
    import asyncio

    from ...proxy.config.settings import config_from
    from ...proxy.launch.run import run_wrapped

    return asyncio.run(run_wrapped(command, config_from(config_file, upstream=upstream), log_file))
