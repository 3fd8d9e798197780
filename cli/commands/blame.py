from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options

if TYPE_CHECKING:
    from ...integrity.rules.rule import Rule


@click.command()
@click.option("--quote", "quoted", required=True, help="What the model says is there; - for stdin.")
@click.option("--file", type=options.FILE, help="The file that it is speaking of.")
@options.ledger
@options.as_json
def blame(
    quoted: str, file: Path | None, store: str | None, rules: "list[Rule]", as_json: bool
) -> None:
    """Say who put a line there: the client, a rule, the path or the upstream.

    \b
    Example:
      hopdiff blame --quote 'if (item.skip) ;' --file agent.js
    """
    from ...integrity.evidence.quotes import Quote, plain_lines
    from ...proxy.diagnosis import blame as search
    from ...proxy.ledger.reader import open_ledger
    from ...proxy.text_files import read_source, read_text
    from ..views.blame import blame_json, print_blame
    from ..views.progress import progress_bar

    quote = Quote(read_text(Path("-")) if quoted == "-" else quoted)
    source = plain_lines(read_source(file)) if file else None
    with open_ledger(store) as reader, progress_bar("Searching", reader.count, after=1) as advance:
        found = search.blame(reader, quote, source, advance, rules)
    if as_json:
        options.print_json(blame_json(found))
    else:
        print_blame(found, store)
