from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options
from ..views.raw import print_bytes

if TYPE_CHECKING:
    from ...integrity.dialects.registry import Api


@click.command()
@click.argument("file", type=options.FILE_OR_STDIN, default="-")
@click.option("--config", "config_file", type=options.FILE, required=True, help="The rules.")
@click.option("--api", type=options.API, help="FILE is a request body of this API.")
@click.option("--explain", is_flag=True, help="Show prose, spans, edits and what is sent on.")
def scrub(file: Path, config_file: Path, api: "Api | None", explain: bool) -> int:
    """Try the rules on a text or a request, and send nothing.

    With no FILE, or -, it reads stdin. It exits 1 if a rule would block the request.

    \b
    Example:
      hopdiff scrub README.md --config config.example.toml --explain
    """
    from ...integrity.errors import errors_from
    from ...integrity.scrubbing.dry_run import dry_run
    from ...proxy.config.settings import load_config
    from ...proxy.text_files import decode_utf8, read_bytes
    from ..views.scrub import explain_run, report_matches_in_code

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
