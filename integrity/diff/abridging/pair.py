"""Find the shortest form of two bodies that `compare` still judges as it judged them whole."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ...dialects.dialect import Direction
from ...dialects.endpoint import Endpoint
from ...dialects.payloads import read_payload
from ...errors import InputError, Unreadable
from ...jsontext.unicode import well_formed
from ...jsontext.values import Json, spell
from ...verdicts import Verdict
from ..across.side import Side
from ..allowances import Allowances
from ..compare import compare
from ..differences import Difference
from ..examination import Examination, examine
from .items import without_other_items
from .texts import cut_texts

Bodies = tuple[bytes, bytes]


def abridged(
    bodies: Bodies,
    endpoints: tuple[Endpoint, Endpoint],
    direction: Direction,
    verdict: Verdict | None = None,
) -> Bodies | None:
    """Return None if the change is gone once they are cut, as a fault in a stream's events is.

    A `verdict` that is milder than their own asks for a form that leaves the worse changes out.
    """
    whole = examine(*bodies, endpoints, direction, Allowances(()))
    verdict, faithful = verdict or whole.verdict, []
    changes = _changes_in(whole, verdict)
    with suppress(Unreadable, RecursionError):
        for sent, received in _shorter_forms(bodies, endpoints, direction, changes):
            pair = _written(sent), _written(received)
            found = examine(*pair, endpoints, direction, Allowances(()))
            if found.verdict is verdict and len(_changes_in(found, verdict)) <= len(changes):
                faithful.append(pair)
    # What was left out may be what told the APIs apart, for somebody who does not name them.
    plain = [pair for pair in faithful if _is_inferred_alike(pair, verdict)]
    return next(iter(plain or faithful), None)


def _shorter_forms(
    bodies: Bodies,
    endpoints: tuple[Endpoint, Endpoint],
    direction: Direction,
    changes: list[Difference],
) -> Iterator[tuple[Json, Json]]:
    sides = [
        Side(read_payload(body, endpoint.dialect).value, endpoint, direction)
        for body, endpoint in zip(bodies, endpoints, strict=True)
    ]
    cut = cut_texts(sides[0], sides[1], changes)
    if direction == "request":
        yield without_other_items(cut, sides, changes)
    yield cut.sent, cut.received


def _changes_in(found: Examination, verdict: Verdict) -> list[Difference]:
    return [difference for difference in found.differences if difference.verdict is verdict]


def _is_inferred_alike(pair: Bodies, verdict: Verdict) -> bool:
    try:
        return compare(*pair).verdict is verdict
    except InputError:
        return False


def _written(value: Json) -> bytes:
    return msgspec.json.format(well_formed(spell(value)).encode(), indent=2) + b"\n"
