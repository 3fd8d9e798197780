import json

import pytest

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.proxy.config.faults import DropMessage, DropWords, Replace, RoundNumbers, Truncate
from support.bodies import APIS, ask, encode, with_tool_result


def damaged(fault, body, api="openai-chat"):
    return json.loads(fault.damage(encode(body), MAIN_ENDPOINTS[api]))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("index", [0, 1, -1, -3, 3, -4])
def test_drop_message_drops_a_turn_of_the_conversation_and_nothing_else(api, index):
    body = {"tools": [{}], "system": [{"type": "text", "text": "Be brief."}]} | ask(
        "a", "b", "c", api=api
    )
    expected = json.loads(json.dumps(body))
    if -3 <= index < 3:
        del list(expected.values())[-1][index]
    assert damaged(DropMessage(index), body, api) == expected


def test_drop_message_with_one_turn_or_none():
    assert damaged(DropMessage(), ask("a")) == damaged(DropMessage(), ask()) == ask()


def test_a_text_fault_reaches_prose_and_tool_traffic_and_no_other_field():
    body = with_tool_result("read, reread", '{"a": "Read"}') | {"user": "read"}
    expected = with_tool_result(", reread", '{"a": ""}') | {"user": "read"}
    expected["messages"][0]["content"] = " it."
    assert damaged(DropWords(("read",)), body) == expected


def test_replace_is_literal_and_truncate_counts_characters():
    assert damaged(Replace("a.", '"\\1'), ask("ab a.")) == ask('ab "\\1')
    assert damaged(Truncate(2), ask("雪🍵é", "ab")) == ask("雪🍵", "ab")


def test_round_numbers_leaves_short_ones_and_strings_alone():
    body = {"a": 2**63 + 1, "b": 123456789012345, "c": str(2**63 + 1)}
    assert damaged(RoundNumbers(), body) == body | {"a": 2**63}
