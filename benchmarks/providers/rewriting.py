"""Rewrite a recorded body as a gateway might. None of this uses hopdiff's own readers."""

import base64
import json
import re
import struct
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple
from zlib import crc32

Json = Any

_LINE_OF_JSON = re.compile(rb"^(?:data: ?)?(\{.*\})[ \r]*$", re.MULTILINE)
_WORD = re.compile(r"[^\W_]+")

LABELS = """id item_id response_id responseId request_id traceId object type event_type created_at
    createTime created updated interaction_id obfuscation p system_fingerprint"""
"""These say which reply or event this is, or pad it. They hold no word of the reply."""


class Payload(NamedTuple):
    """One JSON value on the wire: an event, or a whole body."""

    raw: bytes
    value: Json
    write: Callable[[Json], bytes] | None = None
    """None for the bytes between two values."""


def payloads_of(body: bytes, content_type: str) -> list[Payload]:
    if "eventstream" in content_type:
        return list(_frames(body))
    try:
        return [Payload(body, json.loads(body), _spell)]
    except ValueError:
        pass
    found, at = [], 0
    for line in _LINE_OF_JSON.finditer(body):
        try:
            event = Payload(line[1], json.loads(line[1]), _spell)
        except ValueError:
            continue
        found += [Payload(body[at : line.start(1)], None), event]
        at = line.end(1)
    return [*found, Payload(body[at:], None)]


def _spell(value: Json) -> bytes:
    return json.dumps(value).encode()


def _frames(body: bytes) -> Iterator[Payload]:
    while body:
        size, head = struct.unpack_from(">II", body)
        raw, body = body[:size], body[size:]
        outer = json.loads(raw[12 + head : -4])
        is_wrapped = "bytes" in outer

        def write(value: Json, headers: bytes = raw[12 : 12 + head], wraps: bool = is_wrapped):
            data = _spell({"bytes": base64.b64encode(_spell(value)).decode()} if wraps else value)
            prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
            frame = prelude + crc32(prelude).to_bytes(4) + headers + data
            return frame + crc32(frame).to_bytes(4)

        inner = json.loads(base64.b64decode(outer["bytes"])) if is_wrapped else outer
        yield Payload(raw, inner, write)


def respelled(body: bytes, content_type: str) -> bytes:
    """Parse each value and write it again, with other spaces and escapes, and shorter numbers."""
    return b"".join(p.write(p.value) if p.write else p.raw for p in payloads_of(body, content_type))


def with_a_word_changed(body: bytes, content_type: str) -> Iterator[tuple[str, bytes]]:
    """Yield a place and a damaged body, for the first and the last text at each kind of place."""
    payloads = payloads_of(body, content_type)
    places: dict[str, list[tuple[int, tuple[str | int, ...]]]] = {}
    for number, payload in enumerate(payloads):
        for path in _texts(payload.value):
            kind = payload.value.get("type", "") if isinstance(payload.value, dict) else ""
            steps = (step if isinstance(step, str) else "*" for step in path)
            places.setdefault(f"{kind}/{'/'.join(steps)}", []).append((number, path))
    for place, found in places.items():
        for number, path in dict.fromkeys([found[0], found[-1]]):
            holder = value = deepcopy(payloads[number].value)
            for step in path[:-1]:
                holder = holder[step]
            holder[path[-1]] = _WORD.sub("zebra", holder[path[-1]], count=1)
            raws = [payload.raw for payload in payloads]
            raws[number] = payloads[number].write(value)
            yield place, b"".join(raws)


def _texts(value: Json, path: tuple[str | int, ...] = ()) -> Iterator[tuple[str | int, ...]]:
    if isinstance(value, str) and _WORD.search(value) and path[-1] not in LABELS.split():
        yield path
    elif isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(inner, (*path, step))
