import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.framing import (
    Event,
    JsonArray,
    JsonLines,
    LenientServerSentEvents,
    ServerSentEvents,
    framing_for,
)
from support.wire import REAL_STREAMS, as_array, as_lines

GEMINI = ScriptedReply('Say "hi" \\ [é] {雪} 🍵', chars_per_delta=3).events("gemini")
STREAMS = {
    **{api: (ServerSentEvents, stream) for api, stream in REAL_STREAMS.items()},
    "CRLF": (ServerSentEvents, b"\xef\xbb\xbf" + b"".join(GEMINI).replace(b"\n", b"\r\n")),
    "CR": (ServerSentEvents, b"".join(GEMINI).replace(b"\n", b"\r")),
    "no last blank line": (LenientServerSentEvents, b"".join(GEMINI).strip()),
    "lines": (JsonLines, as_lines(GEMINI).replace(b"\n", b"\r\n").strip()),
    "array": (JsonArray, as_array(GEMINI)),
}


def framed(framing, *chunks):
    framer = framing()
    return [event for chunk in chunks for event in framer.feed(chunk)] + framer.close()


def data_of(framing, body):
    return [event.data for event in framed(framing, body)]


@pytest.mark.parametrize("name", STREAMS)
def test_the_events_are_the_same_split_at_every_byte(name):
    framing, stream = STREAMS[name]
    whole = framed(framing, stream)
    assert len(whole) == (stream.count(b"data: ") if name in REAL_STREAMS else len(GEMINI))
    assert all(event.data == "[DONE]" or json.loads(event.data) for event in whole)
    for at in range(len(stream) + 1):
        assert framed(framing, stream[:at], b"", stream[at:]) == whole
    assert framed(framing, *(bytes([byte]) for byte in stream)) == whole


@pytest.mark.parametrize(
    ("framing", "first", "last"),
    [
        (ServerSentEvents, b"data: {}\n", b"\n"),
        (ServerSentEvents, b"data: {}\r\n", b"\r"),
        (JsonLines, b"{}", b"\n"),
        (JsonArray, b'[{"a": "}"', b"}"),
    ],
)
def test_an_event_comes_out_with_the_byte_that_completes_it(framing, first, last):
    framer = framing()
    assert (framer.feed(first), framer.is_unfinished, len(framer.feed(last))) == ([], True, 1)


@pytest.mark.parametrize(
    ("stream", "events"),
    [
        (b"data: a\ndata:b\ndata\ndata:  c\n\n", [("message", "a\nb\n\n c")]),
        (b"event: x\ndata: a\n\ndata: b\n\n", [("x", "a"), ("message", "b")]),
        (b"event: x\n\ndata: a\n\n", [("message", "a")]),
        (b": note\nid: 1\nretry: 5\nData: no\ndata: a\n\n\n\n", [("message", "a")]),
        (b"data: a\n\ndata: b\n", [("message", "a")]),
        ("data: a\u2028\x0b\x85b\n\n".encode(), [("message", "a\u2028\x0b\x85b")]),
        (b"data: \xff\n\n", [("message", "\ufffd")]),
        (b"\xef\xbb\xbfdata: a\n\n\xef\xbb\xbfdata: b\n\n", [("message", "a")]),
    ],
)
def test_the_rules_of_server_sent_events(stream, events):
    assert framed(ServerSentEvents, stream) == events


@pytest.mark.parametrize(
    ("end", "last"),
    [(b"data: {}", ["{}"]), (b"data: {}\r\n", ["{}"]), (b'data: {"a', []), (b": x", [])],
)
def test_a_lenient_framer_takes_a_last_event_only_if_it_is_whole(end, last):
    assert data_of(LenientServerSentEvents, b"data: 1\n\n" + end) == ["1", *last]


@pytest.mark.parametrize(
    ("body", "lines", "is_unfinished"),
    [
        (b"{}\n\n \n{}", ["{}", "{}"], False),
        (b'{}\n{"a', ["{}"], True),
        (b"x\n{}\n ", ["x", "{}"], False),
    ],
)
def test_json_lines(body, lines, is_unfinished):
    framer = JsonLines()
    events = framer.feed(body) + framer.close()
    assert (events, framer.is_unfinished) == ([Event("message", x) for x in lines], is_unfinished)


@pytest.mark.parametrize(
    ("body", "items"),
    [
        (b" [ ] ", []),
        (b'[{"a": [{}]} ,\n{"b": "\\"]"}]\n', ['{"a": [{}]}', '{"b": "\\"]"}']),
        (b"[{}{}]", ["{}", "a missing comma", "{}"]),
        (b"[{}, 1, {}]", ["{}", ", 1,", "{}"]),
        (b"[{}}", ["{}", "}"]),
        (b"[{},]", ["{}", ","]),
        (b"[{}] [{}]", ["{}", "[{}]"]),
        (b'[{}, {"a', ["{}"]),
    ],
)
def test_an_array_hides_nothing_that_stands_between_its_items(body, items):
    assert data_of(JsonArray, body) == items


def test_an_array_is_whole_only_with_its_bracket():
    framer = JsonArray()
    framer.feed(b"[{}")
    assert not framer.is_whole(has_terminal_event=True)
    framer.feed(b"]")
    assert (framer.is_whole(True), framer.is_whole(False)) == (True, False)


@pytest.mark.parametrize(
    ("content_type", "framing"),
    [
        ("Text/Event-Stream; charset=utf-8", ServerSentEvents),
        ("application/x-ndjson", JsonLines),
        ("application/jsonl ; charset=utf-8", JsonLines),
        ("application/json", None),
        ("", None),
    ],
)
def test_the_content_type_chooses(content_type, framing):
    assert framing_for(content_type) is framing


@pytest.mark.parametrize(
    ("body", "framings"),
    [
        (b"\n: hello\n", [ServerSentEvents]),
        (b"event: x\n", [ServerSentEvents]),
        (b'{"a": 1}\r\n{"a', [JsonLines]),
        (b" [{", [JsonArray]),
        (b'{"a": 1}\n', []),
        (b'{"a":\n{"b": 1}}', []),
        (b'{\n  "data": 1\n}', []),
        (b"database error", []),
    ],
)
def test_a_saved_body_opens_as_one_framing_at_most(body, framings):
    assert [f for f in (ServerSentEvents, JsonLines, JsonArray) if f.opens(body)] == framings
