"""Several commands share these options."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..ab_runs.shield import Shield
    from ..integrity.dialects.registry import Api
    from ..proxy.config.settings import Config


class _ApiChoice(click.Choice[str]):
    """The APIs' names are read when they are first needed, which keeps `--help` quick."""

    def __init__(self) -> None:
        self.case_sensitive = True

    @property
    def choices(self) -> Sequence[str]:  # type: ignore[override]  # click only reads it
        from ..integrity.dialects.registry import DIALECTS

        return tuple(DIALECTS)


FILE = click.Path(dir_okay=False, path_type=Path)
FILE_OR_STDIN = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
API = _ApiChoice()
FOLDER = click.Path(file_okay=False, path_type=Path)
MATCH = click.Choice(["exact", "trimmed"])
DIRECTION = click.Choice(["request", "response"])
VERDICT = click.Choice("identical equivalent scrubbed altered unverified corrupted".split())

as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
config = click.option("--config", "config_file", type=FILE, help="A TOML file of settings.")
upstream = click.option("--upstream", metavar="URL", help="Send the route / there.")
listen = click.option(
    "--listen", metavar="HOST:PORT", help="Where to listen. Port 0 takes a free one."
)
conversation = click.option(
    "--conversation", metavar="ID", help="Only this conversation. The start of its id is enough."
)


def _as_a_stored_time(
    context: click.Context, option: click.Parameter, text: str | None
) -> str | None:
    from ..proxy.times import parse_since

    return parse_since(text) if text else None


since = click.option(
    "--since",
    metavar="WHEN",
    callback=_as_a_stored_time,
    help="Such as 90m, 2h, 3d, 2026-03-01 or 2026-03-01T09:00.",
)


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
    @click.option(
        "--config",
        "config_file",
        type=FILE,
        help="The proxy's settings, for its ledger and its rules.",
    )
    @functools.wraps(command)
    def with_ledger(store: str | None, config_file: Path | None, **others: Any) -> Any:
        settings, wanted = _load_config(config_file), inspect.signature(command).parameters
        if "rules" in wanted:
            others["rules"] = settings.compile_rules() if settings else []
        if "config" in wanted:
            others["config"] = settings
        return command(store=store or (settings and settings.ledger.store), **others)

    return with_ledger


def _load_config(path: Path | None) -> "Config | None":
    if path is None:
        return None
    from ..proxy.config.settings import load_config

    return load_config(path)


rules = click.option(
    "--config",
    type=FILE,
    callback=lambda context, option, path: _load_config(path),
    help="The proxy's settings. Its rules apply to every call.",
)


@contextmanager
def shield_of(config: "Config | None") -> "Iterator[Shield]":
    """However the command ends, it says what the rules sent on or refused."""
    from ..ab_runs.shield import Shield
    from ..proxy.reporting.terminal import printable

    shield = Shield(config)
    try:
        yield shield
    finally:
        for warning in shield.warnings():
            click.echo(printable(f"warning: {warning}"), err=True)


sweep = click.option(
    "--sweep",
    "patterns",
    metavar="PATTERN",
    multiple=True,
    help="Count this RE2 pattern in the tree.",
)


def _field(typed: str) -> tuple[str, object]:
    """The value is JSON, or else a string."""
    name, _, value = (side.strip() for side in typed.partition("="))
    if not (name and value):
        raise click.UsageError("write --sampling as name=value")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def model(required: bool = True) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add the options that name a model. The command gets them as one argument, `target`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option(
            "--base-url", metavar="URL", required=required, help="As the API's SDK takes it."
        )
        @click.option("--model", required=required)
        @click.option("--api", type=API, default="openai-chat", show_default=True)
        @click.option(
            "--api-key-env", metavar="NAME", help="The default is the API's usual variable."
        )
        @click.option("--header", "headers", metavar="'NAME: VALUE'", multiple=True)
        @click.option(
            "--schema", is_flag=True, help="Ask for JSON by schema, as small models need."
        )
        @click.option("--temperature", type=click.FloatRange(min=0))
        @click.option("--top-p", type=click.FloatRange(0, 1))
        @click.option("--max-tokens", type=click.IntRange(min=1), help="The default is no limit.")
        @click.option(
            "--sampling",
            metavar="NAME=VALUE",
            multiple=True,
            help="Any other field, such as seed=1.",
        )
        @functools.wraps(command)
        def with_target(
            base_url: str | None,
            model: str | None,
            api: "Api",
            api_key_env: str | None,
            headers: tuple[str, ...],
            schema: bool,
            sampling: tuple[str, ...],
            **others: Any,
        ) -> Any:
            from ..ab_runs.client import Target
            from ..integrity.dialects.registry import DIALECTS

            if bool(base_url) != bool(model):
                raise click.UsageError("give both --base-url and --model")
            if not all(re.match(r"[\w-]+:", header) for header in headers):
                raise click.UsageError("write --header as 'Name: value'")
            named = {n: value.strip() for n, _, value in (h.partition(":") for h in headers)}
            variable = api_key_env or DIALECTS[api].provider.key_variable
            flags = {name: others.pop(name) for name in ("temperature", "top_p", "max_tokens")}
            given = {name: value for name, value in flags.items() if value is not None}
            fields = dict(map(_field, sampling)) | given
            target = Target(str(base_url), str(model), api, variable, named, fields, schema=schema)
            return command(target=target if base_url else None, **others)

        return with_target

    return decorate
