import click

from .. import options
from ..views.raw import print_json


@click.command()
@options.since
@options.conversation
@click.option("--route", metavar="PREFIX")
@options.ledger
@options.as_json
def summary(
    since: str | None, conversation: str | None, route: str | None, store: str | None, as_json: bool
) -> None:
    """Say what each route changed, what was sent on, and which alerts there were.

    \b
    Example:
      hopdiff summary --since 1d
    """
    from ...proxy.diagnosis.summary import summarise
    from ...proxy.ledger.reader import Filters, open_ledger
    from ...proxy.reporting.terminal import make_console
    from ..views.records import warn_of_damage
    from ..views.summary import summary_lines

    with open_ledger(store) as reader:
        scope = reader.resolve(Filters(route=route, since=since, conversation=conversation))
        found = summarise(reader, scope)
        warn_of_damage(reader.damage)
    if as_json:
        print_json(found)
    else:
        make_console().print(*summary_lines(found, store), sep="\n")
