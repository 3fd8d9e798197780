"""Recognise a Converse body by its looks."""

from ...jsontext.values import Json, as_object, objects
from ..dialect import Certainty, Sign

_OWN_FIELDS = {"inferenceConfig", "toolConfig", "additionalModelRequestFields", "promptVariables"}
_IN_ITS_PATH = {"model", "stream", "anthropic_version"}


def recognise(body: dict[str, Json]) -> Sign | None:
    if "stopReason" in body or "message" in as_object(body.get("output")):
        return Sign("response", Certainty.OWN_THROUGHOUT)
    if body.keys() <= {"message", "Message"} and body:
        return Sign("response", Certainty.POSSIBLE)
    if as_object(body.get("input")).keys() & {"converse", "invokeModel"}:
        return Sign("request", Certainty.OWN_THROUGHOUT, side_path="/model/any/count-tokens")
    if "messages" not in body or body.keys() & _IN_ITS_PATH:
        return None
    blocks = [b for message in objects(body["messages"]) for b in objects(message.get("content"))]
    is_own = body.keys() & _OWN_FIELDS or (blocks and not any("type" in b for b in blocks))
    return Sign("request", Certainty.OWN_THROUGHOUT if is_own else Certainty.NOT_RULED_OUT)
