import pytest

from hopdiff.integrity.dialects.anthropic_messages.stream import assemble
from support.transcripts import read
from support.wire import exact


def delta(index, **fields):
    return exact({"type": "content_block_delta", "index": index, "delta": {"type": "x", **fields}})


def test_each_kind_of_delta_goes_to_its_block():
    events = [
        delta(1, partial_json='{"a":'),
        delta(0, thinking="H"),
        delta(0, thinking="m."),
        delta(0, signature="s"),
        delta(1, partial_json=' "b"}'),
        delta(2, citation={"cited_text": "c"}),
    ]
    assert assemble(events).value["content"] == [
        {"thinking": "Hm.", "signature": "s"},
        {"input": {"a": "b"}},
        {"citations": [{"cited_text": "c"}]},
    ]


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
