"""Prove that two bodies differ by the declared edits and by nothing else.

This shares no code with the splicer, on purpose, and works the other way round: the splicer maps
characters to bytes, while this decodes both sides and compares characters. Outside the edited
strings, the bytes must be the same.
"""

import json
import re
from collections.abc import Sequence

import msgspec

from ..edits import EditedString

_MAY_CLOSE_A_STRING = re.compile(rb'"(?<![^\\]\\")')
_BACKSLASH = ord("\\")
_SURROGATES = ("utf-16-le", "surrogatepass")
_decode = msgspec.json.Decoder(str).decode


def differs_only_by(sent: bytes, received: bytes, declared: Sequence[EditedString]) -> bool:
    view, sent_at, received_at = memoryview(sent), 0, 0
    for string in declared:
        if not received.startswith(view[sent_at : string.byte_start], received_at):
            return False
        received_at += string.byte_start - sent_at
        before, after = _string_at(sent, string.byte_start), _string_at(received, received_at)
        if not (before and after and _says(after, _edited(before, string))):
            return False
        sent_at, received_at = string.byte_start + len(before), received_at + len(after)
    rest = view[sent_at:]
    return len(rest) == len(received) - received_at and received.startswith(rest, received_at)


def as_declared(sent: bytes, declared: Sequence[EditedString]) -> bytes:
    """Build a body that says what should have gone out, to explain a failed check against."""
    parts, cursor = list[bytes](), 0
    for string in declared:
        if literal := _string_at(sent, string.byte_start):
            parts += [
                sent[cursor : string.byte_start],
                json.dumps(_edited(literal, string)).encode(),
            ]
            cursor = string.byte_start + len(literal)
    return b"".join([*parts, sent[cursor:]])


def _string_at(body: bytes, start: int) -> bytes:
    """Return the string that opens there, with its quotes, or nothing."""
    end = start + 1 if body[start : start + 1] == b'"' else len(body)
    while quote := _MAY_CLOSE_A_STRING.search(body, end):
        end = quote.end()
        before_backslashes = end - 2
        while body[before_backslashes] == _BACKSLASH:
            before_backslashes -= 1
        if (end - before_backslashes) % 2 == 0:
            return body[start:end]
    return b""


def _text_of(literal: bytes) -> str:
    """msgspec is several times quicker, and refuses the lone surrogates that a body may have."""
    try:
        return _decode(literal)
    except msgspec.DecodeError:
        return str(json.loads(literal.decode()))


def _edited(literal: bytes, string: EditedString) -> str:
    text, kept_from = _text_of(literal), 0
    pieces: list[str] = []
    for _, start, end, replacement in string.edits:
        pieces += (text[kept_from:start], replacement)
        kept_from = end
    return "".join(pieces) + text[kept_from:]


def _says(literal: bytes, expected: str) -> bool:
    try:
        text = _text_of(literal)
    except ValueError:
        return False
    # Removing what stood between two lone surrogates makes a pair of them.
    return text == expected or text.encode(*_SURROGATES) == expected.encode(*_SURROGATES)
