"""Streams in each framing, from the same payloads."""

import json

from hopdiff.integrity.jsontext.values import parse

from .bodies import CASES, encode

REAL_STREAMS = {path.stem: path.read_bytes() for path in sorted(CASES.glob("streams/*.sse"))}


def sse(*payloads):
    return b"".join(b"data: " + encode(payload) + b"\n\n" for payload in payloads)


def as_lines(events):
    return b"".join(e.partition(b"data: ")[2].strip() + b"\n" for e in events if b"[DONE]" not in e)


def as_array(events):
    return b"[" + b",\r\n".join(as_lines(events).splitlines()) + b"]"


def exact(value):
    """A value as hopdiff's own parser gives it, with exact numbers."""
    return parse(json.dumps(value))
