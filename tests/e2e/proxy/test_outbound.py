"""Connections to upstreams and to outbound proxies, through `serve` and through `intercept`."""

import datetime
import http.client
import json
import socket
import ssl
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

from hopdiff.ab_runs.client import Budget, CallFailed, Target, open_client
from hopdiff.proxy.config.settings import Limits
from support.bodies import PATHS, ask, encode
from support.raw_http import (
    RawUpstream,
    chunk,
    head,
    proxy_process,
    read_to_the_end,
    wait_for,
    with_length,
)

CHAT, PATIENCE = PATHS["openai-chat"], 60
OK = with_length(b"{}", b"application/json")
FROM_THE_ENVIRONMENT = '[outbound]\nproxy = "environment"\n'
QUICK_TO_CONNECT = "[limits]\nconnect_seconds = 0.3\n"
QUICK_TO_STALL = '[limits]\nrequest_seconds = 1\n[outbound]\nca_file = "ca.pem"'
HOST = "0.0.0.0"
"""It reaches this machine, and does not count as loopback, for which no proxy is used."""

each_command = pytest.mark.parametrize("command", ["serve", "intercept"])
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it relies on Linux's TCP")


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def tls(tmp_path):
    authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return serving


@pytest.fixture
def mute(opened):
    """The port of a server that lets the kernel accept for it, and never reads or writes."""
    return opened.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]


@pytest.fixture
def deaf(opened, tls):
    """The same, but for the TLS handshake."""
    listener, held = opened.enter_context(socket.create_server(("127.0.0.1", 0))), []

    def shake_hands():
        with suppress(OSError):
            while True:
                held.append(tls.wrap_socket(listener.accept()[0], server_side=True))

    threading.Thread(target=shake_hands, daemon=True).start()
    return listener.getsockname()[1]


@pytest.fixture
def start(opened, tmp_path):
    def start(command, upstream, settings="", **variables):
        (tmp_path / "c.toml").write_text(f'{settings}\n[[route]]\nupstream = "{upstream}"')
        hop = opened.enter_context(proxy_process(command, tmp_path / "c.toml", **variables))

        def post(body=b"{}", path=CHAT, to=upstream):
            url, target = URL(to), path if command == "serve" else to + path
            connection = http.client.HTTPConnection("127.0.0.1", hop.port, timeout=PATIENCE)
            if command == "intercept" and url.scheme == "https":
                connection = http.client.HTTPSConnection(
                    "127.0.0.1", hop.port, timeout=PATIENCE, context=trust_in(hop)
                )
                connection.set_tunnel(url.host, url.port)
                target = path
            opened.callback(connection.close)
            connection.request("POST", target, body)
            return connection.getresponse()

        hop.post = post
        return hop

    return start


def trust_in(hop):
    return ssl.create_default_context(cafile=hop.events("trust")[0]["ca"])


def http_2_client(hop):
    trust = trust_in(hop)
    trust.set_alpn_protocols(["h2"])
    trust.set_alpn_protocols = lambda offered: None  # httpx would put HTTP/1.1 first.
    return httpx.Client(http2=True, proxy=hop.url, verify=trust, timeout=PATIENCE)


def assert_timed_out(hop, reply):
    assert (reply.status, reply.headers["X-Hopdiff-Refused"]) == (504, "upstream-timeout")
    assert "in time" in json.loads(reply.read())["error"]["message"]
    event = hop.ended(reply)
    assert (event["status"], event["client_left"]) == (504, False)


@each_command
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_outbound_proxy_that_never_answers(start, command, mute, scheme):
    settings = f'{QUICK_TO_CONNECT}[outbound]\nproxy = "{scheme}://127.0.0.1:{mute}"'
    hop = start(command, "https://127.0.0.1:9", settings)
    assert_timed_out(hop, hop.post())


@each_command
@pytest.mark.parametrize("is_tunnelled", [False, True])
def test_a_handshake_that_never_ends(start, opened, command, mute, is_tunnelled):
    proxy = opened.enter_context(RawUpstream())
    proxy.script = [head(), lambda connection: connection.makefile("rb").read()]
    outbound = f'[outbound]\nproxy = "{proxy.url}"' if is_tunnelled else ""
    hop = start(command, f"https://127.0.0.1:{mute}", QUICK_TO_CONNECT + outbound)
    assert_timed_out(hop, hop.post())


def test_an_http_2_client_gets_a_504_and_then_a_new_attempt(start, opened):
    proxy = opened.enter_context(RawUpstream())
    proxy.script = [lambda connection: connection.recv(1)]
    settings = f'{QUICK_TO_CONNECT}[outbound]\nproxy = "{proxy.url}"'
    hop = start("intercept", "https://127.0.0.1:9", settings)
    with http_2_client(hop) as client:
        replies = [client.post("https://127.0.0.1:9" + CHAT, json=ask("Hi")) for _ in range(2)]
    assert [(reply.http_version, reply.status_code) for reply in replies] == [("HTTP/2", 504)] * 2
    wait_for(lambda: len(proxy.received) == 2)


def test_a_tunnel_that_never_opens_is_closed(start, mute):
    settings = f'{QUICK_TO_CONNECT}[outbound]\nproxy = "http://127.0.0.1:{mute}"'
    with pytest.raises((ssl.SSLEOFError, ConnectionError)):
        start("intercept", "https://127.0.0.1:9", settings).post(to="https://127.0.0.1:10")


@only_on_linux
@each_command
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_upstream_that_stops_reading(start, mute, deaf, command, scheme):
    hop = start(
        command, f"{scheme}://127.0.0.1:{deaf if scheme == 'https' else mute}", QUICK_TO_STALL
    )
    # The first fits in the kernel's buffer, so it looks as if it had been sent.
    for size, path in [(500_000, CHAT), (8_000_000, CHAT), (20_000_000, "/v1/files")]:
        assert_timed_out(hop, hop.post(encode(ask("a" * size)), path))


def test_an_http_2_upstream_that_stops_reading(start, tls, deaf):
    tls.set_alpn_protocols(["h2"])
    hop = start("intercept", url := f"https://127.0.0.1:{deaf}", QUICK_TO_STALL)
    with http_2_client(hop) as client:
        assert client.post(url + CHAT, json=ask("a" * 70_000)).status_code == 504


@each_command
def test_only_the_limit_on_silence_ends_the_wait_for_a_reply(start, opened, command):
    upstream = opened.enter_context(RawUpstream())
    limits = "[limits]\nconnect_seconds = 0.5\nrequest_seconds = 0.5\nupstream_silence_seconds = 3"
    hop, hang = start(command, upstream.url, limits), lambda connection: connection.recv(1)
    upstream.script = [lambda _: time.sleep(1), OK]
    assert hop.post().read() == b"{}"
    upstream.script = [hang]
    assert_timed_out(hop, hop.post())
    upstream.script = [head(b"Transfer-Encoding: chunked") + chunk(b"{"), hang]
    assert read_to_the_end(reply := hop.post()) == (b"{", False)
    assert "silent" in hop.ended(reply)["cut"]


def test_a_request_may_be_worked_on_for_an_hour():
    assert Limits().upstream_silence_seconds > 3600


@only_on_linux
@each_command
def test_a_waiting_connection_is_kept_alive(start, opened, command):
    upstream, timers = opened.enter_context(RawUpstream()), []

    def keepalive_timers(connection):
        ends = tuple(
            f"0100007F:{port:04X}" for port in (connection.getpeername()[1], upstream.port)
        )
        rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
        return [row[5] for row in rows if tuple(row[1:3]) == ends and row[5].startswith("02:")]

    upstream.script = [lambda c: timers.extend(wait_for(lambda: keepalive_timers(c), PATIENCE)), OK]
    assert start(command, upstream.url).post().status == 200
    assert int(timers[0][3:], 16) <= 60 * 100


@only_on_linux
@each_command
@pytest.mark.parametrize("is_exempt", [False, True])
def test_the_environment_says_which_proxy_to_use(start, opened, command, is_exempt):
    upstream, proxy = opened.enter_context(RawUpstream()), opened.enter_context(RawUpstream())
    upstream.script = proxy.script = [OK]
    hop = start(
        command,
        f"http://{HOST}:{upstream.port}",
        FROM_THE_ENVIRONMENT,
        ALL_PROXY=f"me:p%40ss@127.0.0.1:{proxy.port}",
        NO_PROXY=f"{HOST}:{upstream.port if is_exempt else 1}",
    )
    assert hop.post().status == 200
    logins = [
        [r.headers.get(b"proxy-authorization") for r in s.received] for s in (upstream, proxy)
    ]
    assert logins == ([[None], []] if is_exempt else [[], [b"Basic bWU6cEBzcw=="]])


@only_on_linux
def test_intercept_chooses_a_proxy_for_each_tunnel(start, opened):
    direct, proxy = opened.enter_context(RawUpstream()), opened.enter_context(RawUpstream())
    direct.script, proxy.script = [OK], [head(status=b"HTTP/1.1 403 No")]
    variables = {
        "HTTPS_PROXY": f"me:pw@127.0.0.1:{proxy.port}",
        "NO_PROXY": f"{HOST}:{direct.port}",
    }
    hop = start("intercept", "https://127.0.0.1:9", FROM_THE_ENVIRONMENT, **variables)
    statuses = []
    for port in (direct.port, proxy.port):
        tunnel = http.client.HTTPConnection("127.0.0.1", hop.port, timeout=PATIENCE)
        opened.callback(tunnel.close)
        tunnel.set_tunnel(HOST, port)
        tunnel.request("GET", "/")
        statuses.append(tunnel.getresponse().status)
    assert (statuses, len(direct.received)) == ([200, 502], 1)
    assert [r.headers[b"proxy-authorization"] for r in proxy.received] == [b"Basic bWU6cHc="]


@only_on_linux
def test_a_socks_proxy_is_never_bypassed(start, opened):
    upstream, socks = opened.enter_context(RawUpstream()), "socks5://me:hunter2@127.0.0.1:9"
    settings = f"http://{HOST}:{upstream.port}", FROM_THE_ENVIRONMENT
    reply = start("serve", *settings, ALL_PROXY=socks).post()
    message = reply.read()
    assert (reply.status, b"SOCKS" in message, b"hunter2" in message) == (502, True, False)
    with pytest.raises(AssertionError, match="cannot use SOCKS"):
        start("intercept", *settings, ALL_PROXY=socks)
    assert not upstream.received


@only_on_linux
async def test_hopdiffs_own_client_reads_the_same_variables(opened, monkeypatch):
    upstream, proxy = opened.enter_context(RawUpstream()), opened.enter_context(RawUpstream())
    upstream.script = proxy.script = [OK]

    async def call(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        async with open_client(Target(f"http://{HOST}:{upstream.port}", "m"), Budget()) as client:
            await client.post({}, stream=False)
        return len(upstream.received), len(proxy.received)

    assert await call(ALL_PROXY=f"127.0.0.1:{proxy.port}") == (0, 1)
    with pytest.raises(CallFailed, match="cannot use SOCKS"):
        await call(ALL_PROXY=f"socks5://127.0.0.1:{proxy.port}")
    assert await call(NO_PROXY=f"{HOST}:{upstream.port}") == (1, 1)


@each_command
@pytest.mark.parametrize("is_named", [False, True])
def test_ssl_cert_file_is_trusted(start, opened, tls, tmp_path, command, is_named):
    upstream = opened.enter_context(RawUpstream(tls))
    upstream.script = [OK]
    variables = {"SSL_CERT_FILE": str(tmp_path / "ca.pem")} if is_named else {}
    assert start(command, upstream.url, **variables).post().status == (200 if is_named else 502)


@each_command
def test_a_ca_file_that_is_missing_stops_the_start(start, command):
    with pytest.raises(AssertionError, match=r"ca_file: .*No such file"):
        start(command, "https://127.0.0.1:9", '[outbound]\nca_file = "gone.pem"')


@pytest.mark.skipif(sys.version_info < (3, 13), reason="only later Pythons are strict")
def test_an_authority_that_python_finds_too_lax_is_explained(start, opened, tmp_path):
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    name, now = x509.Name.from_rfc4514_string("CN=lax"), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    lax = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(pem)
    )
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA.from_pem(lax, secret).issue_cert("127.0.0.1").configure_cert(serving)
    (tmp_path / "lax.pem").write_bytes(lax)
    upstream = opened.enter_context(RawUpstream(serving))
    message = start("serve", upstream.url, '[outbound]\nca_file = "lax.pem"').post().read().decode()
    assert "key usage" in message
    assert ("Python 3.13" in message, "set outbound.ca_file" in message) == (True, False)


@each_command
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_interim_reply_is_not_the_final_one(start, opened, tls, command, scheme):
    upstream = opened.enter_context(RawUpstream(tls if scheme == "https" else None))
    hop = start(command, upstream.url, '[outbound]\nca_file = "ca.pem"')
    hints = head(b"Link: </a>", status=b"HTTP/1.1 103 Early Hints")
    final = with_length(b"{}", b"application/json", b"Connection: close")
    whole = head(status=b"HTTP/1.1 102 Processing") + hints + final
    for cut in (0, 10, 30, len(whole) - len(final)):
        upstream.script = [
            lambda c, n=cut: (c.sendall(whole[:n]), time.sleep(0.05), c.sendall(whole[n:]))
        ]
        reply = hop.post()
        assert (reply.status, reply.read(), hop.ended(reply)["status"]) == (200, b"{}", 200)


@each_command
def test_it_stops_quietly_with_connections_open(start, opened, command):
    upstream = opened.enter_context(RawUpstream())
    upstream.script = [head(b"Transfer-Encoding: chunked") + chunk(b"{"), lambda c: c.recv(1)]
    hop = start(command, upstream.url, "[server]\ndrain_seconds = 0.1")
    opened.enter_context(socket.create_connection(("127.0.0.1", hop.port)))
    assert hop.post().read(1) == b"{"
    hop.stop()
    assert hop.process.returncode == 0
    assert [event for event in hop.log if "level" not in event] == []
