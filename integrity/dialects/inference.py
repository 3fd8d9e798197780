"""Tell from a saved body which API it speaks, and whether it is a request or a reply."""

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import Unreadable
from ..jsontext.values import Json, as_object, decode_text, parse
from .dialect import Certainty, Direction
from .endpoint import Endpoint
from .framing import Framer, JsonLines, LenientServerSentEvents
from .payloads import decode_events
from .registry import DEFAULT_API, DIALECTS, MAIN_ENDPOINTS, find_endpoint


class Guess(NamedTuple):
    apis: Sequence[str] = ()
    """The body could belong to these APIs, likeliest first. It is empty if nothing tells."""

    direction: Direction | None = None

    side_endpoint: Endpoint | None = None
    """The body was meant for this endpoint, if that is not its API's main one."""

    is_mixed: bool = False
    """This is true if the body has as much of its own for each of `apis`."""

    model: Json = None


def guess(body: bytes) -> Guess:
    for framing in (LenientServerSentEvents, JsonLines):
        if framing.opens(body):
            return Guess(_apis_of_a_stream(body, framing()), "response")
    try:
        value = parse(decode_text(body))
    except Unreadable:
        return Guess()
    return _guess_object(as_object(value[0] if isinstance(value, list) and value else value))


def _apis_of_a_stream(body: bytes, framer: Framer) -> list[str]:
    for event in [*framer.feed(body), *framer.close()]:
        for payload in decode_events([event]).payloads:
            if apis := [name for name, dialect in DIALECTS.items() if dialect.owns_event(payload)]:
                return apis
    return []


def _guess_object(body: dict[str, Json]) -> Guess:
    signs = {name: sign for name, d in DIALECTS.items() if (sign := d.recognise(body))}
    if not signs:
        return Guess((), "response" if "error" in body else None)
    # A reply may repeat its request's fields, so any sign of a reply outweighs those of a request.
    ranked = sorted(
        signs, key=lambda api: (signs[api].direction == "request", -signs[api].certainty)
    )
    direction, certainty, side_path = signs[ranked[0]]
    side_endpoint = find_endpoint(side_path) if side_path else None
    if certainty < Certainty.OWN_FIELD:
        return Guess(ranked, direction, side_endpoint, model=body.get("model"))
    apis = [api for api in ranked if signs[api][:2] == (direction, certainty)]
    return Guess(apis, direction, side_endpoint, len(apis) > 1, body.get("model"))


def choose_endpoints(sent: Guess, received: Guess) -> tuple[Endpoint, Endpoint]:
    """Both sides get the same API whenever both allow it."""
    first = sent.apis or received.apis or [DEFAULT_API]
    common = [api for api in first if api in (received.apis or first)]
    if not common:
        return MAIN_ENDPOINTS[first[0]], MAIN_ENDPOINTS[received.apis[0]]
    side = sent.side_endpoint
    endpoint = side if side and side.dialect.name == common[0] else MAIN_ENDPOINTS[common[0]]
    return endpoint, endpoint
