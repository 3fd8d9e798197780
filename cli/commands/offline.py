"""Commands that do to a file what the proxy does to traffic."""

import tomllib
from pathlib import Path
from typing import Any

import click

from ...integrity import compare
from ...integrity.dialects.registry import DIALECTS, Api
from ...integrity.errors import errors_from
from ...integrity.scrubbing.dry_run import dry_run
from ...proxy.config.settings import load_config
from ...proxy.reporting.terminal import comparison_lines, make_console
from ...proxy.text_files import decode_utf8, read_bytes, read_saved_body
from .. import options
from ..views.scrub import explain_run, report_matches_in_code
from ..views.streams import print_bytes, print_json

_API = click.Choice(list(DIALECTS))


@click.command()
@click.argument("file", type=options.FILE_OR_STDIN, default="-")
@options.config("The rules.", required=True)
@click.option("--api", type=_API, help="FILE is a request body of this API.")
@click.option("--explain", is_flag=True, help="Show prose, spans, edits and what is sent on.")
def scrub(file: Path, config_file: Path, api: Api | None, explain: bool) -> int:
    """Try the rules on a text or a request, and send nothing.

    With no FILE, or -, it reads stdin. It exits 1 if a rule would block the request.

    \b
    Example:
      hopdiff scrub README.md --config config.example.toml --explain
    """
    rules = load_config(config_file).compile_rules()
    content = decode_utf8(read_bytes(file), file)
    with errors_from(file):
        run = dry_run(content, rules, api, file.name)
    if explain:
        explain_run(run, rules)
    elif not run.blocked:
        print_bytes(run.output.encode())
    report_matches_in_code(run)
    return int(run.blocked)


@click.command()
@click.argument("sent", type=options.FILE_OR_STDIN)
@click.argument("received", type=options.FILE_OR_STDIN)
@click.option("--api", type=_API, help="Of SENT. Inferred if not given.")
@click.option("--received-api", type=_API, help="Of RECEIVED, if the hop translates.")
@click.option("--direction", type=options.DIRECTION, help="Also inferred.")
@click.option(
    "--allow", multiple=True, metavar="ENTRY", help="Such as request:/model, or one as printed."
)
@options.as_json
def diff(sent: Path, received: Path, allow: tuple[str, ...], as_json: bool, **known: Any) -> int:
    """Say what changed between two saved bodies, and if it matters.

    Each holds JSON or an event stream. It exits 1 from `altered` up.

    \b
    Example:
      hopdiff diff examples/sent.json examples/received.json
    """
    bodies = read_saved_body(sent), read_saved_body(received)
    found = compare(*bodies, allow=map(_allow_entry, allow), **known)
    if as_json:
        print_json(found)
    else:
        make_console().print(*comparison_lines(found), sep="\n")
    return int(found.verdict.is_finding)


def _allow_entry(typed: str) -> str | dict[str, str]:
    """An entry may be pasted as it stands in the settings."""
    try:
        is_toml = typed.lstrip().startswith(("{", '"'))
        entry: str | dict[str, str] = tomllib.loads(f"a = {typed}")["a"] if is_toml else typed
    except tomllib.TOMLDecodeError:
        example = """{ pointer = "request:/system", text = 'Hello\\.' }"""
        raise click.BadParameter(f"write it like {example}", param_hint="--allow") from None
    return entry
