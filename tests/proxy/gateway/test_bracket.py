"""A gateway's hop, with the test playing both taps."""

import asyncio
import gzip

import pytest
from multidict import CIMultiDict

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.proxy.exchange import TAPS, Ending
from hopdiff.proxy.gateway import bracket
from hopdiff.proxy.gateway.bracket import Bracket
from hopdiff.proxy.gateway.pairing import GatewayRequest
from hopdiff.proxy.http.refusals import Refusal
from support.bodies import FENCED, ask, encode
from support.flows import CHAT, Rig, give_reply
from support.proxies import BLOCK, until
from support.wire import sse

CLEAN = ask(FENCED, user="gateway")
DAMAGED = ask(FENCED.replace("continue", ""))
REPLY = ScriptedReply("Hello there.")
HELLO, OTHER = REPLY.body("openai-chat"), ScriptedReply("Something else.").body("openai-chat")


class Taps:
    def __init__(self, settings="", route='allow = ["request:/user"]'):
        self.rig = Rig(settings, route)
        self.bracket = Bracket(self.rig.route, self.rig.config.limits)

    def send(self, body=None, **options):
        flow = self.rig.sent(body or ask(FENCED), **options)
        return self.bracket.track(flow, flow.outgoing)

    async def attempt(self, body, reply=HELLO, path=CHAT, headers=(), **answer):
        """With no `reply`, the attempt stays open."""
        attempt = await self.bracket.pair_attempt(self.rig.from_gateway(body, path, headers))
        if attempt is None:
            return None
        try:
            await self.bracket.admit(attempt)
        except Refusal as refusal:
            attempt.flow.refuse(refusal)
        else:
            if reply is None:
                return attempt
            give_reply(attempt.flow, reply, **answer)
        attempt.ended.set()
        return attempt

    async def abandon(self, flight):
        flight.flow.reply_end(Ending.CLIENT_LEFT)
        await self.bracket.settle_reply(flight)
        return flight.flow.finish()

    async def deliver(self, flight, reply=HELLO, status=200, **answer):
        try:
            await self.bracket.settle_request(flight, status)
            give_reply(flight.flow, reply, status, **answer)
        except Refusal as refusal:
            flight.flow.refuse(refusal)
        await self.bracket.settle_reply(flight)
        return flight.flow.finish()


@pytest.fixture(autouse=True)
def _short_hold(monkeypatch):
    monkeypatch.setattr("hopdiff.proxy.gateway.bracket._HOLD_SECONDS", 0.01)


def verdicts(exchange):
    found = (exchange.hops.get(("gateway", way)) for way in ("request", "response"))
    return tuple(hop and hop.verdict for hop in found)


async def test_a_harmless_gateway():
    taps = Taps()
    flight = taps.send()
    assert flight.flow.headers["X-Hopdiff-Exchange"] == flight.flow.id
    await taps.attempt(CLEAN, path="/other" + CHAT, reply_headers={"x-request-id": "req_1"})
    exchange = await taps.deliver(flight)
    assert verdicts(exchange) == ("equivalent", "identical")
    assert exchange.gateway == (1, "segments", "/other" + CHAT, Ending.COMPLETE)
    assert (list(exchange.requests), list(exchange.replies)) == (list(TAPS), list(TAPS[::-1]))
    assert (exchange.requests["gateway"].body, exchange.given.provider_request_id) == (
        encode(CLEAN),
        "req_1",
    )


async def test_the_header_pairs_and_goes_no_further():
    taps = Taps()
    flight = taps.send()
    attempt = await taps.attempt(ask("Nothing like it."), headers=flight.flow.headers)
    assert (attempt.paired_by, attempt.client_flow) == ("header", flight.flow)
    assert "X-Hopdiff-Exchange" not in attempt.flow.headers


async def test_compressed_bodies_are_paired_by_what_they_hold():
    taps, gzipped = Taps(), {"Content-Encoding": "gzip"}
    flight = taps.send(gzip.compress(encode(ask(FENCED)), 1), headers=gzipped)
    await taps.attempt(gzip.compress(encode(ask(FENCED)), 9), headers=gzipped)
    assert (await taps.deliver(flight)).gateway.paired_by == "bytes"


@pytest.mark.parametrize("attempts", [[CLEAN, DAMAGED], [DAMAGED, CLEAN], [CLEAN, DAMAGED, CLEAN]])
async def test_of_attempts_with_its_header_the_worst_is_the_one_that_is_recorded(attempts):
    taps = Taps()
    flight = taps.send()
    for body in attempts:
        await taps.attempt(body, headers=flight.flow.headers)
    exchange = await taps.deliver(flight)
    assert (exchange.verdict, exchange.requests["gateway"].body) == ("corrupted", encode(DAMAGED))
    assert exchange.gateway[:2] == (len(attempts), "header")
    assert taps.rig.verdicts().count("corrupted") == 1


async def test_in_block_mode_a_corrupted_retry_is_refused_after_a_clean_attempt_failed():
    taps = Taps(BLOCK)
    flight = taps.send()
    attempts = [await taps.attempt(body, status=429) for body in (CLEAN, DAMAGED, DAMAGED)]
    assert [a.refusal and a.refusal.reason for a in attempts] == [None, "corrupted", "corrupted"]
    assert (await taps.deliver(flight)).refusal.reason == "corrupted"


async def test_a_refused_request_is_refused_again_after_its_client_has_gone():
    taps = Taps(BLOCK)
    flight = taps.send()
    await taps.attempt(DAMAGED)
    await taps.deliver(flight)
    for _ in range(2):
        with pytest.raises(Refusal, match=flight.flow.id):
            await taps.attempt(DAMAGED)
    assert await taps.attempt(CLEAN) is None


async def test_a_request_that_pairs_with_none_is_an_unverified_exchange_of_its_own():
    taps = Taps(BLOCK)
    far = taps.rig.from_gateway(CLEAN)
    assert await taps.bracket.pair_attempt(far) is None
    give_reply(far, HELLO)
    exchange = far.finish()
    assert (
        exchange.hops["gateway", "request"].reason
        == "the gateway sent a request that pairs with none in flight"
    )
    assert (list(exchange.requests), list(exchange.replies)) == (["gateway"], ["gateway"])


async def test_a_request_that_never_comes_out_is_unverified():
    taps = Taps(BLOCK)
    exchange = await taps.deliver(taps.send())
    assert (verdicts(exchange), exchange.last_tap) == (("unverified", None), "hopdiff")
    assert "a cache hit" in exchange.hops["gateway", "request"].reason


async def test_twins_get_an_attempt_each_and_either_ones_reply():
    taps = Taps()
    first, second = taps.send(), taps.send()
    attempts = [await taps.attempt(CLEAN, reply) for reply in (HELLO, OTHER)]
    assert [attempt.client_flow for attempt in attempts] == [first.flow, second.flow]
    exchanges = [await taps.deliver(first, OTHER), await taps.deliver(second, HELLO)]
    assert [(verdicts(e), e.gateway.attempts) for e in exchanges] == [
        (("equivalent", "identical"), 1)
    ] * 2


async def test_a_twin_that_is_answered_first_takes_the_attempt_that_the_other_was_given():
    taps = Taps()
    _, second = taps.send(), taps.send()
    await taps.attempt(DAMAGED)
    assert verdicts(await taps.deliver(second)) == ("corrupted", "identical")


@pytest.mark.parametrize(("status", "is_refused"), [(200, False), (399, False), (400, True)])
async def test_a_twins_refusal_explains_an_error_and_does_not_undo_an_answer(status, is_refused):
    taps = Taps(BLOCK)
    first, _ = taps.send(), taps.send()
    await taps.attempt(CLEAN)
    await taps.attempt(DAMAGED)
    assert ((await taps.deliver(first, status=status)).refusal is not None) is is_refused


async def test_the_reply_is_held_to_the_attempt_that_succeeded():
    taps = Taps()
    flight = taps.send()
    await taps.attempt(CLEAN)
    await taps.attempt(CLEAN, {"error": {}}, status=429)
    exchange = await taps.deliver(flight, HELLO.replace(b"there", b"you"))
    assert (verdicts(exchange)[1], exchange.given.capture.body) == ("corrupted", HELLO)


async def test_of_several_replies_the_closest_is_taken():
    taps, changed = Taps(), HELLO.replace(b"there", b"you")
    flight = taps.send()
    for reply in (OTHER.replace(b"scripted", b"x"), HELLO, OTHER.replace(b"scripted", b"y")):
        await taps.attempt(CLEAN, reply)
    assert (await taps.deliver(flight, changed)).given.capture.body == HELLO


async def test_it_waits_for_the_last_bytes_of_the_gateways_own_call():
    taps = Taps()
    flight = taps.send()
    attempt = await taps.attempt(CLEAN, reply=None)
    delivering = asyncio.create_task(taps.deliver(flight))
    await until(lambda: flight.flow.has_ended)
    give_reply(attempt.flow, HELLO)
    attempt.ended.set()
    assert verdicts(await delivering)[1] == "identical"


async def test_a_call_that_never_ends_leaves_the_reply_unjudged(monkeypatch):
    monkeypatch.setattr("hopdiff.proxy.gateway.bracket._LAST_BYTES_SECONDS", 0)
    taps = Taps()
    flight = taps.send()
    (await taps.attempt(CLEAN, reply=None)).flow.reply_headers(200, CIMultiDict())
    assert verdicts(await taps.deliver(flight)) == ("equivalent", None)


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
async def test_the_gateway_is_blamed_for_a_short_reply_only_if_it_cut_it(how, sent, verdict):
    taps, events = Taps(), REPLY.events("openai-chat")
    flight = taps.send()
    await taps.attempt(CLEAN, events)
    assert verdicts(await taps.deliver(flight, events[:sent], how=how))[1] == verdict


async def test_a_cut_behind_the_gateway_is_reported_though_the_client_got_an_error_event():
    taps, events = Taps(), REPLY.events("openai-chat")[:2]
    flight = taps.send()
    await taps.attempt(CLEAN, events, how=Ending.UPSTREAM_BROKE)
    exchange = await taps.deliver(flight, [*events, sse({"error": {"message": "cut"}})])
    assert (exchange.ending, exchange.cut) == (Ending.COMPLETE, "the upstream's connection broke")


async def test_the_gateways_own_key_is_noted_so_that_it_is_never_stored():
    taps = Taps()
    flight = taps.send(headers={"x-api-key": "client-key-0123"})
    await taps.attempt(CLEAN, headers={"Authorization": "Bearer gateway-key-0123"})
    assert (await taps.deliver(flight)).keys == ("client-key-0123", "gateway-key-0123")


async def test_the_limit_counts_only_what_is_still_in_flight():
    taps = Taps("[limits]\nawaiting_pairing = 2")
    first, _ = taps.send(), taps.send()
    with pytest.raises(Refusal, match="awaiting_pairing") as refusal:
        taps.send()
    assert (refusal.value.reason, refusal.value.answer(None).status) == ("too-many", 503)
    await taps.deliver(first)
    taps.send()


async def test_only_attempts_that_are_open_together_make_a_loop():
    taps = Taps()
    taps.send()
    ended = [await taps.attempt(CLEAN) for _ in range(20)]
    *still_open, last = [await taps.attempt(CLEAN, reply=None) for _ in range(17)]
    assert {attempt.refusal for attempt in ended + still_open} == {None}
    assert (last.refusal.reason, "its own gateway" in last.refusal.message) == ("loop", True)


A, B = (ask(f"Please look up order {n} and say where it is.") for n in (4711, 4712))


@pytest.mark.parametrize("settings", ["", BLOCK], ids=["alert", "block"])
@pytest.mark.parametrize("has_header", [False, True])
async def test_a_request_whose_client_has_gone_is_not_taken_for_another(settings, has_header):
    taps = Taps(settings)
    gone = taps.send(A)
    await taps.abandon(gone)
    flight = taps.send(B)
    assert await taps.attempt(A, headers=gone.flow.headers if has_header else ()) is None
    await taps.attempt(B)
    assert verdicts(await taps.deliver(flight)) == ("identical", "identical")
    assert "corrupted" not in taps.rig.verdicts()


@pytest.mark.parametrize("order", [(A, B), (B, A)], ids=["before it", "after it"])
async def test_a_strangers_request_gives_way_to_the_real_one(order):
    taps = Taps()
    flight = taps.send(B)
    attempts = [await taps.attempt(body, OTHER if body is A else HELLO) for body in order]
    exchange = await taps.deliver(flight)
    assert (verdicts(exchange), exchange.gateway.attempts) == (("identical", "identical"), 1)
    assert "corrupted" not in taps.rig.verdicts()
    stranger = attempts[order.index(A)]
    assert await stranger.is_an_exchange_of_its_own()
    assert stranger.flow.finish().verdict == "unverified"


async def test_a_guess_is_not_reported_until_the_gateway_answers():
    taps = Taps()
    flight = taps.send(B)
    await taps.attempt(A)
    assert "corrupted" not in taps.rig.verdicts()
    assert verdicts(await taps.deliver(flight))[0] == "corrupted"
    assert taps.rig.verdicts().count("corrupted") == 1


async def test_a_guess_accuses_nobody_if_the_client_leaves_before_the_answer():
    taps = Taps()
    flight = taps.send(B)
    guess = await taps.attempt(A)
    assert verdicts(await taps.abandon(flight)) == ("unverified", None)
    assert guess.is_disowned


async def test_a_cached_answer_is_not_blamed_on_a_guess_that_is_still_unanswered():
    taps = Taps()
    flight = taps.send(B)
    await taps.attempt(A, reply=None)
    assert verdicts(await taps.deliver(flight)) == ("unverified", None)


async def test_in_block_mode_a_held_guess_is_sent_on_once_a_better_one_arrives(monkeypatch):
    monkeypatch.setattr("hopdiff.proxy.gateway.bracket._HOLD_SECONDS", 60)
    taps = Taps(BLOCK)
    flight = taps.send(B)
    held = asyncio.create_task(taps.attempt(A, OTHER))
    await until(lambda: flight.attempts)
    assert not held.done()
    await taps.attempt(B)
    assert ((await held).refusal, (await held).flow.exchange.status) == (None, 200)
    assert verdicts(await taps.deliver(flight)) == ("identical", "identical")


async def test_a_stranger_that_was_refused_does_not_take_the_real_request_with_it():
    taps = Taps(BLOCK)
    flight = taps.send(B)
    assert (await taps.attempt(A)).refusal.reason == "corrupted"
    await taps.attempt(B)
    exchange = await taps.deliver(flight)
    assert (verdicts(exchange), exchange.refusal) == (("identical", "identical"), None)


@pytest.mark.parametrize(
    ("limit", "value", "kept"),
    [
        ("_MOST_ABANDONED", 3, "bcd"),
        ("_MOST_ABANDONED_BYTES", 25, "cd"),
        ("_ABANDONED_SECONDS", -1, ""),
    ],
)
def test_the_oldest_are_forgotten_at_each_limit(monkeypatch, limit, value, kept):
    monkeypatch.setattr(bracket, limit, value)
    memory = bracket.Abandoned()
    for name in "abcd":
        memory.add(GatewayRequest(name, MAIN_ENDPOINTS["openai-chat"], b"0123456789"))
    assert "".join(request.exchange_id for request in memory if request.is_abandoned) == kept


async def test_a_verdict_is_not_lost_if_the_gateway_hangs_up_while_it_is_described(monkeypatch):
    async def hang_up(size, work):
        work()
        raise asyncio.CancelledError

    taps = Taps()
    flight = taps.send()
    far = taps.rig.from_gateway(DAMAGED, headers=flight.flow.headers)
    attempt = await taps.bracket.pair_attempt(far)
    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(bracket, "off_loop_if_large", hang_up)
        await taps.bracket.admit(attempt)
    far.reply_end(Ending.CLIENT_LEFT)
    attempt.ended.set()
    exchange = await taps.deliver(flight)
    assert (exchange.verdict, exchange.gateway.attempts) == ("corrupted", 1)
    assert taps.rig.verdicts().count("corrupted") == 1
    assert "integrity.corrupted" in [alert.event for alert in exchange.alerts]


@pytest.mark.parametrize("is_a_stranger", [False, True])
async def test_a_header_that_the_far_tap_altered_counts_for_whoever_sent_it(is_a_stranger):
    taps = Taps()
    flight = taps.send(B)
    attempt = await taps.attempt(A if is_a_stranger else B)
    attempt.flow.headers_altered("request", ["x-odd"])
    await taps.attempt(B)
    exchange = await taps.deliver(flight)
    assert exchange.verdict == ("identical" if is_a_stranger else "altered")
    assert (("hopdiff", "request") in attempt.flow.finish().hops) is is_a_stranger


async def test_a_request_that_comes_out_after_its_client_has_gone_says_so():
    taps = Taps()
    await taps.abandon(taps.send(A))
    await taps.attempt(A)
    assert "had already ended" in taps.rig.logged("integrity.unverified")[-1]["reason"]


async def test_a_guess_that_is_answered_after_the_gateways_headers_is_judged_at_the_end():
    taps = Taps()
    flight = taps.send()
    guess = await taps.attempt(DAMAGED, reply=None)
    await taps.bracket.settle_request(flight, 200)
    for flow in (guess.flow, flight.flow):
        give_reply(flow, HELLO)
    guess.ended.set()
    await taps.bracket.settle_reply(flight)
    assert verdicts(flight.flow.finish()) == ("corrupted", "identical")


async def test_a_guess_does_not_give_way_to_one_that_fits_no_better():
    taps = Taps()
    flight = taps.send()
    for status in (429, 200):
        await taps.attempt(DAMAGED, status=status)
    assert (await taps.deliver(flight)).gateway.attempts == 2


@pytest.mark.parametrize("has_header", [False, True])
async def test_a_loop_is_seen_by_its_header_or_by_its_unchanging_body(has_header):
    taps = Taps()
    flight = taps.send()
    headers = flight.flow.headers if has_header else ()
    bodies = [DAMAGED | {"seed": n * has_header} for n in range(17)]
    *open_ones, last = [await taps.attempt(body, None, headers=headers) for body in bodies]
    assert ({attempt.refusal for attempt in open_ones}, last.refusal.reason) == ({None}, "loop")


async def test_a_gateway_that_hides_a_cut_is_blamed_for_it():
    taps, events = Taps(), REPLY.events("openai-chat")[:2]
    flight = taps.send()
    await taps.attempt(CLEAN, events, how=Ending.UPSTREAM_BROKE)
    assert verdicts(await taps.deliver(flight, events))[1] == "corrupted"


async def test_a_request_that_got_an_error_is_not_taken_for_another_if_it_is_tried_again():
    taps = Taps()
    failed = taps.send(A)
    await taps.attempt(A, status=429)
    await taps.deliver(failed, status=429)
    taps.send(B)
    assert await taps.attempt(A) is None
