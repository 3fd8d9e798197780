from pathlib import Path

import click

from .. import options


@click.command()
@options.config
@options.listen
@options.upstream
def serve(config_file: Path | None, listen: str | None, upstream: str | None) -> None:
    """Run the proxy.

    With no route it serves each known provider, such as /openai, and prints their base URLs.

    \b
    Example:
      hopdiff serve --config config.example.toml
    """
    from ...proxy.config.settings import config_from
    from ...proxy.launch.serve import run_loop, serve_until_stopped

    run_loop(serve_until_stopped(config_from(config_file, listen, upstream)))
