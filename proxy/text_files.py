"""Read the files that users write."""

import codecs
import sys
from pathlib import Path

from ..integrity.dialects.framing import DONE, ServerSentEvents
from ..integrity.errors import InputError
from ..integrity.jsontext.values import parse_if_json


def read_bytes(path: Path) -> bytes:
    """The path `-` is stdin."""
    try:
        return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def decode_utf8(content: bytes, name: object) -> str:
    """Line endings stay as they are, and so does a byte order mark."""
    try:
        text = content.decode("utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}: line {line}: not UTF-8; save the file as UTF-8") from None
    if "\0" in text[:200]:
        raise InputError(f"{name}: binary or UTF-16; save the file as UTF-8")
    return text


def read_text(path: Path) -> str:
    return decode_utf8(read_bytes(path), path).removeprefix("\ufeff")


def read_source(path: Path) -> str:
    """Read a file that is only searched. A stray byte in a comment should not stop that."""
    content = read_bytes(path)
    if b"\0" in content[:200]:
        raise InputError(f"{path}: binary or UTF-16; save the file as UTF-8")
    return content.decode("utf-8-sig", "replace")


def read_saved_body(path: Path) -> bytes:
    """A hop may have broken its UTF-8, which is for the comparison to say. An editor may have
    trimmed the blank line after a stream's last event, which is put back if the event is whole."""
    body = read_bytes(path)
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path}: UTF-16; save the file as UTF-8")
    if ServerSentEvents.opens(body):
        body = body.removeprefix(codecs.BOM_UTF8)
    last_line = body.rstrip().rpartition(b"\n")[2]
    if ServerSentEvents.opens(body) and last_line.startswith(b"data:") and _is_whole(last_line[5:]):
        return body if body.endswith((b"\n\n", b"\n\r\n")) else body.rstrip() + b"\n\n"
    return body


def _is_whole(data: bytes) -> bool:
    text = data.decode(errors="replace").strip()
    return text == DONE or isinstance(parse_if_json(text), dict)
