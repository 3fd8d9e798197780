"""Recognise a Responses body by its looks."""

from ...jsontext.values import Json
from ..dialect import Certainty, Sign


def recognise(body: dict[str, Json]) -> Sign | None:
    if "output" in body or body.get("object") == "response":
        return Sign("response", Certainty.OWN_FIELD)
    has_template = isinstance(body.get("prompt"), dict)
    if has_template or body.keys() & {"input", "instructions", "previous_response_id"}:
        return Sign("request", Certainty.POSSIBLE)
    return None
