"""A gateway's hop, with the test playing both taps: in one process, and then in two replicas."""

import asyncio
import gzip

import pytest
from multidict import CIMultiDict

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.proxy.exchange import TAPS, Ending
from hopdiff.proxy.gateway import bracket, far_side, near_side
from hopdiff.proxy.gateway.bracket import Brackets
from hopdiff.proxy.gateway.flights import Flight
from hopdiff.proxy.gateway.pairing import GatewayRequest
from hopdiff.proxy.http.refusals import Refusal
from hopdiff.proxy.reporting.log import Log
from support.bodies import FENCED, as_bytes, ask, encode
from support.flows import CHAT, EVENT_STREAM, JSON, Rig, give_reply
from support.proxies import BLOCK, until
from support.wire import sse

CLEAN = ask(FENCED, user="gateway")
DAMAGED = ask(FENCED.replace("continue", ""))
REPLY = ScriptedReply("Hello there.")
HELLO, OTHER = REPLY.body("openai-chat"), ScriptedReply("Something else.").body("openai-chat")
BUSY = {"error": {"message": "busy"}}


def with_id(reply, name):
    return reply.replace(b"chatcmpl-1", name.encode())


def start_of(reply, status):
    """The status, the headers and the way to the first bytes, as a tap has them."""
    is_a_stream = isinstance(reply, list)

    async def first_bytes():
        return reply[0] if is_a_stream else as_bytes(reply)

    return status, CIMultiDict(EVENT_STREAM if is_a_stream else JSON), first_bytes


class Taps:
    def __init__(self, store, stack, settings="", route='allow = ["request:/user"]'):
        self.rig = rig = Rig(settings, route)
        self._near = self._far = Brackets(rig.config, store, Log(rig.events.append))
        if store:
            self._far = Brackets(rig.config, store, Log(rig.events.append))
        self.bracket, self.far_bracket = self._near.of(rig.route), self._far.of(rig.route)
        stack.push_async_callback(self._near.close)
        stack.push_async_callback(self._far.close)

    async def send(self, body=None, **options):
        flow = self.rig.sent(body or ask(FENCED), **options)
        near = self.bracket.track(flow, flow.outgoing, self.rig.config.limits)
        await self.bracket.announce(near)
        return near

    async def attempt(self, body, reply=HELLO, path=CHAT, headers=(), **answer):
        """With no `reply`, the attempt stays open."""
        far = await self.far_bracket.pair_attempt(self.rig.from_gateway(body, path, headers))
        if far is None:
            return None
        try:
            await self.far_bracket.admit(far)
        except Refusal as refusal:
            far.flow.refuse(refusal)
            self._far.finish(far)
        else:
            await (self.answer(far, reply, **answer) if reply else far._all_told())
        return far

    async def answer(self, far, reply, status=200, **answer):
        await far.answered(*start_of(reply, status))
        give_reply(far.flow, reply, status, **answer)
        self._far.finish(far)
        await until(lambda: far.attempt.has_ended)

    async def abandon(self, near):
        near.flow.reply_end(Ending.CLIENT_LEFT)
        return await self.landed(near)

    async def deliver(self, near, reply=HELLO, status=200, **answer):
        try:
            await near.answered(*start_of(reply, status))
            give_reply(near.flow, reply, status, **answer)
        except Refusal as refusal:
            near.flow.refuse(refusal)
        return await self.landed(near)

    async def landed(self, near):
        await self.bracket.land(near)
        await self.bracket._board.all_told()
        return near.flow.exchange

    async def strays(self):
        """The attempts that became exchanges of their own."""
        await self._far.close()
        return [exchange for exchange in self.rig.exchanges if "client" not in exchange.requests]


@pytest.fixture(params=["one process", "two replicas"])
def bracketing(request, stack, monkeypatch):
    monkeypatch.setattr(far_side, "_HOLD_SECONDS", 0.01)
    monkeypatch.setattr(far_side, "_OUTAGE_SECONDS", 0.05)
    store = None
    if request.param == "two replicas":
        store = request.getfixturevalue("postgres").url()
        monkeypatch.setattr("hopdiff.proxy.gateway.table._PATIENCE_SECONDS", 60)
    return lambda *settings: Taps(store, stack, *settings)


def refused(far):
    return far.attempt.refused and far.attempt.refused[0]


def verdicts(exchange):
    found = (exchange.hops.get(("gateway", way)) for way in ("request", "response"))
    return tuple(hop and hop.verdict for hop in found)


async def test_a_harmless_gateway(bracketing):
    taps = bracketing()
    flight = await taps.send()
    assert flight.flow.headers["X-Hopdiff-Exchange"] == flight.flow.id
    await taps.attempt(CLEAN, path="/other" + CHAT, reply_headers={"x-request-id": "req_1"})
    exchange = await taps.deliver(flight)
    assert verdicts(exchange) == ("equivalent", "identical")
    assert exchange.gateway[1:] == ("segments", "/other" + CHAT, Ending.COMPLETE)
    assert (list(exchange.requests), list(exchange.replies)) == (list(TAPS), list(TAPS[::-1]))
    assert (exchange.requests["gateway"].body, exchange.given.provider_request_id) == (
        encode(CLEAN),
        "req_1",
    )


async def test_the_header_pairs_and_goes_no_further(bracketing):
    taps = bracketing()
    flight = await taps.send()
    attempt = await taps.attempt(ask("Nothing like it."), headers=flight.flow.headers)
    assert (attempt.attempt.paired_by, attempt.attempt.flights) == ("header", (flight.flow.id,))
    assert "X-Hopdiff-Exchange" not in attempt.flow.headers


async def test_compressed_bodies_are_paired_by_what_they_hold(bracketing):
    taps, gzipped = bracketing(), {"Content-Encoding": "gzip"}
    flight = await taps.send(gzip.compress(encode(ask(FENCED)), 1), headers=gzipped)
    await taps.attempt(gzip.compress(encode(ask(FENCED)), 9), headers=gzipped)
    assert (await taps.deliver(flight)).gateway.paired_by == "bytes"


@pytest.mark.parametrize("attempts", [[CLEAN, DAMAGED], [DAMAGED, CLEAN], [CLEAN, DAMAGED, CLEAN]])
async def test_of_attempts_with_its_header_the_worst_is_the_one_that_is_recorded(
    bracketing, attempts
):
    taps = bracketing()
    flight = await taps.send()
    for body in attempts:
        await taps.attempt(body, headers=flight.flow.headers)
    exchange = await taps.deliver(flight)
    assert (exchange.verdict, exchange.requests["gateway"].body) == ("corrupted", encode(DAMAGED))
    assert (len(exchange.gateway.tried), exchange.gateway.paired_by) == (len(attempts), "header")
    assert taps.rig.verdicts().count("corrupted") == 1


async def test_in_block_mode_a_corrupted_retry_is_refused_after_a_clean_attempt_failed(bracketing):
    taps = bracketing(BLOCK)
    flight = await taps.send()
    attempts = [await taps.attempt(body, status=429) for body in (CLEAN, DAMAGED, DAMAGED)]
    assert [refused(attempt) for attempt in attempts] == [None, "corrupted", "corrupted"]
    assert (await taps.deliver(flight, BUSY, 429)).refusal.reason == "corrupted"


async def test_a_refused_request_is_refused_again_after_its_client_has_gone(bracketing):
    taps = bracketing(BLOCK)
    flight = await taps.send()
    await taps.attempt(DAMAGED)
    await taps.deliver(flight, BUSY, 400)
    for _ in range(2):
        with pytest.raises(Refusal, match=flight.flow.id):
            await taps.attempt(DAMAGED)
    assert await taps.attempt(CLEAN) is None


async def test_a_request_that_pairs_with_none_is_an_unverified_exchange_of_its_own(bracketing):
    taps = bracketing(BLOCK)
    far = taps.rig.from_gateway(CLEAN)
    assert await taps.far_bracket.pair_attempt(far) is None
    give_reply(far, HELLO)
    exchange = far.finish()
    assert (
        exchange.hops["gateway", "request"].reason
        == "the gateway sent a request that pairs with none in flight"
    )
    assert (list(exchange.requests), list(exchange.replies)) == (["gateway"], ["gateway"])


async def test_a_request_that_never_comes_out_is_unverified(bracketing):
    taps = bracketing(BLOCK)
    exchange = await taps.deliver(await taps.send())
    assert (verdicts(exchange), exchange.last_tap) == (("unverified", None), "hopdiff")
    assert "a cache hit" in exchange.hops["gateway", "request"].reason


async def test_twins_get_an_attempt_each_and_either_ones_reply(bracketing):
    taps = bracketing()
    first, second = await taps.send(), await taps.send()
    attempts = [await taps.attempt(CLEAN, reply) for reply in (HELLO, OTHER)]
    assert {far.attempt.flights[0] for far in attempts} == {first.flow.id, second.flow.id}
    exchanges = [await taps.deliver(first, OTHER), await taps.deliver(second, HELLO)]
    assert [(verdicts(e), len(e.gateway.tried)) for e in exchanges] == [
        (("equivalent", "identical"), 1)
    ] * 2


async def test_a_twin_that_is_answered_first_takes_the_attempt_that_the_other_was_given(bracketing):
    taps = bracketing()
    _, second = await taps.send(), await taps.send()
    await taps.attempt(DAMAGED)
    assert verdicts(await taps.deliver(second)) == ("corrupted", "identical")


@pytest.mark.parametrize(("status", "is_refused"), [(200, False), (399, False), (400, True)])
async def test_a_twins_refusal_explains_an_error_and_does_not_undo_an_answer(
    bracketing, status, is_refused
):
    taps = bracketing(BLOCK)
    first, _ = await taps.send(), await taps.send()
    await taps.attempt(CLEAN)
    await taps.attempt(DAMAGED)
    assert ((await taps.deliver(first, status=status)).refusal is not None) is is_refused


async def test_the_reply_is_held_to_the_attempt_that_succeeded(bracketing):
    taps = bracketing()
    flight = await taps.send()
    await taps.attempt(CLEAN)
    await taps.attempt(CLEAN, {"error": {}}, status=429)
    exchange = await taps.deliver(flight, HELLO.replace(b"there", b"you"))
    assert (verdicts(exchange)[1], exchange.given.capture.body) == ("corrupted", HELLO)


async def test_of_several_replies_the_closest_is_taken(bracketing):
    taps, changed = bracketing(), HELLO.replace(b"there", b"you")
    flight = await taps.send()
    for reply in (OTHER.replace(b"scripted", b"x"), HELLO, OTHER.replace(b"scripted", b"y")):
        await taps.attempt(CLEAN, reply)
    assert (await taps.deliver(flight, changed)).given.capture.body == HELLO


async def test_it_waits_for_the_last_bytes_of_the_gateways_own_call(bracketing):
    taps = bracketing()
    flight = await taps.send()
    attempt = await taps.attempt(CLEAN, reply=None)
    delivering = asyncio.create_task(taps.deliver(flight))
    await until(lambda: flight.flow.has_ended)
    await taps.answer(attempt, HELLO)
    assert verdicts(await delivering)[1] == "identical"


async def test_a_call_that_never_ends_leaves_the_reply_unverified(bracketing, monkeypatch):
    monkeypatch.setattr(near_side, "_LAST_BYTES_SECONDS", 0)
    taps = bracketing()
    flight = await taps.send()
    await (await taps.attempt(CLEAN, reply=None)).answered(*start_of(HELLO, 200))
    assert verdicts(await taps.deliver(flight)) == ("equivalent", "unverified")


@pytest.mark.parametrize(
    ("how", "sent", "verdict"),
    [
        (Ending.CLIENT_LEFT, 2, None),
        (Ending.SHUTDOWN, 2, None),
        (Ending.CUT_BY_FAULT, 2, None),
        (Ending.CLIENT_LEFT, None, "identical"),
        (Ending.UPSTREAM_BROKE, 2, "corrupted"),
    ],
)
async def test_the_gateway_is_blamed_for_a_short_reply_only_if_it_cut_it(
    bracketing, how, sent, verdict
):
    taps, events = bracketing(), REPLY.events("openai-chat")
    flight = await taps.send()
    await taps.attempt(CLEAN, events)
    assert verdicts(await taps.deliver(flight, events[:sent], how=how))[1] == verdict


async def test_a_cut_behind_the_gateway_is_reported_though_the_client_got_an_error_event(
    bracketing,
):
    taps, events = bracketing(), REPLY.events("openai-chat")[:2]
    flight = await taps.send()
    await taps.attempt(CLEAN, events, how=Ending.UPSTREAM_BROKE)
    exchange = await taps.deliver(flight, [*events, sse({"error": {"message": "cut"}})])
    assert (exchange.ending, exchange.cut) == (Ending.COMPLETE, "the upstream's connection broke")


async def test_the_gateways_own_key_is_noted_so_that_it_is_never_stored(bracketing):
    taps = bracketing()
    flight = await taps.send(headers={"x-api-key": "client-key-0123"})
    echo = {"error": {"message": "gateway-key-0123 is wrong"}}
    await taps.attempt(
        CLEAN, echo, headers={"Authorization": "Bearer gateway-key-0123"}, status=401
    )
    assert (await taps.deliver(flight, echo, 401)).keys == ("client-key-0123", "gateway-key-0123")


async def test_the_limit_counts_only_what_is_still_in_flight(bracketing):
    taps = bracketing("[limits]\nawaiting_pairing = 2")
    first, _ = await taps.send(), await taps.send()
    with pytest.raises(Refusal, match="awaiting_pairing") as refusal:
        await taps.send()
    assert (refusal.value.reason, refusal.value.answer(None).status) == ("too-many", 503)
    await taps.deliver(first)
    await taps.send()


async def test_only_attempts_that_are_open_together_make_a_loop(bracketing):
    taps = bracketing()
    await taps.send()
    ended = [await taps.attempt(CLEAN) for _ in range(20)]
    *still_open, last = [await taps.attempt(CLEAN, reply=None) for _ in range(17)]
    assert set(map(refused, ended + still_open)) == {None}
    assert (refused(last), "its own gateway" in last.attempt.refused[1]) == ("loop", True)


A, B = (ask(f"Please look up order {n} and say where it is.") for n in (4711, 4712))


@pytest.mark.parametrize("settings", ["", BLOCK], ids=["alert", "block"])
@pytest.mark.parametrize("has_header", [False, True])
async def test_a_request_whose_client_has_gone_is_not_taken_for_another(
    bracketing, settings, has_header
):
    taps = bracketing(settings)
    gone = await taps.send(A)
    await taps.abandon(gone)
    flight = await taps.send(B)
    assert await taps.attempt(A, headers=gone.flow.headers if has_header else ()) is None
    await taps.attempt(B)
    assert verdicts(await taps.deliver(flight)) == ("identical", "identical")
    assert "corrupted" not in taps.rig.verdicts()


@pytest.mark.parametrize("order", [(A, B), (B, A)], ids=["before it", "after it"])
async def test_a_strangers_request_gives_way_to_the_real_one(bracketing, order):
    taps = bracketing()
    flight = await taps.send(B)
    attempts = [await taps.attempt(body, OTHER if body is A else HELLO) for body in order]
    exchange = await taps.deliver(flight)
    assert (verdicts(exchange), len(exchange.gateway.tried)) == (("identical", "identical"), 1)
    assert "corrupted" not in taps.rig.verdicts()
    (stranger,) = await taps.strays()
    assert (stranger.id, stranger.verdict) == (attempts[order.index(A)].flow.id, "unverified")


async def test_a_guess_is_not_reported_until_the_gateway_answers(bracketing):
    taps = bracketing()
    flight = await taps.send(B)
    await taps.attempt(A)
    assert "corrupted" not in taps.rig.verdicts()
    assert verdicts(await taps.deliver(flight))[0] == "corrupted"
    assert taps.rig.verdicts().count("corrupted") == 1


async def test_a_guess_accuses_nobody_if_the_client_leaves_before_the_answer(bracketing):
    taps = bracketing()
    flight = await taps.send(B)
    guess = await taps.attempt(A)
    assert verdicts(await taps.abandon(flight)) == ("unverified", None)
    assert [stray.id for stray in await taps.strays()] == [guess.flow.id]


async def test_a_cached_answer_is_not_blamed_on_a_guess_that_is_still_unanswered(bracketing):
    taps = bracketing()
    flight = await taps.send(B)
    await taps.attempt(A, reply=None)
    assert verdicts(await taps.deliver(flight)) == ("unverified", None)


async def test_in_block_mode_a_held_guess_is_sent_on_once_a_better_one_arrives(
    bracketing, monkeypatch
):
    monkeypatch.setattr(far_side, "_HOLD_SECONDS", 60)
    taps = bracketing(BLOCK)
    flight = await taps.send(B)
    held = asyncio.create_task(taps.attempt(A, OTHER))
    while not flight.flight.attempts:
        await asyncio.gather(flight._look(), asyncio.sleep(0.005))
    assert not held.done()
    await taps.attempt(B)
    assert (refused(await held), (await held).flow.exchange.status) == (None, 200)
    assert verdicts(await taps.deliver(flight)) == ("identical", "identical")


async def test_a_stranger_that_was_refused_does_not_take_the_real_request_with_it(bracketing):
    taps = bracketing(BLOCK)
    flight = await taps.send(B)
    assert refused(await taps.attempt(A)) == "corrupted"
    await taps.attempt(B)
    exchange = await taps.deliver(flight)
    assert (verdicts(exchange), exchange.refusal) == (("identical", "identical"), None)


@pytest.mark.parametrize(
    ("limit", "value", "kept"),
    [
        ("_MOST_ABANDONED", 3, "bcd"),
        ("_MOST_ABANDONED_BYTES", 25, "cd"),
        ("ABANDONED_SECONDS", -1, ""),
    ],
)
def test_the_oldest_are_forgotten_at_each_limit(monkeypatch, limit, value, kept):
    monkeypatch.setattr(bracket, limit, value)
    memory = bracket.Abandoned((forgotten := []).append)
    for name in "abcd":
        request = GatewayRequest(name, MAIN_ENDPOINTS["openai-chat"], b"0123456789")
        memory.add(Flight(name, "", request, None, False))
    assert ([flight.id for flight in memory], "".join(forgotten) + kept) == (list(kept), "abcd")


async def test_a_verdict_is_not_lost_if_the_gateway_hangs_up(bracketing):
    taps = bracketing()
    flight = await taps.send()
    far = await taps.attempt(DAMAGED, reply=None, headers=flight.flow.headers)
    far.flow.reply_end(Ending.CLIENT_LEFT)
    exchange = await taps.abandon(flight)
    assert (exchange.verdict, len(exchange.gateway.tried)) == ("corrupted", 1)
    assert taps.rig.verdicts().count("corrupted") == 1
    assert "integrity.corrupted" in [alert.event for alert in exchange.alerts]


@pytest.mark.parametrize("is_a_stranger", [False, True])
async def test_a_header_that_the_far_tap_altered_counts_for_whoever_sent_it(
    bracketing, is_a_stranger
):
    taps = bracketing()
    flight = await taps.send(B)
    attempt = await taps.attempt(A if is_a_stranger else B, reply=None)
    attempt.flow.headers_altered("request", ["x-odd"])
    await taps.answer(attempt, HELLO)
    await taps.attempt(B)
    exchange = await taps.deliver(flight)
    assert exchange.verdict == ("identical" if is_a_stranger else "altered")
    assert [("hopdiff", "request") in e.hops for e in await taps.strays()] == [True] * is_a_stranger


async def test_a_request_that_comes_out_after_its_client_has_gone_says_so(bracketing):
    taps = bracketing()
    await taps.abandon(await taps.send(A))
    await taps.attempt(A)
    assert "had already ended" in taps.rig.logged("integrity.unverified")[-1]["reason"]


async def test_a_guess_that_is_answered_after_the_gateways_headers_is_judged_at_the_end(bracketing):
    taps = bracketing()
    flight = await taps.send()
    guess = await taps.attempt(DAMAGED, reply=None)
    await flight.answered(*start_of([b": wait\n\n"], 200))
    await taps.answer(guess, HELLO)
    give_reply(flight.flow, HELLO)
    assert verdicts(await taps.landed(flight)) == ("corrupted", "identical")


async def test_a_guess_does_not_give_way_to_one_that_fits_no_better(bracketing):
    taps = bracketing()
    flight = await taps.send()
    for status in (429, 200):
        await taps.attempt(DAMAGED, status=status)
    assert len((await taps.deliver(flight)).gateway.tried) == 2


@pytest.mark.parametrize("has_header", [False, True])
async def test_a_loop_is_seen_by_its_header_or_by_its_unchanging_body(bracketing, has_header):
    taps = bracketing()
    flight = await taps.send()
    headers = flight.flow.headers if has_header else ()
    bodies = [DAMAGED | {"seed": n * has_header} for n in range(17)]
    *open_ones, last = [await taps.attempt(body, None, headers=headers) for body in bodies]
    assert (set(map(refused, open_ones)), refused(last)) == ({None}, "loop")


async def test_a_gateway_that_hides_a_cut_is_blamed_for_it(bracketing):
    taps, events = bracketing(), REPLY.events("openai-chat")[:2]
    flight = await taps.send()
    await taps.attempt(CLEAN, events, how=Ending.UPSTREAM_BROKE)
    assert verdicts(await taps.deliver(flight, events))[1] == "corrupted"


async def test_a_request_that_got_an_error_is_not_taken_for_another_if_it_is_tried_again(
    bracketing,
):
    taps = bracketing()
    failed = await taps.send(A)
    await taps.attempt(A, status=429)
    await taps.deliver(failed, status=429)
    await taps.send(B)
    assert await taps.attempt(A) is None


CACHED = {
    "another text": (OTHER, HELLO),
    "another id": (with_id(HELLO, "chatcmpl-2"), HELLO),
    "a similar text and another id": (
        with_id(HELLO.replace(b"there", b"there, you"), "c-2"),
        HELLO,
    ),
}


@pytest.mark.parametrize(("strangers", "cached"), CACHED.values(), ids=CACHED)
async def test_a_cache_hit_is_not_blamed_on_a_stranger_who_was_answered_meanwhile(
    bracketing, strangers, cached
):
    taps = bracketing()
    flight = await taps.send(B)
    await taps.attempt(A, strangers)
    exchange = await taps.deliver(flight, cached)
    assert (verdicts(exchange), flight.flow.verdict_to_come) == (("unverified", None), "unverified")
    assert [stray.verdict for stray in await taps.strays()] == ["unverified"]


async def test_a_reply_that_was_given_before_is_a_cache_hit_though_ids_tell_nothing(bracketing):
    taps = bracketing()
    first, cached = await taps.send(B), with_id(HELLO, "own-1")
    await taps.attempt(B, HELLO)
    await taps.deliver(first, cached)
    for own_id, verdict in [("own-1", "unverified"), ("own-2", "corrupted")]:
        flight = await taps.send(B)
        await taps.attempt(A, HELLO)
        assert verdicts(await taps.deliver(flight, with_id(HELLO, own_id)))[0] == verdict


async def test_a_refused_stranger_does_not_undo_a_slow_cache_hit(bracketing):
    taps = bracketing(BLOCK)
    flight = await taps.send(B)
    await taps.attempt(A)
    exchange = await taps.deliver(flight)
    assert (exchange.verdict, exchange.refusal) == ("unverified", None)


async def test_the_same_request_of_a_strangers_does_not_make_a_cached_reply_corrupted(bracketing):
    taps = bracketing(BLOCK)
    flight = await taps.send(B)
    await taps.attempt(B, with_id(OTHER, "chatcmpl-2"))
    assert verdicts(await taps.deliver(flight)) == ("identical", "unverified")


async def test_a_gateway_that_damages_the_request_and_the_reply_is_blamed_for_both(bracketing):
    taps, reply = bracketing(), ScriptedReply(FENCED).body("openai-chat")
    flight = await taps.send()
    await taps.attempt(DAMAGED, reply)
    delivered = await taps.deliver(flight, reply.replace(b"continue", b""))
    assert verdicts(delivered) == ("corrupted", "corrupted")


async def test_the_answer_of_a_sound_fallback_is_delivered_after_a_refusal(bracketing):
    taps = bracketing(BLOCK)
    flight = await taps.send()
    for body in (DAMAGED, CLEAN):
        await taps.attempt(body, headers=flight.flow.headers)
    exchange = await taps.deliver(flight)
    assert (exchange.refusal, exchange.verdict) == (None, "corrupted")
    assert [(t.verdict, t.refused, t.answered) for t in exchange.gateway.tried] == [
        ("corrupted", True, False),
        ("equivalent", False, True),
    ]


async def test_an_altered_attempt_that_failed_stays_in_the_record_of_its_retry(bracketing):
    taps = bracketing()
    flight = await taps.send(B)
    await taps.attempt(B | {"seed": 1}, BUSY, status=500)
    await taps.attempt(B)
    tried = (await taps.deliver(flight)).gateway.tried
    assert [(t.status, t.verdict) for t in tried] == [(500, "altered"), (200, "identical")]
    assert await taps.strays() == []


async def test_of_two_twins_the_one_that_got_its_reply_is_blamed_for_a_damaged_attempt(bracketing):
    taps, replies = bracketing(), [with_id(HELLO, name) for name in ("sound", "damaged")]
    twins = [await taps.send(), await taps.send()]
    for body, reply in zip((CLEAN, DAMAGED), replies, strict=True):
        await taps.attempt(body, reply)
    delivered = [await taps.deliver(t, r) for t, r in zip(twins, replies[::-1], strict=True)]
    assert [exchange.verdict for exchange in delivered] == ["corrupted", "equivalent"]
    assert await taps.strays() == []


async def test_a_request_that_its_header_convicts_is_refused_after_its_client_has_gone(bracketing):
    taps = bracketing(BLOCK)
    await taps.abandon(gone := await taps.send())
    assert refused(await taps.attempt(DAMAGED, headers=gone.flow.headers)) == "corrupted"
    assert await taps.attempt(CLEAN, headers=gone.flow.headers) is None


async def test_a_damaged_retry_is_refused_though_the_first_try_was_never_heard_of_again(bracketing):
    taps = bracketing(BLOCK)
    await taps.send()
    await taps.far_bracket.pair_attempt(taps.rig.from_gateway(DAMAGED))
    assert refused(await taps.attempt(DAMAGED | {"seed": 1})) == "corrupted"


async def test_the_error_of_a_failed_attempt_is_not_read_as_the_answer(bracketing):
    taps = bracketing()
    flight = await taps.send()
    await taps.attempt(CLEAN, BUSY, status=500)
    exchange = taps.rig.checked(await taps.deliver(flight))
    assert verdicts(exchange) == ("equivalent", "unverified")
    assert [alert.event for alert in exchange.alerts] == ["integrity.unverified"]


async def test_a_cached_reply_that_says_what_the_stranger_lacks_is_not_the_strangers(bracketing):
    taps = bracketing()
    flight = await taps.send()
    await taps.attempt(DAMAGED, ScriptedReply(FENCED.replace("continue", "")).body("openai-chat"))
    exchange = await taps.deliver(flight, ScriptedReply(FENCED).body("openai-chat"))
    assert verdicts(exchange) == ("unverified", None)


@pytest.mark.parametrize("sender", ["a stranger", "a twin"])
async def test_a_cache_hit_is_no_damaged_copy_of_the_reply_to_the_same_request(bracketing, sender):
    taps, similar = bracketing(BLOCK), with_id(HELLO.replace(b"there", b"there, you"), "fresh")
    if sender == "a twin":
        await taps.send()
    else:
        earlier = await taps.send(A)
        await taps.attempt(A)
        await taps.deliver(earlier)
    flight = await taps.send()
    await taps.attempt(CLEAN, similar)
    assert verdicts(await taps.deliver(flight))[1] == "unverified"


@pytest.mark.parametrize(
    ("status", "message", "verdict"),
    [
        (503, "Sorry.", "corrupted"),
        (500, "It said: busy", "corrupted"),
        (429, "Slow down.", "unverified"),
    ],
)
async def test_a_failed_guess_counts_only_if_its_failure_was_passed_on(
    bracketing, status, message, verdict
):
    taps = bracketing()
    flight = await taps.send()
    await taps.attempt(DAMAGED, BUSY, status=503)
    assert (
        verdicts(await taps.deliver(flight, {"error": {"message": message}}, status))[0] == verdict
    )
