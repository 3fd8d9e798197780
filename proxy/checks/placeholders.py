"""An agent writes what a reply says to disk, even where that is a rule's placeholder."""

from collections.abc import Iterator

from ...integrity.restoring.tokens import find_placeholders, is_in_request
from ..alerts import Alert
from .seen import Seen


def stray_placeholders(seen: Seen) -> Iterator[Alert]:
    exchange = seen.exchange
    if exchange.refusal or not exchange.delivered:
        return
    reply = exchange.delivered.transcript
    for rule, pointer, text in find_placeholders(reply, seen.rules, exchange.stand_ins):
        if exchange.edited or not is_in_request(text, seen.request):
            what = "a stand-in that is unknown or mangled, " if rule.stand_ins else ""
            yield Alert(
                "rule.placeholder",
                f"the reply holds {what}{text!r}, which may get written to disk",
                {"rule": rule.name, "direction": "response", "pointer": exchange.label(pointer)},
            )
