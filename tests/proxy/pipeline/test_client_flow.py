import msgspec
import pytest
from multidict import CIMultiDict

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.digests import digest
from hopdiff.proxy.exchange import Capture, Ending
from support.bodies import FENCED, ask, encode
from support.flows import CHAT, EVENT_STREAM, Rig, give_reply
from support.proxies import BLOCK, DROP_CONTINUE, NAMES, PASS

EVENTS = ScriptedReply("Hello there.").events("openai-chat")


@pytest.mark.parametrize(
    ("method", "path", "headers", "needed"),
    [
        ("POST", CHAT, {}, True),
        ("PUT", CHAT, {}, False),
        ("POST", "/v1/files", {}, False),
        ("POST", "/v1/files", {"Content-Digest": "sha-256=:x:"}, True),
    ],
)
def test_which_bodies_are_read_whole(method, path, headers, needed):
    assert Rig().begin(path, headers, method).needs_whole_body is needed


@pytest.mark.parametrize("rules", ["", NAMES])
def test_an_upload_is_digested_and_not_kept(rules):
    rig = Rig(rules, PASS)
    flow = rig.begin("/v1/files")
    assert [flow.upload_data(chunk) for chunk in (b"Zephy", b"rine")] == [b"Zephy", b"rine"]
    give_reply(flow, {})
    exchange = flow.finish()
    assert dict(exchange.requests) == dict.fromkeys(
        ["client", "hopdiff"], Capture(digest(b"Zephyrine"))
    )
    assert (
        bool(rig.logged("rule.not_applied")),
        exchange.verdict,
    ) == (
        bool(rules),
        "identical",
    )


@pytest.mark.parametrize(("body", "warns"), [(b"", False), (b"x", True)])
def test_a_whole_body_on_an_unknown_path_warns_unless_it_is_empty(body, warns):
    rig = Rig(NAMES)
    flow = rig.sent(body, "/v1/other")
    assert (
        bool(rig.logged("rule.not_applied")),
        "Content-Length" in flow.headers,
    ) == (warns, warns)


def test_a_prompt_that_was_answered_before_it_was_read_gets_no_verdict():
    flow = Rig().begin()
    give_reply(flow, {})
    assert flow.finish().verdict == "unverified"


def test_a_verdict_is_told_at_once_with_the_digests_of_both_taps():
    rig = Rig(route=DROP_CONTINUE)
    flow = rig.sent(ask(FENCED))
    (alert,) = rig.events
    assert (alert["exchange"], alert["hop"], alert["direction"]) == (flow.id, "hopdiff", "request")
    assert alert["digests"] == msgspec.to_builtins(
        {"client": digest(encode(ask(FENCED))), "hopdiff": digest(flow.outgoing)}
    )
    assert alert["changes"][0]["after"] == "  if (x.skip) ;"


def test_block_mode_refuses_every_resend_and_names_the_place():
    rig = Rig(BLOCK, DROP_CONTINUE)
    for _ in range(3):
        exchange = rig.refused(ask(FENCED))
        assert (
            "(word removed in code at /messages/0/content, hop hopdiff)" in exchange.refusal.message
        )
    assert rig.verdicts() == ["corrupted"] * 3


def test_an_excerpt_never_shows_the_requests_own_key():
    rig, key = Rig(route=DROP_CONTINUE), "plain-key-0123456789"
    exchange = rig.exchange(ask(f"Use {key} and continue on."), headers={"x-api-key": key})
    assert key not in repr([rig.events, dict(exchange.hops)])
    assert exchange.verdict == "corrupted"


def test_matches_in_code_are_told_even_if_the_request_is_refused():
    rig = Rig(NAMES + 'in_code = "block"')
    exchange = rig.refused(ask("See `Zephyrine`."))
    (alert,) = rig.logged("rule.in_code")
    assert (alert["exchange"], alert["action"]) == (exchange.id, "refused")
    assert (len(exchange.in_code), exchange.sent_on) == (1, ())
    assert exchange.refusal.message.startswith(
        'rule "clients" matched in code, at line 1 of /messages/0/content'
    )


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("after", [0, 2])
def test_the_cut_stream_fault_cuts_at_the_same_event_however_the_chunks_fall(size, after):
    flow = Rig(route=f'faults = [{{ kind = "cut-stream", after_events = {after} }}]').sent(
        ask("Hi")
    )
    stream = b"".join(EVENTS)
    flow.reply_headers(200, CIMultiDict(EVENT_STREAM))
    delivered = [flow.reply_data(stream[at : at + size]) for at in range(0, len(stream), size)]
    assert (b"".join(delivered), flow.reply_end(Ending.COMPLETE)) == (
        b"".join(EVENTS[:after]),
        True,
    )
    exchange = flow.finish()
    assert (exchange.ending, exchange.hops["hopdiff", "response"].verdict) == (
        Ending.CUT_BY_FAULT,
        "corrupted",
    )


def test_the_cut_stream_fault_leaves_a_whole_reply_alone():
    rig = Rig(route='faults = [{ kind = "cut-stream", after_events = 0 }]')
    assert rig.exchange(ask("Hi")).ending is Ending.COMPLETE
