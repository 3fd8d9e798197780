import json

import pytest

from hopdiff.ab_runs.calls.client import request_for
from hopdiff.integrity.dialects.scripts import Prompt, ToolUse
from hopdiff.integrity.dialects.shape import Role
from hopdiff.integrity.dialects.transcript import Transcript
from hopdiff.integrity.diff.across_apis import translation_differences
from hopdiff.integrity.jsontext.pointers import pointer
from hopdiff.integrity.verdicts import Verdict
from support.bodies import APIS, with_tool_result
from support.transcripts import read

MESSAGES, CHAT = "anthropic-messages", "openai-chat"
PROMPT = Prompt(
    ["Look.", ToolUse("read", {"path": "a.js"}, "if (x) continue;"), "It skips."], "Be brief."
)


def found(sent, received, apis=(MESSAGES, CHAT)):
    return [
        (pointer(d.path), d.noun, d.what, d.before, d.after)
        for d in translation_differences(read(apis[0], sent), read(apis[1], received))
        if d.verdict is Verdict.CORRUPTED
    ]


def turns(*said, **more):
    return {"messages": [{"role": role, "content": content} for role, content in said], **more}


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize("sent_api", APIS)
@pytest.mark.parametrize("received_api", APIS)
@pytest.mark.parametrize("word", [None, "brief", "Look", "a.js", "continue", "skips"])
def test_a_word_that_is_lost_anywhere_is_found_at_its_place_as_sent(sent_api, received_api, word):
    sent, received = (request_for(PROMPT, api, "m") for api in (sent_api, received_api))
    received = json.loads(json.dumps(received).replace(word, "") if word else json.dumps(received))
    changes = translation_differences(read(sent_api, sent), read(received_api, received))
    assert len(changes) == (1 if word else 0)
    for change in changes:
        for step in change.path:
            sent = sent[step]
        assert word in json.dumps(sent)


def test_what_is_dropped_or_added_is_named_and_shown():
    sent = request_for(PROMPT, MESSAGES, "m")
    assert found(
        sent, turns(("user", "Look."), ("assistant", "It skips."), ("user", "Thanks."))
    ) == [
        ("/system", "text", "dropped", "Be brief.", None),
        ("/messages/1/content/0/name", "tool name", "dropped", "read", None),
        ("/messages/1/content/0/input", "arguments", "dropped", {"path": "a.js"}, None),
        ("/messages/2/content/0/content", "tool result", "dropped", "if (x) continue;", None),
        ("/messages/2/content", "text", "added", None, "Thanks."),
    ]


def test_a_dropped_result_counts_as_code_and_a_dropped_text_does_not():
    lost = translation_differences(read(CHAT, with_tool_result("x", "")), Transcript())
    assert [d.role for d in lost] == [Role.PROSE, Role.OPAQUE, Role.TOOL_RESULT]


@pytest.mark.parametrize("separator", ["", "\n", "\n\n", " "])
def test_blocks_may_be_joined_or_split(separator):
    many = turns(
        ("user", blocks("One.", "Two.", "Three.")), ("assistant", blocks("Four.", "Five."))
    )
    joined = turns(
        ("user", separator.join(["One.", "Two.", "Three."])),
        ("assistant", f"Four.{separator}Five."),
    )
    assert found(many, joined) == found(joined, many) == []


@pytest.mark.parametrize(
    "joined", ["One.;Two.", "One. Two. More.", " One. Two.", "Two. One.", "One. Two"]
)
def test_a_join_that_is_not_exact_is_a_change(joined):
    assert found(turns(("user", blocks("One.", "Two."))), turns(("user", joined)))


@pytest.mark.parametrize("lost", range(3))
def test_a_block_that_is_lost_beside_a_join_is_still_found(lost):
    texts = ["One.", "Two.", "Three.", "Four."]
    sent = [*texts[: 2 * lost], "Lost.", *texts[2 * lost :]]
    assert found(
        turns(("user", blocks(*sent))), turns(("user", blocks("One. Two.", "Three. Four.")))
    ) == [(f"/messages/0/content/{2 * lost}/text", "text", "dropped", "Lost.", None)]


def test_system_text_may_be_gathered_at_the_front():
    sent = turns(("system", "One."), ("user", "Hi."), ("developer", "Two."), ("user", "Go."))
    received = turns(("user", "Hi."), ("user", "Go."), system="One.\n\nTwo.")
    assert found(sent, received, (CHAT, MESSAGES)) == []


def test_system_text_may_also_stay_in_place_as_a_users():
    sent = turns(("user", "Hi."), ("system", "Note."), ("user", "Go."))
    assert found(sent, turns(("user", "Hi."), ("user", "Note."), ("user", "Go."))) == []


def test_a_text_that_passed_to_the_other_speaker():
    sent = turns(("user", "Hi."), ("assistant", "Yes?"))
    assert found(sent, turns(("assistant", "Hi."), ("user", "Yes?"))) == [
        ("/messages/0/content", "role", "changed", "user", "assistant"),
        ("/messages/1/content", "role", "changed", "assistant", "user"),
    ]


def test_both_speakers_may_say_the_same():
    both = turns(("user", "Hi."), ("assistant", "Hi."))
    assert found(both, both) == []


def test_within_a_turn_the_order_of_kinds_does_not_matter_and_that_of_turns_does():
    call = {"type": "tool_use", "name": "read", "input": {"path": "a.js"}}
    result = {"type": "tool_result", "content": "x"}
    sent = turns(("assistant", [call, *blocks("So.")]), ("user", [*blocks("Go."), result]))
    received = with_tool_result("x")
    received["messages"] = [
        received["messages"][1] | {"content": "So."},
        received["messages"][2],
        {"role": "user", "content": "Go."},
    ]
    assert found(sent, received) == []
    assert found(sent, {"messages": received["messages"][::-1]})


@pytest.mark.parametrize(
    ("result", "response", "is_same"),
    [
        ("x", {"output": "x"}, True),
        ("x", {"name": "read", "content": {"result": "x"}}, True),
        ('{"a": 1.0}', {"a": 1}, True),
        ("[1]", {"response": [1]}, True),
        ("", {}, True),
        ("", {"output": ""}, True),
        ("x", {"other": "x"}, False),
        ("x", {"output": "x", "result": "x"}, False),
        ("1.0", {"output": "1"}, False),
        ('{"a": false}', {"a": 0}, False),
    ],
)
def test_a_result_may_be_wrapped_or_parsed_for_gemini(result, response, is_same):
    received = {"contents": [{"parts": [{"functionResponse": {"response": response}}]}]}
    assert (found(turns(("tool", result)), received, (CHAT, "gemini")) == []) is is_same


@pytest.mark.parametrize("arguments", ["", "{}"])
def test_no_arguments_in_either_spelling(arguments):
    sent = turns(("assistant", [{"type": "tool_use", "name": "read", "input": {}}, *blocks("")]))
    assert found(sent, {"messages": with_tool_result("", arguments)["messages"][1:]}) == []
