import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.alerts import Alert
from hopdiff.proxy.checks import CHECKS
from hopdiff.proxy.checks.seen import Remembered, Seen
from hopdiff.proxy.checks.worker import checked
from support.bodies import APIS, FENCED, PATHS, ask
from support.flows import Rig
from support.proxies import DROP_CONTINUE, NAMES

ANSWER = "Zephyrine wrote this, and it is long enough to tell."


def broken_prefix(seen):
    if (change := seen.since_last_turn) and change.revisions:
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
    changes = [Seen(one, remembered).since_last_turn for one in (first, counting, second)]
    assert (changes[1], changes[2].continues, len(changes[2].added)) == (None, first.id, 1)


def test_each_tap_has_its_own_comparison():
    rig = Rig(route=DROP_CONTINUE)
    remembered = Remembered([], rig.config.limits)
    for texts in ([FENCED], [FENCED.replace("continue", ""), ANSWER, "Two?"]):
        seen = Seen(exchange(rig, *texts), remembered)
        places = [seen.since_last_turn_at(tap).first_difference for tap in ("client", "hopdiff")]
    assert (places, seen.since_last_turn_at("gateway")) == (["/messages/0/content", None], None)


def test_nothing_is_kept_unless_a_check_asks():
    rig = Rig()
    remembered = Remembered([], rig.config.limits)
    checked(exchange(rig, "One?"), remembered, rig.alerts)
    assert Seen(exchange(rig, "One?", ANSWER, "Two?"), remembered).since_last_turn.continues is None


def test_the_conversations_that_rested_longest_are_forgotten():
    rig = Rig("[limits]\nwatch_bytes = 400_000")
    remembered, long = Remembered([], rig.config.limits), "word " * 2_000

    def change(name, *more):
        return Seen(exchange(rig, long, *more, name=name), remembered).since_last_turn

    for number in range(30):
        change(str(number))
    assert [bool(change(n, ANSWER, "Two?").continues) for n in ("29", "0")] == [True, False]
