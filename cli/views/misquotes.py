"""Print what the quote watch found."""

from collections.abc import Iterator

from rich.text import Text

from ...proxy.diagnosis.misquotes import Misquotes
from ...proxy.ledger.times import local_time
from ...proxy.reporting.log import LogEvent
from ...proxy.reporting.terminal import make_console, printable, quote_event_lines


def misquotes_json(found: Misquotes) -> dict[str, object]:
    return {"findings": found.events, "omitted": found.omitted}


def print_misquotes(found: Misquotes) -> None:
    console = make_console()
    if found.omitted:
        console.print(f"{found.omitted:,} older ones are left out.")
    for event in found.events:
        console.print(*misquote_lines(event), sep="\n")
    if not found.events:
        console.print("The quote watch has found nothing. To ask about a line, give --quote.")


def misquote_lines(event: LogEvent) -> Iterator[Text]:
    stamp = printable(f"{local_time(event['time'])} {event['exchange'][:8]} ")
    return quote_event_lines(event, Text.assemble((stamp, "dim")))
