"""Code Assist is Gemini in an envelope. Gemini CLI speaks it after a Google login.

A request is under `request`, and a reply or an event is under `response`. An error has no envelope.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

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
    request = replace(
        record(
            model=MODEL,
            project=ADDRESS,
            user_prompt_id=ADDRESS,
            request=extend(gemini.request, sessionId=ADDRESS),
        ),
        envelope="request",
    )
    reply = record(
        response=gemini.reply,
        traceId=BOOKKEEPING,
        consumedCredits=REPORTED,
        remainingCredits=REPORTED,
        error=ERROR,
    )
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
        read_request=partial(_read_request, gemini),
        read_reply=partial(_read_reply, gemini),
        framings=(ServerSentEvents, JsonArray),
        sdk_misreads={Spelling.BYTE_ORDER_MARK, Spelling.NO_SPACE},
        owns_event=lambda event: stream.owns_event(as_object(event.get("response"))),
        assemble=_assemble,
        deltas=gemini.deltas._replace(acted_on=reply, steps_in=_steps_in),
        recognise=partial(_recognise, gemini),
        writer=_WRITER,
        wrapping=Wrapping(
            gemini,
            {"model", "session_id", "sessionId"},
            request_at=("request",),
            reply_at=("response",),
        ),
        called_as=None,
    )


def _read_request(gemini: Dialect, body: Node) -> Transcript:
    request = gemini.read_request(body.field("request"))
    return msgspec.structs.replace(request, model=body.field("model").text or request.model)


def _read_reply(gemini: Dialect, body: Node) -> Transcript:
    reply = gemini.read_reply(Node(body.field("response").value, ("response",)))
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
    for step in stream.steps_in(as_object(event.get("response"))):
        yield step._replace(path=("response", *step.path)) if isinstance(step, Delta) else step


def _recognise(gemini: Dialect, body: dict[str, Json]) -> Sign | None:
    inner = gemini.recognise(as_object(body.get("response") or body.get("request")))
    return inner and Sign(inner.direction, Certainty.OWN_THROUGHOUT)


_WRITER = writing.WRITER._replace(
    reply=lambda reply: {"response": writing.WRITER.reply(reply), "traceId": reply.id},
    events=lambda reply: (
        (name, {"response": data, "traceId": reply.id})
        for name, data in writing.WRITER.events(reply)
    ),
)
