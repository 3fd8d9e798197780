"""Turn the alerts of an exchange into the events of its span.

An alert's fields may quote the payload, so only those that are listed here are copied. An alert
that is added to hopdiff becomes an event by itself, with no field that this file does not know.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from ....integrity.dialects.dialect import Direction
from ...exchange import Exchange
from ..alerts import VERDICT_LEVELS, Alert
from ..quote_events import Way, quote_events
from .attributes import Value
from .pointers import known_part

_WORDLESS_FIELDS = ("hop", "direction", "rule", "action", "line", "matches")


class Timed(NamedTuple):
    time_ns: int
    alert: Alert


class Event(NamedTuple):
    name: str
    attributes: dict[str, Value]
    time_ns: int


def events_of(exchange: Exchange, noted: Sequence[Timed], end_ns: int) -> Iterator[Event]:
    """The SDK drops a span's first events if it has too many, so the least urgent come first."""
    repeats = [*_repeated_verdicts(exchange, noted), *_repeated_quotes(exchange)]
    timed = [*noted, *(Timed(end_ns, alert) for alert in repeats)]
    timed.sort(key=lambda one: (one.alert.level == "error", not one.alert.is_repeat))
    for time_ns, alert in timed:
        # The quote watch looks once the exchange has ended, and an event belongs within its span.
        yield Event(alert.event, _attributes(alert, exchange), min(time_ns, end_ns))


def _repeated_verdicts(exchange: Exchange, noted: Sequence[Timed]) -> Iterator[Alert]:
    """The pipeline gives no notice of a gateway's known changes, but the hop's verdict has them."""
    told = {(a.event, a.fields.get("hop"), a.fields.get("direction")) for _, a in noted}
    for (hop, direction), found in exchange.hops.items():
        event = f"integrity.{found.verdict}"
        if found.verdict in VERDICT_LEVELS and (event, hop, direction) not in told:
            fields = msgspec.to_builtins(found) | {"hop": hop, "direction": direction}
            yield Alert(VERDICT_LEVELS[found.verdict], event, fields, is_repeat=True)


def _repeated_quotes(exchange: Exchange) -> Iterator[Alert]:
    for event in quote_events(exchange.repeated_quotes, Way(None, None, None, None)):
        yield Alert(event["level"], event["event"], event, is_repeat=True)


def _attributes(alert: Alert, exchange: Exchange) -> dict[str, Value]:
    fields = alert.fields
    shown: dict[str, Value] = {"level": alert.level, "repeat": alert.is_repeat}
    shown |= {name: fields[name] for name in _WORDLESS_FIELDS if fields.get(name) is not None}
    # A refusal's reason is a short code. That of a verdict is a sentence, which may quote a body.
    if alert.event.startswith("request."):
        shown["reason"] = fields["reason"]
    if "pointer" in fields:
        direction: Direction = "response" if alert.event == "rule.placeholder" else "request"
        shown["pointer"] = _place(fields["pointer"], direction, exchange)
    if changes := fields.get("changes"):
        shown["changes"] = len(changes) + fields.get("omitted", 0)
        shown["kinds"] = [exchange.label(change["kind"]) for change in changes]
        shown["pointers"] = [_place(c["pointer"], fields["direction"], exchange) for c in changes]
    if examples := fields.get("examples"):
        shown["examples"] = [example["exchange"] for example in examples]
    return {f"hopdiff.{name}": value for name, value in shown.items()}


def _place(pointer: str, direction: Direction, exchange: Exchange) -> str:
    return known_part(pointer, exchange.endpoint.shape(direction)) if exchange.endpoint else ""
