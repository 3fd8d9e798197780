import pytest

from hopdiff.integrity.dialects.anthropic_messages import DIALECT
from hopdiff.integrity.jsontext.node import Node
from support.translations import (
    CHAT,
    MESSAGES,
    blocks,
    chat_call,
    found,
    image,
    message,
    tool_result,
    tool_use,
    turns,
)
from support.wire import exact

TOOL = {"name": "read", "input_schema": {"type": "object"}}
MARKED = {"type": "text", "text": "Hi.", "cache_control": {"type": "ephemeral"}}
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
BOUNDED = {"type": "json_schema", "schema": {"type": "integer", "minimum": 1}}


def refused(fields):
    body = Node(exact(turns(("user", "Hi."), model="m", max_tokens=2000) | fields))
    return [flaw.what for flaw in DIALECT.flaws_in(body, DIALECT.read_request(body))]


@pytest.mark.parametrize(
    ("taken", "not_taken", "why"),
    [
        ({"max_tokens": 0}, {"max_tokens": None}, "max_tokens"),
        ({"temperature": 1}, {"temperature": 1.5}, "temperature"),
        (THINKING, {"thinking": {"budget_tokens": 1023}}, "budget under"),
        (THINKING | {"temperature": 1}, THINKING | {"temperature": 0}, "budget with"),
        ({"tool_choice": {"type": "any"}}, THINKING | {"tool_choice": {"type": "any"}}, "forced"),
        ({"stop_sequences": ["\nA"]}, {"stop_sequences": ["\n"]}, "stop sequence"),
        ({"system": ""}, {"system": blocks("")}, "empty block"),
        (turns(("user", "A"), ("assistant", "")), turns(("user", ""), ("user", "A")), "message"),
        (
            turns(("user", [tool_result("c", "")])),
            turns(("user", [tool_result("c", blocks(""))])),
            "empty block",
        ),
        (turns(("user", [MARKED] * 4)), turns(("user", [MARKED] * 5)), "cache marks"),
        (turns(("user", [image()])), turns(("user", [image(media_type="image/bmp")])), "image"),
        (
            turns(("assistant", [tool_use("read_0")])),
            turns(("assistant", [tool_use("functions.read:0")])),
            "call's id",
        ),
        ({"tools": [TOOL]}, {"tools": [TOOL, TOOL]}, "tool's name"),
        ({"tools": [{"type": "bash_1"}]}, {"tools": [TOOL | {"input_schema": {}}]}, "schema"),
        ({}, {"output_config": {"format": BOUNDED}}, "bounds"),
    ],
)
def test_what_anthropic_refuses(taken, not_taken, why):
    assert refused(taken) == []
    (what,) = refused(not_taken)
    assert why in what


def test_a_translated_call_must_be_announced_by_the_ending():
    sent = {"choices": [{"message": {"tool_calls": [chat_call("c")]}, "finish_reason": "stop"}]}
    told = {"apis": (CHAT, MESSAGES), "direction": "response"}
    assert found(sent, message(tool_use("c"), stop="tool_use"), **told) == []
    assert found(sent, message(tool_use("c")), **told) == [
        "altered: form broken at /choices/0/finish_reason"
    ]
