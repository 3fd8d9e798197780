"""Play the model API behind a gateway. Both ends are then seen, and no model is paid for."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from aiohttp import web

from ...integrity import content_encoding
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.payloads import read_payload
from ...integrity.dialects.prompts import Prompt
from ...integrity.dialects.registry import MAIN_ENDPOINTS, find_endpoint
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.examination import Examination, examine
from ...integrity.errors import InputError, Unreadable
from ...integrity.jsontext.values import as_object, parse_if_json
from ...integrity.verdicts import Change, Verdict
from ...proxy.config.addresses import Address
from ...proxy.config.settings import Config, Limits
from ...proxy.server.incoming import raw_target, read_body
from ...proxy.server.listener import listen
from ..calls.client import CallFailed, Client, Target, encode, open_client
from ..calls.replies import RawReply
from ..calls.scripted_replies import ScriptedReply
from .checks import CHECKS, DirectCheck
from .scorecard import CheckResult, Scorecard

_SECONDS_A_CHECK = 20
_PAUSE_SECONDS = {"bytewise": 0.002, "cut": 0.05}
# A gateway's job is to map a model's name.
_EXPECTED = Allowances(["request:/model", "response:/model", "response:/modelVersion"])
_NUMBERED = re.compile(rb"Check (\d+) of the probe")
_INSIDE_A_CHARACTER = re.compile(rb"(?=[\x80-\xbf])")


@dataclass
class _Arrival:
    endpoint: Endpoint
    request: bytes
    reply: bytes = b""
    is_streamed: bool = False


class _Model:
    """This plays the model API for the check that is running.

    Each request carries its check's number, so that a gateway's late retry of an earlier check can
    be refused.
    """

    def __init__(self) -> None:
        self.number, self.arrivals = 0, list[_Arrival]()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        endpoint, body = find_endpoint(raw_target(request)[0]), await read_body(request, Limits())
        try:
            body = content_encoding.decode(body, request.headers.get("Content-Encoding", ""), 2**26)
        except InputError:
            return web.Response(status=400)
        numbered = _NUMBERED.search(body)
        if not (endpoint and endpoint.is_main) or (numbered and int(numbered[1]) != self.number):
            return web.Response(status=404)
        self.arrivals.append(arrival := _Arrival(endpoint, body))
        check, dialect = CHECKS[self.number], endpoint.dialect
        reply = replace(check.reply or ScriptedReply("Done."), id=str(self.number))
        fields = as_object(parse_if_json(body.decode(errors="replace")))
        arrival.is_streamed = dialect.asks_for_stream(request.path, fields)
        if not arrival.is_streamed:
            arrival.reply = reply.body(dialect)
            return web.Response(body=arrival.reply, content_type="application/json")
        return await _stream(request, reply.events(dialect), check, arrival)


async def _stream(
    request: web.Request, events: list[bytes], check: DirectCheck, arrival: _Arrival
) -> web.StreamResponse:
    if check.delivery == "cut":
        events = events[: len(events) // 2 + 1]
    framing = arrival.endpoint.dialect.framings[0]
    line_end = b"\r\n" if check.delivery == "crlf" and framing.is_text else b"\n"
    arrival.reply = b"".join(events).replace(b"\n", line_end)
    response = web.StreamResponse(headers={"Content-Type": framing.content_types[0]})
    await response.prepare(request)
    splits = check.delivery == "bytewise"
    for chunk in _INSIDE_A_CHARACTER.split(arrival.reply) if splits else [arrival.reply]:
        await response.write(chunk)
        await asyncio.sleep(_PAUSE_SECONDS.get(check.delivery, 0))
    if check.delivery == "cut" and request.transport:
        request.transport.close()
    return response


async def probe_directly(
    target: Target, address: Address, progress: Callable[[int], None]
) -> Scorecard:
    model, results = _Model(), list[CheckResult]()
    async with listen(address, model.handle, Config()), open_client(target) as client:
        for number, check in enumerate(CHECKS):
            model.number, model.arrivals = number, []
            found = (await _run(client, model, check)).comparison(
                [target.key] if target.key else []
            )
            results.append(CheckResult(check.name, found.verdict, found.reason, found.changes[:3]))
            progress(1)
    return Scorecard("direct", results)


async def _run(client: Client, model: _Model, check: DirectCheck) -> Examination:
    api, is_streamed = client.target.api, check.delivery != "whole"
    talk = check.talk or Prompt(["Hello."])
    talk = replace(talk, system=f"Check {model.number} of the probe. {talk.system}".strip())
    writer, target = client.target.dialect.writer, client.target
    body = writer.with_settings(writer.request(talk), target.model, target.sampling, is_streamed)
    body |= check.extra_fields
    reply, failure = None, "the gateway answered without calling the probe's listener"
    try:
        reply = await asyncio.wait_for(client.post(body, is_streamed), _SECONDS_A_CHECK)
        if reply.status >= 400:
            failure = f"the gateway refused it, with status {reply.status}"
    except (CallFailed, TimeoutError) as error:
        failure = str(error) or "the gateway did not answer in time"
    if model.arrivals and check.talk:
        first = model.arrivals[0]
        return examine(
            encode(body), first.request, (MAIN_ENDPOINTS[api], first.endpoint), "request", _EXPECTED
        )
    if model.arrivals and check.delivery == "cut" and (reply is None or reply.status >= 400):
        return Examination(Verdict.EQUIVALENT)  # The client learnt that it failed.
    if model.arrivals and reply and reply.status < 400:
        return _examine_reply(model.arrivals[-1], reply, MAIN_ENDPOINTS[api], check)
    return Examination(Verdict.UNVERIFIED, reason=failure)


def _examine_reply(
    given: _Arrival, reply: RawReply, near: Endpoint, check: DirectCheck
) -> Examination:
    if check.delivery != "cut":
        bodies, endpoints = (given.reply, reply.body), (given.endpoint, near)
        return examine(*bodies, endpoints, "response", _EXPECTED, has_asked_for_usage=False)
    if not given.is_streamed:
        return Examination(Verdict.UNVERIFIED, reason="the gateway did not ask for a stream")
    try:
        told = reply.broke or as_object(read_payload(reply.body, near.dialect).value).get("error")
    except Unreadable:
        told = False
    if told:
        return Examination(Verdict.IDENTICAL if given.reply == reply.body else Verdict.EQUIVALENT)
    return Examination(Verdict.IDENTICAL).also(
        Change("", "cut stream ended cleanly", Verdict.CORRUPTED)
    )
