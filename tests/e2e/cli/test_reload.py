"""SIGHUP, sent to real processes."""

import asyncio
import os
import pty
import re
import signal
import ssl
import sys

import aiohttp
import pytest
import trustme
from aiohttp import web
from yarl import URL

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.bodies import FENCED, PATHS, ask
from support.commands import HOPDIFF, PIPE, Service, hopdiff_here, service
from support.proxies import BLOCK, DROP_CONTINUE, NAMES, RESTORED_NAMES, free_port, until
from support.stand_ins import tokens_in
from support.upstream import FakeUpstream, stream

CHAT = PATHS["openai-chat"]
ANY_PORT = ("--listen", "127.0.0.1:0")
OTHER_NAMES = '[[rule]]\nname = "others"\nwords = ["Quillon"]\nreplace = "[OTHER]"\n'


def outcomes(running):
    return [e for e in running.log if e["event"] in ("config.reloaded", "config.refused")]


async def hang_up(running):
    before = len(outcomes(running))
    running.process.send_signal(signal.SIGHUP)
    await until(lambda: outcomes(running)[before:] or running.process.returncode is not None)
    return outcomes(running)[before]


@pytest.fixture
def start(stack, upstream, tmp_path, http):
    file = tmp_path / "hopdiff.toml"

    def write(settings="", route=""):
        root = "" if route is None else f'[[route]]\nupstream = "{upstream.url}"\n{route}'
        file.write_text(f"{settings}\n{root}")

    async def start(settings="", route="", command="serve"):
        write(settings, route)
        hop = await stack.enter_async_context(service(command, "--config", file, *ANY_PORT))

        async def reload(settings="", route=""):
            write(settings, route)
            return await hang_up(hop)

        def send(body, path=CHAT):
            if command == "serve":
                return http.post(hop.url + path, json=body)
            return http.post(upstream.url + path, json=body, proxy=hop.url)

        async def post(body, path=CHAT):
            async with send(body, path) as reply:
                reply.data = await reply.read()
            return reply

        hop.reload, hop.send, hop.post = reload, send, post
        return hop

    return start


def through(gateway, port):
    gateway.target = f"http://127.0.0.1:{port}"
    return f'gateway = "{gateway.url}"\ngateway_returns_to = "127.0.0.1:{port}"\n'


async def is_listening(port):
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except ConnectionError:
        return False
    writer.close()
    return True


@pytest.mark.parametrize("command", ["serve", "intercept"])
async def test_new_rules_apply_at_once_and_an_open_stream_keeps_the_old(start, upstream, command):
    hop, may_end = await start(RESTORED_NAMES, command=command), asyncio.Event()

    async def slow(request):
        events = ScriptedReply(f"Hi {tokens_in(upstream.last.body)[0]}").events("openai-chat")
        response = await stream(request, events[:1])
        await may_end.wait()
        await response.write(b"".join(events[1:]))
        return response

    upstream.answer, body = slow, ask("Greet Zephyrine and Quillon.")
    streaming = await hop.send(body, CHAT)
    upstream.answer = None
    assert (await hop.reload(OTHER_NAMES))["rules"] == ["others"]
    await hop.post(body)
    assert upstream.last.json == ask("Greet Zephyrine and [OTHER].")
    may_end.set()
    assert "".join(re.findall('"content": ?"(.*?)"', await streaming.text())) == "Hi Zephyrine"

    await hop.reload(BLOCK, DROP_CONTINUE)
    assert (await hop.post(ask(FENCED))).status == 400
    hop.process.terminate()
    assert await hop.process.wait() == 0
    assert hopdiff_here("verify", "--json").json["records"] == 3


async def test_a_bad_config_changes_nothing_and_says_why(start, upstream, gateway, tmp_path):
    hop, port = await start(NAMES), free_port()
    free = f'[[route]]\nprefix = "/a"\nupstream = "{upstream.url}"\n{through(gateway, port)}'
    for settings, route, why in [
        ("[[rule", "", "not valid TOML"),
        ('[[rule]]\nwords_file = "absent.txt"', "", "absent.txt"),
        ('[watch]\nignore = ["stream.cutt"]', "", "stream.cut"),
        (f'[[route]]\nprefix = "/a"\nupstream = "{upstream.url}"\n' * 2, "", "two routes"),
        (free, through(gateway, URL(gateway.url).port), "already in use"),
    ]:
        outcome = await hop.reload(settings, route)
        assert (outcome["event"], outcome["level"]) == ("config.refused", "error")
        assert why in outcome["message"]
    assert not await is_listening(port)
    (tmp_path / "hopdiff.toml").unlink()
    assert (await hang_up(hop))["event"] == "config.refused"
    await hop.post(ask("Hi Zephyrine."))
    assert upstream.last.json == ask("Hi [NAME].")


async def test_what_needs_a_restart_is_named_and_the_rest_applied(start, upstream, tmp_path):
    (tmp_path / "words.txt").write_text("Quillon")
    rule = '[[rule]]\nwords_file = "words.txt"\nreplace = "[NAME]"\n'
    hop = await start(rule)
    (tmp_path / "words.txt").write_text("Zephyrine")
    await hop.reload(f"[ledger]\nkeep_days = 1\n[limits]\nbody_bytes = 200\n{rule}")
    await until(lambda: hop.events("config.needs_restart"))
    assert hop.events("config.needs_restart")[0]["settings"] == ["ledger.keep_days"]
    await hop.post(ask("Hi Zephyrine and Quillon."))
    assert upstream.last.json == ask("Hi [NAME] and Quillon.")
    assert (await hop.post(ask("Hi. " * 50))).status == 413


async def test_a_removed_rules_stand_in_never_reaches_a_tool(start, upstream):
    hop, path = await start(RESTORED_NAMES), PATHS["openai-responses"]
    await hop.post(ask("Hi Zephyrine.", api="openai-responses"), path)
    (token,) = tokens_in(upstream.last.body)
    await hop.reload()
    later = ask("Write to her.", api="openai-responses", previous_response_id="resp_1")
    upstream.reply = ScriptedReply("", (ScriptedCall("write", {"to": token}),))
    assert b"Zephyrine" in (await hop.post(later, path)).data
    upstream.reply = ScriptedReply("", (ScriptedCall("write", {"to": "CLIENTS7KQ2X9MTB4"}),))
    assert (await hop.post(later, path)).headers["X-Hopdiff-Refused"] == "unknown-stand-in"


async def test_conversations_stand_ins_repeats_and_metrics_carry_on(start, upstream, tmp_path):
    (tmp_path / "key").write_text("a" * 64)
    settings = f'[server]\nkey_file = "key"\n{RESTORED_NAMES}'
    hop, first = await start(settings), "Hi Zephyrine.\n```py\nzephyrine = 1\n```"
    upstream.reply = ScriptedReply("")
    await hop.post(ask("Anybody there?"))
    upstream.reply = ScriptedReply("Hello.")
    await hop.post(ask(first))
    given = tokens_in(upstream.last.body)
    (tmp_path / "key").write_text("b" * 64)
    await hop.reload(settings)
    upstream.reply = ScriptedReply("")
    await hop.post(ask(first, "Hello.", "And?"))
    assert tokens_in(upstream.last.body) == given
    await until(lambda: len(hop.events("exchange")) == 3)
    _, before, after = hop.events("exchange")
    assert before["conversation"] == after["conversation"]
    assert len(hop.events("reply.empty")) == len(hop.events("rule.in_code")) == 1
    async with aiohttp.request("GET", f"{hop.url}/_hopdiff/metrics") as metrics:
        assert 'alerts_total{event="reply.empty",route="/"} 2.0' in await metrics.text()


async def test_an_open_exchange_hides_the_matches_of_both_configs(start, upstream):
    hop, may_end = await start(NAMES), asyncio.Event()

    async def slow(request):
        await may_end.wait()
        return web.Response()

    upstream.answer = slow
    old = asyncio.create_task(hop.post({}, "/v1/Zephyrine/Quillon"))
    await until(lambda: upstream.received)
    await hop.reload(OTHER_NAMES)
    may_end.set()
    await old
    await hop.post({}, "/v1/Zephyrine/Quillon")
    await until(lambda: len(hop.events("exchange")) == 2)
    paths = [event["path"] for event in hop.events("exchange")]
    assert paths == ["/v1/[NAME]/[OTHER]", "/v1/Zephyrine/[OTHER]"]


async def test_a_far_tap_comes_with_its_route_and_outlasts_it_for_a_request(start, gateway, stack):
    hop, port, is_inside, may_leave = await start(), free_port(), asyncio.Event(), asyncio.Event()
    other = await stack.enter_async_context(FakeUpstream())

    async def linger():
        is_inside.set()
        await may_leave.wait()

    gateway.before_sending = linger
    await hop.reload(route=through(gateway, port))
    inside = asyncio.create_task(hop.post(ask("Hi")))
    await is_inside.wait()
    for _ in range(2):
        await hop.reload(f'[[route]]\nupstream = "{other.url}"', route=None)
    await hop.post(ask("Hello"))
    may_leave.set()
    assert (await inside).headers["X-Hopdiff-Verdict"] == "equivalent"
    assert [received.json for received in other.received] == [ask("Hello")]
    async with asyncio.timeout(300):
        while await is_listening(port):
            await asyncio.sleep(0.01)
    await hop.reload(route=through(gateway, port))
    assert (await hop.post(ask("Hi"))).headers["X-Hopdiff-Verdict"] == "equivalent"


async def test_a_request_inside_a_gateway_keeps_its_allowances(start, gateway):
    route, is_inside, may_leave = through(gateway, free_port()), asyncio.Event(), asyncio.Event()
    hop = await start(BLOCK, route + 'allow = ["request:/messages"]')

    async def linger():
        is_inside.set()
        await may_leave.wait()

    gateway.before_sending, gateway.forwards = linger, {"content-type", "x-hopdiff-exchange"}
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    inside = asyncio.create_task(hop.post(ask(FENCED)))
    await is_inside.wait()
    await hop.reload(BLOCK, route)
    may_leave.set()
    assert (await inside).status == 200
    assert (await hop.post(ask(FENCED))).headers["X-Hopdiff-Refused"] == "corrupted"


async def test_a_renewed_certificate_is_served(start, tmp_path, http):
    def issue():
        authority, trust = trustme.CA(), ssl.create_default_context()
        pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pem.write_to_path(tmp_path / "own.pem")
        authority.configure_trust(trust)
        return trust

    issue()
    hop = await start(settings := '[server]\ntls_cert = "own.pem"')
    trust = issue()
    await hop.reload(settings)
    assert (await http.get(f"{hop.url}/_hopdiff/health", ssl=trust)).status == 200


async def test_a_config_from_a_pipe_is_not_read_again_as_empty(upstream):
    reading, writing = os.pipe()
    os.write(writing, NAMES.encode())
    os.close(writing)
    options = "--config", "/dev/stdin", "--upstream", upstream.url, *ANY_PORT
    async with service("serve", *options, stdin=reading) as hop:
        assert (await hang_up(hop))["event"] == "config.refused"
    os.close(reading)


async def test_hang_ups_do_no_harm_from_start_up_to_exit(upstream, http):
    def ignore_hang_ups():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    options = "--upstream", upstream.url, *ANY_PORT
    hop = Service(
        await asyncio.create_subprocess_exec(
            HOPDIFF, "serve", *options, stderr=PIPE, preexec_fn=ignore_hang_ups
        )
    )
    reading, is_stopping = asyncio.create_task(hop.read()), False
    async with asyncio.timeout(300):
        while not reading.done():
            hop.process.send_signal(signal.SIGHUP)
            await asyncio.wait([reading], timeout=0.01)
            if len(outcomes(hop)) > 3 and not is_stopping:
                url, is_stopping = hop.events("listening")[0]["url"], True
                assert (await http.post(url + CHAT, json=ask("Hi"))).status == 200
                hop.process.terminate()
    assert await hop.process.wait() == 0
    assert {event.get("level") for event in hop.log} == {"info"}


async def test_a_closed_terminal_stops_it(upstream):
    window, terminal = pty.openpty()
    in_a_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = HOPDIFF, "serve", "--upstream", upstream.url, *ANY_PORT
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", in_a_terminal, *command, stdin=terminal
    )
    os.close(terminal)

    async def shown(text):
        screen = b""
        while text not in screen:
            screen += await asyncio.to_thread(os.read, window, 4096)

    try:
        await shown(b"listening")
        process.send_signal(signal.SIGHUP)
        await shown(b"reloaded")
    finally:
        os.close(window)
    assert await asyncio.wait_for(process.wait(), 300) == 0
