import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.alerts import Alert
from hopdiff.proxy.checks import CHECKS
from hopdiff.proxy.checks.seen import Remembered, Seen
from support.bodies import APIS, FENCED, PATHS, ask
from support.flows import Rig
from support.proxies import DROP_CONTINUE, NAMES

ANSWER = "Zephyrine wrote this, and it is long enough to tell."


def broken_prefix(seen):
    if seen.step and (change := seen.step.change).revisions:
        yield Alert("prefix.broken", change.summary, {"pointer": change.first_difference})


def exchange(rig, *texts, api="openai-chat", path=None, name="talk"):
    reply, headers = json.loads(ScriptedReply(ANSWER).body(api)), {"X-Hopdiff-Conversation": name}
    return rig.exchange(ask(*texts, api=api), reply, path or PATHS[api], headers)


@pytest.mark.parametrize("api", APIS)
def test_a_check_is_told_where_the_history_changed(monkeypatch, api):
    monkeypatch.setitem(CHECKS, broken_prefix, ["prefix.broken"])
    rig, history = Rig(NAMES), ["One?", ANSWER, "Two?"]
    for texts in (history[:1], history, [*history[:2], "Too?", ANSWER, "Three?"]):
        rig.checked(exchange(rig, *texts, api=api))
    (alert,) = rig.logged("prefix.broken")
    assert (alert["message"], alert["pointer"].split("/")[2]) == ("user rewritten", "2")


def test_a_call_that_counts_tokens_is_no_turn():
    rig, api = Rig(), "anthropic-messages"
    remembered = Remembered([], rig.config.limits)
    first = exchange(rig, "One?", api=api)
    counting = exchange(rig, "One?", ANSWER, "Two?", api=api, path=f"{PATHS[api]}/count_tokens")
    second = exchange(rig, "One?", ANSWER, "Two?", api=api)
    steps = [Seen(one, remembered).step for one in (first, counting, second)]
    assert (steps[1], steps[2].before, len(steps[2].change.added)) == (None, steps[0].turn, 1)


def test_each_tap_has_its_own_comparison():
    rig = Rig(route=DROP_CONTINUE)
    remembered = Remembered([], rig.config.limits)
    for texts in ([FENCED], [FENCED.replace("continue", ""), ANSWER, "Two?"]):
        seen = Seen(exchange(rig, *texts), remembered)
        places = [seen.step_at(tap).change.first_difference for tap in ("client", "hopdiff")]
    assert (places, seen.step_at("gateway")) == (["/messages/0/content", None], None)


def test_the_conversations_that_rested_longest_are_forgotten():
    rig = Rig("[limits]\nwatch_bytes = 400_000")
    remembered, long = Remembered([], rig.config.limits), "word " * 2_000

    def change(name, *more):
        return Seen(exchange(rig, long, *more, name=name), remembered).step.change

    for number in range(30):
        change(str(number))
    assert [bool(change(n, ANSWER, "Two?").continues) for n in ("29", "0")] == [True, False]
