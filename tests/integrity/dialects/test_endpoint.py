import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.endpoint import (
    ForeignStream,
    decode_events,
    has_ended,
    read_payload,
)
from hopdiff.integrity.dialects.framing import JsonLines, ServerSentEvents, Spelling
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.errors import Unreadable
from support.bodies import APIS
from support.wire import REAL_STREAMS, as_array, as_lines

REPLY = ScriptedReply("On it, café 雪.", (ScriptedCall("edit", {"old": "a\nb"}),))
CHAT, NDJSON = DIALECTS["openai-chat"], "application/x-ndjson"


@pytest.mark.parametrize("api", APIS)
def test_each_framing_adds_up_to_the_same_reply(api):
    events = REPLY.events(api)
    as_events, lines = (
        read_payload(b, DIALECTS[api]) for b in (b"".join(events), as_lines(events))
    )
    assert (as_events.ended, as_events.unreadable_events) == (True, ())
    assert (lines.value, lines.ended, lines.framing) == (as_events.value, True, JsonLines)


def test_only_gemini_streams_an_array():
    events = REPLY.events("gemini")
    array, usual = (
        read_payload(b, DIALECTS["gemini"]) for b in (as_array(events), b"".join(events))
    )
    assert (array.value, array.ended) == (usual.value, True)
    assert read_payload(b"[{}]", CHAT).value == [{}]


@pytest.mark.parametrize("api", REAL_STREAMS)
def test_a_real_stream_that_stops_at_any_byte_before_its_ending_is_cut(api):
    stream = REAL_STREAMS[api]
    ending = {
        "openai-chat": b'"finish_reason":"',
        "anthropic-messages": b"message_stop",
        "gemini": b"STOP",
    }
    last = stream.index(ending.get(api, b"response.completed"))
    # Gemini's SDK reads a last line that has no ending.
    needed = len(stream.rstrip()) if api == "gemini" else stream.index(b"\n\n", last) + 2
    ended = [
        read_payload(stream[:at], DIALECTS[api], "text/event-stream").ended
        for at in range(needed + 1)
    ]
    assert ended == [False] * needed + [True]


@pytest.mark.parametrize("api", APIS)
def test_only_geminis_last_event_needs_no_blank_line(api):
    events = [event for event in REPLY.events(api) if b"[DONE]" not in event]
    assert read_payload(b"".join(events)[:-1], DIALECTS[api]).ended == (api == "gemini")


@pytest.mark.parametrize("api", APIS)
def test_a_single_json_line_is_a_cut_stream_or_else_a_whole_reply(api):
    first, whole = as_lines(REPLY.events(api)[:1]), REPLY.body(api) + b"\n"
    assert [read_payload(b, DIALECTS[api], NDJSON).ended for b in (first, whole)] == [False, True]


@pytest.mark.parametrize("label", ["text/event-stream", NDJSON, "application/json", "text/plain"])
def test_a_wrong_label_changes_nothing(label):
    for body in (REPLY.body("openai-chat"), b"".join(REPLY.events("openai-chat"))):
        assert read_payload(body, CHAT, label) == read_payload(body, CHAT)


def test_the_label_decides_when_the_first_bytes_do_not():
    body = b"hello\n" + b"".join(REPLY.events("openai-chat"))
    assert read_payload(body, CHAT, "text/event-stream").ended
    with pytest.raises(Unreadable):
        read_payload(body, CHAT)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("other", APIS)
def test_another_apis_stream_cannot_be_read(api, other):
    stream = b"".join(REPLY.events(other))
    if api == other:
        assert read_payload(stream, DIALECTS[api]).ended
    else:
        with pytest.raises(ForeignStream, match=api):
            read_payload(stream, DIALECTS[api])


def test_events_that_hold_no_object():
    stream = b"data: oops\n\nevent: ping\ndata: x\n\ndata: \n\ndata: [1]\n\ndata: [DONE]\n\n"
    assembly = read_payload(stream, CHAT)
    assert (assembly.unreadable_events, assembly.ended) == (("oops", "[1]"), True)


def test_an_events_name_stands_in_for_a_missing_type():
    events = ServerSentEvents().feed(b'event: a\ndata: {}\n\nevent: a\ndata: {"type": "b"}\n\n')
    spellings = {Spelling.UNTYPED, Spelling.MISNAMED}
    assert decode_events(events) == ([{"type": "a"}, {"type": "b"}], [], spellings)


@pytest.mark.parametrize(("end", "ended"), [(None, True), (-3, False), (1, None), (2, False)])
def test_the_tail_of_a_stream_tells_whether_it_ended(end, ended):
    tail = b"".join(REPLY.events("openai-chat")[:end])[20:]
    assert has_ended(tail, ServerSentEvents(), CHAT) is ended
