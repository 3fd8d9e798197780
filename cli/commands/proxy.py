"""Commands that run the proxy. Each starts its worker first, so that the two load side by side."""

import asyncio
from importlib.util import find_spec
from pathlib import Path

import click

from ...proxy.books.spawning import first_worker
from .. import options


@click.command()
@options.config()
@options.listen
@options.upstream
@click.option(
    "--take-over", is_flag=True, help="Wait for the hopdiff that has the ports to get SIGTERM."
)
def serve(
    config_file: Path | None, listen: str | None, upstream: str | None, take_over: bool
) -> None:
    """Run the proxy.

    With no route it serves each known provider, such as /openai, and prints their base URLs.
    SIGHUP reloads the config.

    \b
    Example:
      hopdiff serve --config config.example.toml
    """
    with first_worker() as worker:
        from ...proxy.launch.serve import ConfigSource, run_loop, serve_until_stopped

        source = ConfigSource(config_file, listen, upstream)
        run_loop(serve_until_stopped(source, worker, take_over))


@click.command(context_settings={"allow_interspersed_args": False})
@options.config()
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
    with first_worker() as worker:
        from ...proxy.config.settings import config_from
        from ...proxy.launch.run import run_wrapped

        config = config_from(config_file, upstream=upstream)
        return asyncio.run(run_wrapped(command, config, worker, log_file))


@click.command()
@options.config()
@options.listen
def intercept(config_file: Path | None, listen: str | None) -> None:
    """Run as an HTTP(S) proxy, for tools with no base-URL setting.

    It inspects the routes' upstream hosts and tunnels the rest. SIGHUP reloads the config.

    \b
    Example:
      hopdiff intercept --config config.example.toml
    """
    if find_spec("mitmproxy") is None:
        raise click.UsageError("intercept needs mitmproxy; in the checkout: pip install '.[mitm]'")
    with first_worker() as worker:
        from ...proxy.launch.intercept import intercept_until_stopped
        from ...proxy.launch.serve import ConfigSource

        asyncio.run(intercept_until_stopped(ConfigSource(config_file, listen), worker))
