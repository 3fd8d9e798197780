"""With rules on, a body that hopdiff cannot scrub is searched, and refused if a rule matches."""

import base64
import gzip
import json

import openai
import pytest

from support.bodies import ask
from support.client_files import KEY, THREE_RULES, leaks_in

BATCH = "\n".join(json.dumps({"body": ask(text)}) for text in ("Hi.", "Ask Zoë.")).encode()


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("/v2/rerank", {"query": "Line one.\nAnn Lee"}, {}),
        ("/v2/rerank", {"customer_id": "Globex"}, {}),
        ("/v2/parse", {"data": base64.b64encode(b"Ann,1\n" * 99).decode()}, {}),
        ("/v2/parse", gzip.compress(KEY.encode()), {"Content-Encoding": "gzip"}),
        ("/v2/parse", "Ask Ann.".encode("utf-16"), {"Content-Type": "text/plain"}),
        (
            "/v2/form",
            b"to=ann%40example.com",
            {"Content-Type": "application/x-www-form-urlencoded"},
        ),
        ("/v2/form", b"to=Pat+O%27Neil", {"Content-Type": "application/x-www-form-urlencoded"}),
        ("/v2/parse", b"id,password\n1,Summer2026!", {"Content-Type": "text/csv"}),
        (
            "/v2/form",
            b"--b\r\nContent-Disposition: form-data; filename*\r\n\r\nAnn\r\n--b--",
            {"Content-Type": "multipart/form-data; boundary=b"},
        ),
        ("/v1/chat/completions", {"question": "Who is Ann Lee?"}, {}),
    ],
)
async def test_a_match_is_refused_unless_the_route_passes_it(proxy, upstream, path, body, headers):
    running = await proxy(THREE_RULES)
    reply = await running.post(body, path=path, headers=headers)
    assert (reply.status, upstream.received) == (400, [])
    assert "unknown_paths" in reply.data.decode()
    assert leaks_in(reply.data.decode() + running.output.getvalue()) == []

    running = await proxy(THREE_RULES, 'unknown_paths = "pass"')
    await running.post(body, path=path, headers=headers)
    assert (len(upstream.received), len(running.events("rule.not_applied"))) == (1, 1)


@pytest.mark.parametrize(
    "body", [{"query": "Who?", "api_key": KEY}, b"\x89PNG\0Ann", b"Annual \xff report"]
)
async def test_a_body_with_no_match_goes_as_it_came(proxy, upstream, body):
    await (await proxy(THREE_RULES)).post(body, path="/v2/rerank")
    assert body == (upstream.last.body if isinstance(body, bytes) else upstream.last.json)


async def test_a_batch_file_is_searched(proxy, upstream):
    running = await proxy(THREE_RULES)
    async with openai.AsyncOpenAI(api_key="dummy-key", base_url=f"{running.url}/v1") as client:
        with pytest.raises(openai.BadRequestError, match='"words" matched'):
            await client.files.create(file=("batch.jsonl", BATCH), purpose="batch")
        await client.files.create(file=("batch.jsonl", BATCH.split(b"\n")[0]), purpose="batch")
    assert len(upstream.received) == 1
