"""Corrupt traffic on purpose, for drills, tests and the broken arm of an experiment.

To add one, subclass `Fault` or `TextFault` and list it in `AnyFault`.
"""

import re
from collections.abc import Callable, Iterable
from typing import Annotated

import msgspec

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.framing import Framer
from ...integrity.dialects.shape import TOOL_TRAFFIC, Role, segments
from ...integrity.edits import Edit, apply_edits
from ...integrity.jsontext.parser import offset_of, parse_located
from ...integrity.jsontext.pieces import outline
from ...integrity.jsontext.splice import respell
from ...integrity.jsontext.values import decode_text
from .toml_file import SettingsTable

Count = Annotated[int, msgspec.Meta(ge=0)]
NonEmpty = Annotated[str, msgspec.Meta(min_length=1)]

_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(-?[\d.eE+-]+)')


class Fault(SettingsTable, frozen=True, tag_field="kind"):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def damage(self, request: bytes, endpoint: Endpoint) -> bytes:
        return request


class TextFault(Fault, frozen=True):
    """It rewrites prose and tool traffic alike, with no regard for code."""

    def replacements(self, text: str) -> Iterable[tuple[int, int, str]]:
        raise NotImplementedError

    def damage(self, request: bytes, endpoint: Endpoint) -> bytes:
        source, spelled, shape = decode_text(request), list[Edit](), endpoint.request
        for _, _, text, *_ in segments(
            parse_located(source), shape, {Role.PROSE, Role.DOCUMENT, *TOOL_TRAFFIC}
        ):
            edits = [Edit(self.kind, *replacement) for replacement in self.replacements(text)]
            spelled += respell(source, offset_of(text), edits)
        return apply_edits(source, spelled).encode()


class DropWords(TextFault, frozen=True, tag="drop-words"):
    """The careless scrubber."""

    words: Annotated[tuple[NonEmpty, ...], msgspec.Meta(min_length=1)]

    def replacements(self, text: str) -> Iterable[tuple[int, int, str]]:
        pattern = rf"(?<!\w)({'|'.join(map(re.escape, self.words))})(?!\w)"
        return ((*found.span(), "") for found in re.finditer(pattern, text, re.IGNORECASE))


class Replace(TextFault, frozen=True, tag="replace"):
    old: NonEmpty
    new: str = ""

    def replacements(self, text: str) -> Iterable[tuple[int, int, str]]:
        return ((*found.span(), self.new) for found in re.finditer(re.escape(self.old), text))


class Truncate(TextFault, frozen=True, tag="truncate"):
    max_chars: Count = 100

    def replacements(self, text: str) -> Iterable[tuple[int, int, str]]:
        return [(self.max_chars, len(text), "")] if len(text) > self.max_chars else []


class DropMessage(Fault, frozen=True, tag="drop-message"):
    index: int = 0  # A negative index counts from the end.

    def damage(self, request: bytes, endpoint: Endpoint) -> bytes:
        lists = [turn.path[:-1] for turn in endpoint.read(request, "request").turns[-1:]]
        runs = outline(request, endpoint.request.envelope)
        runs = [run for run in runs if run.is_list and run.path in lists]
        starts, ends = runs[0][2:4] if runs else ((), ())
        if not -len(starts) <= self.index < len(starts):
            return request
        index = self.index % len(starts)
        if index + 1 < len(starts):
            return request[: starts[index]] + request[starts[index + 1] :]
        return request[: ends[index - 1] if index else starts[0]] + request[ends[index] :]


class RoundNumbers(Fault, frozen=True, tag="round-numbers"):
    """It passes long integers through a double, as JavaScript does."""

    def damage(self, request: bytes, endpoint: Endpoint) -> bytes:
        def rounded(token: re.Match[bytes]) -> bytes:
            is_long = token[1] and re.fullmatch(rb"-?\d{16,300}", token[1])
            return b"%d" % float(token[1]) if is_long else token[0]

        return _STRING_OR_NUMBER.sub(rounded, request)


class CutStream(Fault, frozen=True, tag="cut-stream"):
    """It drops the connection part-way through a streamed reply."""

    after_events: Count = 1

    def cutter(self, framer: Framer) -> Callable[[bytes], int | None]:
        """Return a function that takes each chunk of one stream, and says where to cut it."""
        events_left = self.after_events

        def cut_at(chunk: bytes) -> int | None:
            nonlocal events_left
            passed = 0
            for line in framer.cut_after_events(chunk):
                if events_left <= 0:
                    break
                events_left -= len(framer.feed(line))
                passed += len(line)
            return passed if events_left <= 0 else None

        return cut_at


AnyFault = DropWords | Replace | Truncate | DropMessage | RoundNumbers | CutStream
