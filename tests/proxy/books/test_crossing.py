import pickle
import socket
import threading

import msgspec
import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.books.channel import Channel, message
from hopdiff.proxy.books.crossing import packed, unpacked
from hopdiff.proxy.books.terms import Compiled
from hopdiff.proxy.routes import Routes
from support.bodies import PATHS, ask
from support.flows import Rig
from support.proxies import DROP_CONTINUE, THREE_RULES

NAMED = "Ask Zephyrine.\n```py\nZephyrine = 1\nif x: continue\n```"


def crossed(rig, exchange):
    routes = Routes([])
    routes.all = [rig.route]
    fields, bodies = packed(exchange)
    assert len(bodies) == len(set(map(id, bodies)))
    compiled = Compiled(rig.config, routes, rig.rules)
    return unpacked(pickle.loads(pickle.dumps(fields)), bodies, compiled)


def comparable(exchange):
    refusal = exchange.refusal and (exchange.refusal.reason, exchange.refusal.message)
    replies = {
        tap: (
            msgspec.structs.replace(r, capture=r.capture[:2], transcript=None),
            repr(r.transcript),
        )
        for tap, r in exchange.replies.items()
    }
    requests = {tap: (*one[:2], list(one.runs)) for tap, one in exchange.requests.items()}
    apart = {name: msgspec.json.encode(getattr(exchange, name)) for name in ("written", "gateway")}
    apart |= {"refusal": refusal, "replies": replies, "requests": requests}
    return msgspec.structs.asdict(exchange) | apart


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize("form", ["body", "events"])
def test_an_exchange_is_the_same_on_the_other_side(api, form):
    rig, reply = Rig(THREE_RULES, DROP_CONTINUE), getattr(ScriptedReply("Done."), form)(api)
    exchange = rig.exchange(ask(NAMED, api=api), reply, PATHS[api])
    assert exchange.edited and exchange.sent_on and exchange.alerts
    assert comparable(crossed(rig, exchange)) == comparable(exchange)


def test_so_is_one_that_was_refused_or_cannot_be_read():
    rig = Rig(THREE_RULES)
    for exchange in rig.refused(b"{"), rig.exchange(ask("Lone \ud800 Zephyrine."), b"<html>"):
        assert comparable(crossed(rig, exchange)) == comparable(exchange)


def test_a_channel_carries_any_batch_whole_and_drops_half_a_one():
    near, far = socket.socketpair()
    batch = [(n, [b"", bytes([n % 256]) * (5_000_000 if n == 7 else n)]) for n in range(900)]

    def send():
        with near:
            Channel(near).send([message(*one) for one in batch])
            near.sendall(b"\0\0\0")

    threading.Thread(target=send).start()
    with far:
        assert Channel(far).receive() == batch
        with pytest.raises(EOFError):
            Channel(far).receive()
