"""Show what an upstream made of a recorded request."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec
from rich.text import Text

from ...ab_runs.client import Target
from ...ab_runs.probe.own_view import OwnView, announcement, ask_upstream
from ...ab_runs.probe.recorded import load_recorded
from ...integrity.rules.rule import Rule
from ...integrity.verdicts import Change, Comparison
from ...proxy.reporting.terminal import change_lines, comparison_lines, make_console, printable
from .streams import print_json, say

_SOURCES = {
    "prompt": "The prompt that {} rendered",
    "body": "The body that {} sent on",
    "counts": "The prompt, by the server's token counts",
}
_LONGEST_RUN_SHOWN = 3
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
    verdict = Comparison(view.verdict, reason=view.reason)
    yield from comparison_lines(verdict, _SOURCES[view.evidence].format(view.server) + ": ")
    yield from _folded(view.changes)
    if view.omitted:
        yield Text(f"  and {view.omitted:,} further changes", "dim")
    for part in view.parts:
        yield Text(f"  {'?' if part.tokens is None else f'{part.tokens:,}':>9}  {part.name}", "dim")
    facts = [
        view.model and f"{view.model} answered",
        view.tokens and f"{view.tokens:,} tokens",
        view.window and f"a window of {view.window:,}",
        f"{view.calls} calls",
    ]
    yield Text(printable(", ".join(map(str, filter(None, facts)))), "dim")


def _folded(changes: Sequence[Change]) -> Iterator[Text]:
    """A small window drops dozens of messages, which would push the conclusion off the screen."""
    for _, alike in groupby(changes, lambda change: change.kind):
        run = list(alike)
        is_long = len(run) > _LONGEST_RUN_SHOWN
        for change in run[:1] if is_long else run:
            yield from change_lines(msgspec.structs.asdict(change))
        if is_long:
            last = f", up to {run[-1].pointer}" if run[-1].pointer else ""
            yield Text(printable(f"  and {len(run) - 1} more like it{last}; --json lists them"))
