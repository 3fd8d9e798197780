"""What a live exchange and its stored record share.

Commands that read a ledger start quickly because this imports neither the rules nor the dialects.
"""

from typing import Any, Literal, NamedTuple

import msgspec

from ..integrity.verdicts import Verdict

TapName = Literal["client", "hopdiff", "gateway"]
"""A tap is named after what a request has just left. A reply passes them in reverse."""

HopName = Literal["hopdiff", "gateway"]
PairedBy = Literal["header", "bytes", "segments", "words"]

Level = Literal["info", "warning", "error"]
LogEvent = dict[str, Any]

MISQUOTES = ("quote.damaged", "quote.invented", "path.suspect")
"""`watch.quotes` turns these alerts off, and `blame` lists them."""


class Tried(msgspec.Struct, frozen=True):
    """One call that a gateway made for an exchange. `route` is that of the far tap which saw it."""

    route: str
    upstream: str
    path: str
    model: str | None
    status: int | None
    verdict: Verdict  # On its request.
    paired_by: PairedBy
    refused: bool = False  # By hopdiff, so the upstream never got it.
    answered: bool = False  # The client got its reply.


class Standing(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a turn stood in its conversation when it was checked, and the size that followed."""

    continues: str | None = None
    """The start of that exchange's id. It is empty if it begins a thread, and None if not known."""

    at_least: int = 0
    at_most: int | None = None  # These are the bounds that its count of tokens was judged by.


ID_START = 8


class Gap(NamedTuple):
    """A time when the ledger could not be written, or could not keep up."""

    since: float
    lost: int
    cause: str


class Subject(NamedTuple):
    """The exchange that an alert is about."""

    exchange: str
    conversation: str
    route: str | None = None
    model: str | None = None
    is_experiment: bool = False


def about(subject: Subject, own_fields: LogEvent) -> LogEvent:
    """Return an alert as the log has it."""
    exchange, conversation, route, model, is_experiment = subject
    head = {"event": own_fields["event"], "level": own_fields["level"], "exchange": exchange}
    head |= {"conversation": conversation, "route": route, "model": model}
    return head | own_fields | ({"experiment": True} if is_experiment else {})
