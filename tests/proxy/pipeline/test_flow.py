import asyncio
import json

import pytest
from multidict import CIMultiDict

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.exchange import Ending
from hopdiff.proxy.http.refusals import Refusal
from hopdiff.proxy.pipeline.flow import OutOfOrder, at_once
from hopdiff.proxy.pipeline.request_check import RequestChecker
from support.bodies import PATHS, ask, encode
from support.flows import CHAT, EVENT_STREAM, JSON, Rig, give_reply
from support.proxies import DROP_CONTINUE, NAMES, RESTORED_NAMES
from support.stand_ins import tokens_in

EVENTS = ScriptedReply("Hello there.").events("openai-chat")
HI = ask("Hi.")


def test_an_exchange_from_first_to_last():
    rig = Rig(NAMES)
    flow = rig.begin(headers={"Connection": "close", "X-Hopdiff-Token": "t", "Content-Length": "1"})
    flow.admit()
    outgoing = flow.request_body(encode(ask("Hi Zephyrine.")))
    assert (outgoing, dict(flow.headers)) == (
        encode(ask("Hi [NAME].")),
        {"Content-Length": str(len(outgoing))},
    )
    assert (rig.verdicts(), rig.exchanges) == (["scrubbed"], [])

    headers = flow.reply_headers(
        200, CIMultiDict(EVENT_STREAM | {"Content-Length": "9", "Keep-Alive": "1"})
    )
    assert dict(headers) == EVENT_STREAM | {
        "X-Hopdiff-Exchange": flow.id,
        "X-Hopdiff-Verdict": "scrubbed",
    }
    assert [flow.reply_data(event) for event in EVENTS] == EVENTS
    assert flow.reply_end(Ending.COMPLETE) is False

    exchange = flow.finish()
    assert rig.exchanges == [exchange]
    assert (exchange.verdict, exchange.status, exchange.ending) == (
        "scrubbed",
        200,
        Ending.COMPLETE,
    )
    assert (exchange.delivered.transcript.text, exchange.last_tap) == ("Hello there.", "hopdiff")
    assert 0 <= exchange.added_ms <= exchange.first_byte_ms <= exchange.total_ms


def test_an_exchange_cannot_be_changed_and_shows_no_key():
    exchange = Rig().exchange(HI, headers={"x-api-key": "key-0123456789"})
    with pytest.raises(AttributeError):
        exchange.status = 500
    for mapping in (exchange.requests, exchange.replies, exchange.hops):
        with pytest.raises(TypeError):
            mapping["client"] = None
    assert (exchange.keys, "key-" in repr(exchange)) == (("key-0123456789",), False)


@pytest.mark.parametrize(
    ("events", "how", "breaks", "ending"),
    [
        (EVENTS, Ending.COMPLETE, False, Ending.COMPLETE),
        (EVENTS[:2], Ending.COMPLETE, True, Ending.NO_TERMINAL_EVENT),
        (EVENTS[:2], Ending.CLIENT_LEFT, False, Ending.CLIENT_LEFT),
        (EVENTS, Ending.CLIENT_LEFT, False, Ending.COMPLETE),
        (EVENTS, Ending.UPSTREAM_BROKE, True, Ending.UPSTREAM_BROKE),
        (EVENTS[:2], Ending.UPSTREAM_SILENT, True, Ending.UPSTREAM_SILENT),
        (EVENTS[:2], Ending.SHUTDOWN, True, Ending.SHUTDOWN),
    ],
    ids=range(7),
)
def test_each_way_to_end(events, how, breaks, ending):
    flow = Rig().sent(HI)
    assert give_reply(flow, events, how=how) is breaks
    exchange = flow.finish()
    assert (exchange.ending, exchange.cut is not None) == (ending, breaks)
    assert exchange.client_left is (ending is Ending.CLIENT_LEFT)


def test_the_first_ending_stands_and_nothing_is_delivered_after_it():
    flow = Rig().sent(HI)
    give_reply(flow, EVENTS[:2], how=Ending.SHUTDOWN)
    assert (flow.reply_data(EVENTS[2]), flow.reply_end(Ending.COMPLETE)) == (b"", True)
    flow.refuse(Refusal("internal-error", "late", 500))
    exchange = flow.finish()
    assert (exchange.ending, exchange.status, exchange.refusal) == (Ending.SHUTDOWN, 200, None)
    assert exchange.delivered.capture.body == b"".join(EVENTS[:2])


@pytest.mark.parametrize("how", [Ending.CLIENT_LEFT, Ending.SHUTDOWN])
def test_an_exchange_may_end_before_its_body_has_come(how):
    flow = Rig().begin()
    flow.reply_end(how)
    exchange = flow.finish()
    assert (exchange.ending, exchange.verdict, exchange.status) == (how, "unverified", None)
    assert (exchange.delivered, exchange.last_tap, exchange.bytes_held()) == (None, "client", 0)


def test_a_check_that_outlives_its_flow_records_nothing(monkeypatch):
    rig, check = Rig(), RequestChecker.check
    flow = rig.begin()

    def check_while_the_client_leaves(*arguments):
        flow.reply_end(Ending.CLIENT_LEFT)
        return check(*arguments)

    monkeypatch.setattr(RequestChecker, "check", check_while_the_client_leaves)
    with pytest.raises(OutOfOrder):
        flow.request_body(encode(HI))
    assert (rig.events, dict(flow.finish().requests)) == ([], {})


@pytest.mark.parametrize(
    "steps",
    [
        "finish",
        "data",
        "body body",
        "body headers headers",
        "body headers finish",
        "end headers",
        "end finish finish",
    ],
)
def test_a_step_out_of_order_is_a_bug_of_the_driver(steps):
    flow = Rig().begin()
    known = {
        "body": lambda: flow.request_body(b"{}"),
        "headers": lambda: flow.reply_headers(200, CIMultiDict()),
        "data": lambda: flow.reply_data(b"x"),
        "end": lambda: flow.reply_end(Ending.CLIENT_LEFT),
        "finish": flow.finish,
    }
    *right, wrong = steps.split()
    for step in right:
        known[step]()
    with pytest.raises(OutOfOrder):
        known[wrong]()


def test_a_refusal_is_answered_in_the_apis_own_shape_and_recorded_without_its_traceback():
    flow = Rig().begin(PATHS["anthropic-messages"], {"Upgrade": "WebSocket"})
    with pytest.raises(Refusal) as refusal:
        flow.admit()
    status, headers, body = flow.refuse(refusal.value)
    assert (status, headers["X-Hopdiff-Exchange"], json.loads(body)["type"]) == (
        426,
        flow.id,
        "error",
    )
    exchange = flow.finish()
    assert (exchange.ending, exchange.status, exchange.refusal.__traceback__) == (
        Ending.REFUSED,
        426,
        None,
    )


def test_a_reply_with_a_length_keeps_it_unless_it_is_a_stream_that_must_be_checked():
    def keeps_length(path, headers):
        flow = Rig().sent(HI, path)
        return "Content-Length" in flow.reply_headers(
            200, CIMultiDict(headers | {"Content-Length": "9"})
        )

    assert keeps_length(CHAT, JSON) and keeps_length("/v1/other", EVENT_STREAM)
    assert not keeps_length(CHAT, EVENT_STREAM)
    assert not keeps_length(CHAT, {"Content-Type": "application/x-ndjson"})


def test_a_mislabelled_cut_stream_with_a_length_is_still_reported():
    flow = Rig().sent(HI)
    assert not give_reply(flow, EVENTS[:2], reply_headers=JSON | {"Content-Length": "1"})
    assert flow.finish().ending is Ending.NO_TERMINAL_EVENT


def test_a_shutdown_after_the_terminal_event_cuts_nothing():
    flow = Rig().sent(HI)
    give_reply(flow, EVENTS, how=Ending.SHUTDOWN)
    assert flow.finish().ending is Ending.COMPLETE


def test_no_worker_changes_a_flow():
    rig, steps = Rig(RESTORED_NAMES, DROP_CONTINUE), []
    flow = rig.begin()

    async def workers(size, work):
        before, headers = dict(vars(flow)), flow.headers.copy()
        steps.append(result := work())
        assert (vars(flow), flow.headers) == (before, headers)
        return result

    body = ask("Hi Zephyrine, see `Zephyrine` and continue. " + "So. " * 20_000)
    token = tokens_in(at_once(flow.request_body_on(workers, encode(body))))[0]
    flow.reply_headers(200, CIMultiDict(JSON))
    rest = at_once(flow.reply_rest_on(workers, ScriptedReply(f"Hi {token}.").body("openai-chat")))
    assert not at_once(flow.reply_end_on(workers, Ending.COMPLETE))
    exchange = at_once(flow.finish_on(workers))
    assert (b"Hi Zephyrine." in rest, exchange.restored, len(steps)) == (True, {"clients": 1}, 7)


async def test_a_client_may_leave_while_a_worker_restores_its_reply():
    flow, works = Rig(RESTORED_NAMES).sent(ask("Hi Zephyrine.")), []
    (token,) = tokens_in(flow.outgoing)

    async def workers(size, work):
        works.append(work)
        raise asyncio.CancelledError

    flow.reply_headers(200, CIMultiDict(JSON))
    with pytest.raises(asyncio.CancelledError):
        await flow.reply_rest_on(workers, ScriptedReply(f"Hi {token}.").body("openai-chat"))
    flow.reply_end(Ending.CLIENT_LEFT)
    assert b"Zephyrine" in works[0]()
    exchange = flow.finish()
    assert (dict(exchange.restored), exchange.stand_ins) == ({}, {token})


def test_a_key_with_a_stray_byte_is_known_without_it():
    flow = Rig().begin(headers={"x-api-key": "key-0123456789\udca0"})
    assert flow.exchange.keys == ("key-0123456789",)


def test_json_of_any_depth_is_relayed_without_rules_and_is_no_cut():
    deep = b'{"messages": [%s]}' % (b"[" * 5_000 + b"]" * 5_000)
    exchange = Rig().exchange(deep, deep)
    assert (exchange.verdict, exchange.ending) == ("identical", Ending.COMPLETE)
