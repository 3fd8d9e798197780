"""Print a ledger's summary."""

from collections.abc import Iterator

from rich.text import Text

from ...proxy.diagnosis.summary import ChangeCount, LedgerSummary
from ...proxy.reporting.terminal import LEVEL_STYLES, VERDICT_STYLES, change_lines, printable
from ...proxy.wording import counts_line, some
from .alerts import dated_lines
from .records import command

_NO_CHANGE_FOUND = "No change was found at any tapped hop, apart from what rules replace."
_MOST_CHANGES = 20


def summary_lines(summary: LedgerSummary, store: str | None) -> Iterator[Text]:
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

    if summary.alerts:
        yield Text.assemble(("\nAlerts", "bold"), f"  `{command(store, 'alerts')}` lists them")
    for kind in summary.alerts:
        repeats = f", {kind.repeats:,} of them repeats" if kind.repeats else ""
        counted = f": {kind.count:,}{repeats}, such as {kind.example['exchange'][:8]}"
        name = (printable(f"  {kind.event}"), LEVEL_STYLES[kind.example["level"]])
        yield Text.assemble(name, printable(counted), (printable(f"  route {kind.route}"), "dim"))

    listing = command(store, "blame")
    yield Text.assemble(("\nQuoted lines", "bold"), f"  `{listing}` lists the misquotes")
    yield Text("  " + ", ".join(f"{count:,} {name}" for name, count in summary.quotes.items()))
    if summary.suspects and summary.quotes["invented"]:
        yield Text("  On a suspected route, a line that looks invented may be the route's doing.")
    for suspect in summary.suspects:
        yield Text()
        yield from dated_lines(suspect)


def _change_lines(change: ChangeCount) -> Iterator[Text]:
    where = f"route {change.route}, hop {change.hop}, {change.direction}"
    shown = {"kind": change.kind, "before": change.before, "after": change.after}
    heading, *sides = change_lines(shown | {"pointer": "", "line": None})
    count = f": {some(change.count, 'exchange')}, last {change.exchange[:8]}"
    verdict = (change.verdict.value, VERDICT_STYLES[change.verdict])
    yield Text.assemble(heading, ", ", verdict, count, (printable(f"  {where}"), "dim"))
    yield from sides
