"""Options of the commands that call a model. The others need not wait for these imports."""

import functools
import json
import re
from collections.abc import Callable
from typing import Any

import click

from ..ab_runs.client import Target
from ..ab_runs.shield import Shield
from ..integrity.dialects.registry import DEFAULT_API, DIALECTS
from ..proxy.config.settings import Config, load_config
from .options import FILE, Decorator
from .views.streams import warn

API = click.Choice(list(DIALECTS))

rules = click.option(
    "--config",
    type=FILE,
    callback=lambda context, option, path: path and load_config(path),
    help="The proxy's settings. Its rules apply to every call.",
)


def shield_of(config: Config | None) -> Shield:
    """However the command ends, it says what the rules sent on or refused."""
    shield = Shield(config)

    @click.get_current_context().call_on_close
    def report() -> None:
        for warning in shield.warnings():
            warn(warning)

    return shield


def model(required: bool = True) -> Decorator:
    """Add the options that name a model. The command gets them as one argument, `target`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option(
            "--base-url", metavar="URL", required=required, help="As the API's SDK takes it."
        )
        @click.option("--model", required=required)
        @click.option("--api", type=API, default=DEFAULT_API, show_default=True)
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
        def with_target(**given: Any) -> Any:
            target = _take_target(given)
            return command(target=target, **given)

        return with_target

    return decorate


def _take_target(given: dict[str, Any]) -> Target | None:
    base_url, model, api, headers = map(given.pop, ("base_url", "model", "api", "headers"))
    is_recorded = bool(given.get("recorded_id"))  # The ledger then says what is not given.
    if not is_recorded and bool(base_url) != bool(model):
        raise click.UsageError("give both --base-url and --model")
    if not all(re.match(r"[\w-]+:", header) for header in headers):
        raise click.UsageError("write --header as 'Name: value'")
    named = {name: value.strip() for name, _, value in (h.partition(":") for h in headers)}
    usual = None if is_recorded else DIALECTS[api].provider.key_variable
    variable = given.pop("api_key_env") or usual
    flags = {name: given.pop(name) for name in ("temperature", "top_p", "max_tokens")}
    fields = dict(map(_field, given.pop("sampling")))
    fields |= {name: value for name, value in flags.items() if value is not None}
    target = Target(base_url, model, api, variable, named, fields, schema=given.pop("schema"))
    return target if base_url or is_recorded else None


def _field(typed: str) -> tuple[str, object]:
    """The value is JSON, or else a string."""
    name, _, value = (side.strip() for side in typed.partition("="))
    if not (name and value):
        raise click.UsageError("write --sampling as name=value")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
