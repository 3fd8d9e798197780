"""Tell an HTTP/1.0 client that its reply was cut."""

import socket
import struct


def reset_on_close(connection: socket.socket) -> None:
    """In HTTP/1.0 a close is how a whole reply ends, so only a reset can tell the two apart."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
