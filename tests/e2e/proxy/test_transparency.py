"""With nothing to scrub, hopdiff changes nothing."""

import asyncio
import gzip
import hashlib
import io
import ssl

import aiohttp
import pytest
import trustme
import xxhash
from aiohttp import web
from yarl import URL

from support.bodies import PATHS, ask, encode
from support.proxies import NAMES, PASS, free_port, start_proxy
from support.upstream import FakeUpstream

ODD = (
    b'{ "model":"m",\n"n":98765432109876543211,"t":1.0,'
    b'"t":1e3,"messages":[{"content":"\\u00e9\\ud83d\\/"}]}'
)


@pytest.mark.parametrize("rules", ["", NAMES])
async def test_the_body_goes_out_as_the_same_bytes(proxy, upstream, rules):
    hop = await proxy(rules)
    reply = await hop.post(ODD)

    assert upstream.last.body == ODD
    assert reply.headers["X-Hopdiff-Verdict"] == "identical"
    (alert,) = hop.events("integrity.identical")
    assert alert["exchange"] == reply.headers["X-Hopdiff-Exchange"]
    digests = {
        "size": len(ODD),
        "xxh3": xxhash.xxh3_128_hexdigest(ODD),
        "sha256": hashlib.sha256(ODD).hexdigest(),
    }
    assert alert["digests"] == {"client": digests, "hopdiff": digests}


@pytest.mark.parametrize(
    "target",
    [
        "/a%7Eb/../c%3Ad?x=%2F&x=+&key=k3y",
        "//elsewhere.invalid/x",
        "/@elsewhere.invalid",
        "/a%0Ab",
        "/",
    ],
)
async def test_path_and_query_stay_as_spelled(proxy, upstream, http, target):
    hop = await proxy()
    await http.delete(URL(hop.url + target, encoded=True))

    assert (upstream.last.method, upstream.last.target) == ("DELETE", target)
    await hop.ended()
    assert "k3y" not in hop.output.getvalue()


async def test_only_end_to_end_headers_cross_and_none_is_invented(proxy, upstream, http):
    hop = await proxy()
    sent = [
        ("X-Twice", "1"),
        ("X-Twice", "2"),
        ("Connection", "x-own"),
        ("X-Own", "1"),
        ("X-Big", "b" * 30_000),
    ]
    await http.post(hop.url + PATHS["openai-chat"], data=b"{}", headers=sent)

    assert set(upstream.last.headers) == {"Content-Length", "Host", "X-Big", "X-Twice"}
    assert upstream.last.headers.getall("X-Twice") == ["1", "2"]
    assert upstream.last.headers["Host"] == URL(upstream.url).raw_authority


@pytest.mark.parametrize("status", [302, 404, 429, 500])
async def test_a_reply_is_not_followed_retried_decoded_or_remembered(proxy, upstream, http, status):
    body = gzip.compress(b'{"error": {}}')
    headers = [
        ("Location", "/b"),
        ("Set-Cookie", "a=1"),
        ("Set-Cookie", "b=2"),
        ("Content-Encoding", "gzip"),
    ]

    async def answer(request):
        return web.Response(status=status, body=body, headers=headers)

    upstream.answer = answer
    hop = await proxy()
    for _ in range(2):
        reply = await http.post(hop.url + PATHS["openai-chat"], data=b"{}", allow_redirects=False)
        assert (reply.status, await reply.read()) == (status, body)
        assert reply.headers.getall("Set-Cookie") == ["a=1", "b=2"]
    assert ["Cookie" in request.headers for request in upstream.received] == [False, False]


async def test_a_dropped_get_is_not_sent_again(proxy, upstream, http):
    hop = await proxy()
    await http.get(hop.url + "/warm")

    async def hang_up(request):
        request.transport.abort()
        return web.Response()

    upstream.answer = hang_up
    assert (await http.get(hop.url + "/v1/models")).status == 502
    assert [request.target for request in upstream.received] == ["/warm", "/v1/models"]


async def test_an_upload_is_relayed_unread_with_one_warning(proxy, upstream, http):
    hop = await proxy("[limits]\nbody_bytes = 1000\n" + NAMES, PASS)
    content = b"Zephyrine\xff" * 300_000
    for _ in range(2):
        form = aiohttp.FormData()
        form.add_field("file", io.BytesIO(content), filename="a.bin")
        assert (await http.post(hop.url + "/v1/files", data=form)).status == 200

    assert content in upstream.last.body
    assert upstream.last.headers["Content-Length"] == str(len(upstream.last.body))
    assert [event["path"] for event in hop.events("rule.not_applied")] == ["/v1/files"]


async def test_the_longest_prefix_wins_and_is_removed(stack, tmp_path, upstream, http):
    routes = [("/a/", f"{upstream.url}/base/"), ("a/b", upstream.url)]
    text = "".join(
        f'[[route]]\nprefix = "{prefix}"\nupstream = "{url}"\n' for prefix, url in routes
    )
    hop = await start_proxy(stack, tmp_path, text, http)

    statuses = [
        (await http.get(hop.url + path)).status
        for path in ["/a/x", "/a/b/x", "/ab", "/_hopdiff/health"]
    ]

    assert statuses == [200, 200, 404, 200]
    assert [request.target for request in upstream.received] == ["/base/x", "/x"]


async def test_an_unreachable_upstream_gets_one_line(proxy):
    hop = await proxy(upstream_url=f"http://127.0.0.1:{free_port()}")
    reply = await hop.post(ask("Hi"), path=PATHS["gemini"] + "?key=k3y")

    assert reply.status == 502
    (failure,) = hop.events("request.failed")
    assert "connection refused" in failure["message"]
    assert "k3y" not in hop.output.getvalue() + reply.data.decode()


async def test_a_websocket_is_told_to_use_http(proxy, upstream, http):
    hop = await proxy()
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await http.ws_connect(hop.url + "/v1/responses")
    assert refusal.value.status == 426
    assert not upstream.received


@pytest.fixture
async def private(stack, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return await stack.enter_async_context(FakeUpstream(context))


async def test_https_is_verified(proxy, private):
    reply = await (await proxy(upstream_url=private.url)).post(ask("Hi"))
    assert (reply.status, private.received) == (502, [])
    assert b"ca_file" in reply.data


async def test_a_private_authority_behind_a_corporate_proxy(proxy, private, stack):
    tunnels = []

    async def pipe(reader, writer):
        while chunk := await reader.read(65536):
            writer.write(chunk)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", URL(private.url).port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(
            pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True
        )

    server = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    stack.callback(server.close)
    settings = f'[outbound]\nca_file = "ca.pem"\nproxy = "http://127.0.0.1:{server.sockets[0].getsockname()[1]}"'
    reply = await (await proxy(settings, upstream_url=private.url)).post(ask("Hi"))

    assert (reply.status, private.last.body) == (200, encode(ask("Hi")))
    assert tunnels == [[b"CONNECT", URL(private.url).raw_authority.encode()]]


@pytest.mark.parametrize(
    ("path", "hint"),
    [("/v1/v1", "doubled"), ("", "missing"), ("/openai/v1", "/openai was sent on")],
)
async def test_a_404_from_a_wrong_base_url_gets_a_hint(proxy, upstream, path, hint):
    async def not_found(request):
        return web.Response(status=404)

    running, upstream.answer = await proxy(), not_found
    await running.post(ask("Hi."), path=f"{path}/chat/completions")
    assert hint in running.events("route.hint")[0]["message"]
