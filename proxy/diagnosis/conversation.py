"""Read a conversation from the ledger, with each thing that was said in it given once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...integrity.dialects.transcript import (
    Aside,
    Citation,
    Document,
    Media,
    Part,
    Speaker,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Transcript,
)
from ...integrity.jsontext.values import as_object, parse_if_json, spell
from ..ledger.reader import Filters, Reader
from ..ledger.records import Record
from .tap_texts import stored_transcript


class Said(NamedTuple):
    speaker: Speaker
    kind: str
    text: str

    name: str = ""
    """This is the tool that was called, or the document's or the medium's name."""


class Step(NamedTuple):
    record: Record

    request: Sequence[Said]
    """This is what the request adds to the history."""

    reply: Sequence[Said]


def steps_of(reader: Reader, conversation: str) -> Iterator[Step]:
    """A rule's replacement or a stand-in is shown where it stood, as the ledger has it."""
    known = Counter[object]()
    for records in reader.oldest_first(Filters(conversation=conversation)):
        for record in records:
            tap = record.taps[0].tap if record.taps else "client"
            request = stored_transcript(reader, record, tap, "request")
            reply = _said_in(stored_transcript(reader, record, tap, "response"))
            # A history that the upstream keeps is not sent again, so all of such a request is new.
            is_kept = request.previous_reply or request.stored_conversation
            sent, news = Counter[object](), []
            for said in _said_in(request):
                sent[key := _key(said)] += 1
                if sent[key] > known[key] or (is_kept and said.speaker is not Speaker.SYSTEM):
                    news.append(said)
            known |= sent + Counter(map(_key, reply))
            yield Step(record, news, reply)


def _key(said: Said) -> object:
    """A client may respell the reply that it sends back."""
    return said.speaker, said.kind, said.name, hash("".join(said.text.split()))


def _said_in(transcript: Transcript) -> list[Said]:
    said = [_said(speaker, part) for speaker, part in transcript.parts()]
    if transcript.error.exists:
        said.append(Said(Speaker.ASSISTANT, "error", spell(transcript.error.value)))
    return [one for one in said if one.text or one.kind != "text"]


def _said(speaker: Speaker, part: Part) -> Said:
    strings = "\n".join(string.text for string in part.said())
    match part:
        case Text():
            return Said(speaker, "text", strings)
        case Thinking():
            return Said(speaker, "thinking", part.text)
        case ToolCall():
            return Said(speaker, "tool call", _arguments(part), part.name.text)
        case ToolResult():
            inner = (_said(speaker, piece) for piece in part.content)
            text = "\n".join(piece.text or f"[{piece.kind}]" for piece in inner if any(piece[2:]))
            return Said(speaker, "tool error" if part.is_error else "tool result", text)
        case Document():
            return Said(speaker, "document", strings, part.file)
        case Media():
            return Said(speaker, "media", "", part.media_type or "of an unknown type")
        case Citation():
            return Said(speaker, "citation", part.url, part.title)
        case Aside():
            return Said(speaker, "note", strings)
        case _:
            return Said(speaker, "data", spell(part.node.value))


def _arguments(call: ToolCall) -> str:
    lines = []
    for node in (*call.extras, call.arguments):
        value = parse_if_json(node.value)
        members = as_object(value).items() if isinstance(value, dict) else [("", value)]
        for name, member in sorted(members):
            text = member if isinstance(member, str) else spell(member)
            gap = "\n" if "\n" in text else " "
            if member is not None or name:
                lines.append(f"{name}:{gap}{text}" if name else text)
    return "\n".join(lines)
