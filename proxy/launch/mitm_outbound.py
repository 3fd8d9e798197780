"""Make the mitmproxy of `intercept` connect to upstreams as `serve` does.

mitmproxy has one outbound proxy for all hosts and no time limit for connecting. It gives a 502 for
every failure, and takes HTTP/1's interim replies for final ones. No option or hook changes those,
so this module, and no other, extends its HTTP layer.
"""

import asyncio
import re
import time
from base64 import b64encode

from mitmproxy import ctx, http
from mitmproxy.connection import Client, Connection, ConnectionState
from mitmproxy.net import server_spec
from mitmproxy.proxy import events
from mitmproxy.proxy.layer import CommandGenerator, Layer, NextLayer
from mitmproxy.proxy.layers.http import (  # type: ignore[attr-defined]
    Http1Client,
    Http2Client,
    HttpLayer,
    HTTPMode,
    RegisterHttpConnection,
    RequestHeaders,
    ResponseData,
    ResponseEndOfMessage,
    ResponseHeaders,
    ResponseProtocolError,
)
from mitmproxy.proxy.server import ConnectionHandler
from mitmproxy.proxy.server_hooks import ServerConnectionHookData
from yarl import URL

from ..addon import ANSWER, TIMED_OUT
from ..config.proxies import ProxyChoice, proxy_choice
from ..config.settings import Config
from ..http.sockets import keep_watch

_INTERIM = re.compile(rb"HTTP/1\.\d 1(?!01)\d\d")
_ANY_HOST = "*"


class Outbound:
    """An addon. Raises `InputError` for a proxy that hopdiff cannot use."""

    def __init__(self, config: Config) -> None:
        self._limits, self._proxy_to = config.limits, proxy_choice(config.outbound)
        self._innermost: dict[str, _OutboundLayer] = {}
        for scheme in ("https", "http"):
            self._proxy_to(URL.build(scheme=scheme, host=_ANY_HOST))

    def client_connected(self, client: Client) -> None:
        # mitmproxy hangs up after ten quiet minutes, and 11 has no option for that.
        _handler_of(client).timeout_watchdog.timeout += int(self._limits.upstream_silence_seconds)

    def client_disconnected(self, client: Client) -> None:
        self._innermost.pop(client.id, None)

    def next_layer(self, choice: NextLayer) -> None:
        if isinstance(usual := choice.layer, HttpLayer):
            choice.context.layers.remove(usual)
            choice.layer = _OutboundLayer(usual, self._proxy_to)
            self._innermost[choice.context.client.id] = choice.layer

    def http_connect_upstream(self, mitm: http.HTTPFlow) -> None:
        _log_in(mitm.request, self._proxy_to(_destination(mitm.request)))

    def server_connect(self, data: ServerConnectionHookData) -> None:
        # The task that calls this hook lasts as long as the connection does.
        if (layer := self._innermost.get(data.client.id)) and (life := asyncio.current_task()):
            timer = asyncio.create_task(self._time_out(layer, data.server))
            life.add_done_callback(lambda _: timer.cancel())

    def server_connected(self, data: ServerConnectionHookData) -> None:
        writer = _handler_of(data.client).transports[data.server].writer
        assert isinstance(writer, asyncio.StreamWriter)
        keep_watch(writer.get_extra_info("socket"), self._limits.stall_seconds)

    async def _time_out(self, layer: "_OutboundLayer", wire: Connection) -> None:
        limits, watchdog = self._limits, layer.handler.timeout_watchdog
        while True:
            if layer.is_opening(wire):
                # It has no start while it waits for its turn among the connections to one host.
                since, patience = wire.timestamp_start or time.time(), limits.connect_seconds
            elif layer.is_held_up(wire):
                since, patience = watchdog.last_activity, limits.stall_seconds
            else:
                since, patience = watchdog.last_activity, limits.upstream_silence_seconds
            if (left := since + patience - time.time()) <= 0:
                break
            await asyncio.sleep(min(left, limits.stall_seconds))
        layer.note_timeout()
        layer.handler.close_connection(wire)


class _OutboundLayer(HttpLayer):
    """A client's connection has one, and a second for what is decrypted inside its tunnel."""

    def __init__(self, usual: HttpLayer, proxy_to: ProxyChoice) -> None:
        super().__init__(usual.context, usual.mode)
        self.handler, self._proxy_to = _handler_of(self.context.client), proxy_to

    def is_opening(self, wire: Connection) -> bool:
        """A connection is open once a proxy has answered CONNECT, and the TLS handshake is over."""
        server = self.connections[wire].context.server
        return server in self.waiting_for_establishment or server.state is ConnectionState.CLOSED

    def is_held_up(self, wire: Connection) -> bool:
        """HTTP/2's flow control keeps an unread body here, where the kernel cannot see it."""
        speaker = self._speaker_on(wire)
        return isinstance(speaker, Http2Client) and any(speaker.h2_conn.stream_buffers.values())

    def note_timeout(self) -> None:
        for stream in self.streams.values():
            stream.flow.metadata[TIMED_OUT] = True

    def event_to_child(self, child: Layer, event: events.Event) -> CommandGenerator[None]:
        sent = [event]
        match event:
            case RequestHeaders() if self.mode is not HTTPMode.transparent:
                self._choose_proxy(event.request)
            case events.ConnectionClosed() if self._has_stalled(event.connection):
                self.note_timeout()
            case ResponseProtocolError() if child is self.connections[self.context.client]:
                sent = self._own_answer(event.stream_id) or sent
        for each in sent:
            yield from super().event_to_child(child, each)

    def register_connection(self, command: RegisterHttpConnection) -> CommandGenerator[None]:
        if isinstance(speaker := self._speaker_on(command.connection), Http1Client):
            _pass_over_interim_replies(speaker)
        # mitmproxy would give this error to the client's retries too, and never connect again.
        command.connection.error = None
        yield from super().register_connection(command)

    def _speaker_on(self, connection: Connection) -> Layer:
        return self.connections[connection].context.layers[-1]

    def _choose_proxy(self, request: http.Request) -> None:
        proxy = self._proxy_to(_destination(request))
        self.mode = HTTPMode.upstream if proxy else HTTPMode.regular
        self.context.server.via = server_spec.parse(str(proxy.origin()), "http") if proxy else None
        _log_in(request, proxy)

    def _has_stalled(self, wire: Connection) -> bool:
        reader = (transport := self.handler.transports.get(wire)) and transport.reader
        error = reader.exception() if isinstance(reader, asyncio.StreamReader) else None
        return isinstance(error, TimeoutError)

    def _own_answer(self, stream_id: int) -> list[events.Event]:
        stream = self.streams.get(stream_id)
        if not (stream and (answer := stream.flow.metadata.get(ANSWER))):
            return []
        head, body = ResponseHeaders(stream_id, answer), ResponseData(stream_id, answer.content)
        return [head, body, ResponseEndOfMessage(stream_id)]


def _pass_over_interim_replies(speaker: Http1Client) -> None:
    """mitmproxy does so for HTTP/2. A 101 is final."""
    read_final = speaker.read_headers

    def read_headers(event: events.ConnectionEvent) -> CommandGenerator[None]:
        while _INTERIM.match(bytes(speaker.buf)) and speaker.buf.maybe_extract_lines():
            pass
        return read_final(event)

    speaker.state = speaker.read_headers = read_headers  # type: ignore[method-assign]


def _destination(request: http.Request) -> URL:
    scheme = "http" if request.scheme == "http" else "https"
    return URL.build(scheme=scheme, host=request.host or _ANY_HOST, port=request.port)


def _log_in(request: http.Request, proxy: URL | None) -> None:
    if proxy and proxy.user:
        login = b64encode(f"{proxy.user}:{proxy.password or ''}".encode())
        request.headers["Proxy-Authorization"] = b"Basic " + login


def _handler_of(client: Client) -> ConnectionHandler:
    server = ctx.master.addons.get("proxyserver")  # type: ignore[no-untyped-call]
    handler: ConnectionHandler = server.connections[client.id]
    return handler
