"""Say what changed between two taps, and whether it matters."""

from collections.abc import Iterable
from contextlib import suppress

from ..dialects.dialect import Direction
from ..dialects.endpoint import Endpoint
from ..dialects.inference import Guess, choose_endpoints, guess
from ..dialects.registry import Api
from ..errors import InputError, Unreadable
from ..verdicts import Comparison, Verdict
from .allowances import Allowances, Entry
from .examination import Examination, examine


def compare(
    sent: bytes | str,
    received: bytes | str,
    *,
    api: Api | None = None,
    received_api: Api | None = None,
    direction: Direction | None = None,
    allow: Iterable[Entry] = (),
) -> Comparison:
    """Compare a body before and after a hop. Each is JSON or an event stream.

    The APIs and the direction are inferred when not given. If the received body could be in
    two APIs, and the verdict depends on which it is, this raises `InputError`.

    `allow` holds the changes that count as `equivalent`: any at a pointer, such as
    "request:/model", or one text, such as `{"pointer": "request:/system", "text": "Hello."}`.
    """
    sent, received = (body.encode() if isinstance(body, str) else body for body in (sent, received))
    before, after, allowances = guess(sent), guess(received), Allowances(allow)
    direction = direction or before.direction or after.direction or "request"
    readings = [after.taken_for(received_api)] if received_api else _readings(after, before, api)
    before = before.taken_for(api) if api else before
    likeliest, *others = (
        _examine(sent, received, choose_endpoints(before, reading), direction, allowances)
        for reading in readings
    )
    # A new name for the model is `altered` within one API only, which is no reason to ask.
    if any(_class_of(other, after) != _class_of(likeliest, after) for other in others):
        names = " or ".join(after.apis)
        raise InputError(f"the received body could be {names}; say which with --received-api")
    return likeliest.comparison()


def _examine(
    sent: bytes,
    received: bytes,
    endpoints: tuple[Endpoint, Endpoint],
    direction: Direction,
    allowances: Allowances,
) -> Examination:
    """A saved request may be as it was on the wire, or as the ledger has it."""
    with suppress(Unreadable):
        if direction == "request":
            sent, received = endpoints[0].unpacked(sent), endpoints[1].unpacked(received)
    return examine(sent, received, endpoints, direction, allowances)


def _readings(received: Guess, sent: Guess, api: Api | None) -> list[Guess]:
    """Return the likeliest reading of the received body, and then any that cannot be ruled out."""
    for known in [api] if api else sent.apis[:1]:
        if known in received.not_ruled_out:
            return [received.taken_for(known)]
    each = [received.taken_for(name) for name in received.apis]
    # Marks that the sent body has too were only passed on, and so they tell nothing.
    has_the_same_marks = set(received.apis) == set(sent.apis)
    if received.is_mixed and not has_the_same_marks:
        return each
    likeliest = received.taken_for(api) if api and has_the_same_marks else received
    may_be_translated = len(each) > 1 and received.model != sent.model
    return [likeliest, *(each if may_be_translated else ())]


def _class_of(found: Examination, received: Guess) -> Verdict | bool:
    return found.verdict if received.is_mixed else found.verdict is Verdict.CORRUPTED
