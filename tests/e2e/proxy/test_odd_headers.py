"""Headers that `serve` cannot write as it read them, at the near and at the far tap."""

import http.client
import json
from contextlib import ExitStack, closing

import pytest

from support.bodies import PATHS, ask, encode
from support.ledgers import records
from support.raw_http import RawUpstream, head, proxy_process, wait_for, with_length

CHAT, JSON, HI = PATHS["openai-chat"], b"application/json", encode(ask("Hi."))
ODD, MENDED = b"hidden caf\xe9 \xe9\x9b\xaa", "hidden caf\ufffd 雪".encode()


def post(url, headers=(), path=CHAT, body=HI):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)) as client:
        client.request("POST", path, body, dict(headers))
        reply = client.getresponse()
        reply.data = reply.read()
        return reply


@pytest.fixture
def start(tmp_path):
    with ExitStack() as opened:

        def start(route="", gateway_adds=None):
            upstream, gateway = (opened.enter_context(RawUpstream()) for _ in range(2))
            upstream.script = [with_length(b"{}", JSON)]
            if gateway_adds is not None:
                route += f'gateway = "{gateway.url}"\ngateway_returns_to = "127.0.0.1:0"'
            (tmp_path / "c.toml").write_text(
                f'[ledger]\nstore = "ledger.db"\n[[route]]\nupstream = "{upstream.url}"\n{route}'
            )
            hop = opened.enter_context(proxy_process("serve", tmp_path / "c.toml"))
            hop.upstream, hop.far = upstream, hop.events("route")[0].get("returns_to")
            gateway.script = [lambda _: post(hop.far, gateway_adds), with_length(b"{}", JSON)]
            return hop

        yield start


def altered(hop):
    hop.stop()
    assert "hidden" not in json.dumps(hop.log)
    return [
        (alert["exchange"], alert["hop"], alert["direction"], change["kind"])
        for alert in hop.events("integrity.altered")
        for change in alert["changes"]
    ]


@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
def test_a_request_goes_through_and_its_header_is_named_once(start, tmp_path, path):
    hop = start()
    replies = [post(hop.url, {"X-Odd": ODD, "X-Fine": "雪\ta".encode()}, path) for _ in range(2)]
    received = hop.upstream.received[0].headers
    assert (received[b"x-odd"], received[b"x-fine"]) == (MENDED, "雪\ta".encode())
    assert [(r.status, r.headers["X-Hopdiff-Verdict"]) for r in replies] == [(200, "altered")] * 2
    first = replies[0].headers["X-Hopdiff-Exchange"]
    assert altered(hop) == [(first, "hopdiff", "request", "header x-odd changed")]
    assert [record.verdict for record in records(str(tmp_path / "ledger.db"))] == ["altered"] * 2


@pytest.mark.parametrize("odd", [b"\xff", b"\x01", b"\x1b", b"\x7f"])
def test_a_reply_goes_through_with_its_headers_in_order(start, odd):
    hop = start()
    lines = [b"X-Odd: 1", b"X-Odd: hidden" + odd, b"X-Odd: 3", b"Content-Length: 2"]
    hop.upstream.script = [head(*lines, status=b"HTTP/1.1 200 Fine" + odd) + b"{}"]
    reply = post(hop.url)
    values = [value.encode("latin-1").decode() for value in reply.headers.get_all("X-Odd")]
    assert (reply.reason, reply.data, values) == ("OK", b"{}", ["1", "hidden\ufffd", "3"])
    assert hop.ended(reply)["verdict"] == "altered"
    assert [found[1:] for found in altered(hop)] == [
        ("hopdiff", "response", "header x-odd changed")
    ]


def test_a_route_may_allow_it(start):
    hop = start('allow = ["request:/headers/x-odd"]\n')
    assert post(hop.url, {"X-Odd": ODD}).headers["X-Hopdiff-Verdict"] == "identical"


def test_at_the_far_tap_it_is_on_the_clients_exchange_and_not_the_gateways_fault(start):
    hop = start(gateway_adds={"X-There": ODD})
    hop.upstream.script = [with_length(b"{}", JSON, b"X-Back: " + ODD)]
    reply = post(hop.url)
    assert hop.upstream.received[0].headers[b"x-there"] == MENDED
    assert reply.headers["X-Hopdiff-Verdict"] == hop.ended(reply)["verdict"] == "altered"
    own = reply.headers["X-Hopdiff-Exchange"]
    assert altered(hop) == [
        (own, "hopdiff", "request", "header x-there changed"),
        (own, "hopdiff", "response", "header x-back changed"),
    ]


@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
def test_at_the_far_tap_it_is_reported_with_no_client_too(start, path):
    hop = start(gateway_adds={})
    assert post(hop.far, {"X-There": ODD}, path).status == 200
    wait_for(lambda: hop.events("integrity.altered"))
    assert [found[1:] for found in altered(hop)] == [
        ("hopdiff", "request", "header x-there changed")
    ]
