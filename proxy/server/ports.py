"""Take a port, and pass it on to the process that replaces this one.

No port is ever shared, so a second proxy that is started by mistake gets no traffic. One that is
stopping offers its listening sockets instead, and a connection that waits on those is never lost.
The offer is a Unix socket in Linux's abstract namespace, which has the same scope as the port.
"""

import asyncio
import errno
import os
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress

from ...integrity.errors import InputError
from ..config.settings import Address

BACKLOG = 2048

MayWait = Callable[[Address], bool]
"""It is asked each time that the port is found to be in use."""

_RETRY_SECONDS = 0.01
_ANSWER_SECONDS = 5
_MOST_SOCKETS = 16
_NOT_HERE = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


async def take_port(address: Address, may_wait: MayWait | None = None) -> list[socket.socket]:
    """Return a listening socket for each address of the host. Raises `InputError`."""
    while True:
        try:
            return await asyncio.to_thread(_bind, address)
        except OSError as error:
            if not (error.errno == errno.EADDRINUSE and may_wait and may_wait(address)):
                raise cannot_listen(address, error) from None
        if sockets := await asyncio.to_thread(_ask_for, address):
            return sockets
        await asyncio.sleep(_RETRY_SECONDS)


async def offer_port(address: Address, sockets: list[socket.socket]) -> bool:
    """Wait until a process of the same user has the sockets. Return False if none can ask."""
    if sys.platform != "linux":
        return False
    name = _offer_of(address._replace(port=sockets[0].getsockname()[1]))
    with suppress(OSError), socket.socket(socket.AF_UNIX) as door:
        door.bind(name)
        door.listen()
        door.setblocking(False)
        while True:
            taker, _ = await asyncio.get_running_loop().sock_accept(door)
            with taker, suppress(ConnectionError):
                if _is_our_user(taker):
                    socket.send_fds(taker, [b"."], [one.fileno() for one in sockets])
                    return True
    return False


def cannot_listen(address: Address, error: OSError) -> InputError:
    if error.errno == errno.EADDRINUSE:
        fix = "stop what has it, such as another hopdiff, or choose another"
        return InputError(f"cannot listen on {address}: the port is already in use; {fix}")
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address here"
    return InputError(f"cannot listen on {address}: {cause.lower()}")


def _bind(address: Address) -> list[socket.socket]:
    found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    sockets, errors = [], []
    with ExitStack() as bound:
        for family, *_, place in dict.fromkeys(found):
            try:
                listening = socket.create_server(place, family=family, backlog=BACKLOG)
                sockets.append(bound.enter_context(listening))
            except OSError as error:
                # `localhost` may name ::1 on a machine that has no IPv6.
                if error.errno not in _NOT_HERE:
                    raise
                errors.append(error)
        if not sockets:
            raise errors[0]
        bound.pop_all()
    return sockets


def _ask_for(address: Address) -> list[socket.socket]:
    if sys.platform == "linux":
        with suppress(OSError), socket.socket(socket.AF_UNIX) as door:
            door.settimeout(_ANSWER_SECONDS)
            door.connect(_offer_of(address))
            if _is_our_user(door):
                given = socket.recv_fds(door, 1, _MOST_SOCKETS)[1]
                return [socket.socket(fileno=descriptor) for descriptor in given]
    return []


def _offer_of(address: Address) -> str:
    return f"\0hopdiff offers {address}"


def _is_our_user(connection: socket.socket) -> bool:
    """An abstract socket has no permissions, and whoever holds the port reads the clients' keys."""
    peer = struct.Struct("iII")
    _, user, _ = peer.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, peer.size)
    )
    return bool(user == os.geteuid())
