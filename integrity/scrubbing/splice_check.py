"""Prove that two bodies differ by the declared edits and by nothing else.

This shares no code with the splicer, on purpose, and works the other way round: the splicer maps
characters to bytes, while this decodes both sides and compares characters. Outside the edited
strings, the bytes must be the same.
"""

import json
import re
from collections.abc import Sequence

from ..edits import EditedString

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_SURROGATES = ("utf-16-le", "surrogatepass")


def differs_only_by(sent: bytes, received: bytes, declared: Sequence[EditedString]) -> bool:
    sent_at = received_at = 0
    for string in declared:
        if not received.startswith(memoryview(sent)[sent_at : string.byte_start], received_at):
            return False
        before = _STRING.match(sent, string.byte_start)
        after = _STRING.match(received, received_at + string.byte_start - sent_at)
        if before is None or after is None or not _says(after[0], _edited(before[0], string)):
            return False
        sent_at, received_at = before.end(), after.end()
    rest = memoryview(sent)[sent_at:]
    return len(rest) == len(received) - received_at and received.startswith(rest, received_at)


def as_declared(sent: bytes, declared: Sequence[EditedString]) -> bytes:
    """Build a body that says what should have gone out, to explain a failed check against."""
    parts, cursor = list[bytes](), 0
    for string in declared:
        if found := _STRING.match(sent, string.byte_start):
            parts += [sent[cursor : found.start()], json.dumps(_edited(found[0], string)).encode()]
            cursor = found.end()
    return b"".join([*parts, sent[cursor:]])


def _edited(literal: bytes, string: EditedString) -> str:
    text: str = json.loads(literal.decode())
    kept_from = [0, *(edit.char_end for edit in string.edits)]
    pieces = (
        text[start : edit.char_start] + edit.replacement
        for start, edit in zip(kept_from, string.edits, strict=False)
    )
    return "".join(pieces) + text[kept_from[-1] :]


def _says(literal: bytes, expected: str) -> bool:
    try:
        text: str = json.loads(literal.decode())
    except ValueError:
        return False
    # Removing what stood between two lone surrogates makes a pair of them.
    return text == expected or text.encode(*_SURROGATES) == expected.encode(*_SURROGATES)
