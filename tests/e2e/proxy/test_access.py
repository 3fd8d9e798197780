import ssl
from types import SimpleNamespace

import pytest
import trustme

from hopdiff.integrity import InputError
from hopdiff.proxy.config.settings import Config, ServerSettings
from hopdiff.proxy.server.proxy import Server
from support.bodies import FENCED, PATHS, ask
from support.proxies import DROP_CONTINUE, NAMES

CHAT = PATHS["openai-chat"]


@pytest.mark.parametrize(
    ("headers", "refused"),
    [
        ({"Origin": "https://page.example"}, "browser"),
        ({"Origin": "null"}, "browser"),
        ({"Sec-Fetch-Site": "cross-site"}, "browser"),
        ({"Host": "rebound.example:8787"}, "host"),
        ({"Origin": "app://notes"}, None),
        ({"Sec-Fetch-Mode": "cors"}, None),  # Node sends this.
        ({"Host": "balancer"}, None),
        ({"Host": "LLM.example:443"}, None),
    ],
)
async def test_a_web_page_cannot_use_it(proxy, upstream, http, headers, refused):
    running = await proxy(
        '[server]\nallowed_origins = ["app://notes"]\nallowed_hosts = ["llm.example"]'
    )
    reply = await http.post(running.url + CHAT, json=ask("Hi"), headers=headers)
    assert (reply.headers.get("X-Hopdiff-Refused"), len(upstream.received)) == (
        refused,
        not refused,
    )


async def test_a_refusal_is_logged_once_a_minute_without_its_values(proxy, http, monkeypatch):
    clock = SimpleNamespace(time=lambda: 0)
    monkeypatch.setattr("hopdiff.proxy.server.listener.time", clock)
    running = await proxy()

    async def refused(headers):
        reply = await http.post(f"{running.url}/hidden?key=hidden", headers=headers)
        return reply.headers["X-Hopdiff-Exchange"]

    pages = [await refused({"Origin": f"https://hidden{n}.example"}) for n in range(30)]
    host = await refused({"Host": "hidden.example"})
    clock.time = lambda: 60
    later = await refused({"Origin": "null"})
    logged = running.events("request.refused")
    assert [(e["exchange"], e["reason"]) for e in logged] == [
        (pages[0], "browser"),
        (host, "host"),
        (later, "browser"),
    ]
    assert "server.allowed_origins" in logged[0]["message"]
    assert ("hidden" in running.output.getvalue(), running.exchanges) == (False, [])
    assert (
        b'{event="request.refused",route=""} 32.0' in running.server.services.metrics.exposition()
    )


async def test_off_loopback_it_does_not_start_without_a_token():
    with pytest.raises(InputError, match="needs a token"):
        await Server(Config(ServerSettings(listen="192.0.2.1:0"))).__aenter__()


async def test_the_token_is_required_and_goes_no_further(proxy, upstream, http, monkeypatch):
    monkeypatch.setenv("HOPDIFF_TOKEN", "open-sesame")
    running = await proxy()
    for headers in ({}, {"X-Hopdiff-Token": "wrong é"}, {"Authorization": "Bearer open-sesame"}):
        assert (await http.post(running.url + CHAT, json=ask("Hi"), headers=headers)).status == 401
    assert (await running.post(ask("Hi"), headers={"X-Hopdiff-Token": "open-sesame"})).status == 200
    assert {event["reason"] for event in running.events("request.refused")} == {"token"}
    assert "open-sesame" not in f"{upstream.last.headers} {running.output.getvalue()}"
    assert (await http.get(running.url + "/_hopdiff/health")).status == 200
    metrics = running.url + "/_hopdiff/metrics"
    assert (await http.get(metrics)).status == 401
    assert (await http.get(metrics, headers={"Authorization": "Bearer open-sesame"})).status == 200


async def test_it_serves_tls(proxy, http, tmp_path):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "a.pem"
    )
    running = await proxy('[server]\ntls_cert = "a.pem"')
    assert running.url.startswith("https://")
    assert (await http.post(running.url + CHAT, json=ask("Hi"), ssl=trusting)).status == 200
    with pytest.raises(InputError, match="expected a PEM certificate"):
        await proxy('[server]\ntls_cert = "hopdiff.toml"')


@pytest.mark.parametrize(("depth", "status"), [(20, 200), (21, 400), (100_000, 400)])
async def test_json_past_its_depth_is_refused(proxy, depth, status):
    running = await proxy(f"{NAMES}[limits]\njson_depth = 20")
    reply = await running.post(b'{"messages": %s}' % (b"[" * (depth - 1) + b"]" * (depth - 1)))
    assert (reply.status, b"json_depth" in reply.data) == (status, status == 400)


async def test_metrics(proxy, http):
    running = await proxy(NAMES, DROP_CONTINUE)
    await running.post(ask("Zephyrine and Zephyrine wrote `Zephyrine`."))
    await running.post(ask(FENCED))
    lines = (await (await http.get(running.url + "/_hopdiff/metrics")).text()).splitlines()
    assert set(lines) >= {
        'hopdiff_exchanges_total{route="/",verdict="corrupted"} 1.0',
        'hopdiff_exchanges_total{route="/",verdict="altered"} 0.0',
        'hopdiff_edits_total{rule="clients"} 2.0',
        'hopdiff_withheld_matches_total{rule="clients"} 1.0',
        "hopdiff_added_latency_seconds_count 2.0",
        "hopdiff_ledger_lost_total 0.0",
    }
    assert any(line.startswith("hopdiff_ledger_backlog ") for line in lines)
