"""A flow passes through these states, in this order."""

from enum import Enum, auto


class State(Enum):
    REQUEST = auto()
    AWAITING_REPLY = auto()
    REPLY = auto()
    ENDED = auto()
    FINISHED = auto()


class OutOfOrder(RuntimeError):
    """A driver called a step that cannot come now, which is a bug in that driver."""
