import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import DIALECTS
from support.bodies import APIS, PATHS, ask
from support.counted import ANSWER
from support.flows import Rig
from support.proxies import NAMES
from support.thinking import framed

API = "anthropic-messages"
THOUGHT = {"type": "thinking", "thinking": "The gate is the point.", "signature": "c2lnbmVk"}
TEXT = {"type": "text", "text": ANSWER}
BAD_SIGNATURE = "messages.1.content.0: Invalid `signature` in `thinking` block"
REPLY = json.loads(ScriptedReply(ANSWER).body(API))
DROPPED = {"input_transformations": [{"type": "thinking_dropped", "path": "messages.1.content.0"}]}


def error(message):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


def named(rig, body, reply, status=200, api=API):
    headers = {"X-Hopdiff-Conversation": "talk"}
    alerts = rig.checked(rig.exchange(body, reply, PATHS[api], headers, status=status)).alerts
    found = (alert.fields for alert in alerts if alert.event == "history.changed")
    return next(((fields["cause"], fields["pointer"]) for fields in found), None)


def second_turn(rig, resent=(THOUGHT, TEXT), said=(THOUGHT, TEXT), **changes):
    first = ask("When does it close?", api=API) | {"system": "Be brief."}
    assert named(rig, first, REPLY | {"content": said}) is None
    more = [{"role": "assistant", "content": resent}, {"role": "user", "content": "And then?"}]
    return first | {"messages": first["messages"] + more} | changes


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ("upstream", None)),
        ({"system": "Be briefer."}, ("client", "/system")),
        ({"model": "another"}, ("client", "/model")),
        ({"resent": [THOUGHT | {"signature": "Y3V0"}, TEXT]}, ("client", "/messages/1/content/0")),
        ({"resent": [TEXT]}, ("client", "/messages/1/content/0/text")),
    ],
)
def test_a_refusal_names_the_place_and_so_does_its_retry(changes, expected):
    body = second_turn(rig := Rig(), **changes)
    assert [named(rig, body, error(BAD_SIGNATURE), 400) for _ in range(2)] == [expected] * 2
    assert len(rig.logged("history.changed")) == 1


def test_the_upstream_is_not_blamed_if_a_turn_went_to_another_replica():
    body = second_turn(rig := Rig())
    unseen = [THOUGHT | {"signature": "Y3V0"}, {"type": "text", "text": "Then it stays shut."}]
    body["messages"] += [
        {"role": "assistant", "content": unseen},
        {"role": "user", "content": "For how long?"},
    ]
    assert named(rig, body, error(BAD_SIGNATURE), 400) == (None, None)


def test_a_rule_that_masks_what_the_model_wrote_is_hopdiffs_doing():
    said = [{"type": "text", "text": f"Ask Zephyrine. {ANSWER}"}]
    body = second_turn(rig := Rig(NAMES), said, said)
    assert named(rig, body, REPLY | DROPPED) == ("hopdiff", "/messages/1/content/0/text")


@pytest.mark.parametrize(
    ("report", "is_named"),
    [
        (DROPPED, True),
        ({"input_transformations": [{"type": "thinking_mismatch_allowed"}]}, True),
        ({"diagnostics": {"cache_miss_reason": {"type": "system_changed"}}}, True),
        ({"input_transformations": [{"type": "image_resized"}]}, False),
        ({"diagnostics": {"cache_miss_reason": {"type": "previous_message_not_found"}}}, False),
        ({"input_transformations": [], "diagnostics": {"cache_miss_reason": None}}, False),
    ],
)
@pytest.mark.parametrize("carrier", ["body", "message_start", "message_delta"])
def test_a_report_in_a_reply(report, is_named, carrier):
    events = json.loads(json.dumps(list(DIALECTS[API].writer.events(ScriptedReply(ANSWER)))))
    for name, data in events:
        data.get("message", data).update(report if name == carrier else {})
    body = second_turn(rig := Rig(), system="Be briefer.")
    reply = REPLY | report if carrier == "body" else framed(events, API)
    assert named(rig, body, reply) == (("client", "/system") if is_named else None)


@pytest.mark.parametrize(
    "message",
    [
        BAD_SIGNATURE,
        json.dumps(error(BAD_SIGNATURE)),
        "messages.1.content.0.thinking.signature: Field required",
        "`thinking` or `redacted_thinking` blocks in the latest message cannot be modified",
        "Invalid `data` in `redacted_thinking` block",
        "Expected `thinking` or `redacted_thinking`, but found `text`.",
        "Function call is missing a thought_signature in functionCall parts.",
        "Corrupted thought signature.",
        "Thought signature is not valid",
        "The encrypted content gAAA...x9Q= could not be verified.",
        "The encrypted content for item rs_0a1b2c3d4e5f6a7b8c9d0e1f could not be verified.",
        "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
        "Item 'fc_1' of type 'function_call' was provided without its required 'reasoning' item",
    ],
)
@pytest.mark.parametrize("api", APIS)
def test_with_no_turn_before_nobody_is_blamed(api, message):
    assert named(Rig(), ask("One?", ANSWER, "Two?", api=api), error(message), 400, api) == (
        None,
        None,
    )


@pytest.mark.parametrize(
    "message",
    [
        "The request signature we calculated does not match. Invalid signature.",
        "thinking.budget_tokens: Field required",
        "thought_signature: Extra inputs are not permitted",
        'Invalid JSON payload received. Unknown name "thought_signature": Cannot find field.',
        "Encrypted content is not supported with this model.",
        "Invalid value: 'reasoning.encrypted_content'. Supported values are: 'logprobs'.",
        "thinking: Input tag 'adaptive' is not allowed, expected object but found string",
        "Unsupported parameter: 'reasoning.effort'",
    ],
)
def test_other_errors_are_not_about_the_history(message):
    body = second_turn(rig := Rig())
    assert named(rig, body, error(message), 400) is None
