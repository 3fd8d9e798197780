"""Link each tool's result in a request to the call that it answers, and so to its origin."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from ..dialects.endpoint import Endpoint
from ..dialects.transcript import Document, Text, ToolCall, ToolResult
from ..jsontext.node import Node
from ..jsontext.pieces import Run
from ..jsontext.pointers import Path
from ..jsontext.values import parse_if_json
from ..printed.origins import (
    NO_ORIGIN,
    Origin,
    origin_of_arguments,
    origin_of_call,
    origin_of_file,
)

# Claude Code attaches a file as if it had called a tool, and tells of both in prose.
_TOLD_CALL = re.compile(r"^Called the (\w+) tool with the following input: (\{.*\})$", re.MULTILINE)
_TOLD_RESULT = "Result of calling the "
_TOLD = "told in prose"


class Traffic(NamedTuple):
    """This is what one piece has. Its paths start from that piece."""

    calls: list[tuple[str, Origin]]
    """Each is under its id, which may be empty."""

    results: list[tuple[Path, str, int]]
    """Each has its call's id, and the number of calls that come before it in this piece."""

    files: list[tuple[Path, Origin]]


def traffic_in(endpoint: Endpoint, body: bytes, run: Run, index: int) -> Traffic:
    traffic = Traffic([], [], [])
    for _, part in endpoint.read_piece(body, run, index).parts():
        place = part.node.path[len(run.path_of(index)) :]
        if isinstance(part, ToolCall):
            traffic.calls.append((part.id, origin_of_call(part)))
        elif isinstance(part, ToolResult):
            traffic.results.append((place, part.call_id, len(traffic.calls)))
        elif isinstance(part, Text | Document) and part.file:
            traffic.files.append((place, origin_of_file(part.file)))
        elif isinstance(part, Text):
            for tool, arguments in _TOLD_CALL.findall(part.node.text):
                origin = origin_of_arguments(tool, Node(parse_if_json(arguments)))
                traffic.calls.append((_TOLD, origin))
            if _TOLD_RESULT in part.node.text:
                traffic.results.append((place, _TOLD, len(traffic.calls)))
    return traffic


def origins_in(
    own: Traffic,
    before: Callable[[], Iterable[Traffic]],
    remembered: Callable[[str], Origin | None],
) -> dict[Path, Origin]:
    """`before` gives the earlier pieces, nearest first."""
    origins = dict(own.files)
    for at, (place, call_id, calls) in enumerate(own.results):
        so_far = Traffic(own.calls[:calls], own.results[:at], [])
        origins[place] = (
            _call_for(call_id, chain([so_far], before())) or remembered(call_id) or NO_ORIGIN
        )
    return origins


def _call_for(call_id: str, pieces: Iterable[Traffic]) -> Origin | None:
    """It is the nearest with that id. Calls with one id, or with none, are answered in order."""
    answered = 0
    for calls, results, _ in pieces:
        fitting = [origin for its_id, origin in calls if its_id == call_id or not call_id]
        if fitting:
            return fitting[-1 if call_id == _TOLD else min(answered, len(fitting) - 1)]
        answered += sum(its_id == call_id for _, its_id, _ in results)
    return None


def origin_at(origins: Mapping[Path, Origin], place: Path) -> Origin:
    holders = (place[:size] for size in range(len(place), -1, -1))
    return next((origins[holder] for holder in holders if holder in origins), NO_ORIGIN)
