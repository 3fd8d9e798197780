import click

from .. import options
from ..views.raw import print_json


@click.command()
@options.ledger
@click.option("--head", help="A head that an earlier run printed. It must still be in the ledger.")
@options.as_json
def verify(store: str | None, head: str | None, as_json: bool) -> int:
    """Check that no record was edited, removed or reordered, and no body damaged.

    \b
    Example:
      hopdiff verify --head "$(cat kept-head.txt)"
    """
    from ...proxy.ledger import verify as checks
    from ...proxy.ledger.reader import open_ledger
    from ...proxy.reporting.terminal import printable

    kept = checks.parse_heads(head or "")
    with open_ledger(store) as reader:
        result = checks.verify(reader, kept)
    if as_json:
        print_json(result)
        return int(not result.ok)
    for problem in result.problems:
        click.echo(printable(problem))
    counts = f"{result.records:,} records, and {result.pruned:,} pruned before them"
    click.echo(f"{'Verified' if result.ok else 'NOT verified'}: {counts}.")
    if result.gaps:
        click.echo(f"Gaps recorded: {result.gaps:,}. Exchanges lost in them: {result.lost:,}.")
    if result.ok and result.head:
        click.echo(f"Keep this head elsewhere, for --head:\n{printable(result.head)}")
    return int(not result.ok)
