"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..integrity.verdicts import Verdict
from ..proxy import config as configs
from ..proxy.times import parse_since

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

FILE = click.Path(dir_okay=False, path_type=Path)
FILE_OR_STDIN = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
MATCH = click.Choice(["exact", "trimmed"])
DIRECTION = click.Choice(["request", "response"])
VERDICT = click.Choice([verdict.value for verdict in Verdict])

as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
upstream = click.option("--upstream", metavar="URL", help="Send the route / there.")
listen = click.option(
    "--listen", metavar="HOST:PORT", help="Where to listen. Port 0 takes a free one."
)
conversation = click.option(
    "--conversation", metavar="ID", help="Only this conversation. The start of its id is enough."
)
since = click.option(
    "--since",
    metavar="WHEN",
    callback=lambda context, option, text: parse_since(text) if text else None,
    help="Such as 90m, 2h, 3d, 2026-03-01 or 2026-03-01T09:00.",
)
sweep = click.option(
    "--sweep",
    "patterns",
    metavar="PATTERN",
    multiple=True,
    help="Count this RE2 pattern in the tree.",
)
route = click.option("--route", metavar="PREFIX")
follow = click.option(
    "--follow", "-f", is_flag=True, help="Oldest first, and then wait for new ones."
)


def config(purpose: str = "A TOML file of settings.", required: bool = False) -> Decorator:
    return click.option("--config", "config_file", type=FILE, required=required, help=purpose)


def ledger(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that name a ledger.

    The command gets `store`, and also `rules` or `config` if it has such a parameter.
    """

    @click.option(
        "--ledger",
        "store",
        metavar="STORE",
        envvar="HOPDIFF_LEDGER",
        show_envvar=True,
        help="A file or a postgresql:// URL. The default is the one in your data folder.",
    )
    @config("The proxy's settings, for its ledger and its rules.")
    @functools.wraps(command)
    def with_ledger(store: str | None, config_file: Path | None, **others: Any) -> Any:
        settings = configs.load_config(config_file) if config_file else None
        wanted = inspect.signature(command).parameters
        if "rules" in wanted:
            others["rules"] = settings.compile_rules() if settings else []
        if "config" in wanted:
            others["config"] = settings
        return command(store=store or (settings and settings.ledger.store), **others)

    return with_ledger
