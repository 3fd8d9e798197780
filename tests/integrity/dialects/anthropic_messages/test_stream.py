import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity import compare
from hopdiff.integrity.dialects.anthropic_messages.stream import assemble
from support.transcripts import read
from support.wire import exact

_EMPTY = {"text": {"text": ""}, "thinking": {"thinking": ""}}
START = {"type": "message_start", "message": {"content": [], "usage": {}}}


def event(name, index, **fields):
    return exact({"type": f"content_block_{name}", "index": index, **fields})


def start(index, kind):
    return event("start", index, content_block={"type": kind} | _EMPTY.get(kind, {}))


def delta(index, kind, **fields):
    return event("delta", index, delta={"type": f"{kind}_delta", **fields})


def test_each_kind_of_delta_goes_to_its_block():
    assembly = assemble(
        [
            START,
            *(start(*block) for block in enumerate(["thinking", "tool_use", "text"])),
            delta(1, "input_json", partial_json='{"a":'),
            delta(0, "thinking", thinking="H"),
            delta(0, "thinking", thinking="m."),
            delta(0, "signature", signature="s"),
            delta(1, "input_json", partial_json=' "b"}'),
            delta(2, "citations", citation={"cited_text": "c"}),
            delta(2, "new", text="d"),
        ]
    )
    assert assembly.value["content"] == [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "tool_use", "input": {"a": "b"}},
        {"type": "text", "text": "", "citations": [{"cited_text": "c"}]},
    ]
    assert assembly.unknown_events == [delta(2, "new", text="d")]
    assert assembly.flaws == set()


@pytest.mark.parametrize(
    ("events", "flaw"),
    [
        ([start(0, "text")], "an event comes before message_start"),
        ([START, START], "message_start comes twice"),
        ([START, start(1, "text")], "the blocks are not numbered from 0"),
        ([START, start(0, "tool_use"), delta(0, "text", text="a")], "a delta does not fit"),
        ([START, event("stop", 0)], "an event is for a block that is not open"),
        ([START, start(0, "text"), {"type": "message_stop"}], "a block is never stopped"),
        ([START, {"type": "message_delta"}], "message_delta has no usage"),
        ([START, {"type": "message_stop"}, {"type": "error"}], "an error comes after the reply"),
    ],
)
def test_what_a_client_would_misread_is_noted(events, flaw):
    (noted,) = assemble(events).flaws
    assert noted.what.startswith(flaw)


def test_later_usage_adds_to_the_first_and_a_null_takes_nothing_back():
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 3, "output_tokens": 1}}}
    usage = {"input_tokens": None, "output_tokens": 9}
    assembly = assemble(
        [start, {"type": "message_delta", "delta": {"stop_reason": "x"}, "usage": usage}]
    )
    assert (assembly.value["usage"], assembly.ended) == (
        {"input_tokens": 3, "output_tokens": 9},
        False,
    )


@pytest.mark.parametrize("last", ["message_stop", "error"])
def test_what_ends_it(last):
    assert assemble([{"type": last}]).ended


def test_a_legacy_completion_ends_with_its_stop_reason():
    events = [
        {"type": "completion", "completion": t, "stop_reason": s}
        for t, s in [("a", None), ("b", "x")]
    ]
    assert (assemble(events[:1]).ended, assemble(events).ended) == (False, True)
    assert read("anthropic-messages", assemble(events).value, "response").text == "ab"


def test_a_fallback_model_takes_the_place_of_an_unfinished_block():
    mark = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    assembly = assemble(
        [
            START,
            event("start", 0, content_block={"type": "tool_use", "id": "c", "input": {}}),
            delta(0, "input_json", partial_json='{"a'),
            event("stop", 0, incomplete=True),
            event("start", 0, content_block=mark),
            event("stop", 0),
        ]
    )
    assert assembly.flaws == set()
    assert (assembly.value["model"], assembly.value["content"]) == ("b", [mark])
    assert assembly.value["incomplete_content"] == [
        {"type": "incomplete_tool_use", "tool_use_id": "c", "partial_json": '{"a'}
    ]


API, REPLY = "anthropic-messages", ScriptedReply("Hello.")
FIRST, *REST = REPLY.events(API)


def verdict(sent, *received):
    return compare(sent, b"".join(received), api=API, direction="response").verdict


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        (b"event: ping\ndata: {}\n\n", "equivalent"),
        (b"data: [DONE]\n\n", "equivalent"),
        (b'event: notice\ndata: {"type": "notice", "text": "Hi."}\n\n', "unverified"),
    ],
)
def test_an_added_event_is_harmless_only_if_it_says_nothing(added, expected):
    assert verdict(b"".join([FIRST, *REST]), FIRST, added, *REST) == expected


def test_an_event_needs_its_type_as_well_as_its_name():
    sent = b"".join([FIRST, *REST])
    assert verdict(sent, sent.replace(b'"type": "content_block_delta", ', b"")) == "corrupted"


def test_a_stream_that_is_made_of_a_whole_reply_needs_usage_at_its_start():
    assert verdict(REPLY.body(API), FIRST, *REST) == "equivalent"
    assert verdict(REPLY.body(API), FIRST.replace(b'"usage"', b'"used"'), *REST) == "corrupted"
