"""Every string of a request is scrubbed or watched, but for a short list of exemptions."""

import copy
import json

import pytest

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.rules.presets import PRESETS
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.body import Scrubber
from support.bodies import APIS, CASES, ask, encode, with_tool_result

NAME = Rule("clients", Words(["Zephyrine"]), "[NAME]", "block")
SAID = "Please tell Zephyrine."


def scrubbed(body, api="openai-chat", rule=NAME):
    return Scrubber([rule]).scrub(encode(body), MAIN_ENDPOINTS[api])


def watched(body, api="openai-chat", rule=NAME):
    return [sighting.pointer for sighting in scrubbed(body, api, rule).sent_on]


def blocks(role, *content):
    return {"messages": [{"role": role, "content": list(content)}]}


def objects_in(value, path=()):
    if isinstance(value, dict):
        yield path
    for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict | list):
            yield from objects_in(inner, (*path, step))


@pytest.mark.parametrize("file", sorted((CASES / "requests").glob("*.json")), ids=lambda f: f.stem)
def test_a_new_field_in_any_object_of_a_real_request_is_seen(file):
    api, sent = (
        next(a for a in APIS if file.name.partition("-")[0] in a),
        json.loads(file.read_bytes()),
    )
    rule = Rule("r", Words(["Quillon"]), "[X]")
    for path in objects_in(sent):
        holder = body = copy.deepcopy(sent)
        for step in path:
            holder = holder[step]
        holder["remark"] = "Ask Quillon about it."
        result = scrubbed(body, api, rule)
        assert result.sent_on or b"Quillon" not in result.body, path


@pytest.mark.parametrize(
    ("api", "body", "pointer"),
    [
        ("openai-chat", {"tools": [{"function": {"description": SAID}}]}, "description"),
        ("openai-chat", {"metadata": {"note": [SAID]}}, "note/0"),
        ("openai-chat", {"metadata": {"role": "Zephyrine"}}, "role"),
        ("openai-chat", {"metadata": {"business_model": "Zephyrine"}}, "business_model"),
        ("openai-responses", {"input": [{"type": "novel", "data": "Zephyrine"}]}, "data"),
        ("openai-chat", with_tool_result("A" * 9_000 + "\nZephyrine"), "content"),
        ("openai-chat", {"stop": ["Zephyrine"]}, "stop/0"),
        ("openai-chat", {"messages": [{"role": "user", "name": "Zephyrine"}]}, "name"),
        ("openai-chat", {"metadata": {"owner_id": "Zephyrine at home"}}, "owner_id"),
        ("openai-chat", with_tool_result("", '{"id": "Zephyrine"}'), "arguments"),
        ("openai-chat", with_tool_result("", '{"password": "Zephyrine"}'), "arguments"),
        ("openai-chat", ask('{"note": "Hello,\\nZephyrine said hi"}'), "content"),
        ("openai-chat", with_tool_result("a.txt:\x1b[01;31m\x1b[KZephyrine\x1b[m"), "content"),
        ("openai-chat", ask("See https://a.example/?q=ask%20Zephyrine"), "content"),
        (
            "anthropic-messages",
            blocks("assistant", {"type": "thinking", "thinking": SAID, "signature": "AA"}),
            "thinking",
        ),
        ("anthropic-messages", blocks("user", {"type": "novel", "body": SAID}), "body"),
        (
            "anthropic-messages",
            blocks("assistant", {"type": "tool_use", "input": {"data": "Zephyrine"}}),
            "data",
        ),
        ("gemini", {"labels": {"team": "Zephyrine"}}, "team"),
    ],
)
def test_what_is_not_prose_is_watched_and_never_edited(api, body, pointer):
    result = scrubbed(body, api)
    assert result.body == encode(body)
    assert [s.pointer.endswith(pointer) for s in result.sent_on] == [True]


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("openai-chat", {"model": "ft:gpt:Zephyrine:1"}),
        ("openai-chat", {"messages": [{"role": "tool", "tool_call_id": "call-Zephyrine"}]}),
        ("openai-chat", {"api_key": "Zephyrine"}),
        (
            "openai-chat",
            blocks(
                "user",
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,A/Zephyrine/A"}},
            ),
        ),
        (
            "anthropic-messages",
            blocks("assistant", {"type": "thinking", "thinking": "", "signature": "A/Zephyrine"}),
        ),
        ("anthropic-messages", {"mcp_servers": [{"authorization_token": "Zephyrine"}]}),
        ("gemini", {"contents": [{"parts": [{"inlineData": {"data": "A/Zephyrine/A"}}]}]}),
        ("openai-responses", {"input": [{"type": "reasoning", "encrypted_content": "Zephyrine"}]}),
    ],
)
def test_binary_data_signatures_ids_models_and_credentials_are_exempt(api, body):
    assert scrubbed(body, api)[:3] == (encode(body), [], [])


def test_a_key_that_a_rule_matches_is_watched_and_kept_out_of_the_pointer():
    body = {"metadata": {"Zephyrine": {"note": SAID}}}
    assert watched(body) == ["/metadata/*", "/metadata/*/note"]


def test_a_number_in_a_calls_arguments_is_watched():
    cards = Rule("cards", PRESETS["credit-card"])
    body = blocks("assistant", {"type": "tool_use", "input": {"card": 4111111111111111}})
    assert watched(body, "anthropic-messages", cards) == ["/messages/0/content/0/input/card"]


@pytest.mark.parametrize(
    ("api", "body", "is_foreign"),
    [
        ("openai-chat", {"model": "m", "query": SAID}, True),
        ("anthropic-messages", ask(SAID, api="gemini"), True),
        ("openai-chat", ask(SAID, note=SAID), False),
        ("openai-chat", {"model": "m", "messages": [], "mode": "fast"}, False),
        ("openai-responses", {"model": "m", "previous_response_id": "resp_1"}, False),
    ],
)
def test_a_body_is_foreign_if_it_has_text_and_no_conversation(api, body, is_foreign):
    assert scrubbed(body, api).is_foreign is is_foreign


@pytest.mark.parametrize(("name", "count"), [("aws_secret_access_key", 1), ("etag", 0)])
def test_a_value_in_a_tools_own_object_is_read_with_its_name(name, count):
    keys, given = Rule("keys", PRESETS["secret"]), {name: "q7Zr2/Kd9xLmP0aT+vB4nYc8WeH1"}
    call = blocks("assistant", {"type": "tool_use", "input": given})
    result = {"contents": [{"parts": [{"functionResponse": {"name": "f", "response": given}}]}]}
    for api, body in (("anthropic-messages", call), ("gemini", result)):
        assert sum(s.matches for s in scrubbed(body, api, keys).sent_on) == count


def test_a_key_that_both_its_form_and_its_name_give_away_counts_once():
    body = blocks("assistant", {"type": "tool_use", "input": {"token": "ghp_" + "q7Zr2Kd9xL" * 4}})
    (sighting,) = scrubbed(body, "anthropic-messages", Rule("keys", PRESETS["secret"])).sent_on
    assert sighting.matches == 1
