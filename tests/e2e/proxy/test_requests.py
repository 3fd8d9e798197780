import base64
import hashlib
import json

import pytest
from aiohttp import web

from hopdiff.integrity import content_encoding
from hopdiff.integrity.jsontext.splice import splice
from support.bodies import APIS, FENCED, ask, encode
from support.proxies import BLOCK, DROP_CONTINUE, NAMES

NAMED, SCRUBBED = encode(ask("Ask Zephyrine.")), encode(ask("Ask [NAME]."))


def content_digest(body, algorithm="sha-256"):
    raw = hashlib.new(algorithm.replace("-", ""), body).digest()
    return f"{algorithm}=:{base64.b64encode(raw).decode()}:"


async def test_the_founding_incident_raises_the_alert_of_the_contract(proxy, upstream):
    hop = await proxy(route=DROP_CONTINUE)
    reply = await hop.post(ask(FENCED))

    assert (reply.status, reply.headers["X-Hopdiff-Verdict"]) == (200, "corrupted")
    (alert,) = hop.events("integrity.corrupted")
    assert (alert["level"], alert["direction"], alert["hop"]) == ("error", "request", "hopdiff")
    assert alert["changes"] == [
        {
            "pointer": "/messages/0/content",
            "kind": "word removed in code",
            "verdict": "corrupted",
            "line": 4,
            "in_code": True,
            "before": "  if (x.skip) continue;",
            "after": "  if (x.skip) ;",
        }
    ]
    assert alert["digests"]["hopdiff"]["sha256"] == hashlib.sha256(upstream.last.body).hexdigest()


async def test_excerpts_can_be_switched_off(proxy):
    hop = await proxy("[log]\nexcerpts = false", DROP_CONTINUE)
    await hop.post(ask(FENCED))
    assert hop.events("integrity.corrupted")
    assert "x.skip" not in hop.output.getvalue()


async def test_a_replaced_name_is_in_no_excerpt_and_no_plain_digest(proxy):
    hop = await proxy(NAMES, DROP_CONTINUE)
    body = encode(ask("Let Zephyrine continue now."))
    await hop.post(body)

    assert (
        hop.events("integrity.corrupted")[0]["changes"][0]["before"] == "Let [NAME] continue now."
    )
    assert "Zephyrine" not in hop.output.getvalue()
    assert hashlib.sha256(body).hexdigest() not in hop.output.getvalue()


@pytest.mark.parametrize("api", APIS)
async def test_block_mode_refuses_every_resend(proxy, upstream, api):
    hop = await proxy(BLOCK, DROP_CONTINUE)
    for _ in range(2):
        reply = await hop.post(ask(FENCED, api=api), api)
        assert (reply.headers["X-Hopdiff-Refused"], reply.headers["x-should-retry"]) == (
            "corrupted",
            "false",
        )
        assert reply.headers["X-Hopdiff-Exchange"] in json.loads(reply.data)["error"]["message"]
    assert not upstream.received
    assert (await hop.post(ask("Hi", api=api), api)).status == 200


SABOTAGE = {
    "one byte late": lambda body, patches: splice(
        body, [(start + 1, end, text) for start, end, text in patches]
    ),
    "does nothing": lambda body, patches: body,
    "touches another field": lambda body, patches: splice(body, patches).replace(b'"m"', b'"n"'),
    "re-serialises": lambda body, patches: splice(body, patches).replace(b": ", b":"),
    "breaks the JSON": lambda body, patches: splice(body, patches)[:-1],
}


@pytest.mark.parametrize("sabotage", SABOTAGE)
async def test_the_checker_catches_a_sabotaged_splicer(proxy, upstream, monkeypatch, sabotage):
    monkeypatch.setattr("hopdiff.integrity.scrubbing.body.splice", SABOTAGE[sabotage])
    hop = await proxy(NAMES)
    reply = await hop.post(NAMED)

    assert (reply.status, reply.headers["X-Hopdiff-Verdict"]) == (400, "corrupted")
    assert not upstream.received
    assert len(hop.events("integrity.corrupted")) == 1
    assert "ephyrine" not in hop.output.getvalue()


async def test_a_bug_fails_closed_and_quotes_nothing(proxy, upstream, monkeypatch):
    monkeypatch.setattr("hopdiff.integrity.scrubbing.body.splice", lambda body, patches: {}[body])
    hop = await proxy(NAMES)
    assert (await hop.post(NAMED)).status == 500
    assert not upstream.received
    assert "Zephyrine" not in hop.output.getvalue()


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd", "gzip, br"])
async def test_compressed_requests_are_read(proxy, upstream, coding):
    hop = await proxy(NAMES)
    headers = {"Content-Encoding": coding}

    await hop.post(content_encoding.encode(NAMED, coding), headers=headers)
    assert (
        content_encoding.decode(upstream.last.body, upstream.last.headers["Content-Encoding"], 999)
        == SCRUBBED
    )

    untouched = content_encoding.encode(SCRUBBED, coding)
    await hop.post(untouched, headers=headers)
    assert upstream.last.body == untouched
    assert [exchange.verdict for exchange in hop.exchanges] == ["scrubbed", "identical"]


@pytest.mark.parametrize(
    ("body", "coding"),
    [
        (NAMED[:-1], ""),
        (b"\xff" + NAMED, ""),
        (b'["Zephyrine"]', ""),
        (NAMED, "gzip"),
        (NAMED, "lz4"),
    ],
)
async def test_an_unreadable_body_is_refused_only_when_rules_apply(proxy, upstream, body, coding):
    headers = {"Content-Encoding": coding} if coding else {}
    reply = await (await proxy(NAMES)).post(body, headers=headers)
    assert (reply.status, reply.headers["X-Hopdiff-Refused"]) == (400, "unreadable")
    assert b"Zephyrine" not in reply.data
    assert not upstream.received

    await (await proxy()).post(body, headers=headers)
    assert upstream.last.body == body


@pytest.mark.parametrize("algorithm", ["sha-256", "sha-512"])
async def test_a_content_digest_is_renewed_after_edits(proxy, upstream, algorithm):
    await (await proxy(NAMES)).post(
        NAMED, headers={"Content-Digest": content_digest(NAMED, algorithm)}
    )
    assert upstream.last.headers["Content-Digest"] == content_digest(SCRUBBED, algorithm)


async def test_a_wrong_content_digest_is_corruption_and_is_never_repaired(proxy, upstream):
    headers = {"Content-Digest": content_digest(b"other")}
    reply = await (await proxy(NAMES)).post(NAMED, headers=headers)
    assert reply.headers["X-Hopdiff-Verdict"] == "corrupted"
    assert upstream.last.headers["Content-Digest"] == headers["Content-Digest"]
    assert (await (await proxy(BLOCK)).post(NAMED, headers=headers)).status == 400


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": "AWS4-HMAC-SHA256 Credential=a, Signature=b"},
        {"Signature-Input": 'sig=("@method" "content-digest")', "Signature": "sig=:AA==:"},
    ],
)
async def test_a_signed_body_is_refused_rather_than_edited(proxy, upstream, headers):
    hop = await proxy(NAMES)
    assert (await hop.post(NAMED, headers=headers)).headers["X-Hopdiff-Refused"] == "signed-body"
    assert not upstream.received
    assert (await hop.post(SCRUBBED, headers=headers)).status == 200


TEXT = {"parts": [{"text": "Ask Zephyrine."}]}
OTHER_ENDPOINTS = {
    "/v1/embeddings": {"input": ["Ask Zephyrine."]},
    "/v1/completions": {"prompt": "Ask Zephyrine."},
    "/v1/responses/compact": {"input": "Ask Zephyrine."},
    "/v1/responses/input_tokens": {"instructions": "Ask Zephyrine."},
    "/v1/messages/count_tokens?beta=true": ask("Ask Zephyrine."),
    "/v1/messages/batches": {
        "requests": [{"custom_id": "zephyrine", "params": ask("Ask Zephyrine.")}]
    },
    "/v1beta/models/m:countTokens": {"generateContentRequest": {"contents": [TEXT]}},
    "/v1beta/models/m:batchEmbedContents": {"requests": [{"content": TEXT}]},
    "/v1beta/models/m:batchGenerateContent": {
        "batch": {"input_config": {"requests": {"requests": [{"request": {"contents": [TEXT]}}]}}}
    },
    "/openai/deployments/d/chat/completions/?api-version=1": ask("Ask Zephyrine."),
}


@pytest.mark.parametrize("path", OTHER_ENDPOINTS)
async def test_rules_reach_every_endpoint_that_carries_a_prompt(proxy, upstream, path):
    body = encode(OTHER_ENDPOINTS[path])
    await (await proxy(NAMES)).post(body, path=path)
    assert upstream.last.body == body.replace(b"Zephyrine", b"[NAME]")


@pytest.mark.parametrize(("given", "alerts"), [(b'{"a": 1}', 0), (b'{"a": 2}', 1)])
async def test_a_reply_is_held_to_its_content_digest_and_is_still_delivered(
    proxy, upstream, given, alerts
):
    headers = {"Content-Digest": content_digest(b'{"a": 1}')}
    upstream.reply = lambda received: web.Response(body=given, headers=headers)
    hop = await proxy()
    assert (await hop.post(ask("Hi."))).data == given
    found = [(e["direction"], e["changes"][0]["kind"]) for e in hop.events("integrity.corrupted")]
    assert found == [("response", "Content-Digest mismatch")] * alerts
