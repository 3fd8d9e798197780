"""A side is one of the two payloads that are compared."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ...dialects.assembly import Flaw
from ...dialects.dialect import Direction, Place
from ...dialects.endpoint import Endpoint
from ...dialects.transcript import Transcript
from ...jsontext.node import Node
from ...jsontext.values import Json


@dataclass(frozen=True)
class Side:
    body: Json
    endpoint: Endpoint
    direction: Direction

    @cached_property
    def transcript(self) -> Transcript:
        return self.endpoint.transcript(self.body, self.direction)

    @property
    def flaws(self) -> Iterable[Flaw]:
        return self.endpoint.dialect.flaws_in(Node(self.body), self.transcript)

    @property
    def is_reply(self) -> bool:
        return self.direction == "response"

    @property
    def is_conversation(self) -> bool:
        """A request for embeddings is not, and nor is the reply to a count of tokens."""
        endpoint = self.endpoint
        return endpoint.is_main if self.is_reply else endpoint.request is endpoint.dialect.request

    def has_place_for(self, place: Place) -> bool:
        return place in self.endpoint.dialect.places

    def holds(self, text: str) -> bool:
        """Say whether any string of the body contains the text.

        A gateway may put what the other API has no field for into an id, a file name or a field of
        its own, so the whole body is searched.
        """
        return text in self.all_text

    @cached_property
    def all_text(self) -> str:
        return "\0".join(string.text for string in Node(self.body).strings())
