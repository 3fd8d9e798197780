"""What hopdiff needs to know about one API."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from ..jsontext.values import Json
from .assembly import Assembly
from .framing import Event
from .shape import Shape

Api = Literal["openai-chat", "openai-responses", "anthropic-messages", "gemini"]
Direction = Literal["request", "response"]


@dataclass(frozen=True, eq=False)
class Dialect:
    name: Api
    request: Shape
    reply: Shape

    generate_path: str
    """A regular expression for the end of the path that asks a model for a reply."""

    other_paths: Mapping[str, Shape]
    """The same for each other endpoint that carries prompt text, with its request's shape."""

    assemble: Callable[[Iterable[Event]], Assembly]
    """Turns a stream into the reply that the API would have given without streaming."""

    error_body: Callable[[int, str, str], Json]
    """From a status, a short code and a message."""

    refusal_status: int = 400
    """The status that none of this API's clients retries."""
