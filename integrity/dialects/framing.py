"""Server-sent events, by the WHATWG rules (HTML Standard, "Interpreting an event stream")."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Only these end a line. `str.splitlines` would also split at U+2028, inside a JSON string.
_LINE_END = re.compile(r"\r\n?")
_STARTS_AS_STREAM = re.compile(rb"(\xef\xbb\xbf)?\s*((data|event|id|retry)[:\r\n]|:)")


class Event(NamedTuple):
    name: str
    data: str


def is_event_stream(body: bytes) -> bool:
    return _STARTS_AS_STREAM.match(body) is not None


def parse_events(stream: bytes) -> Iterator[Event]:
    """An event that no blank line follows is dropped, as a client would drop it."""
    *lines, _unfinished = _LINE_END.sub("\n", stream.decode("utf-8-sig", "replace")).split("\n")
    name, data = "", list[str]()
    for line in lines:
        field, _, value = line.partition(":")
        if not line:
            if data:
                yield Event(name or "message", "\n".join(data))
            name, data = "", []
        elif field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.removeprefix(" ")
