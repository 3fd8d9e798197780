"""`blame` is right or unsure, in whatever order turns were written and whatever the clocks said."""

import threading
from itertools import permutations

import pytest
from msgspec.structs import replace

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.checks import CHECKS
from hopdiff.proxy.ledger.reader import open_ledger
from support.bodies import FENCED, PATHS, ask
from support.commands import hopdiff_here
from support.flows import Rig
from support.ledgers import write

MADE_UP = "launch(rockets, now);"
CLAIM = f"Your loop calls `{MADE_UP}` and nothing guards it, which is a risk."
QUESTION = f"Where is `{MADE_UP}` then?"
RESPONSES, NAMED = "openai-responses", {"X-Hopdiff-Conversation": "talk"}
HOUR = 3_600

# In each of these, the second turn follows a first in which the model made the line up.
SECOND_TURNS = {
    "resent": ask(FENCED, CLAIM, QUESTION, api=RESPONSES),
    "kept upstream": ask(QUESTION, api=RESPONSES, previous_response_id="resp_1"),
    "summed up": ask(f"So far:\n{CLAIM}", api=RESPONSES),
    "only asked about": ask(QUESTION, api=RESPONSES),
}


def blame(store, *options):
    return hopdiff_here("blame", "--quote", MADE_UP, "--json", "--ledger", store, *options).json


def verdict(store, *options):
    found = blame(store, *options)
    assert found["is_sure"] or "did not make it up" not in found["explanation"]
    return found["cause"], found["exchange"], found["is_sure"]


@pytest.mark.parametrize("second", SECOND_TURNS)
@pytest.mark.parametrize("any_store", ["sqlite", "store"], indirect=True)
async def test_two_replicas_that_write_out_of_order(
    proxy, upstream, http, any_store, second, monkeypatch
):
    is_written = threading.Event()

    def slow_check(seen):
        if seen.reply.text == CLAIM:
            is_written.wait(20)
        return ()

    monkeypatch.setitem(CHECKS, slow_check, ["slow"])
    one, two = [await proxy(f'[ledger]\nstore = "{any_store}"') for _ in range(2)]
    upstream.reply = ScriptedReply(CLAIM)
    async with http.post(one.url + PATHS[RESPONSES], json=ask(FENCED, api=RESPONSES)) as reply:
        await reply.read()
    upstream.reply = ScriptedReply("In the loop.", id="2")
    await two.post(SECOND_TURNS[second], RESPONSES)
    await two.stop()
    is_written.set()
    await one.stop()
    with open_ledger(any_store) as reader:
        first, later = (reader.place_of(reader.find(p.exchanges[0].id)) for p in (one, two))
    assert later < first
    assert verdict(any_store) == ("upstream", one.exchanges[0].id, True)


def turn(body, says, at, headers=NAMED, lasts=0.001, id="1"):
    reply = ScriptedReply(says, id=id).body(RESPONSES)
    exchange = Rig().exchange(body, reply, PATHS[RESPONSES], headers)
    return replace(exchange, started=1_800_000_000 + at, total_ms=1_000 * lasts)


def invention(at, **how):
    return turn(ask(FENCED, api=RESPONSES), CLAIM, at, **how)


@pytest.fixture
def replicas(tmp_path):
    """Writes each list of exchanges as a server of its own."""

    def written(*lists):
        for exchanges in lists:
            store = write(list(exchanges), tmp_path / "l.db")
        return store

    return written


@pytest.mark.parametrize("second", ["resent", "kept upstream", "summed up"])
@pytest.mark.parametrize("skew", [0, 5, 24 * HOUR])
@pytest.mark.parametrize("headers", [{}, NAMED])
def test_what_a_request_shows_outranks_the_clocks(replicas, second, skew, headers):
    first = invention(skew, headers=headers)
    later = turn(SECOND_TURNS[second], "In the loop.", 0, headers, id="2")
    store = replicas([later], [first])
    assert verdict(store) == verdict(store, "--exchange", later.id) == ("upstream", first.id, True)


@pytest.mark.parametrize("skew", [0, 5])
@pytest.mark.parametrize("headers", [{}, NAMED])
def test_where_only_two_clocks_could_tell_it_is_unsure(replicas, skew, headers):
    first = invention(skew, headers=headers)
    later = turn(SECOND_TURNS["only asked about"], "No idea.", 0, headers, id="2")
    store = replicas([later], [first])
    assert verdict(store) == ("upstream", first.id, False)
    assert f"the client also sent that text, in {later.id[:8]}" in blame(store)["note"]


@pytest.mark.parametrize(("gap", "servers"), [(1, 1), (HOUR, 2)])
def test_a_client_that_surely_had_it_first_is_said_to(replicas, gap, servers):
    asked, said = turn(SECOND_TURNS["only asked about"], "No idea.", 0, id="2"), invention(gap)
    store = replicas([said, asked]) if servers == 1 else replicas([said], [asked])
    assert verdict(store) == ("grounded", asked.id, True)


@pytest.mark.parametrize(("lasts", "is_sure"), [(1, True), (60, False)])
def test_a_reply_that_had_not_ended_may_not_be_the_source(replicas, lasts, is_sure):
    first = invention(0, lasts=lasts)
    later = turn(SECOND_TURNS["only asked about"], "No idea.", 5, id="2")
    store = replicas([later, first])
    assert verdict(store, "--exchange", later.id) == ("upstream", first.id, is_sure)


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("is_kept", [False, True])
def test_a_line_that_the_client_sent_stays_its_own_in_any_order(replicas, order, is_kept):
    bodies = [ask(QUESTION, api=RESPONSES), ask("Hm.", CLAIM, "So?", api=RESPONSES)]
    bodies.append(ask("So?", f"{CLAIM} Yes.", "And?", api=RESPONSES))
    if is_kept:
        bodies[1:] = (ask("So?", api=RESPONSES, previous_response_id=f"resp_{n}") for n in "01")
    says = CLAIM, f"{CLAIM} Yes.", f"I said `{MADE_UP}`"
    turns = [turn(bodies[n], says[n], order[n], id=str(n)) for n in range(3)]
    assert verdict(replicas(*zip(turns))) == ("grounded", turns[0].id, True)


def test_a_lost_first_turn_is_not_taken_for_the_clients(replicas):
    asked = turn(SECOND_TURNS["only asked about"], "No idea.", 0)
    resent = turn(SECOND_TURNS["resent"], "In the loop.", HOUR, id="2")
    store = replicas([asked, resent])
    assert verdict(store) == ("upstream", resent.id, False)
    assert "not in the ledger" in blame(store)["explanation"]


def test_nor_is_one_that_only_the_upstream_keeps(replicas):
    later = turn(SECOND_TURNS["kept upstream"], "In the loop.", 0, id="2")
    assert verdict(replicas([later])) == ("grounded", later.id, False)
