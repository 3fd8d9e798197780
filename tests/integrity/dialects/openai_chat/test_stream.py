import pytest

from hopdiff.integrity.dialects.openai_chat.stream import assemble
from support.wire import exact


def chunk(delta, index=0, finish=None):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return exact({"object": "chat.completion.chunk", "choices": [choice]})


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


@pytest.mark.parametrize(
    ("events", "flaw"),
    [
        ([call(0, "{}", id="a"), call(0, "{}", id="b")], "two tool calls have one index"),
        ([call(1, "{}", id="a")], "the tool calls are not numbered from 0"),
        ([call(None, "{}", id="a")], "a tool call has no index"),
        ([call(0, "{", id="a"), call(0, "}", id="a")], "a tool call's id or name is repeated"),
        ([chunk({"content": "a"}, index=1)], "the choices are not numbered from 0"),
        ([chunk(None, finish="stop")], "a choice has no delta"),
        ([{"error": {"message": "busy"}}, chunk({"content": "a"})], "the stream goes on after"),
    ],
)
def test_what_the_sdk_would_misread_is_noted(events, flaw):
    (noted,) = (flaw for flaw in assemble(events).flaws if flaw.verdict == "corrupted")
    assert noted.what.startswith(flaw)


def test_nothing_after_the_sentinel_is_read():
    events = [chunk({"content": "a"}), {"type": "[DONE]"}, chunk({"content": "b"}, finish="stop")]
    (choice,) = assemble(events).value["choices"]
    assert (choice["message"], choice["finish_reason"]) == ({"content": "a"}, None)


def test_a_legacy_completion():
    events = [{"choices": [{"text": "a"}]}, {"choices": [{"text": "b", "finish_reason": "stop"}]}]
    assert (assemble(events).value["choices"][0]["text"], assemble(events).ended) == ("ab", True)


def text(said):
    return {"type": "text", "text": said}


def thought(said):
    return {"type": "thinking", "thinking": [text(said)]}


def message_of(*deltas):
    return assemble(map(chunk, deltas)).value["choices"][0]["message"]


def test_content_may_come_as_lists_and_strings_in_turn():
    pieces = "", [thought("Six by ")], [thought("six."), text("3")], "6", [text(".")]
    content = message_of(*({"content": piece} for piece in pieces))["content"]
    assert content == [thought("Six by six."), text("36.")]


def test_details_of_two_types_under_one_index_stay_apart():
    details = [{"index": 0, "type": "summary", "summary": "a"}, {"index": 0, "type": "encrypted"}]
    assert message_of(*({"reasoning_details": [one]} for one in details)) == {
        "reasoning_details": details
    }


def test_a_tool_that_the_server_ran_comes_whole_each_time():
    begun = {"index": 0, "type": "search", "arguments": "{}"}
    done = begun | {"output": "Found."}
    assert message_of({"executed_tools": [begun]}, {"executed_tools": [done]}) == {
        "executed_tools": [done]
    }


def test_usage_that_comes_with_an_error_is_kept():
    failure = {"error": {"message": "Busy."}, "usage": {"prompt_tokens": 4}}
    assert assemble([chunk({"content": "a"}), failure]).value["usage"] == {"prompt_tokens": 4}
