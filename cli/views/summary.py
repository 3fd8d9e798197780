"""Print a ledger's summary."""

from collections.abc import Iterator

from rich.text import Text

from ...proxy.diagnosis.summary import ChangeCount, Summary
from ...proxy.reporting.terminal import VERDICT_STYLES, change_lines, counts_line, printable
from .misquotes import misquote_lines
from .records import command, some

_NO_CHANGE_FOUND = "No change was found at any tapped hop, apart from what rules replace."
_MOST_CHANGES = 20


def summary_lines(summary: Summary, store: str | None) -> Iterator[Text]:
    heading = some(summary.exchanges, "exchange")
    yield Text(f"{heading} in {some(summary.conversations, 'conversation')}", "bold")
    for verdict, count in summary.verdicts.items():
        yield Text.assemble((f"  {verdict:11}", VERDICT_STYLES[verdict]), f"{count:,}")
    if summary.experiments:
        yield Text(f"  Experiments made {summary.experiments:,} more, which are left out.", "dim")

    yield Text(f"\n{'Changed on the way' if summary.changes else _NO_CHANGE_FOUND}", "bold")
    for change in summary.changes[:_MOST_CHANGES]:
        yield from _change_lines(change)
    if rest := summary.changes[_MOST_CHANGES:]:
        yield Text(f"  and {len(rest):,} more, which --json lists", "dim")

    if summary.sent_on:
        listing = command(store, "log", "--sent-on")
        yield Text.assemble(("\nSent on", "bold"), f"  `{listing}` lists them")
    for rule in summary.sent_on:
        matches = counts_line({rule.rule: rule.count})
        yield Text(printable(f"  {matches}, in {some(rule.exchanges, 'exchange')}"))

    listing = command(store, "blame")
    yield Text.assemble(("\nQuoted lines", "bold"), f"  `{listing}` lists the misquotes")
    yield Text("  " + ", ".join(f"{count:,} {name}" for name, count in summary.quotes.items()))
    if summary.suspects and summary.quotes["invented"]:
        yield Text("  On a suspected route, a line that looks invented may be the route's doing.")
    for suspect in summary.suspects:
        yield Text()
        yield from misquote_lines(suspect)


def _change_lines(change: ChangeCount) -> Iterator[Text]:
    where = f"route {change.route}, hop {change.hop}, {change.direction}"
    shown = {"kind": change.kind, "before": change.before, "after": change.after}
    heading, *sides = change_lines(shown | {"pointer": "", "line": None})
    count = f": {some(change.count, 'exchange')}, last {change.exchange[:8]}"
    verdict = (change.verdict.value, VERDICT_STYLES[change.verdict])
    yield Text.assemble(heading, ", ", verdict, count, (printable(f"  {where}"), "dim"))
    yield from sides
