import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.writing import Prompt
from support.bodies import ALL_APIS
from support.counted import alerts_of, events
from support.flows import Rig
from support.transcripts import request_for

QUESTION = {"role": "user", "content": "Which pier?"}


@pytest.mark.parametrize("api", ALL_APIS)
@pytest.mark.parametrize("is_stream", [False, True])
def test_a_normal_ending_needs_an_answer(api, is_stream):
    def raised(reply):
        rig, dialect = Rig(), DIALECTS[api]
        body, path = request_for(Prompt(["Which pier?"]), api, "m"), dialect.writer.path("m", False)
        kind = dialect.framings[0].content_types[0] if is_stream else "application/json"
        given = reply.events(api) if is_stream else json.loads(reply.body(api))
        exchange = rig.exchange(body, given, path, reply_headers={"Content-Type": kind})
        return events(rig.checked(exchange).alerts)

    assert raised(ScriptedReply(" \n")) == ["reply.empty"]
    assert raised(ScriptedReply("Two.")) == raised(ScriptedReply(hit_token_cap=True)) == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"stop": ["Pier"]}, {}),
        ({"messages": [QUESTION, {"role": "assistant", "content": "Two."}]}, {}),
        ({"messages": []}, {}),
        ({"max_tokens": 3}, {}),
        ({}, {"refusal": "No."}),
        ({}, {"audio": {"data": "c2ln"}}),
    ],
)
def test_an_honest_reason_is_no_alert(fields, message):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": "stop"}
    reply = {"choices": [choice], "usage": {"completion_tokens": 3}}
    assert not alerts_of(Rig(), {"model": "m", "messages": [QUESTION]} | fields, reply)


@pytest.mark.parametrize(("model", "expected"), [("claude-x", []), ("qwen3", ["reply.empty"])])
def test_only_claude_ends_its_turn_after_a_result(model, expected):
    call = {"id": "c", "type": "function", "function": {"name": "tide", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "c", "content": "Noon"}
    messages = [QUESTION, {"role": "assistant", "tool_calls": [call]}, result]
    reply = json.loads(ScriptedReply().body("openai-chat"))
    assert events(alerts_of(Rig(), {"model": model, "messages": messages}, reply)) == expected


@pytest.mark.parametrize(("written", "expected"), [(2, []), (300, ["reply.empty"])])
def test_a_stop_explains_only_a_reply_of_few_tokens(written, expected):
    choice = {"message": {"content": ""}, "finish_reason": "stop"}
    reply = {"choices": [choice], "usage": {"completion_tokens": written}}
    assert events(alerts_of(Rig(), {"messages": [QUESTION], "stop": "END"}, reply)) == expected


def test_thinking_in_tags_is_no_answer():
    choice = {"message": {"content": "<think>Hm.</think>\n"}, "finish_reason": "stop"}
    assert events(alerts_of(Rig(), {"messages": [QUESTION]}, {"choices": [choice]})) == [
        "reply.empty"
    ]
