"""Recognise an Ollama body by its looks. A plain chat request looks just like one of OpenAI's."""

from ...jsontext.values import Json, as_object, objects
from ..dialect import Certainty, Sign
from .stream import is_of_chat, is_of_generate

_OWN_FIELDS = {"options", "keep_alive", "think", "format"}
_SHARED_FIELDS = {"model", "stream", "logprobs", "top_logprobs"}
_OWN_GENERATE_FIELDS = _OWN_FIELDS | {"system", "template", "context", "raw", "images"}
_OWN_MESSAGE_FIELDS = {"thinking", "tool_name"}


def recognise_chat(body: dict[str, Json]) -> Sign | None:
    if is_of_chat(body) and "message" in body:
        return Sign("response", Certainty.OWN_THROUGHOUT)
    if body.keys() & {"embedding", "embeddings"}:
        return Sign("response", Certainty.POSSIBLE, side_path="/api/embed")
    if "input" in body and body.keys() & {"options", "keep_alive", "truncate"}:
        return Sign("request", Certainty.OWN_THROUGHOUT, side_path="/api/embed")
    if "input" in body:
        return Sign("request", Certainty.NOT_RULED_OUT, side_path="/api/embed")
    messages = objects(body.get("messages"))
    fits = body.keys() <= {"messages", "tools", *_OWN_FIELDS, *_SHARED_FIELDS}
    if not (messages and fits and all(map(_fits, messages))):
        return None
    return _request(bool(body.keys() & _OWN_FIELDS) or any(map(_has_own_field, messages)))


def recognise_generate(body: dict[str, Json]) -> Sign | None:
    if is_of_generate(body) and isinstance(body.get("response"), str):
        return Sign("response", Certainty.OWN_THROUGHOUT)
    fits = body.keys() <= {"prompt", "suffix", *_OWN_GENERATE_FIELDS, *_SHARED_FIELDS}
    is_a_prompt = fits and isinstance(body.get("prompt"), str)
    return _request(bool(body.keys() & _OWN_GENERATE_FIELDS)) if is_a_prompt else None


def _request(has_own_field: bool) -> Sign:
    return Sign("request", Certainty.OWN_THROUGHOUT if has_own_field else Certainty.NOT_RULED_OUT)


def _fits(message: dict[str, Json]) -> bool:
    functions = (as_object(call.get("function")) for call in objects(message.get("tool_calls")))
    has_spelled_arguments = any(isinstance(f.get("arguments"), str) for f in functions)
    return not (isinstance(message.get("content"), list) or has_spelled_arguments)


def _has_own_field(message: dict[str, Json]) -> bool:
    has_bare_images = bool(message.get("images")) and not objects(message["images"])
    return has_bare_images or bool(message.keys() & _OWN_MESSAGE_FIELDS)
