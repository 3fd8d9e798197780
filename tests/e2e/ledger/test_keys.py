"""Wherever a key stands, it reaches neither the log nor the ledger."""

import json

import pytest
from aiohttp import web

from support.bodies import ask
from support.ledgers import everything_stored
from support.proxies import DROP_CONTINUE, NAMES
from support.tool_turns import tool_turn

KEY = "plain0value1of2no3known4form"


async def assert_kept_out(running):
    await running.stop()
    assert "[SECRET]" in everything_stored()
    assert KEY not in running.output.getvalue() + everything_stored()


@pytest.fixture
async def running(proxy):
    return await proxy(NAMES + 'in_code = "alert"', route=DROP_CONTINUE)


@pytest.mark.parametrize(
    "body",
    [
        ask(f"Open postgres://app:{KEY}@db/main and continue there."),
        ask(f"Open https://a.example/v1?api_key={KEY} and continue there."),
        tool_turn("openai-chat", "Fine.", {"api_key": KEY, "then": "continue"}),
        tool_turn("openai-chat", "Zephyrine", {"url": f"https://u:{KEY}@a.example"}),
        ask("Hi.", data_sources=[{"parameters": {"authentication": {"key": KEY}}}]),
        ask("Hi.", tools=[{"domain_secrets": [{"domain": "a", "name": "A", "value": KEY}]}]),
    ],
)
async def test_a_key_in_a_body(running, body):
    await running.post(body)
    await assert_kept_out(running)


@pytest.mark.parametrize(
    ("headers", "fields"),
    [
        ({"x-litellm-api-key": f"Bearer {KEY}"}, {}),
        ({"x-portkey-virtual-key": KEY}, {}),
        ({"Ocp-Apim-Subscription-Key": KEY}, {}),
        ({"Helicone-Auth": f"Bearer {KEY}"}, {}),
        ({}, {"api_key": KEY}),
    ],
)
async def test_a_key_that_an_error_echoes(running, upstream, headers, fields):
    async def refuse(request):
        return web.json_response({"error": {"message": f"{KEY} is not valid"}}, status=401)

    upstream.answer = refuse
    reply = await running.post(ask("Hi.", **fields), headers=headers)
    assert KEY in json.loads(reply.data)["error"]["message"]
    await assert_kept_out(running)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (f"/v1/{KEY}/chat/completions", ask("Hi.")),
        (f"/v1/files/{KEY}", ask("Hi.")),
        (f"/v1beta/models/{KEY}:generateContent", ask("Hi.", api="gemini")),
        ("/v1/chat/completions", ask("Hi.") | {"model": KEY}),
        ("/v1/chat/completions", ask("Hi.", metadata={KEY: "Zephyrine, continue"})),
    ],
)
async def test_the_requests_own_key_as_a_name(running, path, body):
    await running.post(body, path=path, headers={"Authorization": f"Bearer {KEY}"})
    await assert_kept_out(running)
