"""Print stored alerts."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from ...proxy.alerts import LogEvent
from ...proxy.ledger.overviews import Misquotes
from ...proxy.reporting.terminal import alert_lines, make_console, printable
from ...proxy.times import local_time


def dated_lines(alert: LogEvent) -> Iterator[Text]:
    stamp = printable(f"{local_time(alert['time'])} {alert['exchange'][:8]} ")
    return alert_lines(alert, Text.assemble((stamp + "again " * ("repeat" in alert), "dim")))


def with_few_repeats(alerts: Iterable[LogEvent]) -> Iterator[LogEvent]:
    """One repeat shows that a fault goes on, and more would bury the news."""
    shown = set[tuple[str | None, str]]()
    for alert in alerts:
        if "repeat" not in alert or (alert["route"], alert["event"]) not in shown:
            shown.add((alert["route"], alert["event"]))
            yield alert


def print_misquotes(found: Misquotes) -> None:
    console = make_console()
    if found.omitted:
        console.print(f"{found.omitted:,} older ones are left out.")
    for alert in found.findings:
        console.print(*dated_lines(alert), sep="\n")
    if not found.findings:
        console.print("The quote watch has found nothing. To ask about a line, give --quote.")
