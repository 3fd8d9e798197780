"""Get the JSON out of what a model wrote, or of a file that was saved from it."""

import json
import re
from collections.abc import Iterator

from ..errors import Unreadable
from ..jsontext.values import Json, not_json

_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL)
# Prose and code seldom look like this. An empty list counts if it has a line of its own.
_OPENS_JSON = re.compile(
    r'\{\s*+(?:"|\Z)|\[\s*+(?:\{|\Z)|^[ \t]*+(?=\[\s*+\][ \t\r]*$)', re.MULTILINE
)
_decode = json.JSONDecoder(strict=False).raw_decode


def without_thinking(answer: str) -> str:
    return _THINKING.sub("", answer.removeprefix("\ufeff"))


def json_values(answer: str) -> Iterator[Json]:
    """Yield each top-level value, be it bare, fenced, between sentences or on a line of its own.

    Raises `Unreadable` at one that is broken or cut short. Its inner objects may well be whole,
    and would pass for the answer.
    """
    text, cursor = without_thinking(answer), 0
    while opening := _OPENS_JSON.search(text, cursor):
        try:
            value, cursor = _decode(text, opening.start() if opening[0].strip() else opening.end())
        except json.JSONDecodeError as error:
            raise not_json(error) from None
        except (RecursionError, ValueError):
            raise Unreadable("JSON that is nested too deeply, or has too long a number") from None
        yield value
