"""Call the next hop, with every default that would change a request or a reply switched off."""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import AsyncIterable, Callable
from functools import cache

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from ...integrity.errors import InputError
from ..config.proxies import proxy_choice
from ..config.settings import Limits, OutboundSettings
from ..exchange import Ending
from ..http.headers import Headers
from ..http.refusals import Refusal, timed_out
from ..http.sockets import keep_watch

Body = bytes | AsyncIterable[bytes]

_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)
_ONLY_WHEN_STRICT = range(80, 95)
"""Both are OpenSSL's `X509_V_ERR` codes."""


class _Payload(aiohttp.BytesPayload):
    """It says when it has gone, so that other work can be done while the upstream is busy."""

    def __init__(self, body: bytes, on_sent: Callable[[], None]) -> None:
        super().__init__(body)
        self._on_sent = on_sent

    async def write_with_length(
        self, writer: AbstractStreamWriter, content_length: int | None
    ) -> None:
        await super().write_with_length(writer, content_length)
        self._on_sent()


class Upstream:
    """Make it inside the running event loop."""

    def __init__(self, outbound: OutboundSettings, limits: Limits) -> None:
        def open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
            keep_watch(connection := socket.socket(*address[:3]), limits.stall_seconds)
            return connection

        self._proxy_to = cache(proxy_choice(outbound))
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=verifying(outbound), socket_factory=open_socket
            ),
            timeout=aiohttp.ClientTimeout(
                total=None,
                # Unlike `sock_connect`, this covers a proxy's CONNECT, and TLS inside that.
                connect=limits.connect_seconds,
                sock_read=limits.upstream_silence_seconds,
            ),
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_line_size=limits.header_bytes,
            max_field_size=limits.header_bytes,
        )

    async def send(
        self,
        method: str,
        url: URL,
        headers: Headers,
        body: Body,
        on_sent: Callable[[], None] | None = None,
    ) -> aiohttp.ClientResponse:
        """Return when the reply's headers have come. Raises `Refusal` if they do not."""
        # A middleware has a cost, and aiohttp never repeats a POST.
        middlewares = () if method == "POST" else (_fail_without_retrying,)
        try:
            return await self._session.request(
                method,
                url,
                headers=headers,
                data=_Payload(body, on_sent)
                if on_sent and body and isinstance(body, bytes)
                else body or None,
                allow_redirects=False,
                # aiohttp's `trust_env` would also add logins from ~/.netrc.
                proxy=self._proxy_to(url.origin()),
                middlewares=middlewares,
            )
        except (InputError, aiohttp.ClientError, OSError) as error:
            raise _refusal_for(error, url) from None

    async def close(self) -> None:
        await self._session.close()


class UpstreamReply:
    """A reply's chunks. Where reading would raise, they end, and `ending` says why."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.response = response
        self.ending = Ending.COMPLETE
        self._held: bytes | None = None

    async def wait_for_data(self) -> bytes:
        """Return the next chunk, which is still to be read."""
        self._held = await self.next_chunk()
        return self._held

    async def has_stalled(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                await self.wait_for_data()
        except TimeoutError:
            return True
        return False

    async def next_chunk(self) -> bytes:
        if self._held is not None:
            chunk, self._held = self._held, None
            return chunk
        try:
            return await self.response.content.readany()
        except TimeoutError:
            self.ending = Ending.UPSTREAM_SILENT
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            self.ending = Ending.UPSTREAM_BROKE
        return b""

    def whole_body(self) -> bytes | None:
        """Return it only if it has all come already."""
        content = self.response.content
        if not content.is_eof() or self.ending is not Ending.COMPLETE:
            return None
        return (self._held or b"") + content.read_nowait()


def verifying(outbound: OutboundSettings) -> ssl.SSLContext | bool:
    if outbound.ca_file is None:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(outbound.ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"outbound: ca_file: {outbound.ca_file}: {cause}") from None
    return context


async def _fail_without_retrying(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a GET, PUT or DELETE after one of its own errors, but not after ours."""
    try:
        return await handler(request)
    except (aiohttp.ClientError, OSError) as error:
        raise _refusal_for(error, request.url) from None


def _refusal_for(error: Exception, url: URL) -> Refusal:
    if isinstance(error, TimeoutError) or getattr(error, "errno", None) == errno.ETIMEDOUT:
        return timed_out(url.origin())
    return Refusal("upstream-unreachable", f"no answer from {url.origin()}: {_cause(error)}", 502)


def _cause(error: Exception) -> str:
    """Give the cause in our own words, because aiohttp's repeat the URL, which may hold a key."""
    match error:
        case InputError():
            return str(error)
        case aiohttp.ClientConnectorCertificateError(
            certificate_error=ssl.SSLCertVerificationError(verify_code=code, verify_message=why)
        ):
            return f"its certificate is not trusted ({why}){_advice_on_certificate(code)}"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed; should the URL start with http://?"
        case aiohttp.ClientHttpProxyError():
            return f"the outbound proxy answered {error.status}"
        case aiohttp.ClientProxyConnectionError():
            return "the outbound proxy cannot be reached"
        case aiohttp.ClientConnectorDNSError():
            return "its name cannot be resolved"
        case aiohttp.ClientResponseError():
            return "what it sent is not valid HTTP"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
        case _:
            return "it closed the connection"


def _advice_on_certificate(code: int) -> str:
    if code in _ONLY_WHEN_STRICT:
        return (
            "; Python 3.13 and later check certificates strictly, those in outbound.ca_file too."
            " Have it issued again without that fault, or run hopdiff on Python 3.12"
        )
    return "; for a private CA, set outbound.ca_file" if code in _UNKNOWN_AUTHORITY else ""
