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
    from ...proxy.config.settings import Config, load_config
    from ...proxy.launch.serve import run_loop, serve_until_stopped

    config = load_config(config_file) if config_file else Config()
    config = config.listening_on(listen) if listen else config
    config = config.with_upstream(upstream) if upstream else config
    run_loop(serve_until_stopped(config))
