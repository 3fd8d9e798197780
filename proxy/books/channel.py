"""Carry batches of messages between the relay and its worker, over a pair of sockets.

A message is a pickled value, and the bodies that it refers to. Those are written from where they
lie, so that no body is copied while the interpreter is held. Only the two processes have the
sockets, so what is unpickled is hopdiff's own.
"""

import pickle
import socket
import struct
from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import Any

import msgspec

Message = Sequence[bytes]

BATCH_BYTES = 4 * 1024 * 1024
"""Whoever sends keeps a batch below this, unless it is one message."""

_HEAD = struct.Struct("!QQ")  # The bytes of a batch's list of sizes, and of all its parts.
_MOST_PARTS_IN_A_CALL = 1_024


def message(value: object, bodies: Sequence[bytes] = ()) -> Message:
    return [pickle.dumps(value, pickle.HIGHEST_PROTOCOL), *bodies]


class Channel:
    """One thread may send while another receives."""

    def __init__(self, end: socket.socket, on_silence: Callable[[int], None] | None = None) -> None:
        """`on_silence` is told each second for how many nothing has come, and may raise."""
        self._end, self._on_silence = end, on_silence
        if on_silence:  # With `settimeout`, a batch would take many calls to send.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 1, 0))
        self._buffer = memoryview(b"")

    def send(self, batch: Sequence[Message]) -> None:
        """It waits for the other end to read. Raises `OSError` if that has gone."""
        sizes = msgspec.msgpack.encode([list(map(len, parts)) for parts in batch])
        unsent = deque[bytes | memoryview](chain([sizes], *batch))
        unsent.appendleft(_HEAD.pack(len(sizes), sum(map(len, unsent))))
        while unsent:
            sent = self._end.sendmsg(islice(unsent, _MOST_PARTS_IN_A_CALL))
            while unsent and sent >= len(unsent[0]):
                sent -= len(unsent.popleft())
            if sent:
                unsent[0] = memoryview(unsent[0])[sent:]

    def receive(self) -> list[tuple[Any, list[bytes]]]:
        """Return each value with its bodies. Raises `EOFError` once no whole batch can come."""
        cursor, size = _HEAD.unpack(self._read(_HEAD.size))
        content, batch = self._read(size), []
        for sizes in msgspec.msgpack.decode(content[:cursor]):
            value, *bodies = [content[cursor : (cursor := cursor + one)] for one in sizes]
            batch.append((pickle.loads(value), list(map(bytes, bodies))))
        return batch

    def _read(self, size: int) -> memoryview:
        # Fresh pages cost more than the copy, so the buffer is kept, unless it is a huge one.
        buffer = self._buffer if size <= len(self._buffer) else memoryview(bytearray(size))
        self._buffer = buffer if len(buffer) <= BATCH_BYTES else self._buffer
        # Waits are counted, and not timed, since this process may have been suspended too.
        unread, silent_seconds = buffer[:size], 0
        while unread:
            try:
                if not (count := self._end.recv_into(unread, 0, socket.MSG_WAITALL)):
                    raise EOFError
                unread = unread[count:]
            except ConnectionResetError:
                raise EOFError from None
            except BlockingIOError:
                assert self._on_silence
                self._on_silence(silent_seconds := silent_seconds + 1)
        return buffer[:size]
