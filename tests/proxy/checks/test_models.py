import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.checks.seen import Remembered
from hopdiff.proxy.checks.worker import checked
from support.counted import alerts_of
from support.flows import Rig

MESSAGES = [{"role": "user", "content": "Which pier?"}]


def bodies(asked, answered, api="openai-chat", **fields):
    reply = json.loads(ScriptedReply("Two.", model=answered).body(api))
    return {"model": asked, "messages": MESSAGES, **fields}, reply


@pytest.mark.parametrize(
    ("asked", "answered", "is_another"),
    [
        ("big-70b", "tiny-1b", True),
        ("claude-opus-4-6", "claude-haiku-4-5", True),
        ("gpt-4o", "qwen3:8b", True),
        ("claude-sonnet-4.6", "anthropic/claude-4.6-sonnet-20260217", False),
        ("deepseek-r1:70b", "deepseek-r1-distill-llama-70b", False),
        ("llama3.1:8b", "/models/Meta-Llama-3.1-8B-Q4_K_M.gguf", False),
        ("llama4:109b", "Llama-4-Scout-17B-16E", False),
        ("small", "mistral-large", False),
        ("gpt-router", "claude-opus-5", False),
    ],
)
def test_a_name_is_held_to_what_it_states(asked, answered, is_another):
    assert bool(alerts_of(Rig(), *bodies(asked, answered))) == is_another


@pytest.mark.parametrize(
    ("before", "now", "is_another"),
    [
        ("Llama-3.3-70B-Instruct-Turbo", "llama-3.3-70b-versatile", False),
        ("llama-4-maverick", "Llama-4-Maverick-17B-128E-Instruct-FP8", False),
        ("qwen3-32b", "qwen3-8b", True),
        ("gpt-4o", "gpt-4o-mini", True),
        ("gpt-4o-2024-08-06", "gpt-4o-2024-11-20", True),
        ("claude-sonnet-4-5", "claude-sonnet-4-6", True),
        ("gpt-5-mini", "openai/gpt-5-mini-2025-08-07", False),
        ("claude-4.5-haiku", "us.anthropic.claude-haiku-4-5-20251001-v1:0", False),
        ("llama3.3:70b", "meta-llama/Llama-3.3-70B-Instruct-FP8", False),
    ],
)
def test_the_answer_to_a_name_is_remembered_over_a_restart(before, now, is_another):
    first, rig = Rig(), Rig()
    stored = first.checked(first.exchange(*bodies("house", before)))
    remembered = Remembered(rig.rules, rig.config.limits)
    remembered.resume(stored.subject, stored.learnt)
    alerts = checked(rig.exchange(*bodies("house", now)), remembered, rig.alerts).alerts
    assert [alert.fields["before"] for alert in alerts] == [before] * is_another


def test_the_answer_that_another_replica_had_is_the_one_before():
    other, rig = Rig(), Rig()
    remembered, alerts = Remembered(rig.rules, rig.config.limits), []
    for name in ("qwen3-32b", "qwen3-8b"):
        told = other.checked(other.exchange(*bodies("house", name)))
        remembered.hear(told.subject, "model", told.learnt["model"])
        alerts += checked(
            rig.exchange(*bodies("house", "qwen3-32b")), remembered, rig.alerts
        ).alerts
    assert [alert.fields["before"] for alert in alerts] == ["qwen3-8b"]


def test_a_fallback_that_was_asked_for_is_no_alert():
    assert not alerts_of(Rig(), *bodies("gpt-5", "grok-4", models=["x-ai/grok-4"]))
    assert alerts_of(Rig(), *bodies("gpt-5", "qwen3", models=["x-ai/grok-4"]))
    request, reply = bodies("claude-fable-5", "claude-opus-5", api := "anthropic-messages")
    assert alerts_of(Rig(), request, reply, api)
    reply["content"].insert(0, {"type": "fallback", "to": {"model": "claude-opus-5"}})
    assert not alerts_of(Rig(), request, reply, api)


@pytest.mark.parametrize(("asked", "logged"), [("house", 1), ("auto", 0), ("m", 0), ("qwen", 0)])
def test_a_name_that_goes_back_and_forth_is_logged_once_unless_it_leaves_the_choice(asked, logged):
    rig = Rig()
    for answered in ["qwen3-max", "qwen3-coder"] * 2:
        alerts_of(rig, *bodies(asked, answered))
    assert len(rig.logged("model.changed")) == logged
