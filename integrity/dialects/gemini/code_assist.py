"""Code Assist is Gemini in an envelope. Gemini CLI speaks it after a Google login.

A request is under `request`, and a reply or an event is under `response`. An error has no envelope.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec

from ...jsontext.node import Node
from ...jsontext.values import Json, as_object
from ..assembly import Assembly, overlay
from ..deltas import Delta, End
from ..dialect import Certainty, Dialect, SidePath, Sign, Wrapping
from ..framing import JsonArray, ServerSentEvents, Spelling
from ..provider import Provider
from ..shape import ADDRESS, BOOKKEEPING, ERROR, MODEL, REPORTED, extend, record
from ..transcript import Transcript
from . import deltas, reading, shapes, signs, stream, writing

_PROVIDER = Provider(
    name="code-assist",
    url="https://cloudcode-pa.googleapis.com",
    hosts=r"cloudcode-pa\.googleapis\.com",
    base_url_variables=("CODE_ASSIST_ENDPOINT",),
    key_variable="GOOGLE_CLOUD_ACCESS_TOKEN",
)
_REQUEST = replace(
    record(
        model=MODEL,
        project=ADDRESS,
        user_prompt_id=ADDRESS,
        request=extend(shapes.REQUEST, sessionId=ADDRESS),
    ),
    envelope="request",
)
_REPLY = record(
    response=shapes.REPLY,
    traceId=BOOKKEEPING,
    consumedCredits=REPORTED,
    remainingCredits=REPORTED,
    error=ERROR,
)


def around(gemini: Dialect) -> Dialect:
    return replace(
        gemini,
        provider=_PROVIDER,
        other_providers=(),
        main_path=r"/v\d\w*internal:(streamG|g)enerateContent",
        side_paths=[SidePath(r"/v\d\w*internal:countTokens", _REQUEST)],
        model_in_path=None,
        request=_REQUEST,
        reply=_REPLY,
        history_path=("request", "contents"),
        read_request=_read_request,
        read_reply=_read_reply,
        framings=(ServerSentEvents, JsonArray),
        sdk_misreads={Spelling.BYTE_ORDER_MARK, Spelling.NO_SPACE},
        owns_event=lambda event: stream.owns_event(as_object(event.get("response"))),
        assemble=_assemble,
        deltas=deltas.DELTAS._replace(acted_on=_REPLY, steps_in=_steps_in),
        recognise=_recognise,
        writer=_WRITER,
        wrapping=Wrapping(
            gemini,
            {"model", "session_id", "sessionId"},
            request_at=("request",),
            reply_at=("response",),
        ),
        called_as=None,
    )


def _read_request(body: Node) -> Transcript:
    request = reading.read_request(body.field("request"))
    return msgspec.structs.replace(request, model=body.field("model").text or request.model)


def _read_reply(body: Node) -> Transcript:
    reply = reading.read_reply(Node(body.field("response").value, ("response",)))
    return msgspec.structs.replace(reply, error=body.field("error"))


def _assemble(events: Iterable[dict[str, Json]]) -> Assembly:
    envelope, inner = dict[str, Json](), []
    for event in events:
        overlay(envelope, event, "response", "error", "type")
        outside = {key: event[key] for key in ("error", "type") if key in event}
        inner.append(as_object(event.get("response")) | outside)
    assembly = stream.assemble(inner)
    error = {"error": assembly.value.pop("error")} if "error" in assembly.value else {}
    assembly.value = {"response": assembly.value, **envelope, **error}
    assembly.content_path = ("response", *assembly.content_path)
    assembly.flaws = {
        flaw if flaw.path == ("error",) else flaw._replace(path=("response", *flaw.path))
        for flaw in assembly.flaws
    }
    return assembly


def _steps_in(event: dict[str, Json]) -> Iterator[Delta | End]:
    for step in deltas.DELTAS.steps_in(as_object(event.get("response"))):
        yield step._replace(path=("response", *step.path)) if isinstance(step, Delta) else step


def _recognise(body: dict[str, Json]) -> Sign | None:
    inner = signs.recognise(as_object(body.get("response") or body.get("request")))
    return inner and Sign(inner.direction, Certainty.OWN_THROUGHOUT)


_WRITER = writing.WRITER._replace(
    reply=lambda reply: {"response": writing.WRITER.reply(reply), "traceId": reply.id},
    events=lambda reply: (
        (name, {"response": data, "traceId": reply.id})
        for name, data in writing.WRITER.events(reply)
    ),
)
