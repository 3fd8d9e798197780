"""An endpoint is a path whose requests carry prompt text. It knows how its bodies are read."""

from dataclasses import dataclass

from ..jsontext.node import Node
from ..jsontext.packed import packed, unpacked
from ..jsontext.pieces import Run, with_value
from ..jsontext.pointers import Path
from ..jsontext.values import Json, parse_quickly
from .dialect import Dialect, Direction, SidePath
from .payloads import read_payload
from .reading import read_by_shape
from .shape import OPAQUE, Shape, extend
from .transcript import Transcript


@dataclass(frozen=True, eq=False)
class Endpoint:
    dialect: Dialect
    request: Shape
    reply: Shape

    is_main: bool
    """The main path takes a conversation, and answers with the API's usual reply."""

    has_ending: bool
    """This is true if its reply says when it is complete, so that a cut can be seen."""

    is_restored: bool = True
    """This is false where a reply has no text of the conversation, as with embeddings."""

    packed_at: Path = ()

    @classmethod
    def main(cls, dialect: Dialect) -> "Endpoint":
        return cls(dialect, dialect.request, dialect.reply, is_main=True, has_ending=True)

    @classmethod
    def beside(cls, dialect: Dialect, path: SidePath) -> "Endpoint":
        reply = extend(dialect.reply, **dict.fromkeys(dialect.side_results, OPAQUE))
        is_restored = path.has_ending or path.holds_history
        return cls(
            dialect, path.request, reply, False, path.has_ending, is_restored, path.packed_at
        )

    def unpacked(self, request: bytes) -> bytes:
        """Return a request as rules and verdicts read it. Raises `Unreadable`."""
        return unpacked(request, self.packed_at) if self.packed_at else request

    def packed(self, request: bytes) -> bytes:
        return packed(request, self.packed_at) if self.packed_at else request

    def shape(self, direction: Direction) -> Shape:
        return self.request if direction == "request" else self.reply

    def transcript(self, value: Json, direction: Direction) -> Transcript:
        if direction == "response":
            return self.dialect.read_reply(Node(value))
        if self.request is self.dialect.request:
            return self.dialect.read_request(Node(value))
        return read_by_shape(Node(value), self.request)

    def read_piece(self, body: bytes, run: Run, index: int) -> Transcript:
        """Read one piece of a request, as if it were the only one. Its numbers are not exact."""
        piece = parse_quickly(run.piece(body, index))
        return self.transcript(
            with_value({}, run.path, [piece] if run.is_list else piece), "request"
        )

    def read(self, body: bytes, direction: Direction) -> Transcript:
        """Raises `Unreadable`."""
        return self.transcript(read_payload(body, self.dialect).value, direction)
