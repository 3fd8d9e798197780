"""Small things that a hop may do to a stream. Some are harmless, and most are not."""

import json
import re
from typing import NamedTuple

from .aws_frames import event_frame, exception_frame, frame
from .thinking import framed


class _Framing(NamedTuple):
    extra_events: list
    respellings: list


_EXTRA_EVENTS = [
    b"data: [DONE]\n\n",
    b": keep-alive\n\n",
    b"data:\n\n",
    b"data: {}\n\n",
    b"id: 7\n\n",
    b"retry: 100\n\n",
    b'event: ping\ndata: {"type": "ping"}\n\n',
    b'event: error\ndata: {"type": "error", "error": {"code": 500, "message": "Busy."}}\n\n',
]
_RESPELLINGS = [
    (rb"event: .*\n", b""),
    (rb"event: .*\n", b"event: message\n"),
    (rb"data: ", b"data:"),
    (rb"data: ", b"id: 1\ndata: "),
    (rb"\n", b"\r\n"),
    (rb"\n", b"\r"),
    (rb"\n\n", b"\n"),
    (rb"\n\n", b"\n\n\n"),
    (rb"\n\Z", b""),
    (rb"\A", b"\xef\xbb\xbf"),
    (rb'", "', b'",\ndata: "'),
    (rb'": ', b'":'),
    (rb'index": \d+', b'index": 0'),
    (rb'"\w*index": \d+, ', b""),
]

_EXTRA_LINES = [b"\n", b" \n", b"{}\n", b"[DONE]\n", b"null\n", b'{"error": "Busy."}\n']
_LINE_RESPELLINGS = [
    (rb"\n", b"\r\n"),
    (rb"\n", b"\r"),
    (rb"\n", b"\n\n"),
    (rb"\n\Z", b""),
    (rb"\A", b"\xef\xbb\xbf"),
    (rb"\A", b"data: "),
    (rb'", "', b'",\n"'),
    (rb'": ', b'":'),
    (rb'"index": \d+, ', b""),
]
_EXTRA_FRAMES = [
    event_frame("ping"),
    event_frame("metadata"),
    event_frame("messageStop"),
    event_frame("contentBlockDelta", contentBlockIndex=0, delta={}),
    exception_frame("Busy."),
    frame({}, {}),
    frame({":message-type": "event"}, {}),
    frame({":event-type": "metadata"}, {}),
    b"\n",
]
_EVENTS = _Framing(_EXTRA_EVENTS, _RESPELLINGS)
_OTHER_FRAMINGS = {
    "ollama": _Framing(_EXTRA_LINES, _LINE_RESPELLINGS),
    "bedrock-converse": _Framing(_EXTRA_FRAMES, [(rb'": ', b'":'), (rb"abcdefg", b"gfedcba")]),
}


def events_in(stream):
    """Each event as its name and its data."""
    if stream.startswith(b"{"):
        return [(None, json.loads(line)) for line in stream.splitlines()]
    events = re.findall(r"(?:event: (.*?)\r?\n)?data: (.*?)\r?\n", stream.decode())
    return [(name, data if data == "[DONE]" else json.loads(data)) for name, data in events]


def damaged(events, api, random):
    """Return the stream after one or two of the damages."""
    events = json.loads(json.dumps(events))
    damages = random.choices(_DAMAGES, k=random.choice([1, 1, 2]))
    for damage in (damage for damage in damages if damage in _OF_VALUES):
        damage(events, random)
    chunks, framing = framed(events, api), _OTHER_FRAMINGS.get(api, _EVENTS)
    for damage in (damage for damage in damages if damage not in _OF_VALUES):
        damage(chunks, random.randrange(len(chunks)), framing, random)
    return b"".join(chunks)


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _any_place(events, random):
    return random.choice([place for _, data in events for place in _places(data)])


def _remove_a_field(events, random):
    holder, key = _any_place(events, random)
    del holder[key]


def _change_a_value(events, random):
    holder, key = _any_place(events, random)
    old = holder[key]
    near = old[:-1] if isinstance(old, str) else old + 1 if type(old) is int else None
    changed = random.choice([near, near, None, type(old)()])
    holder[key] = type(old)() if changed is None and isinstance(holder, list) else changed


def _remove_a_field_everywhere(events, random):
    _, name = _any_place(events, random)
    for holder, key in [place for _, data in events for place in _places(data)]:
        if key == name and isinstance(holder, dict):
            del holder[key]


def _drop(chunks, at, framing, random):
    chunks[at] = b""


def _repeat(chunks, at, framing, random):
    chunks.insert(random.randint(at, len(chunks)), chunks[at])


def _swap(chunks, at, framing, random):
    chunks[at : at + 2] = reversed(chunks[at : at + 2])


def _cut(chunks, at, framing, random):
    chunks[at:] = [chunks[at][: random.randint(0, len(chunks[at]))]]


def _insert(chunks, at, framing, random):
    chunks.insert(at + random.randint(0, 1), random.choice(framing.extra_events))


def _respell_one(chunks, at, framing, random):
    chunks[at] = re.sub(*random.choice(framing.respellings), chunks[at])


def _respell_all(chunks, at, framing, random):
    chunks[:] = [re.sub(*random.choice(framing.respellings), b"".join(chunks))]


_OF_VALUES = [_remove_a_field, _change_a_value, _change_a_value, _remove_a_field_everywhere]
_DAMAGES = [*_OF_VALUES, _drop, _repeat, _swap, _cut, _insert, _respell_one, _respell_all]
