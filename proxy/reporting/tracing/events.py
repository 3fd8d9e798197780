"""Turn the alerts of an exchange into the events of its span.

Of an alert's fields, only numbers and hopdiff's own words are copied, and pointers as far as the
API itself names their steps. The keys of a tool's arguments or of metadata are payload text too.
"""

import re
from collections.abc import Iterator
from datetime import datetime

from ....integrity.dialects.shape import Shape
from ...alerts import OWN_WORDS, Alert
from ...exchange import Exchange
from .attributes import LARGEST_NUMBER, Value

_CODE = re.compile(r"[a-z-]+")

_MOST_DIGITS = 4
"""A pointer does not tell an index from a key of digits, which might be a telephone number."""


def events_of(exchange: Exchange) -> Iterator[tuple[str, dict[str, Value], int]]:
    """The SDK drops a span's first events if it has too many, so the least urgent come first."""
    for alert in sorted(exchange.alerts, key=lambda a: (a.level == "error", not a.is_repeat)):
        time_ns = round(datetime.fromisoformat(alert.time).timestamp() * 1e9)
        shown = {"level": alert.level, "repeat": alert.is_repeat, **_wordless(alert, exchange)}
        yield alert.event, {f"hopdiff.{name}": value for name, value in shown.items()}, time_ns


def _wordless(alert: Alert, exchange: Exchange) -> dict[str, Value]:
    fields = alert.fields

    def place(pointer: str) -> str:
        direction = fields.get("direction", "request")
        return known_part(pointer, exchange.endpoint.shape(direction)) if exchange.endpoint else ""

    shown: dict[str, Value] = {
        name: value
        for name, value in fields.items()
        if (isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER)
        or (isinstance(value, str) and name in OWN_WORDS)
    }
    # A refusal's reason is a short code. That of a verdict is a sentence, which may quote a body.
    if _CODE.fullmatch(fields.get("reason", "")):
        shown["reason"] = fields["reason"]
    if fields.get("pointer") is not None:
        shown["pointer"] = place(fields["pointer"])
    if changes := fields.get("changes"):
        shown["changes"] = len(changes) + fields.get("omitted", 0)
        shown["kinds"] = [exchange.label(change["kind"]) for change in changes]
        shown["pointers"] = [place(change["pointer"]) for change in changes]
    if examples := alert.excerpts.get("examples"):
        shown["examples"] = [example["exchange"] for example in examples]
    return shown


def known_part(pointer: str, shape: Shape) -> str:
    """Keep the steps that the API's shape names, and the indexes of the lists that it names."""
    known = ""
    for step in pointer.split("/")[1:]:
        if shape.items and step.isascii() and step.isdigit() and len(step) <= _MOST_DIGITS:
            shape = shape.items
        # The body is not at hand, so an object that has several forms is taken in its plainest.
        elif (plainest := shape.of({})).names(step):
            shape = plainest.child(step)
        else:
            break
        known += f"/{step}"
    return known
