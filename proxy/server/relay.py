"""Move the bytes of one exchange between aiohttp's server and its client, as the flow directs."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable

import aiohttp
from aiohttp import web
from yarl import URL

from ...integrity.verdicts import Direction
from ..config.settings import Limits
from ..exchange import Ending
from ..http.headers import Headers, signs_the_address
from ..http.refusals import Answer, Refusal, as_refusal, too_large
from ..http.sockets import reset_on_close
from ..pipeline.flow import Flow
from ..pipeline.request_check import QUICK_BYTES
from ..threads import off_loop_if_large
from .holding import STALL_SECONDS, Referee, relay_held
from .upstream import Body, UpstreamReply

_UNWANTED = web.ResponseKey("unwanted", list)

_UNWRITABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
"""aiohttp refuses control characters, and drops the surrogates that stand for non-UTF-8 bytes."""

_BLANKS_SECONDS = 20
"""After this long, the blanks that keep a connection open go out, and so does the status."""

STOPPED = web.RequestKey("stopped", bool)
"""A listener sets this on a request before it cancels that request's handler to shut down."""


def raw_target(request: web.BaseRequest) -> tuple[str, str]:
    """Return the path and query as they were spelled. The host of an absolute URL is ignored."""
    target = request.raw_path if request.raw_path.startswith("/") else request.rel_url.raw_path_qs
    path, _, query = target.partition("#")[0].partition("?")
    return path, query


async def body_to_send(request: web.BaseRequest, flow: Flow, url: URL, limits: Limits) -> Body:
    """Take the request through its flow, on its way to `url`. Raises `Refusal`."""
    path, query = raw_target(request)
    # A signature holds only if the next hop sees the host and the path that the client sent.
    if signs_the_address(request.headers, query):
        signed_for = request.headers.get("Host"), path
        if signed_for != (url.host_port_subcomponent, url.raw_path):
            raise Refusal(
                "signed-host",
                "this request is signed with AWS SigV4 for hopdiff's own address, so the upstream"
                " would reject it; use a bearer key (AWS_BEARER_TOKEN_BEDROCK; botocore also needs"
                " server.tls_cert), or keep SigV4 and use `hopdiff intercept`",
            )
    flow.admit()
    if request.body_exists and not flow.needs_whole_body:
        return _upload(request, flow, limits)
    body = await read_body(request, limits, flow.endpoint is None)
    return await flow.request_body_on(off_loop_if_large, body)


async def read_body(request: web.BaseRequest, limits: Limits, is_an_upload: bool = False) -> bytes:
    chunks, size = [], 0
    if (request.content_length or 0) <= limits.body_bytes:
        patience = None if request.content.is_eof() else limits.request_seconds
        try:
            async with asyncio.timeout(patience):
                while size <= limits.body_bytes and (chunk := await request.content.readany()):
                    chunks.append(chunk)
                    size += len(chunk)
        except TimeoutError:
            message = "the body did not arrive in time (limits.request_seconds)"
            raise Refusal("too-slow", message, 408) from None
        except web.RequestPayloadError:
            raise Refusal("unreadable", "the body's HTTP framing is broken", 400) from None
        if size <= limits.body_bytes:
            return b"".join(chunks)
    raise too_large(f"it has more than {limits.body_bytes:,} bytes", is_an_upload)


async def _upload(request: web.BaseRequest, flow: Flow, limits: Limits) -> AsyncIterator[bytes]:
    """An upload may be of any size, but it may not stall."""
    while True:
        async with asyncio.timeout(limits.request_seconds):
            chunk = await request.content.readany()
        if not chunk:
            return
        yield flow.upload_data(chunk)


async def answer(
    request: web.BaseRequest, flow: Flow, forwarding: Awaitable[web.StreamResponse]
) -> web.StreamResponse:
    """Await `forwarding`, and see to it that the flow has ended whatever becomes of that."""
    try:
        return await forwarding
    except (asyncio.CancelledError, ConnectionError):
        if flow.reply_end(Ending.SHUTDOWN if request.get(STOPPED) else Ending.CLIENT_LEFT):
            _break_connection(request)
        raise
    except Exception as error:
        if flow.has_reply:  # It is too late for a status of our own.
            _break_connection(request)
        return as_response(flow.refuse(as_refusal(error)))


def as_response(answer: Answer) -> web.Response:
    return web.Response(status=answer.status, headers=answer.headers, body=answer.body)


async def relay(
    request: web.BaseRequest, flow: Flow, reply: UpstreamReply, referee: Referee | None = None
) -> web.StreamResponse:
    """With a `referee`, a reply's calls and its ending wait for it, as does all of a whole one."""
    upstream = reply.response
    flow.must_hold = referee is not None
    headers = flow.reply_headers(upstream.status, upstream.headers)
    make_writable(flow, "response", headers)
    may_be_whole = "Content-Length" in headers or flow.holds_the_whole_reply
    has_length = upstream.content_length and may_be_whole and not flow.holding
    if (body := reply.whole_body() if has_length else None) is not None:
        opening = flow.reply_data(body) + await flow.reply_rest_on(off_loop_if_large)
    else:
        opening = await _while_held(flow, reply) if flow.holds_the_whole_reply else b""
    if referee and flow.holding:
        if not flow.has_ended:
            headers.popall("Content-Length", None)  # An error may yet take the place of the rest.
        elif refusal := await referee.ruling():
            if not flow.has_lost_its_upstream:
                return as_response(flow.withhold(refusal))
            opening = b""
    if error := flow.answer_instead():
        return as_response(error)
    # A reason phrase means nothing (RFC 9112, section 4), so the usual one can stand in for it.
    reason = None if _UNWRITABLE.search(upstream.reason or "") else upstream.reason
    kind = web.StreamResponse if body is None else web.Response
    response = kind(status=upstream.status, reason=reason, headers=headers)
    response[_UNWANTED] = [name for name in ("Server", "Content-Type") if name not in headers]
    if body is not None and isinstance(response, web.Response):
        response.body = opening  # It goes out in one write with its headers.
        await _write_whole(request, response, flow)
        return response
    if request.version < aiohttp.HttpVersion11 and "Content-Length" not in headers:
        response.force_close()  # Nothing else can end such a reply, whatever the client asked for.
    try:
        await response.prepare(request)
        await response.write(opening)
        if referee and flow.holding and not flow.has_ended:
            must_break = await relay_held(response, flow, reply, referee)
        else:
            must_break = await _relay_rest(response, flow, reply)
    except ConnectionError:
        must_break = flow.reply_end(Ending.CLIENT_LEFT)
    if must_break:
        _break_connection(request)
    return response


async def _write_whole(request: web.BaseRequest, response: web.Response, flow: Flow) -> None:
    """A short reply is read once it has gone, which is still before its client can come back."""
    if flow.restoring and flow.size_to_finish > QUICK_BYTES:
        await flow.reply_end_on(off_loop_if_large, Ending.COMPLETE)
    await response.prepare(request)
    await response.write_eof()
    flow.reply_end(Ending.COMPLETE)


async def _relay_rest(response: web.StreamResponse, flow: Flow, reply: UpstreamReply) -> bool:
    """Say whether to break the connection."""
    last = b""
    while not flow.has_ended and (chunk := await reply.next_chunk()):
        last = flow.reply_data(chunk)
        if flow.restoring and reply.response.content.at_eof():
            break
        await response.write(last)
        last = b""
        if flow.is_holding_back and await reply.has_stalled(STALL_SECONDS):
            await response.write(flow.reply_stalled())
    last += await flow.reply_rest_on(off_loop_if_large)
    must_break = await flow.reply_end_on(off_loop_if_large, reply.ending)
    await response.write(last)
    return must_break


def make_writable(flow: Flow, direction: Direction, headers: Headers) -> None:
    """Put U+FFFD for each byte that aiohttp reads in a value but cannot write, and report that."""
    if "".join(headers.values()).isprintable():
        return
    given = list(headers.items())
    if names := {name.lower(): None for name, value in given if _UNWRITABLE.search(value)}:
        headers.clear()
        headers.extend((name, _UNWRITABLE.sub("\ufffd", value)) for name, value in given)
        flow.headers_altered(direction, list(names))


async def _while_held(flow: Flow, reply: UpstreamReply) -> bytes:
    """Read on until something must be sent, or the reply has ended."""
    held, clock = b"", asyncio.get_running_loop().time
    deadline = clock() + _BLANKS_SECONDS
    while not flow.has_ended and (chunk := await reply.next_chunk()):
        held += flow.reply_data(chunk)
        must_go = held and (held.strip() or clock() > deadline)
        if not flow.has_ended and (must_go or not flow.holds_the_whole_reply):
            return held
    held += await flow.reply_rest_on(off_loop_if_large)
    await flow.reply_end_on(off_loop_if_large, reply.ending)
    return held


async def remove_added_headers(request: web.Request, response: web.StreamResponse) -> None:
    """aiohttp fills these in when the upstream sent none."""
    for name in response.get(_UNWANTED, ()):
        response.headers.popall(name, None)


def _break_connection(request: web.BaseRequest) -> None:
    """Closing flushes what was written, and leaves out the last chunk that means "complete"."""
    if transport := request.transport:
        if request.version < aiohttp.HttpVersion11:
            reset_on_close(transport.get_extra_info("socket"))
        transport.close()
