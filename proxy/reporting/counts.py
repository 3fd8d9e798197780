"""Count as plain values, which a worker process can gather and send to the relay's metrics."""

from collections.abc import Callable

from ..exchange import TOKEN_COUNTS, Exchange
from ..vocabulary import MISQUOTES

Series = tuple[str, ...]
"""A counter's name, and then the values of its labels."""

Count = Callable[[Series, int], None]

UNWATCHED, LEDGER_LOST = ("unwatched_exchanges",), ("ledger_lost",)
LOG_DROPPED, WORKER_FAILURES = ("log_dropped",), ("worker_failures",)

KINDS_OF_TOKENS = {name.removesuffix("_tokens"): name for name in TOKEN_COUNTS}


def count_alert(count: Count, route: str, event: str) -> None:
    count(("alerts", route, event), 1)


def count_checked(count: Count, exchange: Exchange) -> None:
    route, usage = exchange.subject.route or "", exchange.usage_to_add_up
    for kind, name in KINDS_OF_TOKENS.items():
        if tokens := getattr(usage, name):
            count(("tokens", route, kind), tokens)
    if exchange.echoed:
        count(("quotes", route, "echoed"), exchange.echoed)
    for alert in exchange.alerts:
        if alert.event in MISQUOTES and not alert.is_repeat:
            count(("quotes", route, alert.event.partition(".")[2]), 1)
