"""Commands that list what a ledger holds. `log` imports no more than it needs, to start quickly."""

from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click
from rich.text import Text

from ...integrity.errors import InputError
from ...proxy.ledger import search
from ...proxy.ledger.overviews import alerts_of, newest_alerts
from ...proxy.ledger.reader import Filters, open_ledger
from ...proxy.reporting.terminal import make_console, printable
from .. import options
from ..views import records
from ..views.streams import print_json

if TYPE_CHECKING:
    from ...integrity.rules.rule import Rule

_FOR_A_PERSON = 50


@click.command()
@options.ledger
@click.option("--limit", type=click.IntRange(min=0), default=_FOR_A_PERSON, show_default=True)
@click.option("--verdict", "verdicts", type=options.VERDICT, multiple=True, help="May be repeated.")
@options.route
@click.option("--model", help="Part of the name that was asked for, or that answered.")
@options.since
@options.conversation
@click.option("--text", help="Only exchanges with this in a stored body.")
@click.option("--sent-on", is_flag=True, help="Only exchanges that sent on a match, and where.")
@options.follow
@options.as_json
def log(
    store: str | None,
    rules: list["Rule"],
    limit: int,
    text: str | None,
    follow: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """List the ledger's exchanges, newest first.

    \b
    Example:
      hopdiff log --verdict corrupted --since 2h
    """
    needle = None
    if text:
        from ...integrity.scrubbing.dry_run import spellings_of
        from ...proxy.ledger.needles import any_case

        needle = any_case(spellings_of(text, rules))
    console, places_shown = make_console(), set[tuple[str, str]]()
    with open_ledger(store) as reader:
        scope = reader.resolve(Filters(**filters))
        if follow:
            found = search.follow(reader, scope, needle, limit)
        else:
            found = iter(search.listing(reader, scope, needle, limit)[0])
        for record in found:
            if as_json:
                print_json(records.summary(record))
                continue
            console.print(records.summary_line(record))
            places = reader.sources_of(record) if filters["sent_on"] else []
            for line in records.sent_on_lines(record, places)[: len(places)]:
                # Each turn sends its history again.
                if (record.conversation, line) not in places_shown:
                    places_shown.add((record.conversation, line))
                    console.print(Text(printable(f"  {line}")))
    if reader.damage:
        raise InputError(records.damage_note(reader.damage))


@click.command()
@options.ledger
@options.since
@options.route
@click.option(
    "--event", "events", metavar="NAME", multiple=True, help="Such as stream.cut. May be repeated."
)
@options.conversation
@click.option("--limit", type=click.IntRange(min=0), help="The default is 50, or all with --json.")
@options.follow
@options.as_json
def alerts(
    store: str | None,
    events: tuple[str, ...],
    limit: int | None,
    follow: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """List the warnings and errors about exchanges, newest first.

    Only --json lists every repeat. An experiment's alerts need its --conversation.

    \b
    Example:
      hopdiff alerts --since 2h --event quote.invented
    """
    from ..views.overviews import dated_lines, with_few_repeats

    if events:
        from ...proxy.checks import refuse_unknown_events

        refuse_unknown_events("--event", events)
    limit = _FOR_A_PERSON if limit is None and not as_json else limit
    fold, console, is_empty = iter if as_json else with_few_repeats, make_console(), True
    with open_ledger(store) as reader:
        scope = reader.resolve(Filters(**filters))
        scope = scope._replace(has_alerts=True, no_experiments=not filters["conversation"])
        arriving = reader.arrivals(scope)
        newest = islice(fold(newest_alerts(reader, scope, events)), limit)
        later = fold(alerts_of(chain.from_iterable(arriving), events))
        for alert in chain(reversed(list(newest)), later) if follow else newest:
            is_empty = False
            if as_json:
                print_json(alert)
            else:
                console.print(*dated_lines(alert, store), sep="\n")
    if reader.damage:
        raise InputError(records.damage_note(reader.damage))
    if is_empty and limit and not as_json:
        click.echo("No alert is recorded.", err=True)


@click.command()
@options.since
@options.conversation
@options.route
@options.ledger
@options.as_json
def summary(store: str | None, as_json: bool, **filters: Any) -> None:
    """Give each route's health, alerts, changes and matches sent on.

    \b
    Example:
      hopdiff summary --since 1d
    """
    from ...proxy.diagnosis.summary import summarise
    from ..views.overviews import summary_lines

    with open_ledger(store) as reader:
        found = summarise(reader, reader.resolve(Filters(**filters)))
        records.warn_of_damage(reader.damage)
    if as_json:
        print_json(found)
    else:
        make_console().print(*summary_lines(found, store), sep="\n")
