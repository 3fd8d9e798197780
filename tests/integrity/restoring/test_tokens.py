import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.restoring.tokens import find_placeholders
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from support.transcripts import read

NAME, MAIL = Rule("name", Words(["Ann"]), "[NAME]"), Rule("mail", Words(["x"]), "«MAIL»")


def found_in(reply, api="openai-chat", rules=(NAME, MAIL)):
    transcript = MAIN_ENDPOINTS[api].read(reply.body(api), "response")
    return [(rule.name, place) for rule, place, _ in find_placeholders(transcript, rules)]


def writing(*texts):
    return ScriptedReply("", tuple(ScriptedCall("write", {"text": text}) for text in texts))


@pytest.mark.parametrize(
    ("api", "place"),
    [
        ("openai-chat", "/choices/0/message/tool_calls/1/function/arguments"),
        ("openai-responses", "/output/1/arguments"),
        ("anthropic-messages", "/content/1/input/text"),
        ("gemini", "/candidates/0/content/parts/1/functionCall/args/text"),
    ],
)
def test_a_rule_is_named_once_with_the_first_call_that_holds_its_replacement(api, place):
    assert found_in(writing("Hi.", "Dear [NAME]", "[NAME]"), api) == [("name", place)]


def test_an_escape_does_not_hide_it():
    call = {"function": {"name": "w", "arguments": json.dumps({"to": "«MAIL»"})}}
    transcript = read("openai-chat", {"choices": [{"message": {"tool_calls": [call]}}]}, "response")
    assert [rule for rule, _, _ in find_placeholders(transcript, [NAME, MAIL])] == [MAIL]


def test_in_a_replys_text_only_a_block_of_code_counts():
    assert found_in(ScriptedReply("I wrote to [NAME] at `«MAIL»`.")) == []
    reply = ScriptedReply('For «MAIL»:\n```py\nto = "[NAME]"\n```')
    assert found_in(reply) == [("name", "/choices/0/message/content")]


def test_thinking_is_never_written_to_disk():
    thought = {"type": "thinking", "thinking": "```\n[NAME]\n```"}
    transcript = read("anthropic-messages", {"content": [thought]}, "response")
    assert list(find_placeholders(transcript, [NAME])) == []


def test_a_blank_replacement_is_in_every_text_and_so_is_not_looked_for():
    assert found_in(writing("a b"), rules=[Rule("blank", Words(["x"]), " ")]) == []
