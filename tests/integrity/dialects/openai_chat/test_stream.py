import pytest

from hopdiff.integrity.dialects.openai_chat.stream import assemble
from support.wire import exact


def chunk(delta, index=0, finish=None):
    return exact({"choices": [{"index": index, "delta": delta, "finish_reason": finish}]})


def call(index, arguments, **more):
    return chunk({"tool_calls": [{"index": index, "function": {"arguments": arguments}, **more}]})


def test_interleaved_calls_are_joined_by_their_index():
    events = [call(0, "{", id="a"), call(1, "[", id="b"), call(0, "}"), call(1, "]")]
    calls = assemble(events).value["choices"][0]["message"]["tool_calls"]
    assert [(c["id"], c["function"]["arguments"]) for c in calls] == [("a", "{}"), ("b", "[]")]


def test_a_role_that_every_chunk_repeats_is_not_doubled():
    events = [chunk({"role": "assistant", "content": text}) for text in "ab"]
    assert assemble(events).value["choices"][0]["message"] == {"role": "assistant", "content": "ab"}


@pytest.mark.parametrize(
    ("events", "ended"),
    [
        ([], False),
        ([chunk({})], False),
        ([chunk({}), {"type": "[DONE]"}], True),
        ([chunk({}, finish="stop"), chunk({})], True),
        ([chunk({}, finish="stop"), chunk({}, index=1)], False),
        ([chunk({}), {"error": {"message": "busy"}}], True),
    ],
)
def test_what_ends_it(events, ended):
    assert assemble(events).ended is ended


def test_a_legacy_completion():
    events = [{"choices": [{"text": "a"}]}, {"choices": [{"text": "b", "finish_reason": "stop"}]}]
    assert (assemble(events).value["choices"][0]["text"], assemble(events).ended) == ("ab", True)
