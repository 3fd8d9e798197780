"""What is kept of a request, whichever way its check goes."""

import gzip

import msgspec
import pytest

from hopdiff.integrity.digests import digest
from hopdiff.integrity.jsontext.splice import splice
from hopdiff.proxy.exchange import Capture
from hopdiff.proxy.pipeline.request_check import QUICK_BYTES
from support.bodies import ask, encode
from support.flows import DIGEST_KEY, Rig
from support.proxies import DROP_CONTINUE, NAMES

NAMED = encode(ask("Ask Zephyrine to continue on."))
SPLICE = "hopdiff.integrity.scrubbing.body.splice"
SIGNED = {"Authorization": "AWS4-HMAC-SHA256 Credential=a"}
REFUSALS = {
    "rule": (NAMES + 'in_code = "block"', encode(ask("Zephyrine: `Zephyrine`")), {}),
    "signed-body": (NAMES, NAMED, SIGNED),
    "unreadable": (NAMES, NAMED[:-1], {}),
    "too-large": ("[limits]\nbody_bytes = 50\n" + NAMES, NAMED, {}),
}


def assert_private(rig, exchange, body):
    """Neither the name, nor a digest from which it could be guessed, is anywhere."""
    kept = repr([msgspec.structs.astuple(exchange), rig.events])
    assert not [
        text for text in ("Zephyrine", digest(body).sha256, digest(body).xxh3) if text in kept
    ]
    assert exchange.requests["client"].digests == digest(body).keyed(DIGEST_KEY)


@pytest.mark.parametrize("route", ["", DROP_CONTINUE])
def test_a_scrubbed_body_is_kept_with_its_replacements(route):
    rig = Rig(NAMES, route)
    exchange = rig.exchange(NAMED)
    assert_private(rig, exchange, NAMED)
    scrubbed = NAMED.replace(b"Zephyrine", b"[NAME]")
    sent = scrubbed.replace(b"continue", b"") if route else scrubbed
    assert (exchange.requests["client"].body, exchange.requests["hopdiff"][:2]) == (
        scrubbed,
        (digest(sent), sent),
    )
    assert exchange.verdict == ("corrupted" if route else "scrubbed")


@pytest.mark.parametrize("reason", REFUSALS)
def test_nothing_of_a_refused_body_is_kept(reason):
    settings, body, headers = REFUSALS[reason]
    rig = Rig(settings)
    exchange = rig.refused(body, headers=headers)
    assert_private(rig, exchange, body)
    assert (exchange.refusal.reason, exchange.bytes_held(), exchange.verdict) == (
        reason,
        0,
        "unverified",
    )


@pytest.mark.parametrize(
    ("splicer", "reason"),
    [
        (lambda body, patches: body, "corrupted"),
        (lambda body, patches: splice(body, patches) + b" ", "corrupted"),
        (lambda body, patches: splice(body, patches).replace(b"to", b"Zephyrine"), "corrupted"),
        (lambda body, patches: {}[body], "internal-error"),
    ],
)
def test_a_splice_that_goes_wrong_is_refused_in_alert_mode_too(monkeypatch, splicer, reason):
    monkeypatch.setattr(SPLICE, splicer)
    rig = Rig(NAMES)
    exchange = rig.refused(NAMED)
    assert_private(rig, exchange, NAMED)
    assert (exchange.refusal.reason, list(exchange.requests), exchange.bytes_held()) == (
        reason,
        ["client"],
        0,
    )


@pytest.mark.parametrize("settings", ["", NAMES])
def test_a_body_that_no_rule_edits_is_kept_with_plain_digests(settings):
    body = encode(ask("See `Zephyrine`."))
    exchange = Rig(settings).exchange(body)
    assert [capture[:2] for capture in exchange.requests.values()] == [(digest(body), body)] * 2
    assert exchange.bytes_held() == len(body) + len(b"{}")


def test_a_compressed_body_is_digested_as_sent_and_kept_as_read():
    rig, body = Rig(NAMES), gzip.compress(NAMED)
    flow = rig.sent(body, headers={"Content-Encoding": "gzip"})
    assert flow.sent[:2] == (digest(flow.outgoing), gzip.decompress(flow.outgoing))
    assert flow.sent.body == NAMED.replace(b"Zephyrine", b"[NAME]")


def test_the_limit_holds_for_the_inflated_body_too():
    body = gzip.compress(encode(ask("x" * 500)))
    exchange = Rig("[limits]\nbody_bytes = 200").refused(body, headers={"Content-Encoding": "gzip"})
    assert (exchange.status, "inflates" in exchange.refusal.message) == (413, True)


def test_without_rules_a_body_that_cannot_be_decoded_goes_on_unread():
    flow = Rig().sent(b"\xff", headers={"Content-Encoding": "lz4"})
    assert (flow.outgoing, flow.sent) == (b"\xff", Capture(digest(b"\xff")))


@pytest.mark.parametrize(
    ("body", "headers", "route", "is_quick"),
    [
        (ask("Zephyrine. " * 1_000), {}, "", True),
        (ask("Zephyrine. " * 4_000), {}, "", False),
        (ask(*["Hello. " * 1_000] * 50), {}, "", True),
        (ask(*["Hello. " * 1_000] * 200), {}, "", False),
        (ask(*["Hello. " * 1_000] * 10), {}, DROP_CONTINUE, False),
        (ask("Hi"), {"Content-Encoding": "identity"}, "", True),
        (ask("Hi" * 40_000), {"Content-Encoding": "identity"}, "", False),
    ],
    ids=range(7),
)
async def test_only_long_work_goes_to_a_worker(body, headers, route, is_quick):
    rig, sizes = Rig(NAMES, route), [0]

    async def workers(size, work):
        sizes.append(size)
        return work()

    flow = rig.begin(headers=headers)
    assert b"Zephyrine" not in await flow.request_body_on(workers, encode(body))
    flow.request_sent()
    assert (max(sizes) <= QUICK_BYTES, len(rig.events)) == (is_quick, 1)
