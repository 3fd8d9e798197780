"""What only a socket's options can do: notice a peer that has gone, and show a cut as a reset."""

import math
import socket
import struct
import sys

_PROBE_AFTER_SECONDS, _PROBE_EVERY_SECONDS = 60, 15
"""Routers and load balancers forget a connection that is idle for a few minutes."""

_PERSIST_TIMEOUT = 0x40
"""It is in macOS's netinet/tcp.h, and Python has no name for it."""


def keep_watch(connection: socket.socket, stall_seconds: float) -> None:
    """Have the kernel end the connection, with `ETIMEDOUT`, if its peer goes or stops reading.

    Only the kernel can tell: a body that lies in its buffer looks to us as if it had been sent.
    """
    options = {socket.TCP_KEEPINTVL: _PROBE_EVERY_SECONDS}
    if sys.platform == "darwin":
        options[socket.TCP_KEEPALIVE] = _PROBE_AFTER_SECONDS
        options[_PERSIST_TIMEOUT] = math.ceil(stall_seconds)
    else:
        options[socket.TCP_KEEPIDLE] = _PROBE_AFTER_SECONDS
    if sys.platform == "linux":
        options[socket.TCP_USER_TIMEOUT] = min(math.ceil(stall_seconds * 1000), 2**31 - 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in options.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


def reset_on_close(connection: socket.socket) -> None:
    """In HTTP/1.0 a close is how a whole reply ends, so only a reset can tell the two apart."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
