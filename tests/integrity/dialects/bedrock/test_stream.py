import pytest
from botocore.eventstream import EventStreamBuffer, ParserError
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity import compare
from hopdiff.integrity.dialects.bedrock.stream import ChunkFrames, EventFrames
from hopdiff.integrity.dialects.endpoint import read_payload
from hopdiff.integrity.dialects.framing import Event
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.transcript import ToolKind
from hopdiff.integrity.jsontext.node import Node
from support.aws_frames import event_frame, exception_frame
from support.sdk_results import result_of


def delta(index, **piece):
    return event_frame("contentBlockDelta", contentBlockIndex=index, delta=piece)


CALL = {"toolUseId": "t", "name": "read"}
EVENTS = [
    event_frame("messageStart", role="assistant"),
    delta(0, reasoningContent={"text": "H"}),
    delta(0, reasoningContent={"text": "m."}),
    delta(0, reasoningContent={"signature": "c2ln"}),
    delta(1, text="See "),
    delta(1, citation={"title": "A"}),
    delta(1, text="this."),
    *(event_frame("contentBlockStop", contentBlockIndex=index) for index in (0, 1)),
    event_frame("contentBlockStart", contentBlockIndex=2, start={"toolUse": CALL}),
    delta(2, toolUse={"input": '{"n": '}),
    delta(2, toolUse={"input": "1}"}),
    event_frame("contentBlockStop", contentBlockIndex=2),
    event_frame("messageStop", stopReason="tool_use"),
    event_frame("metadata", usage={"inputTokens": 3}),
]


def test_a_stream_adds_up_to_a_whole_reply():
    assembly = read_payload(b"".join(EVENTS), DIALECTS["bedrock-converse"])
    content = [
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}},
        {"citationsContent": {"content": [{"text": "See this."}], "citations": [{"title": "A"}]}},
        {"toolUse": CALL | {"input": {"n": 1}}},
    ]
    assert (assembly.ended, assembly.flaws) == (True, set())
    assert assembly.value == {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use",
        "usage": {"inputTokens": 3},
    }


@pytest.mark.parametrize("lost", range(len(EVENTS)))
def test_every_event_that_is_lost_shows(lost):
    received = b"".join(EVENTS[:lost] + EVENTS[lost + 1 :])
    expected = "altered" if lost == len(EVENTS) - 1 else "corrupted"
    assert compare(b"".join(EVENTS), received).verdict == expected


@pytest.mark.parametrize("last", [EVENTS[-1][:-9], EVENTS[-1][:-4] + bytes(4)])
def test_damage_after_the_terminal_event_is_a_cut(last):
    assert not read_payload(b"".join([*EVENTS[:-1], last]), DIALECTS["bedrock-converse"]).ended


@pytest.mark.parametrize("members", [{}, {"text": None}, {"text": "", "citation": {}}])
def test_botocore_raises_at_a_delta_that_has_not_one_member(members):
    stream = b"".join([*EVENTS[:5], delta(1, **members), *EVENTS[5:]])
    assert result_of("bedrock-converse", stream) is None
    assert "stream broken" in {c.kind for c in compare(b"".join(EVENTS), stream).changes}


def test_a_frame_that_was_edited_in_place_is_unreadable_to_its_client():
    sent = b"".join(EVENTS)
    kinds = {change.kind for change in compare(sent, sent.replace(b"See", b"Sea")).changes}
    assert "events made unreadable" in kinds


FRAMES = [event_frame("messageStart"), event_frame("x", text="雪"), exception_frame("No.")]
STREAM = b"".join(FRAMES)


def read_by_botocore(stream):
    """The payloads that it gives before it raises or runs out."""
    buffer, payloads = EventStreamBuffer(), []
    buffer.add_data(stream)
    try:
        payloads.extend(message.payload.decode() for message in buffer)
    except ParserError:
        payloads.append(None)
    return payloads


@pytest.mark.parametrize("size", [1, 2, 3, 5, 13, 64, 150, 10_000])
def test_the_events_and_their_bytes_are_the_same_wherever_the_chunks_end(size):
    framer, names, raws, raw = EventFrames(), [], [], b""
    for start in range(0, len(STREAM), size):
        for piece in framer.cut_after_events(STREAM[start : start + size]):
            raw += piece
            for event in framer.feed(piece):
                names, raws, raw = [*names, event.name], [*raws, raw], b""
    assert (names, raws, framer.is_unfinished) == (["messageStart", "x", "error"], FRAMES, False)


@given(st.integers(0, len(STREAM) - 1), st.integers(1, 255))
def test_a_flipped_byte_stops_the_stream_where_it_stops_botocore(at, mask):
    damaged = STREAM[:at] + bytes([STREAM[at] ^ mask]) + STREAM[at + 1 :]
    framer = EventFrames()
    *whole, last = framer.feed(damaged)
    assert [*(event.data for event in whole), None] == read_by_botocore(damaged)
    assert "checksum" in last.data
    assert (framer.feed(STREAM), framer.is_unfinished) == ([], True)


@given(st.binary(max_size=40))
def test_any_bytes_are_cut_into_pieces_that_add_up(tail):
    framer = EventFrames()
    assert b"".join(framer.cut_after_events(STREAM + tail)) == STREAM + tail
    assert len(framer.feed(STREAM + tail)) >= 3


def test_a_rewritten_chunk_keeps_its_headers_and_its_padding():
    raw = event_frame("chunk", bytes="e30=")
    (event,) = (framer := ChunkFrames()).feed(raw)
    rewritten = framer.with_data(raw, event, "[]")
    assert event == Event("message", "{}")
    assert read_by_botocore(rewritten) == ['{"bytes":"W10=","p":"abcdefg"}']
    assert rewritten[12:60] == raw[12:60]


def test_an_ordinary_call_may_say_its_type():
    start = {"toolUse": CALL | {"type": "tool_use"}}
    typed = event_frame("contentBlockStart", contentBlockIndex=2, start=start)
    sent = b"".join([*EVENTS[:9], typed, *EVENTS[10:]])
    assert compare(sent, b"".join(EVENTS)).verdict == "equivalent"
    dialect = DIALECTS["bedrock-converse"]
    (turn,) = dialect.read_reply(Node(read_payload(sent, dialect).value)).turns
    assert [call.kind for call in turn.calls] == [ToolKind.FUNCTION]


@pytest.mark.parametrize("added", [event_frame("notice", text="Hi."), delta(1, sound={"a": "b"})])
def test_an_event_or_a_delta_that_is_not_known_is_not_passed_as_harmless(added):
    received = b"".join([*EVENTS[:5], added, *EVENTS[5:]])
    assert compare(b"".join(EVENTS), received).verdict == "unverified"


def test_an_image_comes_in_pieces():
    pieces = [delta(0, image={"source": {"bytes": piece}}) for piece in ("AAAA", "BBBB")]
    reply = read_payload(b"".join([EVENTS[0], *pieces]), DIALECTS["bedrock-converse"]).value
    assert reply["output"]["message"]["content"] == [{"image": {"source": {"bytes": "AAAABBBB"}}}]
