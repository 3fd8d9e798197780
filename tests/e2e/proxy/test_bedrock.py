"""What is particular to Bedrock: its keys, its signatures, its errors and its token counts."""

import asyncio
import json
import ssl
from functools import partial

import anthropic
import pytest
import trustme
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError, EventStreamError

from hopdiff.integrity.dialects.bedrock.stream import ChunkFrames
from hopdiff.integrity.dialects.framing import Event
from support.aws_frames import exception_frame
from support.bodies import ask, encode
from support.commands import service
from support.forms import CLAUDE, KEY, bedrock_client, call, converse, converse_messages, invoke
from support.ledgers import everything_stored
from support.proxies import NAMES, until
from support.upstream import FakeUpstream, stream

FRAMES = {"Content-Type": "application/vnd.amazon.eventstream"}
off_loop = asyncio.to_thread


def has_a_valid_signature(received):
    """This checks it as AWS would, from what arrived."""
    claimed = received.headers["Authorization"]
    names = claimed.split("SignedHeaders=")[1].split(",")[0].split(";")
    url = f"https://{received.headers['Host']}{received.target}"
    request = AWSRequest(
        "POST", url, {name: received.headers[name] for name in names}, received.body
    )
    request.context["timestamp"] = received.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("AKIDDUMMY", "dummy-secret"), "bedrock", "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return claimed.endswith(signer.signature(text, request))


def signing_anthropic_client(url):
    keys = {"aws_access_key": "AKIDDUMMY", "aws_secret_key": "dummy-secret"}
    return anthropic.AnthropicBedrock(**keys, aws_region="us-east-1", base_url=url)


@pytest.fixture
def certificate(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    return issued


@pytest.mark.parametrize("client", ["converse", "invoke", "another vendor"])
async def test_sigv4_is_refused_with_the_ways_that_work(proxy, upstream, client):
    hop = await proxy()
    signing = bedrock_client(hop.url, "v4", attempts=3)
    calls = {
        "converse": partial(converse, signing, ["Hi"], False),
        "invoke": partial(invoke, signing_anthropic_client(hop.url), ["Hi"], True),
        "another vendor": partial(signing.invoke_model, modelId="amazon.titan-embed", body=b"{}"),
    }
    with pytest.raises(Exception, match=r"SigV4.*AWS_BEARER_TOKEN_BEDROCK.*hopdiff intercept"):
        await off_loop(calls[client])
    exchange = await hop.ended()
    assert (exchange.verdict, len(hop.exchanges), upstream.received) == ("unverified", 1, [])
    assert [event["reason"] for event in hop.events("request.refused")] == ["signed-host"]


async def test_botocore_sends_its_bearer_key_over_tls(
    proxy, upstream, certificate, tmp_path, monkeypatch
):
    hop = await proxy(f'[server]\ntls_cert = "server.pem"\n{NAMES}')
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    client = bedrock_client(hop.url, signature="bearer", verify=str(tmp_path / "ca.pem"))

    assert (await off_loop(converse, client, ["Ask Zephyrine."], True)).text == upstream.reply.text

    assert upstream.last.headers["Authorization"] == f"Bearer {KEY}"
    assert upstream.last.json == {"messages": converse_messages(["Ask [NAME]."])}


async def test_sigv4_survives_intercept(stack, certificate, tmp_path, monkeypatch):
    pytest.importorskip("mitmproxy")
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate.configure_cert(serving)
    upstream = await stack.enter_async_context(FakeUpstream(serving))
    settings = f'[outbound]\nca_file = "ca.pem"\n[[route]]\nupstream = "{upstream.url}"\n{NAMES}'
    (tmp_path / "hopdiff.toml").write_text(settings)
    arguments = "intercept", "--config", tmp_path / "hopdiff.toml", "--listen", "127.0.0.1:0"
    running = await stack.enter_async_context(service(*arguments))
    await until(lambda: running.events("trust"))
    for setting in running.events("trust")[0]["settings"]:
        monkeypatch.setenv(*setting.split("=", 1))
    clients = {
        converse: bedrock_client(upstream.url, "v4"),
        invoke: signing_anthropic_client(upstream.url),
    }

    for ask_with, client in clients.items():
        assert (await off_loop(ask_with, client, ["Hi"], True)).text == upstream.reply.text
        assert has_a_valid_signature(upstream.last)
        with pytest.raises(Exception, match=r"signed.*bearer key"):
            await off_loop(ask_with, client, ["Ask Zephyrine."], True)

    await until(lambda: len(running.events("exchange")) == 4)
    assert (len(upstream.received), running.events("stream.cut")) == (2, [])


async def test_a_refusal_has_the_class_that_botocore_expects(proxy):
    hop = await proxy(NAMES + 'in_code = "block"')
    with pytest.raises(ClientError) as raised:
        await call("converse", hop.url, "Run `zephyrine`.")
    assert type(raised.value).__name__ == "ValidationException"


@pytest.mark.parametrize("form", ["converse", "invokeModel"])
async def test_a_count_of_tokens_is_scrubbed_inside_its_base64(proxy, upstream, form):
    secret = "sk-ant-api03-" + "aB3x" * 20

    def request(name):
        text = f"Ask {name} about `{secret}`."
        if form == "converse":
            return {"messages": converse_messages([text])}
        return {"body": encode(ask(text, anthropic_version="bedrock-2023-05-31"))}

    hop = await proxy(NAMES)
    for url, name in ((upstream.url, "[NAME]"), (hop.url, "Zephyrine")):
        await off_loop(
            bedrock_client(url).count_tokens, modelId=CLAUDE, input={form: request(name)}
        )

    assert upstream.received[0].body == upstream.received[1].body
    assert (await hop.ended()).verdict == "scrubbed"
    await hop.stop()
    assert "Ask [NAME] about" in everything_stored()
    assert secret not in everything_stored()


async def test_a_count_that_cannot_be_read_is_refused_where_rules_apply(proxy, upstream):
    hop = await proxy(NAMES)
    body = {"input": {"invokeModel": {"body": "Zephyrine"}}}
    reply = await hop.post(body, path="/model/m/count-tokens")
    assert (reply.status, upstream.received) == (400, [])
    assert "not JSON in base64 at /input/invokeModel/body" in json.loads(reply.data)["message"]


async def test_an_exception_ends_a_stream_and_is_no_cut(proxy, upstream):
    start = upstream.reply.events("bedrock-converse")[:2]
    upstream.answer = lambda got: stream(
        got, [*start, exception_frame("Slow down.")], headers=FRAMES
    )
    hop = await proxy()
    with pytest.raises(EventStreamError, match="Slow down"):
        await call("converse", hop.url, "Hi", stream=True)
    exchange = await hop.ended()
    assert exchange.cut is None
    assert exchange.given.transcript.error.value["type"] == "throttlingException"


@pytest.mark.parametrize("model", ["meta.llama3-8b-instruct-v1:0", "arn:aws:bedrock:r:0:model/x1"])
async def test_another_vendors_stream_is_relayed_whole(proxy, upstream, model):
    frames = [ChunkFrames.frame(Event("", '{"generation": "Hi"}'))] * 2
    upstream.answer = lambda request: stream(request, frames, headers=FRAMES)
    hop = await proxy()
    invoking = bedrock_client(hop.url).invoke_model_with_response_stream
    assert len(await off_loop(lambda: list(invoking(modelId=model, body=b"{}")["body"]))) == 2
    assert (await hop.ended()).cut is None
    await hop.stop()
    assert "bytes" not in everything_stored()  # No key could have been found in their base64.


async def test_a_gateway_that_moves_messages_to_bedrock_changes_nothing(
    bracketed, gateway, upstream
):
    def to_bedrock(body):
        request = {key: value for key, value in json.loads(body).items() if key != "model"}
        return encode(request | {"anthropic_version": "bedrock-2023", "anthropic_beta": ["b", "a"]})

    gateway.path, gateway.on_request = f"/model/{CLAUDE}/invoke", to_bedrock
    hop = await bracketed()
    for betas, verdict in (("a,b", "equivalent"), ("a", "altered")):
        await hop.post(
            ask("Hi", max_tokens=9), "anthropic-messages", headers={"anthropic-beta": betas}
        )
        assert hop.exchanges[-1].verdict == verdict


async def test_an_error_that_a_gateway_translates_is_no_damage(bracketed, gateway, upstream):
    async def throttle(request):
        return web.json_response({"message": "Too many requests."}, status=429)

    upstream.answer = throttle
    gateway.path = f"/model/{CLAUDE}/converse"
    gateway.on_request = lambda body: encode({"messages": converse_messages(["Hi"])})
    gateway.on_reply = lambda body: encode({"error": json.loads(body)})
    hop = await bracketed()
    await hop.post(ask("Hi"))
    assert hop.exchanges[-1].verdict == "equivalent"
