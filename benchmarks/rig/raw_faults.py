"""Play an upstream that fails at the level of its socket."""

import asyncio
import re
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

_WHOLE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
_STREAM_START = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"a\r\ndata: {}\n\n\r\n"
)

EXPECTED: dict[str, int | str] = {
    "reset": 502,
    "stall": 504,
    "half-close": 502,
    "reset in a stream": "cut",
    "stall in a stream": "cut",
    "half-close in a stream": "cut",
    "keep-alive closed while idle": 200,
    # The upstream may have acted on it, so only the client may decide to send it again.
    "keep-alive closed on reuse": 502,
}


async def _handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        for earlier in range(2):
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
            fault = re.findall(rb"X-Fault: ([^\r]+)", head)[0].decode()
            if earlier:
                break
            if fault.startswith("keep-alive"):
                writer.write(_WHOLE)
                if "idle" in fault:
                    break
                continue
            writer.write(_STREAM_START if "stream" in fault else b"")
            await asyncio.sleep(0.05)
            if fault.startswith("reset"):
                linger = struct.pack("ii", 1, 0)
                writer.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, linger
                )
                break
            if fault.startswith("half-close"):
                writer.write_eof()
            await reader.read()
    writer.close()


@asynccontextmanager
async def serve() -> AsyncIterator[str]:
    async with await asyncio.start_server(_handle, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def provoke(
    session: aiohttp.ClientSession, fault: str, url: str = ""
) -> tuple[str, int | str]:
    """Return the exchange's id, and its status or "cut"."""
    for _ in range(1 + fault.startswith("keep-alive")):
        await asyncio.sleep(0.1)
        reply = await session.post(
            f"{url}/v1/chat/completions", json={}, headers={"X-Fault": fault}
        )
        try:
            await reply.read()
        except aiohttp.ClientError:
            return reply.headers["X-Hopdiff-Exchange"], "cut"
    return reply.headers["X-Hopdiff-Exchange"], reply.status
