"""Whatever the parsers let through can be walked, also when the callers have used many frames."""

import json

import pytest

from hopdiff.integrity import Rule, Words, compare, scrub
from hopdiff.integrity.dialects.endpoint import has_ended
from hopdiff.integrity.dialects.framing import ServerSentEvents
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.jsontext.parser import DEEPEST
from hopdiff.integrity.jsontext.values import DEEPEST_VALUE, parse, spell
from hopdiff.integrity.redaction import conceal, without_secrets


def from_a_deep_stack(work, frames=250):
    return from_a_deep_stack(work, frames - 1) if frames else work()


def wrapped(leaf, depth, wrap=lambda inner: {"a": inner}):
    for _ in range(depth):
        leaf = wrap(leaf)
    return leaf


def chat(word, wrap):
    spelled = json.dumps(wrapped(word, DEEPEST_VALUE - 10, wrap))
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": spelled}}
    schema = wrapped({"const": word}, DEEPEST_VALUE - 6, lambda inner: {"items": inner})
    return {
        "messages": [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": spelled},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}],
        "extra": wrapped(spelled, DEEPEST_VALUE - 1, wrap),
    }


@pytest.mark.parametrize("wrap", [lambda inner: {"a": inner}, lambda inner: [inner]])
def test_the_deepest_bodies_are_compared_and_shown(wrap):
    sent, received = (json.dumps(chat(word, wrap)) for word in ("one", "two"))
    found = from_a_deep_stack(lambda: compare(sent, received, api="openai-chat"))
    assert (found.verdict, len(found.changes)) == ("corrupted", 4)
    shown = from_a_deep_stack(lambda: spell(without_secrets(parse(sent))))
    assert json.loads(shown) == json.loads(sent)


def test_rules_and_redaction_read_as_deep_as_the_setting_can_ask():
    extra = wrapped({"password": "hunter2"}, DEEPEST - 2)
    body = json.dumps({"messages": [{"role": "user", "content": "Ask Ann."}], "extra": extra})
    rules = [Rule("name", Words(["Ann", "hunter2"]), "[X]")]
    scrubbed = from_a_deep_stack(lambda: scrub(body, rules, api="openai-chat"))
    assert scrubbed == body.replace("Ann", "[X]")
    stored = from_a_deep_stack(lambda: conceal(scrubbed.encode(), []))
    assert stored == scrubbed.replace("hunter2", "[SECRET]").encode()


@pytest.mark.parametrize("deep_ones", [(True, False), (False, True), (True, True)])
def test_a_stream_with_too_deep_an_event_is_not_taken_for_cut_or_changed(deep_ones):
    def stream(word, is_deep):
        echoed = wrapped(word, DEEPEST_VALUE if is_deep else 1)
        ending = {"type": "response.completed", "response": {"metadata": echoed}}
        events = ({"type": "response.created", "response": {"output": []}}, ending)
        return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()

    assert compare(*map(stream, ("one", "two"), deep_ones)).verdict == "unverified"
    assert has_ended(stream("one", True), ServerSentEvents(), DIALECTS["openai-responses"]) is None
