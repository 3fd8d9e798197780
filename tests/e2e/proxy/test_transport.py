"""The same bytes on the wire, through `serve` and through `intercept`."""

import gzip
import http.client
import json
import ssl
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
import trustme

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from support.bodies import APIS, CASES, PATHS, ask, encode
from support.ledgers import records
from support.proxies import NAMES
from support.raw_http import (
    RawUpstream,
    chunk,
    chunked,
    head,
    proxy_process,
    read_to_the_end,
    until_close,
    wait_for,
    with_length,
)
from support.stand_ins import RESTORING, tokens_in
from support.wire import as_array, as_lines, sse

WAYS = ["serve", "intercept", "intercept over TLS"]
CHAT, GEMINI = PATHS["openai-chat"], "/v1beta/models/m:streamGenerateContent"
REPLY = ScriptedReply("Hello there, café 雪 🍵.")
EVENTS = REPLY.events("openai-chat")
STREAMING = head(b"Content-Type: text/event-stream", b"Transfer-Encoding: chunked")
NO_TERMINAL_EVENT = "the reply ended without its terminal event"


@contextmanager
def open_way(way, folder, settings="", route="", rules=NAMES):
    authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    with ExitStack() as opened:
        upstream = opened.enter_context(RawUpstream(serving if "TLS" in way else None))
        (folder / "c.toml").write_text(
            f'{settings}\n[ledger]\nstore = "ledger.db"\n[outbound]\nca_file = "ca.pem"\n'
            f'{rules}[[route]]\nupstream = "{upstream.url}"\n{route}'
        )
        hop = opened.enter_context(proxy_process(way.split()[0], folder / "c.toml"))

        def connect(version=11):
            connection = http.client.HTTPConnection("127.0.0.1", hop.port, timeout=120)
            if "TLS" in way:
                trust = ssl.create_default_context(cafile=hop.events("trust")[0]["ca"])
                connection = http.client.HTTPSConnection(
                    "127.0.0.1", hop.port, timeout=120, context=trust
                )
                connection.set_tunnel("127.0.0.1", upstream.port)
            connection._http_vsn, connection._http_vsn_str = version, f"HTTP/{version / 10}"
            opened.callback(connection.close)
            return connection

        def post(path=CHAT, body=b"{}", headers=(), connection=None):
            connection = connection or connect()
            target = upstream.url + path if way == "intercept" else path
            connection.request("POST", target, body, dict(headers))
            return connection.getresponse()

        hop.upstream, hop.connect, hop.post = upstream, connect, post
        yield hop


@pytest.fixture(scope="module", params=WAYS)
def hop(request, tmp_path_factory):
    with open_way(request.param, tmp_path_factory.mktemp("hop")) as running:
        yield running


def legacy(text, finish=None):
    return {"object": "text_completion", "choices": [{"text": text, "finish_reason": finish}]}


def claude_legacy(text, stop=None):
    return {"type": "completion", "completion": text, "stop_reason": stop}


JSON, NDJSON = b"application/json", b"application/x-ndjson"
RESPONSES, GEMINI_EVENTS = REPLY.events("openai-responses"), REPLY.events("gemini")
WHOLE = {
    **{api: (PATHS[api], b"".join(REPLY.events(api))) for api in APIS},
    **{path.name: (PATHS[path.stem], path.read_bytes()) for path in CASES.glob("streams/*.sse")},
    "JSON": (CHAT, REPLY.body("openai-chat"), JSON),
    "JSON labelled as a stream": (CHAT, REPLY.body("openai-chat")),
    "a stream labelled as JSON": (CHAT, b"".join(EVENTS), JSON),
    "compressed": (
        CHAT,
        gzip.compress(b"".join(EVENTS)),
        b"text/event-stream",
        b"Content-Encoding: gzip",
    ),
    "an error event": (CHAT, EVENTS[0] + sse({"error": {"message": "overloaded"}})),
    "JSON lines": (CHAT, as_lines(EVENTS), NDJSON),
    "JSON lines labelled as JSON": (CHAT, as_lines(EVENTS), JSON),
    "JSON lines with no last line end": (CHAT, as_lines(EVENTS).strip(), b"application/jsonl"),
    "JSON lines of another API": (CHAT, b'{"response":"a"}\n{"done":true}\n', NDJSON),
    "another service's /completions": ("/completions", sse({"content": "a"}, {"stop": True})[:-1]),
    "no blank line after [DONE]": ("/v1/completions", sse(legacy("a")) + b"data: [DONE]\n"),
    "response.done": (
        PATHS["openai-responses"],
        b"".join(RESPONSES).replace(b"response.completed", b"response.done"),
    ),
    "Gemini with one last line end": (GEMINI, b"".join(GEMINI_EVENTS)[:-1]),
    "Gemini with no last line end": (GEMINI, b"".join(GEMINI_EVENTS).strip()),
    "Gemini's array": (GEMINI, as_array(GEMINI_EVENTS), JSON),
    "a legacy completion": ("/v1/completions", sse(legacy("a"), legacy("", "stop"))),
    "Claude's legacy completion": ("/v1/complete", sse(claude_legacy("a", "stop_sequence"))),
    "an unknown path": ("/v1/other", EVENTS[0]),
}
CUT = {
    **{api: (PATHS[api], b"".join(REPLY.events(api)[:2])) for api in APIS},
    "no events": (CHAT, b""),
    "only a comment and a ping": (PATHS["anthropic-messages"], b": hi\n\n" + sse({"type": "ping"})),
    "only an unknown event": (PATHS["openai-responses"], sse({"type": "codex.rate_limits"})),
    "events that lost their prefix": (CHAT, as_lines(EVENTS)),
    "a doubled content type": (CHAT, EVENTS[0], b"text/event-stream, text/event-stream"),
    "inside an event": (CHAT, b"".join(EVENTS)[:300]),
    "compressed": (CHAT, gzip.compress(EVENTS[0]), b"text/event-stream", b"Content-Encoding: gzip"),
    "JSON lines": (CHAT, as_lines(EVENTS[:3]), NDJSON),
    "one JSON line": (CHAT, as_lines(EVENTS[:1]), NDJSON),
    "inside a JSON line of another API": (CHAT, b'{"response":"a"}\n{"do', NDJSON),
    "inside Gemini's last event": (GEMINI, b"".join(GEMINI_EVENTS)[:-5]),
    "a legacy completion": ("/v1/completions", sse(legacy("a"), legacy("b"))),
    "Claude's legacy completion": ("/v1/complete", sse(claude_legacy("a"))),
}


@pytest.mark.parametrize("framed", [chunked, with_length])
@pytest.mark.parametrize("case", sorted(WHOLE))
def test_a_whole_reply_arrives_whole(hop, case, framed):
    path, body, *labels = WHOLE[case]
    hop.upstream.script = [framed(body, *labels)]
    reply = hop.post(path)
    assert (reply.status, *read_to_the_end(reply)) == (200, body, True)
    assert hop.ended(reply)["cut"] is None


@pytest.mark.parametrize("framed", [chunked, with_length])
@pytest.mark.parametrize("case", CUT)
def test_a_cut_reply_is_delivered_and_then_broken_off(hop, case, framed):
    path, body, *labels = CUT[case]
    hop.upstream.script = [framed(body, *labels)]
    if not body and framed is with_length and hop.events("trust"):
        # mitmproxy has not yet written the headers of an empty reply when it is told to stop.
        with pytest.raises(http.client.RemoteDisconnected):
            hop.post(path)
        return
    reply = hop.post(path)
    assert read_to_the_end(reply) == (body, False)
    assert hop.ended(reply)["cut"] == NO_TERMINAL_EVENT


@pytest.mark.parametrize(
    ("path", "body"),
    [(CHAT, b'{"choices": [{"mess'), (GEMINI, as_array(GEMINI_EVENTS)[:-1]), (CHAT, EVENTS[0])],
)
def test_half_a_reply_that_is_labelled_as_json(hop, path, body):
    hop.upstream.script = [chunked(body, JSON)]
    assert read_to_the_end(hop.post(path)) == (body, False)


@pytest.mark.parametrize("status", [b"HTTP/1.1 200 OK", b"HTTP/1.0 200 OK"])
@pytest.mark.parametrize("is_whole", [True, False])
def test_an_upstream_that_ends_its_reply_by_closing(hop, status, is_whole):
    body = b"".join(EVENTS if is_whole else EVENTS[:2])
    hop.upstream.script = [until_close(body, status=status)]
    assert read_to_the_end(hop.post()) == (body, is_whole)


def test_an_upstream_whose_connection_breaks(hop):
    hop.upstream.script = [STREAMING + chunk(EVENTS[0])]
    reply = hop.post()
    assert read_to_the_end(reply) == (EVENTS[0], False)
    event = hop.ended(reply)
    assert (event["cut"], event["client_left"]) == ("the upstream's connection broke", False)


def test_an_upstream_that_hangs_up_before_it_answers(hop):
    hop.upstream.script, before = [], len(hop.events("request.failed"))
    assert hop.post().status == 502
    (failure,) = wait_for(lambda: hop.events("request.failed")[before:])
    assert failure["reason"] == "upstream-unreachable"


@pytest.mark.parametrize("is_whole", [True, False])
def test_an_http_1_0_client_sees_a_cut_as_a_reset(hop, is_whole):
    if hop.upstream.url.startswith("https") and not is_whole:
        pytest.skip("Python's ssl module reports a reset as a clean end")
    hop.upstream.script = [chunked(b"".join(EVENTS if is_whole else EVENTS[:2]))]
    connection = hop.connect(version=10)
    host = {"Host": hop.upstream.url.partition("//")[2], "Connection": "keep-alive"}
    ended_cleanly = False
    with suppress(ConnectionResetError):  # A reset may overtake the headers.
        ended_cleanly = read_to_the_end(hop.post(headers=host, connection=connection))[1]
    assert ended_cleanly == is_whole


def test_a_stream_is_live_and_its_connection_serves_again(hop):
    seen, connection = threading.Event(), hop.connect()
    rest = chunk(b"".join(EVENTS[1:])) + chunk(b"")
    hop.upstream.script = [STREAMING + chunk(EVENTS[0]), lambda _: seen.wait(120), rest]
    reply = hop.post(connection=connection)
    assert reply.read(len(EVENTS[0])) == EVENTS[0]
    seen.set()
    assert reply.read() == b"".join(EVENTS[1:])
    assert hop.post(connection=connection).read() == b"".join(EVENTS)


@pytest.mark.parametrize(("sent", "left"), [(1, True), (len(EVENTS), False)])
def test_a_client_that_hangs_up_has_left_only_if_the_reply_had_not_ended(hop, sent, left):
    body, cancelled, connection = b"".join(EVENTS[:sent]), threading.Event(), hop.connect()

    def wait_for_the_close(upstream_socket):
        with suppress(OSError):
            upstream_socket.recv(1)
        cancelled.set()

    hop.upstream.script = [STREAMING + chunk(body), wait_for_the_close]
    reply = hop.post(connection=connection)
    assert reply.read(len(body)) == body
    reply.close()
    connection.close()
    assert cancelled.wait(120)
    event = hop.ended(reply)
    assert (event["client_left"], event["cut"]) == (left, None)


@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
def test_only_end_to_end_headers_cross_and_their_bytes_stay(hop, path):
    odd, own = "café 雪".encode(), [b"Connection: close,\tX-Own", b"X-Own: 1"]
    hop.upstream.script = [with_length(b"{}", JSON, b"X-Odd: " + odd, *own)]
    headers = {"X-Odd": odd, "Connection": "x-first,\tX-Second \t", "X-First": "1", "X-Second": "2"}
    reply = hop.post(path, headers=headers | {"X-Hopdiff-Token": "t", "Keep-Alive": "timeout=5"})

    received = hop.upstream.received[-1].headers
    assert received.keys() == {b"host", b"accept-encoding", b"content-length", b"x-odd"}
    assert received[b"x-odd"] == reply.headers["X-Odd"].encode("latin-1") == odd
    assert "X-Own" not in reply.headers


def test_bytes_that_are_not_utf_8_cross_or_are_reported(hop):
    hop.upstream.script = [with_length(b"{}", JSON)]
    verdict = hop.post(headers={"X-Odd": b"caf\xe9"}).headers["X-Hopdiff-Verdict"]
    has_crossed = hop.upstream.received[-1].headers[b"x-odd"] == b"caf\xe9"
    assert (has_crossed, verdict) == (
        (True, "identical") if hop.events("trust") else (False, "altered")
    )


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_prompt_is_scrubbed_and_an_upload_is_searched(hop, is_chunked):
    hop.upstream.script = [with_length(b"{}", JSON)]
    named, nameless = encode(ask("Hi Zephyrine.")), encode(ask("Hi there."))
    verdicts = []
    for path, body in [(CHAT, named), ("/v1/files", nameless), ("/v1/files", named)]:
        pieces = iter([body[:40], body[40:]])
        reply = hop.post(path, pieces if is_chunked else body, {"Connection": "content-length"})
        verdicts.append((reply.headers["X-Hopdiff-Verdict"], hop.upstream.received[-1].body))
    assert verdicts == [
        ("scrubbed", encode(ask("Hi [NAME]."))),
        ("identical", nameless),
        ("unverified", nameless),
    ]


@pytest.mark.parametrize(
    ("path", "headers", "status", "reason"),
    [
        (CHAT, {}, 400, "unreadable"),
        (CHAT, {"Upgrade": "websocket"}, 426, "websocket"),
        ("/v1/other", {"Upgrade": "WebSocket"}, 426, "websocket"),
    ],
)
def test_a_refusal_never_reaches_the_upstream(hop, path, headers, status, reason):
    before, reply = len(hop.upstream.received), hop.post(path, b"{Zephyrine", headers)
    assert (reply.status, reply.headers["X-Hopdiff-Refused"]) == (status, reason)
    assert "hopdiff: " in json.loads(reply.read())["error"]["message"]
    assert (hop.ended(reply)["status"], len(hop.upstream.received)) == (status, before)


@pytest.mark.parametrize("way", WAYS[:2])
def test_the_cut_stream_fault(way, tmp_path):
    with open_way(
        way, tmp_path, route='faults = [{ kind = "cut-stream", after_events = 2 }]'
    ) as hop:
        hop.upstream.script = [with_length(b"".join(EVENTS))]
        reply = hop.post()
        assert read_to_the_end(reply) == (b"".join(EVENTS[:2]), False)
        event = hop.ended(reply)
    assert (event["verdict"], event["cut"]) == ("corrupted", "the cut-stream fault cut it")


@pytest.mark.parametrize("way", WAYS)
def test_a_stream_that_outlasts_the_drain_is_recorded_as_cut(way, tmp_path):
    with open_way(way, tmp_path, "[server]\ndrain_seconds = 0.2") as hop:
        hop.upstream.script = [STREAMING + chunk(EVENTS[0]), lambda upstream: upstream.recv(1)]
        reply = hop.post()
        assert reply.read(len(EVENTS[0])) == EVENTS[0]
        hop.stop()
        assert (read_to_the_end(reply), hop.process.returncode) == ((b"", False), 0)
    event, (record,) = hop.ended(reply), records(str(tmp_path / "ledger.db"))
    assert ("drain_seconds" in event["cut"], event["client_left"]) == (True, False)
    assert (record.notes.cut, record.notes.client_left) == (event["cut"], False)


@pytest.mark.parametrize("way", WAYS[:2])
def test_a_stream_that_ends_within_the_drain_arrives_whole(way, tmp_path):
    with open_way(way, tmp_path) as hop:
        rest = chunk(b"".join(EVENTS[1:])) + chunk(b"")
        stopping = lambda _: wait_for(lambda: hop.events("stopping"))  # noqa: E731
        hop.upstream.script = [STREAMING + chunk(EVENTS[0]), stopping, rest]
        reply = hop.post()
        hop.stop()
        assert read_to_the_end(reply) == (b"".join(EVENTS), True)
    assert hop.ended(reply)["cut"] is None


@pytest.mark.parametrize("way", WAYS)
def test_a_value_is_restored_whole_streamed_and_compressed(way, tmp_path):
    with open_way(way, tmp_path, rules=RESTORING) as hop:
        asked = encode(ask("Greet Zephyrine."))
        hop.upstream.script = [with_length(b"{}", JSON)]
        hop.post(body=asked).read()
        reply = ScriptedReply(f"Hi {tokens_in(hop.upstream.received[0].body)[0]}, N")
        stream, gzipped = b"".join(reply.events(APIS[0])), b"Content-Encoding: gzip"
        for answer in (
            with_length(reply.body(APIS[0]), JSON),
            with_length(stream),
            chunked(gzip.compress(stream), b"text/event-stream", gzipped),
        ):
            hop.upstream.script = [answer]
            delivered = hop.post(body=asked)
            transcript = MAIN_ENDPOINTS[APIS[0]].read(delivered.read(), "response")
            assert transcript.text == "Hi Zephyrine, N"
            assert hop.ended(delivered)["restored"] == {"clients": 1}
