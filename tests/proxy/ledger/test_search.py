"""The pass over the packs finds just what reading each record finds."""

import random

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.evidence.quotes import Quote
from hopdiff.proxy.config.settings import Limits
from hopdiff.proxy.ledger.needles import all_words_but_one, any_case, may_carry
from hopdiff.proxy.ledger.reader import Filters, open_ledger
from hopdiff.proxy.ledger.search import Search, listing
from support.bodies import ask
from support.commands import hopdiff_here
from support.flows import Rig
from support.ledgers import records, sql, write

NEEDLES = {
    "in one old history": any_case(["WORD 3 OF"]),
    "in a short piece": any_case(["tiny7"]),
    "in streamed replies": any_case(["answer 5."]),
    "everywhere": any_case(["user"]),
    "nowhere": any_case(["absent"]),
    "a quote": may_carry(Quote("word 41 of")),
    "nearly a quote": all_words_but_one(Quote("word 417 mistyped")),
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Two writers, of which one forgets often, and conversations that are long enough to group."""
    rig, chance, histories, exchanges = Rig(), random.Random(1), [[] for _ in range(9)], []
    for number in range(500):
        history = chance.choice(histories)
        history.append(
            f"word {number} of {chance.randbytes(300).hex()}" if number % 7 else f"tiny{number}"
        )
        reply = ScriptedReply(f"Answer {number % 50}.")
        answer = reply.events("openai-chat") if number % 2 else reply.body("openai-chat")
        exchanges.append(rig.exchange(ask(*history), answer))
    path = tmp_path_factory.mktemp("search") / "ledger.db"
    write(exchanges[:250], path, batch=7)
    return write(exchanges[250:], path, limits=Limits(cache_entries=100))


@pytest.mark.parametrize("name", NEEDLES)
def test_both_ways_agree(store, name):
    with open_ledger(store) as reader:
        expected = [r.id for r in Search(reader, NEEDLES[name]).among(records(store))]
        hits = Search(reader, NEEDLES[name]).oldest_first(Filters())
        newest_first, has_more = listing(reader, Filters(), NEEDLES[name], 500)
    assert bool(expected) == (name != "nowhere")
    assert [hit.exchange for hit in hits] == expected
    assert ([record.id for record in newest_first], has_more) == (expected[::-1], False)
    assert {hit.is_in_reply for hit in hits} <= {name == "in streamed replies"}


def test_a_damaged_pack_is_named_and_the_rest_is_searched(store, tmp_path):
    sql("VACUUM INTO ?", copy := str(tmp_path / "copy.db"), store=store)
    sql("UPDATE packs SET data = x'00' WHERE rowid = 1", store=copy)
    found = hopdiff_here("blame", "--quote", "word 498 of", "--json", "--ledger", copy)
    assert found.json["cause"] == "grounded"
    assert "is damaged and was left out; run `hopdiff verify`" in found.err
