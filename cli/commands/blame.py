from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options
from ..views.raw import print_json

if TYPE_CHECKING:
    from ...integrity.rules.rule import Rule


@click.command()
@click.option("--quote", "quoted", help="What the model says is there; - for stdin.")
@click.option("--file", type=options.FILE, help="The file that it is speaking of.")
@click.option("--exchange", metavar="ID", help="Explain the quote as this exchange has it.")
@options.conversation
@options.since
@options.ledger
@options.as_json
def blame(
    quoted: str | None,
    file: Path | None,
    exchange: str | None,
    conversation: str | None,
    since: str | None,
    store: str | None,
    rules: "list[Rule]",
    as_json: bool,
) -> None:
    """Say who put a line there: the client, a rule, the path or the upstream.

    With no --quote, list the misquotes that hopdiff found by itself.

    \b
    Example:
      hopdiff blame --quote 'if (item.skip) ;' --file agent.js
    """
    from ...integrity.evidence.quotes import Quote, plain_lines
    from ...proxy.diagnosis import blame_search
    from ...proxy.ledger.alerts import misquotes
    from ...proxy.ledger.reader import Filters, open_ledger
    from ...proxy.text_files import read_source, read_text
    from ..views.alerts import print_misquotes
    from ..views.blame import blame_json, print_blame
    from ..views.progress import progress_bar
    from ..views.records import warn_of_damage

    if file and quoted is None:
        raise click.UsageError("--file needs a --quote to look for")
    quoted = read_text(Path("-")) if quoted == "-" else quoted
    source = plain_lines(read_source(file)) if file else None
    with open_ledger(store) as reader:
        scope = reader.resolve(Filters(since=since, conversation=conversation, exchange=exchange))
        if quoted is None:
            listed = misquotes(reader, scope)
            warn_of_damage(reader.damage)
            if as_json:
                print_json(listed._asdict())
            else:
                print_misquotes(listed)
            return
        with progress_bar("Searching", reader.count, after=1) as advance:
            found = blame_search.blame(reader, Quote(quoted), source, advance, rules, scope)
        warn_of_damage(reader.damage)
    if as_json:
        print_json(blame_json(found))
    else:
        print_blame(found, store)
