import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import APIS, PATHS, ask
from support.flows import Rig

ONE, TWO = (f"This is the {nth} answer, which is long enough to tell." for nth in ("1st", "2nd"))


def conversation(rig, *texts, says=ONE, api="openai-chat", headers=(), **settings):
    reply = json.loads(ScriptedReply(says).body(api))
    return rig.exchange(ask(*texts, api=api, **settings), reply, PATHS[api], headers).conversation


@pytest.mark.parametrize("api", APIS)
def test_a_request_belongs_with_the_reply_that_its_history_holds(api):
    rig = Rig()
    first, other = conversation(rig, "Hi.", api=api), conversation(rig, "Hi.", says=TWO, api=api)
    assert first != other
    assert conversation(rig, "Hi.", ONE, "And?", says="So.", api=api) == first
    assert conversation(rig, "Hi.", TWO, "And?", says="So.", api=api) == other


def test_a_history_whose_start_was_dropped_still_belongs():
    rig = Rig()
    first = conversation(rig, "Hi.")
    conversation(rig, "Hi.", ONE, "And?", says=TWO)
    assert conversation(rig, "And?", TWO, "Go on.") == first


def test_turns_that_went_to_another_replica_do_not_lose_the_conversation():
    rig = Rig()
    conversation(rig, "Something else.", says=TWO)
    first, history = conversation(rig, "Hi."), ["Hi.", ONE]
    for n in range(8):
        history += [f"Step {n}.", f"{ONE} Another replica gave it at step {n}."]
    assert conversation(rig, *history, "Run it.", TWO, "Go on.") == first


def test_a_client_may_send_its_files_anew_after_the_last_reply():
    rig, noted = Rig(), "Understood. I will take these files as they now stand, and no others."
    first = conversation(rig, "x = 0", noted, "Set it to 1.")
    after_an_edit = "Set it to 1.", ONE, "It is saved.", "Ok.", "x = 1", noted, "Now to 2."
    assert conversation(rig, *after_an_edit, says=TWO) == first
    assert conversation(rig, "x = 1", noted, "Explain it.") != first


SUMMARY = [
    {"role": "user", "content": "Here is a summary of the work so far."},
    {"role": "assistant", "content": "Thank you."},
]


@pytest.mark.parametrize("start", [[], SUMMARY], ids=["trimmed", "compacted"])
@pytest.mark.parametrize(
    ("call_id", "belongs"),
    [("call_q3Zt81LmWx0aPe5RbN7cYd2K", True), ("call_0", False), ("", False)],
)
def test_a_call_with_a_random_id_is_enough_to_know_a_history_by(start, call_id, belongs):
    function = {"name": "lookUpTheTideTablesForToday", "arguments": "{}"}
    call = {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]}
    rig, result = Rig(), {"role": "tool", "tool_call_id": call_id, "content": "Noon."}
    first = rig.exchange(ask("Hi."), {"choices": [{"message": call, "finish_reason": "stop"}]})
    later = rig.exchange({"model": "m", "messages": [*start, call, result]})
    assert (later.conversation == first.conversation) == belongs


def test_a_history_that_the_upstream_keeps_belongs_by_its_id():
    rig, api = Rig(), "openai-responses"
    first = conversation(rig, "Hi.", api=api)
    assert conversation(rig, "And?", api=api, previous_response_id="resp_1") == first


def test_replicas_give_a_new_conversation_the_same_name():
    assert conversation(Rig(), "Hi.") == conversation(Rig(), "Hi.", ONE, "And?")


def test_the_header_comes_before_a_clients_own_id_and_is_not_sent_on():
    rig, own = Rig(), {"X-Claude-Code-Session-Id": "abc"}
    both = own | {"X-Hopdiff-Conversation": "mine"}
    assert [conversation(rig, "Hi.", headers=given) for given in (own, both)] == ["abc", "mine"]
    assert list(rig.begin(headers=both).headers) == list(own)


@pytest.mark.parametrize("name", ["x" * 500, "plain-key-0123456789"])
def test_a_name_that_is_too_long_or_is_the_key_is_known_by_its_digest(name):
    headers = {"X-Hopdiff-Conversation": name, "X-Api-Key": "plain-key-0123456789"}
    found = {conversation(Rig(), text, headers=headers) for text in ("Hi.", "Bye.")}
    assert [len(one) for one in found] == [16]
