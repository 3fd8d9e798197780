import json
import re

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.bodies import ALL_APIS
from support.commands import hopdiff
from support.proxies import DROP_CONTINUE, free_port


async def probe(url, *options, api="openai-chat"):
    url += "/v1" if api.startswith("openai") else ""
    result = await hopdiff(
        "probe", "--base-url", url, "--api", api, "--model", "m", "--json", *options
    )
    verdicts = {check["name"]: check["verdict"] for check in result.json["checks"]}
    for name in result.json.get("optional", ()):
        if verdicts[name] == "unverified":
            del verdicts[name]
    return result, {name: v for name, v in verdicts.items() if v not in ("identical", "equivalent")}


@pytest.mark.parametrize("api", ALL_APIS)
async def test_a_transparent_gateway_passes_every_check(proxy, api):
    address = f"127.0.0.1:{free_port()}"
    running = await proxy(upstream_url=f"http://{address}")
    result, findings = await probe(running.url, "--listen", address, api=api)
    assert (result.code, result.json["evidence"], findings) == (0, "direct", {})
    assert len(result.json["checks"]) >= 25


async def test_each_fault_of_a_gateway_is_named(gateway):
    def like_javascript(body):
        value = json.loads(body, parse_int=lambda digits: int(float(digits)))
        value.pop("hopdiff_unknown", None)
        return json.dumps(value).replace('"z":', '"y":').encode()

    gateway.target, gateway.on_request = f"http://127.0.0.1:{free_port()}", like_javascript
    gateway.on_reply = lambda body: body.replace(b"continue", b"")
    result, findings = await probe(gateway.url, "--listen", gateway.target)
    assert (result.code, findings.pop("unknown field"), set(findings.values())) == (
        1,
        "altered",
        {"corrupted"},
    )
    assert {
        "big integers in a schema",
        "schema property order",
        "reply: keywords",
        "stream: cut",
    } <= set(findings)
    assert "keywords in prose" not in findings


async def test_what_is_refused_or_never_arrives_is_unverified(gateway):
    async def answer(request):
        return web.Response(status=400 if b"tools" in await request.read() else 200, body=b"{}")

    gateway.answer = answer
    result, findings = await probe(gateway.url, "--listen", "127.0.0.1:0")
    assert list(findings.values()) == ["unverified"] * len(result.json["checks"])


def echo(received, misses=()):
    text = received.json["messages"][-1]["content"]
    said = "Sorry?" if any(miss in text for miss in misses) else text
    said = said.partition(received.json.get("stop", ["\0"])[0])[0]
    calls = (ScriptedCall("note", {}),) if "tool_choice" in received.json else ()
    return ScriptedReply(said, calls, input_tokens=len(re.findall(r"[A-Za-z]+|\d+", text)))


async def test_a_hosted_router_that_drops_a_word_is_convicted_for_that_word(proxy, upstream):
    running = await proxy(route=DROP_CONTINUE)
    upstream.reply = lambda received: echo(received, misses=["(x0) cursor"])
    result, findings = await probe(running.url)
    names = ["echo: continue in code", "echo: continue in prose", "token count: continue"]
    names.append("echo: Continue as a name")
    assert (result.json["evidence"], findings) == ("statistical", dict.fromkeys(names, "corrupted"))


@pytest.mark.parametrize(
    ("old", "new", "convicted"),
    [
        (
            rb"Claude|Maria Schmidt",
            b"[NAME]",
            {"echo: Claude as a name", "echo: Maria Schmidt as a name"},
        ),
        (rb"password=\w+", b"password=***", {"echo: a password in code"}),
    ],
)
async def test_so_is_one_that_masks_names_or_passwords(gateway, upstream, old, new, convicted):
    gateway.target, gateway.on_request = upstream.url, lambda body: re.sub(old, new, body)
    upstream.reply = echo
    findings = (await probe(gateway.url))[1]
    assert {name for name in findings if findings[name] == "corrupted"} == convicted


async def test_a_model_that_capitalises_or_refuses_a_token_cap_convicts_nobody(upstream):
    def reply(received):
        if "max_tokens" in received.json:
            return web.json_response({"error": {"message": "Unsupported."}}, status=400)
        said = echo(received)
        return ScriptedReply(said.text.title(), input_tokens=said.input_tokens)

    upstream.reply = reply
    assert set((await probe(upstream.url))[1]) <= {"setting: stop", "setting: tool_choice"}


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda body: body.pop("tool_choice", None), "tool choice: one tool"),
        (lambda body: body.pop("stop", None), "stop sequences"),
    ],
)
async def test_a_dropped_setting_is_found(gateway, change, check):
    def dropping(raw):
        change(body := json.loads(raw))
        return re.sub(r"password=\w+", "password=***", json.dumps(body)).encode()

    gateway.target, gateway.on_request = f"http://127.0.0.1:{free_port()}", dropping
    findings = (await probe(gateway.url, "--listen", gateway.target.removeprefix("http://")))[1]
    assert (findings[check], findings["secrets in code"]) == ("altered", "corrupted")


async def test_a_model_that_cannot_echo_convicts_nobody(upstream):
    upstream.reply = ScriptedReply("Sorry?")
    assert set((await probe(upstream.url))[1].values()) == {"unverified"}


@pytest.mark.parametrize("is_capped", [False, True])
async def test_nor_does_one_that_gets_only_as_far_as_the_control_word(upstream, is_capped):
    def reply(received):
        said = echo(received).text if is_capped else "x = window"
        has_control = "window" in received.json["messages"][-1]["content"]
        return ScriptedReply(said if has_control else "x =", hit_token_cap=is_capped)

    upstream.reply = reply
    assert set((await probe(upstream.url, "--word", "cursor"))[1].values()) == {"unverified"}


async def test_a_reply_that_met_its_token_cap_says_nothing_of_the_stop_sequence(upstream):
    capped = ScriptedReply("alpha", hit_token_cap=True)
    upstream.reply = lambda received: capped if "stop" in received.json else echo(received)
    assert (await probe(upstream.url))[1] == {"setting: stop": "unverified"}
