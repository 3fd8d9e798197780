from typing import TYPE_CHECKING

import click

from .. import options
from ..views.raw import print_json

if TYPE_CHECKING:
    from ...integrity.rules.rule import Rule


@click.command()
@options.ledger
@click.option("--limit", type=click.IntRange(min=0), default=50, show_default=True)
@click.option("--verdict", "verdicts", type=options.VERDICT, multiple=True, help="May be repeated.")
@click.option("--route", metavar="PREFIX")
@click.option("--model", help="Part of the name that was asked for, or that answered.")
@options.since
@options.conversation
@click.option("--text", help="Only exchanges with this in a stored body.")
@click.option("--sent-on", is_flag=True, help="Only exchanges that sent on a rule's match.")
@click.option("--follow", "-f", is_flag=True, help="Oldest first, and then wait for new ones.")
@options.as_json
def log(
    store: str | None,
    rules: "list[Rule]",
    limit: int,
    verdicts: tuple[str, ...],
    route: str | None,
    model: str | None,
    since: str | None,
    conversation: str | None,
    text: str | None,
    sent_on: bool,
    follow: bool,
    as_json: bool,
) -> None:
    """List the ledger's exchanges, newest first.

    \b
    Example:
      hopdiff log --verdict corrupted --since 2h
    """
    from ...integrity.errors import InputError
    from ...integrity.scrubbing.dry_run import spellings_of
    from ...proxy.ledger import search
    from ...proxy.ledger.needles import any_case
    from ...proxy.ledger.reader import Filters, open_ledger
    from ...proxy.reporting.terminal import make_console
    from ..views.records import damage_note, summary, summary_line

    needle = any_case(spellings_of(text, rules)) if text else None
    console = make_console()
    with open_ledger(store) as reader:
        filters = reader.resolve(Filters(verdicts, route, model, since, sent_on, conversation))
        if follow:
            records = search.follow(reader, filters, needle, limit)
        else:
            records = iter(search.listing(reader, filters, needle, limit)[0])
        for record in records:
            if as_json:
                print_json(summary(record))
            else:
                console.print(summary_line(record))
    if reader.damage:
        raise InputError(damage_note(reader.damage))
