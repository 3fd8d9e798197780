"""List all that a stored body says, in the order said, as a person would read it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from ...integrity.dialects.dialect import Direction
from ...integrity.dialects.transcript import (
    Aside,
    Citation,
    Document,
    Media,
    Part,
    Speaker,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
    Transcript,
)
from ...integrity.errors import InputError, Unreadable
from ...integrity.jsontext.pointers import pointer
from ...integrity.jsontext.values import Json, as_object, parse_if_json, spell
from ..ledger.reader import Reader
from ..ledger.records import Record
from .stored import stored_body


class Said(NamedTuple):
    speaker: Speaker
    kind: str
    text: str

    name: str = ""
    """This is the tool's, the document's or the medium's name."""

    pointer: str = ""

    starts: tuple[tuple[str, int], ...] = ()
    """Each string of the body that `text` has verbatim is listed by its pointer, with its start."""

    @property
    def is_context(self) -> bool:
        """An agent sends its own instructions as system text, or in tags in a user's turn."""
        is_tagged = self.text.lstrip().startswith("<") and self.text.rstrip().endswith(">")
        return self.speaker is Speaker.SYSTEM or (self.label == Speaker.USER and is_tagged)

    @property
    def label(self) -> str:
        """APIs disagree on whose turn a tool's result stands in, so a result names no speaker."""
        has_speaker = self.kind not in ("tool result", "tool error", "tool", "error", "missing")
        words = [self.speaker if has_speaker else "", "" if self.kind == "text" else self.kind]
        return " ".join(filter(None, words))


class Reading(NamedTuple):
    said: list[Said]
    transcript: Transcript = Transcript()


def read_stored(reader: Reader, record: Record, direction: Direction) -> Reading:
    """Read the body on the client's side. One that holds no conversation is given as it stands."""
    tap = record.taps[0].tap if record.taps else "client"
    speaker = Speaker.USER if direction == "request" else Speaker.ASSISTANT
    try:
        body = stored_body(reader, record, tap, direction)
    except InputError as damage:
        reader.damage.add(f"a body of exchange {record.id[:8]} is damaged")
        return Reading([Said(speaker, "missing", f"The {direction} cannot be read: {damage}.")])
    if not body:
        return Reading([])
    with suppress(Unreadable, RecursionError):
        if endpoint := record.endpoint_at(tap):
            transcript = endpoint.read(body, direction)
            if said := _said_in(transcript):
                return Reading(said, transcript)
    has_failed = direction == "response" and (record.status or 0) >= 400
    text = body.decode(errors="replace")
    return Reading([Said(speaker, "error" if has_failed else "body", text)])


def tools_of(transcript: Transcript) -> list[Said]:
    offered = filter(None, (*transcript.tools, transcript.answer_format))
    return [_said(Speaker.SYSTEM, tool, {}) for tool in offered]


def _said_in(transcript: Transcript) -> list[Said]:
    parts = list(transcript.parts())
    called = {part.id: part.name.text for _, part in parts if isinstance(part, ToolCall)}
    said = [_said(speaker, part, called) for speaker, part in parts]
    if transcript.error.exists:
        said.append(Said(Speaker.ASSISTANT, "error", _fields([transcript.error.value])))
    return [one for one in said if one.text or one.kind != "text"]


def _said(speaker: Speaker, part: Part, called: Mapping[str, str]) -> Said:
    place = pointer(part.node.path)
    match part:
        case Text():
            return Said(speaker, "text", _strings(part), "", place, ((place, 0),))
        case Document():
            return Said(speaker, "document", _strings(part), part.file, place, ((place, 0),))
        case Aside():
            return Said(speaker, "note", _strings(part), "", place, ((place, 0),))
        case Thinking():
            text = part.text or "[The thinking is encrypted, or was not returned.]"
            return Said(speaker, "thinking", text, "signed" if part.signature else "", place)
        case ToolCall():
            values = (node.value for node in (*part.extras, part.arguments))
            return Said(speaker, "tool call", _fields(values), part.name.text, place)
        case ToolResult():
            text, starts = _joined(_said(speaker, inner, called) for inner in part.content)
            name = part.name.text or called.get(part.call_id, "")
            kind = "tool error" if part.is_error else "tool result"
            return Said(speaker, kind, text, name, place, starts)
        case Tool():
            texts = part.description.text, spell(part.schema.value) if part.schema.exists else ""
            starts = ((pointer(part.description.path), 0),)
            return Said(speaker, "tool", "\n".join(filter(None, texts)), part.name, place, starts)
        case Media():
            content = part.content
            text = part.source if content is None else f"{len(content):,} bytes, {part.digest[:16]}"
            return Said(speaker, "media", text, part.media_type, place)
        case Citation():
            return Said(speaker, "citation", part.url, part.title, place)
        case _:
            return Said(speaker, "data", spell(part.node.value), "", place)


def _strings(part: Part) -> str:
    return "\n".join(string.text for string in part.said())


def _joined(pieces: Iterable[Said]) -> tuple[str, tuple[tuple[str, int], ...]]:
    lines, starts, length = list[str](), list[tuple[str, int]](), 0
    for piece in pieces:
        is_plain = piece.kind in ("text", "data")
        lead = "" if is_plain else f"[{piece.kind} {piece.name}".rstrip() + "] "
        starts += [(place, length + len(lead) + start) for place, start in piece.starts]
        lines.append(lead + piece.text)
        length += len(lines[-1]) + 1
    return "\n".join(lines), tuple(starts)


def _fields(values: Iterable[Json]) -> str:
    """An object's members are sorted, because a client may reorder the call that it sends back."""
    lines = []
    for value in map(parse_if_json, values):
        members = as_object(value).items() if isinstance(value, dict) else [("", value)]
        for name, member in sorted(members):
            text = member if isinstance(member, str) else spell(member)
            gap = "\n" if "\n" in text else " "
            if member is not None or name:
                lines.append(f"{name}:{gap}{text}" if name else text)
    return "\n".join(lines)
