"""Show what an upstream made of a recorded request."""

import asyncio
from collections.abc import Iterator, Sequence

from rich.text import Text

from ...ab_runs.client import Target
from ...ab_runs.probe.own_view import OwnView, announcement, ask_upstream
from ...ab_runs.probe.recorded import load_recorded
from ...integrity.rules.rule import Rule
from ...integrity.verdicts import Comparison
from ...proxy.reporting.terminal import comparison_lines, make_console, printable
from .streams import print_json, say

_SOURCES = {
    "prompt": "The prompt that {} rendered",
    "body": "The body that {} sent on",
    "counts": "The prompt, by the server's token counts",
}
_AGAIN = {
    True: ("happens again", "bold red"),
    False: ("does not happen again", "green"),
    None: ("is unverified", "yellow"),
}


def show_own_view(
    exchange: str, store: str | None, rules: Sequence[Rule], given: Target, as_json: bool
) -> int:
    recorded = load_recorded(exchange, store, rules, given)
    for line in announcement(recorded):
        say(line, err=True)
    view = asyncio.run(ask_upstream(recorded))
    if as_json:
        print_json(view)
    else:
        make_console().print(*_lines(view), sep="\n")
    return int(view.has_found_something)


def _lines(view: OwnView) -> Iterator[Text]:
    for alert in view.alerts:
        reason = printable(f": {alert.reason}")
        yield Text.assemble((alert.event, "bold"), " ", _AGAIN[alert.again], reason)
    comparison = Comparison(view.verdict, view.changes, view.omitted, view.reason)
    yield from comparison_lines(comparison, _SOURCES[view.evidence].format(view.server) + ": ")
    for part in view.parts:
        yield Text(f"  {'?' if part.tokens is None else f'{part.tokens:,}':>9}  {part.name}", "dim")
    facts = [
        view.model and f"{view.model} answered",
        view.tokens and f"{view.tokens:,} tokens",
        view.window and f"a window of {view.window:,}",
        f"{view.calls} calls",
    ]
    yield Text(printable(", ".join(map(str, filter(None, facts)))), "dim")
