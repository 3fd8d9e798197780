"""Compare an API's usual form with one that only wraps it, field by field as within one API."""

from ...dialects.dialect import Dialect, Wrapping
from ...dialects.endpoint import Endpoint
from ...jsontext.node import Node
from ...jsontext.pointers import Path
from ...jsontext.values import as_object
from ..differences import Difference, differences
from .demotions import with_demotions_accepted
from .forms import form_differences
from .side import Side


def within_one_api(sent: Side, received: Side) -> list[Difference]:
    found = differences(sent.body, received.body, sent.endpoint.shape(sent.direction))
    return with_demotions_accepted(found, sent, received)


def wrapping_between(sent: Side, received: Side) -> Wrapping | None:
    """An error has no wrapping, and is compared as in any translation."""
    forms = sent.endpoint.dialect, received.endpoint.dialect
    wrappings = (one.wrapping for one, other in (forms, forms[::-1]) if _wraps(one, other))
    wrapping = next(wrappings, None)
    is_plain = wrapping and all(
        s.is_conversation and not s.transcript.error.value for s in (sent, received)
    )
    return wrapping if is_plain else None


def unwrapped_differences(sent: Side, received: Side, wrapping: Wrapping) -> list[Difference]:
    (before, old_place), (after, new_place) = (_inner(side, wrapping) for side in (sent, received))
    found = [
        one._replace(path=(*(new_place if one.what == "added" else old_place), *one.path))
        for one in within_one_api(before, after)
    ]
    return [*found, *form_differences(sent, received, ())]


def _wraps(form: Dialect, usual: Dialect) -> bool:
    return form.wrapping is not None and form.wrapping.usual is usual


def _inner(side: Side, wrapping: Wrapping) -> tuple[Side, Path]:
    place = wrapping.place(side.direction) if side.endpoint.dialect.wrapping else ()
    inner = Node(side.body).at(*place).value
    body = as_object(inner) if side.is_reply else wrapping.without_addresses(inner)
    return Side(body, Endpoint.main(wrapping.usual), side.direction), place
