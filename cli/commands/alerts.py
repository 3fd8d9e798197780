from itertools import chain, islice

import click

from .. import options
from ..views.raw import print_json

_FOR_A_PERSON = 50


@click.command()
@options.ledger
@options.since
@click.option("--route", metavar="PREFIX")
@click.option(
    "--event", "events", metavar="NAME", multiple=True, help="Such as stream.cut. May be repeated."
)
@options.conversation
@click.option("--limit", type=click.IntRange(min=0), help="The default is 50, or all with --json.")
@click.option("--follow", "-f", is_flag=True, help="Oldest first, and then wait for new ones.")
@options.as_json
def alerts(
    store: str | None,
    since: str | None,
    route: str | None,
    events: tuple[str, ...],
    conversation: str | None,
    limit: int | None,
    follow: bool,
    as_json: bool,
) -> None:
    """List the warnings and errors about exchanges, newest first.

    Only --json lists every repeat. An experiment's alerts need its --conversation.

    \b
    Example:
      hopdiff alerts --since 2h --event quote.invented
    """
    from ...integrity.errors import InputError
    from ...proxy.ledger.overviews import alerts_of, newest_alerts
    from ...proxy.ledger.reader import Filters, open_ledger
    from ...proxy.reporting.terminal import make_console
    from ..views.alerts import dated_lines, with_few_repeats
    from ..views.records import damage_note

    if events:
        from ...proxy.checks import refuse_unknown_events

        refuse_unknown_events("--event", events)
    limit = _FOR_A_PERSON if limit is None and not as_json else limit
    fold, console, is_empty = iter if as_json else with_few_repeats, make_console(), True
    with open_ledger(store) as reader:
        scope = reader.resolve(Filters(route=route, since=since, conversation=conversation))
        scope = scope._replace(has_alerts=True, no_experiments=not conversation)
        arriving = reader.arrivals(scope)
        newest = islice(fold(newest_alerts(reader, scope, events)), limit)
        later = fold(alerts_of(chain.from_iterable(arriving), events))
        for alert in chain(reversed(list(newest)), later) if follow else newest:
            is_empty = False
            print_json(alert) if as_json else console.print(*dated_lines(alert), sep="\n")
    if reader.damage:
        raise InputError(damage_note(reader.damage))
    if is_empty and limit and not as_json:
        click.echo("No alert is recorded.", err=True)
