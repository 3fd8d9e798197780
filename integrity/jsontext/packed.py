"""Read JSON that holds other JSON as a string of base64, and write it back.

To the rest of hopdiff this is one more content coding. Rules, verdicts and the ledger all see the
inner JSON in the place of its string, and every other byte stays as it was spelled.
"""

import base64
import json
import re

from ..errors import Unreadable
from .parser import Members, offset_of, parse_located
from .pointers import Path, pointer
from .values import as_object, decode_text

_AFTER_A_KEY = re.compile(r"\s*:\s*")
_read_value = json.JSONDecoder(parse_int=str).raw_decode


def unpacked(body: bytes, path: Path) -> bytes:
    """Raises `Unreadable`. A body with nothing at `path` comes back as it is."""
    if not (parts := _around(body, path)):
        return body
    before, literal, after = parts
    try:
        inner = base64.b64decode(json.loads(literal), validate=True)
        parse_located(decode_text(inner))
    except (TypeError, ValueError, Unreadable):
        raise Unreadable(f"not JSON in base64 at {pointer(path)}") from None
    return before + inner + after


def packed(body: bytes, path: Path) -> bytes:
    if not (parts := _around(body, path)):
        return body
    before, inner, after = parts
    return b'%b"%b"%b' % (before, base64.b64encode(inner), after)


def _around(body: bytes, path: Path) -> tuple[bytes, bytes, bytes] | None:
    """Cut the body before and after the value at `path`."""
    source = decode_text(body)
    holder = parse_located(source)
    for step in path[:-1]:
        holder = as_object(holder).get(str(step))
    keys = [key for key, _ in holder.pairs if key == path[-1]] if type(holder) is Members else []
    if not keys:
        return None
    colon = _AFTER_A_KEY.match(source, _read_value(source, offset_of(keys[-1]))[1])
    assert colon
    start, end = colon.end(), _read_value(source, colon.end())[1]
    return source[:start].encode(), source[start:end].encode(), source[end:].encode()
