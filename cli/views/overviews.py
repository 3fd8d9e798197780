"""Print what lies across a ledger's records: its summary, and its alerts."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from ...proxy.diagnosis.counts import ChangeCount
from ...proxy.diagnosis.summary import LedgerSummary
from ...proxy.ledger.overviews import Misquotes
from ...proxy.reporting import terminal
from ...proxy.reporting.terminal import VERDICT_STYLES, printable
from ...proxy.times import local_time
from ...proxy.vocabulary import LogEvent
from ...proxy.wording import COUNTED_ONCE, some
from .concerns import concern_lines, health_lines
from .records import command, with_ledger

_NO_CHANGE_FOUND = "No change was found at any tapped hop, apart from what rules replace."
_MOST_CHANGES = 20


def summary_lines(summary: LedgerSummary, store: str | None) -> Iterator[Text]:
    heading = some(summary.exchanges, "exchange")
    yield Text(f"{heading} in {some(summary.conversations, 'conversation')}", "bold")
    for verdict, count in summary.verdicts.items():
        yield Text.assemble((f"  {verdict:11}", VERDICT_STYLES[verdict]), f"{count:,}")
    if summary.experiments:
        yield Text(f"  Experiments made {summary.experiments:,} more, which are left out.", "dim")

    yield from concern_lines(summary)
    for health in summary.routes:
        yield from health_lines(health)
    if summary.alerts:
        yield Text(f"\n`{command(store, 'alerts')}` lists the alerts.")

    yield Text(f"\n{'Changed on the way' if summary.changes else _NO_CHANGE_FOUND}", "bold")
    for change in summary.changes[:_MOST_CHANGES]:
        yield from _change_lines(change)
    if rest := summary.changes[_MOST_CHANGES:]:
        yield Text(f"  and {len(rest):,} more, which --json lists", "dim")

    if summary.sent_on:
        listing = command(store, "log", "--sent-on")
        yield Text.assemble(("\nSent on", "bold"), f"  `{listing}` lists the exchanges")
    for rule in summary.sent_on:
        yield Text(printable(f"  {rule.words}, in {some(rule.exchanges, 'exchange')}"))
    if summary.sent_on:
        yield Text(f"  {COUNTED_ONCE}", "dim")

    listing = command(store, "blame")
    yield Text.assemble(("\nQuoted lines", "bold"), f"  `{listing}` lists the misquotes")
    yield Text("  " + ", ".join(f"{count:,} {name}" for name, count in summary.quotes.items()))
    if summary.suspects and summary.quotes["invented"]:
        yield Text("  On a suspected route, a line that looks invented may be the route's doing.")
    for suspect in summary.suspects:
        yield Text()
        yield from dated_lines(suspect, store)


def _change_lines(change: ChangeCount) -> Iterator[Text]:
    where = f"route {change.route}, hop {change.hop}, {change.direction}"
    shown = {"kind": change.kind, "before": change.before, "after": change.after}
    heading, *sides = terminal.change_lines(shown | {"pointer": "", "line": None})
    count = f": {some(change.count, 'exchange')}, last {change.exchange[:8]}"
    verdict = (change.verdict.value, VERDICT_STYLES[change.verdict])
    yield Text.assemble(heading, ", ", verdict, count, (printable(f"  {where}"), "dim"))
    yield from sides


def dated_lines(alert: LogEvent, store: str | None) -> Iterator[Text]:
    stamp = printable(f"{local_time(alert['time'])} {alert['exchange'][:8]} ")
    return terminal.alert_lines(
        with_ledger(store, alert), Text.assemble((stamp + "again " * ("repeat" in alert), "dim"))
    )


def with_few_repeats(alerts: Iterable[LogEvent]) -> Iterator[LogEvent]:
    """One repeat shows that a fault goes on, and more would bury the news."""
    shown = set[tuple[str | None, str]]()
    for alert in alerts:
        if "repeat" not in alert or (alert["route"], alert["event"]) not in shown:
            shown.add((alert["route"], alert["event"]))
            yield alert


def print_misquotes(found: Misquotes, store: str | None) -> None:
    console = terminal.make_console()
    if found.omitted:
        console.print(f"{found.omitted:,} older ones are left out.")
    for alert in found.findings:
        console.print(*dated_lines(alert, store), sep="\n")
    if not found.findings:
        console.print("The quote watch has found nothing. To ask about a line, give --quote.")
