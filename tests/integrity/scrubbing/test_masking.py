import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity import Pattern, Rule, scrub
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.scrubbing.body import Scrubber
from hopdiff.integrity.scrubbing.splice_check import differs_only_by
from support.bodies import APIS, ask, encode
from support.stand_ins import KIND, restoring_rule
from support.tool_turns import tool_turn

TOKEN = KIND.token_for("Zephyrine")


def scrubbed(body, api="openai-chat", rule=None, scrubber=None):
    scrubber = scrubber or Scrubber([rule or restoring_rule(in_code="block")])
    result = scrubber.scrub(encode(body), MAIN_ENDPOINTS[api])
    assert differs_only_by(encode(body), result.body, result.edited)
    return json.loads(result.body), result


def conversation(api, name, result="Done.", asked="Add {} now."):
    arguments = {"text": f'names = ["{name}"]', name: [f"{name}_id"]}
    body = ask(asked.format(name), f"See `add({name})`.", api=api)
    key = next(key for key, value in body.items() if isinstance(value, list))
    return body | {key: body[key] + tool_turn(api, result, arguments)[key][-2:]}


@pytest.mark.parametrize("api", APIS)
def test_the_model_gets_its_own_code_and_calls_back_before_in_code_applies(api):
    body, result = scrubbed(conversation(api, "Zephyrine"), api)
    assert (body, result.sent_on) == (conversation(api, TOKEN), [])
    assert "Zephyrine" not in repr(result.edited)


@pytest.mark.parametrize("api", APIS)
def test_what_a_tool_wrote_is_still_sent_on(api):
    body, result = scrubbed(conversation(api, "Zephyrine", result="Zephyrine"), api)
    assert (body, len(result.sent_on)) == (conversation(api, TOKEN, result="Zephyrine"), 1)


def test_what_the_user_wrote_in_code_is_still_sent_on():
    body, _ = scrubbed(ask("Add Zephyrine now.", "Done.", "See `Zephyrine`."))
    assert body["messages"][2]["content"] == "See `Zephyrine`."


@given(st.text(st.sampled_from("\"\\'/ é🍵雪a"), max_size=8), st.sampled_from(APIS))
def test_any_value_is_masked_through_every_level_of_escapes(middle, api):
    value, rule = f"Zed{middle}Zed", Rule("r", Pattern("Zed.*Zed"), stand_ins=KIND)
    if value not in scrub(f"Add {value} now.", [rule]):
        assert scrubbed(conversation(api, value), api, rule)[0] == conversation(
            api, KIND.spell("r", value)[0]
        )


def test_signed_text_is_masked_and_thinking_is_not():
    def body(name):
        thinking = {"type": "thinking", "thinking": "Zephyrine?", "signature": "AA"}
        blocks = [thinking, {"type": "text", "text": f"Hello {name}."}]
        return {"messages": [{"role": "assistant", "content": blocks}], "system": f"Help {name}."}

    assert scrubbed(body("Zephyrine"), "anthropic-messages")[0] == body(TOKEN)


def test_a_value_that_comes_later_leaves_earlier_turns_as_they_were():
    scrubber, turns = Scrubber([restoring_rule()]), ["Hi.", "See `Zephyrine`.", "Ask Zephyrine."]
    body, _ = scrubbed(ask(*turns, turns[1]), scrubber=scrubber)
    assert body == ask(*turns[:2], f"Ask {TOKEN}.", f"See `{TOKEN}`.")
    assert scrubbed(ask(*turns[:2]), scrubber=scrubber)[0] == ask(*turns[:2])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("Annual ANN ann JoAnn", "Annual ANN ann Jo{ann}"),
        ("get_Ann AnnLee Ann Lee", "get_{ann} {ann}Lee {lee}"),
        ("Zephyrines", "{long}s"),
    ],
)
def test_exactly_the_spellings_are_masked_and_a_short_one_not_inside_a_word(code, expected):
    values = {"ann": "Ann", "lee": "Ann Lee", "long": "Zephyrine"}
    asked = ask("Ask Ann, Ann Lee and Zephyrine.", f"`{code}`")
    body, _ = scrubbed(asked, rule=restoring_rule(*values.values()))
    tokens = {name: KIND.token_for(value) for name, value in values.items()}
    assert body["messages"][1]["content"] == f"`{expected.format(**tokens)}`"
