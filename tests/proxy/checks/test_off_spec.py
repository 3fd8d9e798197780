import json

import pytest

from support.counted import alerts_of
from support.flows import Rig

SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TOOLS = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in ("a", "b")]
FORMAT = {"type": "json_schema", "json_schema": {"name": "place", "schema": SCHEMA}}
QUESTION = {"role": "user", "content": "Where?"}


def calls(*names, port="Oban"):
    functions = ({"name": name, "arguments": json.dumps({"port": port})} for name in names)
    return {"tool_calls": [{"id": f"c{n}", "function": f} for n, f in enumerate(functions)]}


def kinds(fields, message, ending="stop", **more):
    message = {"content": message} if isinstance(message, str) else message
    reply = {"choices": [{"message": message, "finish_reason": ending}], **more}
    request = {"model": "m", "messages": [QUESTION], "tools": TOOLS} | fields
    return [alert.fields["kind"] for alert in alerts_of(Rig(), request, reply)]


@pytest.mark.parametrize(
    ("kind", "fields", "keeping", "breaking"),
    [
        ("token_limit", {"max_tokens": 8}, f"<think>{'hm ' * 50}</think>Oban", "Oban " * 50),
        ("stop", {"stop": "END"}, "Oban END", "Oban END Wick"),
        ("tool_choice", {"tool_choice": "none"}, "Oban", calls("a")),
        ("tool_choice", {"tool_choice": "required"}, {"refusal": "No."}, "Oban"),
        ("tool_choice", {"tool_choice": {"function": {"name": "a"}}}, calls("a"), calls("b")),
        ("parallel_calls", {"parallel_tool_calls": False}, calls("a"), calls("a", "b")),
        ("json", {"response_format": {"type": "json_object"}}, "{}", "```json\n{}\n```"),
        ("output_schema", {"response_format": FORMAT}, '{"port": "Oban"}', '{"port": 2}'),
        ("tool_schema", {}, calls("a"), calls("a", port=2)),
        ("unknown_tool", {}, calls("b"), calls("other")),
    ],
)
def test_a_reply_is_held_to_its_request(kind, fields, keeping, breaking):
    assert (kinds(fields, keeping), kinds(fields, breaking)) == ([], [kind])


def test_the_number_of_choices():
    assert (kinds({"n": 1}, "Oban"), kinds({"n": 2}, "Oban")) == ([], ["choices"])


def test_a_count_alone_breaks_no_limit():
    assert kinds({"max_tokens": 8}, "Oban", usage={"completion_tokens": 900}) == []


def test_an_answer_that_was_cut_breaks_no_schema():
    assert kinds({"response_format": FORMAT}, '{"po', "length") == []


def test_a_tool_may_be_offered_elsewhere():
    earlier = [QUESTION, {"role": "assistant", **calls("other")}, QUESTION]
    assert kinds({"messages": earlier}, calls("other")) == []
    assert kinds({"tools": [*TOOLS, {"type": "mcp"}]}, calls("other")) == []


@pytest.mark.parametrize(
    ("usage", "ending", "expected"),
    [
        ({"completion_tokens_details": {"reasoning_tokens": 0}}, "stop", ["token_limit"]),
        ({"completion_tokens_details": {"reasoning_tokens": 0}}, "length", []),
        ({"completion_tokens_details": {"reasoning_tokens": 290}}, "stop", []),
        ({"completion_tokens": 10, "total_tokens": 330}, "stop", []),
    ],
)
def test_a_count_shows_a_broken_limit_unless_thinking_explains_it(usage, ending, expected):
    usage = {"prompt_tokens": 30, "completion_tokens": 300} | usage
    assert kinds({"max_tokens": 16}, "Oban", ending, usage=usage) == expected


def test_a_stop_excuses_only_json_that_it_may_have_cut():
    fields = {"response_format": {"type": "json_object"}, "stop": "END"}
    assert (kinds(fields, '{"pier": '), kinds(fields, "Pier two.")) == ([], ["json"])


def test_a_word_of_the_request_is_no_tool():
    assert kinds({}, calls("user")) == ["unknown_tool"]
