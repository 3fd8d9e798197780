import pytest
from botocore.eventstream import EventStreamBuffer, ParserError
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.dialects.bedrock.frames import ChunkFrames, EventFrames
from hopdiff.integrity.dialects.framing import Event
from support.aws_frames import event_frame, exception_frame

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
