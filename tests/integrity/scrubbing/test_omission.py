import json

import pytest

from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.body import Scrubber
from hopdiff.integrity.scrubbing.dry_run import scrub
from hopdiff.integrity.scrubbing.omission import note
from hopdiff.integrity.scrubbing.splice_check import differs_only_by
from support.bodies import APIS, ask, encode, with_tool_result
from support.tool_turns import tool_turn

OMIT = Rule("clients", Words(["Zephyrine"]), "[NAME]", "omit")
OTHER = Rule("others", Words(["Quillon"]), "[OTHER]", "block")
FOR_CODE, FOR_A_RESULT = note(OMIT, "this code"), note(OMIT, "this tool result")


def scrubbed(body, api="openai-chat", rules=(OMIT,)):
    result = Scrubber(rules).scrub(encode(body), DIALECTS[api].request)
    assert differs_only_by(encode(body), result.body, result.edited)
    return result


def test_the_note_is_one_line_that_names_the_rule():
    assert "\n" not in note(Rule("two\nlines", Words(["a"])), "this code")
    assert '"clients"' in FOR_A_RESULT


def test_the_note_does_not_name_a_rule_that_is_named_after_its_match():
    assert "Zephyrine" not in note(Rule("Zephyrine", OMIT.find), "this code")


@pytest.mark.parametrize("api", APIS)
def test_a_whole_tool_result_is_left_out(api):
    result = scrubbed(tool_turn(api, "host = a\nowner = Zephyrine\n"), api)
    assert json.loads(result.body) == tool_turn(api, FOR_A_RESULT)
    assert (result.sent_on, [(s.line, s.matches) for s in result.omitted]) == ([], [(2, 1)])


def test_all_the_texts_of_a_result_go_and_one_note_stands_for_them():
    texts = [{"type": "text", "text": text} for text in ("A header.", "Zephyrine", "Zephyrine")]
    body = json.loads(scrubbed(with_tool_result(texts)).body)
    left = [part["text"] for part in body["messages"][2]["content"]]
    assert left == ["[left out]", FOR_A_RESULT, "[left out]"]


def test_another_result_of_the_same_message_stays():
    results = [{"type": "tool_result", "content": text} for text in ("Zephyrine", "Fine.")]
    body = {"messages": [{"role": "user", "content": results}]}
    (message,) = json.loads(scrubbed(body, "anthropic-messages").body)["messages"]
    assert [result["content"] for result in message["content"]] == [FOR_A_RESULT, "Fine."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask Zephyrine about `f(Zephyrine)`.", f"Ask [NAME] about {FOR_CODE}."),
        ("See:\n```\na = 1\nb = Zephyrine\n```\nWhy?", f"See:\n{FOR_CODE}\nWhy?"),
        ("See `a = 1` and `Zephyrine(Zephyrine)`.", f"See `a = 1` and {FOR_CODE}."),
    ],
)
def test_in_prose_only_the_span_that_holds_the_match_is_left_out(text, expected):
    assert scrub(text, [OMIT]) == expected


def test_what_is_left_out_takes_other_rules_matches_with_it():
    body = ask("See `Quillon(Zephyrine)` and `Quillon`.")
    result = scrubbed(body, rules=(OTHER, OMIT))
    assert [(s.rule.name, s.matches) for s in result.sent_on] == [("others", 1)]


def test_the_edit_is_the_same_on_every_turn_and_in_every_process():
    first = with_tool_result("Zephyrine")
    later = first | {"messages": [*first["messages"], {"role": "user", "content": "And?"}]}
    before, after = (json.loads(scrubbed(body).body)["messages"] for body in (first, later))
    assert after[:3] == before


SIGNED = [{"type": "thinking", "signature": "AA"}, {"type": "text", "text": "See `Zephyrine`."}]


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("openai-chat", with_tool_result("", '{"to": "Zephyrine"}')),
        ("openai-chat", {"tools": [{"function": {"description": "Zephyrine"}}]}),
        ("anthropic-messages", {"messages": [{"role": "assistant", "content": SIGNED}]}),
    ],
)
def test_where_nothing_can_be_left_out_the_match_stays_to_be_refused(api, body):
    result = scrubbed(body, api)
    assert result.body == encode(body)
    assert [(s.rule.forbids, s.is_omittable) for s in result.sent_on] == [(True, False)]
