import pytest

from hopdiff.integrity import compare
from hopdiff.integrity.dialects.payloads import read_payload
from hopdiff.integrity.dialects.registry import DIALECTS
from support.aws_frames import event_frame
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
