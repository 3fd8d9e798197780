"""Code Assist is Gemini in an envelope. Gemini CLI speaks it after a Google login.

A request is under `request`, and a reply or an event is under `response`. An error has no envelope.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec

from ...jsontext.node import Node
from ...jsontext.values import Json, as_object
from ..dialect import Certainty, Dialect, Provider, SidePath, Sign, Wrapping
from ..framing import JsonArray, ServerSentEvents, Spelling
from ..shape import ADDRESS, BOOKKEEPING, ERROR, MODEL, REPORTED, extend, record
from ..streams import Assembly, Delta, End, overlay
from ..transcript import Transcript
from . import stream, writing

_PROVIDER = Provider(
    name="code-assist",
    url="https://cloudcode-pa.googleapis.com",
    hosts=r"cloudcode-pa\.googleapis\.com",
    base_url_variables=("CODE_ASSIST_ENDPOINT",),
    key_variable="GOOGLE_CLOUD_ACCESS_TOKEN",
)


def around(gemini: Dialect) -> Dialect:
    def read_request(body: Node) -> Transcript:
        inner = gemini.read_request(body.field("request"))
        return msgspec.structs.replace(inner, model=body.field("model").text or inner.model)

    def read_reply(body: Node) -> Transcript:
        inner = gemini.read_reply(Node(body.field("response").value, ("response",)))
        return msgspec.structs.replace(inner, error=body.field("error"))

    def recognise(body: dict[str, Json]) -> Sign | None:
        inner = gemini.recognise(as_object(body.get("response") or body.get("request")))
        return inner and Sign(inner.direction, Certainty.OWN_THROUGHOUT)

    wrapped = extend(gemini.request, sessionId=ADDRESS)
    request = record(model=MODEL, project=ADDRESS, user_prompt_id=ADDRESS, request=wrapped)
    request = replace(request, envelope="request")
    reply = record(
        response=gemini.reply,
        traceId=BOOKKEEPING,
        consumedCredits=REPORTED,
        remainingCredits=REPORTED,
        error=ERROR,
    )
    acted_on = record(response=gemini.deltas.acted_on)
    return replace(
        gemini,
        provider=_PROVIDER,
        other_providers=(),
        main_path=r"/v\d\w*internal:(streamG|g)enerateContent",
        side_paths=[SidePath(r"/v\d\w*internal:countTokens", request)],
        model_in_path=None,
        request=request,
        reply=reply,
        history_path=("request", "contents"),
        read_request=read_request,
        read_reply=read_reply,
        framings=(ServerSentEvents, JsonArray),
        sdk_misreads={Spelling.BYTE_ORDER_MARK, Spelling.NO_SPACE},
        owns_event=lambda event: stream.owns_event(as_object(event.get("response"))),
        assemble=_assemble,
        deltas=gemini.deltas._replace(
            acted_on=acted_on,
            steps_in=_steps_in,
            marks_in=lambda event: stream.marks_in(as_object(event.get("response"))),
        ),
        recognise=recognise,
        writer=_WRITER,
        wrapping=Wrapping(
            gemini,
            {"model", "session_id", "sessionId"},
            request_at=("request",),
            reply_at=("response",),
        ),
        called_as=None,
    )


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
    for step in stream.steps_in(as_object(event.get("response"))):
        yield step._replace(path=("response", *step.path)) if isinstance(step, Delta) else step


_WRITER = writing.WRITER._replace(
    reply=lambda reply: {"response": writing.WRITER.reply(reply), "traceId": reply.id},
    events=lambda reply: (
        (name, {"response": data, "traceId": reply.id})
        for name, data in writing.WRITER.events(reply)
    ),
)
