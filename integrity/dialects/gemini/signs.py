"""Recognise a Gemini body by its looks."""

from ...jsontext.values import Json
from ..dialect import Certainty, Direction, Sign


def recognise(body: dict[str, Json]) -> Sign | None:
    if body.keys() & {"candidates", "promptFeedback"}:
        return Sign("response", Certainty.OWN_LAYOUT)
    if body.keys() & {"instances", "predictions"}:
        direction: Direction = "request" if "instances" in body else "response"
        return Sign(direction, Certainty.OWN_LAYOUT, side_path=":predict")
    return Sign("request", Certainty.OWN_LAYOUT) if "contents" in body else None
