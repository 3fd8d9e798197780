"""Several routes' traffic through a real proxy, with something of everything that can go wrong."""

import asyncio
from collections import defaultdict

from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply

from .bodies import FENCED, ask
from .counted import prose
from .proxies import free_port
from .quoting import fenced
from .upstream import stream

KEY = "sk-ant-api03-" + "Zx9Qw7Er5Ty3Ui1Op0As8Df6Gh4Jk2Lm" * 3
LONG_NAME = "nightly-migration-of-the-billing-service-" * 2 + "to-the-new-cluster"
RULES = """
[[rule]]
name = "keys"
preset = "secret"
in_code = "alert"
[[rule]]
name = "Keys"
words = ["Quillfeather"]
[[rule]]
name = "email"
preset = "email"
[[rule]]
name = "clients"
words = ["Zephyrine"]
in_code = "block"
[[rule]]
name = "staff"
words = ["Thistlewood"]
in_code = "omit"
"""


def erring(status, message):
    async def answer(request):
        return web.json_response({"error": {"message": message}}, status=status)

    return answer


async def breaking(request):
    return await stream(request, ScriptedReply("Well.").events("openai-chat")[:1], abort=True)


class Traffic:
    """`sent` has the ids of the exchanges under each label."""

    def __init__(self, running, upstream, http):
        self.running, self._upstream, self._http = running, upstream, http
        self.sent = defaultdict(list)

    async def post(self, label, route, text, answer=None, headers=None, **settings):
        self._upstream.answer = answer
        body = ask(text, **settings)
        await self.call(label, "POST", f"{route}/v1/chat/completions", json=body, headers=headers)

    async def call(self, label, method, path, **how):
        number = len(self.running.exchanges) + 1
        async with self._http.request(method, self.running.url + path, **how) as reply:
            if label == "left":
                reply.close()
            else:
                await asyncio.gather(reply.read(), return_exceptions=True)
        self.sent[label].append((await self.running.ended(number)).id)

    async def of_a_healthy_agent(self, route):
        async def thinking_on(request):
            response = await stream(request, ScriptedReply("Well.").events("openai-chat")[:1])
            await asyncio.Event().wait()
            return response

        self._upstream.answer = erring(404, "not found")
        await self.call("side", "HEAD", f"{route}/api/hello")
        await self.call("side", "POST", f"{route}/v1/messages/count_tokens", json=ask("Count."))
        for number in range(3):
            await self.post("fine", route, f"Question {number}?")
        await self.post("left", route, "Name this chat.", thinking_on, stream=True)


async def mixed_traffic(proxy, upstream, gateway, http, settings=""):
    routes = {
        "/agent": "",
        "/flaky": "",
        "/short": 'faults = [{ kind = "truncate", max_chars = 40 }]',
        "/gateway": f'gateway = "{gateway.url}"\ngateway_returns_to = "127.0.0.1:0"',
        "/down": "",
    }
    upstreams = {"/down": f"http://127.0.0.1:{free_port()}"}
    tables = "".join(
        f'[[route]]\nprefix = "{name}"\nupstream = "{upstreams.get(name, upstream.url)}"\n{more}\n'
        for name, more in routes.items()
    )
    running = await proxy(f"{settings}\n{RULES}\n{tables}", 'prefix = "/rules"')
    gateway.target = running.server.far_urls["/gateway"]
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    post = (traffic := Traffic(running, upstream, http)).post

    await post("gateway", "/gateway", FENCED)
    await post("trial", "/gateway", FENCED + " Well?", headers={"X-Hopdiff-Experiment": "1"})
    await post("trial", "/flaky", "Try.", erring(500, "oops"), {"X-Hopdiff-Experiment": "1"})
    await post("keys", "/rules", fenced(f'client = Client("{KEY}")'))
    await post("keys", "/agent", fenced(f'other = Client("{KEY}")'))
    await post("Keys", "/rules", fenced("open(Quillfeather);"))
    await post("omitted", "/rules", fenced("a();\nopen(Thistlewood);\nb();"))
    for number in range(3):
        await post("email", "/rules", fenced(f'mail("ann{number}@northwind.io");'))
        await post("refused", "/rules", fenced(f"bill(Zephyrine, {number});"))
        await post("429", "/flaky", f"Now {number}?", erring(429, "Slow down, <b>please</b>."))
        await post("cut", "/flaky", f"Tell {number}.", breaking, stream=True)
    await post("502", "/flaky", "And now?", erring(502, "Bad gateway."))
    await post("404", "/flaky", "And you?", erring(404, "No such model."), model="gone")
    await post("down", "/down", "Anybody?")
    await post("astray", "/nowhere", "Hello?")
    for number in range(55):
        await post("short", "/short", f"The berth gate closes at dusk and opens for word{number}")
    upstream.reply = ScriptedReply("Noted.", input_tokens=2_048)
    for _ in range(2):
        await post("lost", "/agent", prose(9_000), headers={"X-Hopdiff-Conversation": LONG_NAME})
    upstream.reply = ScriptedReply("Yes.")
    await traffic.of_a_healthy_agent("/agent")
    await running.stop()
    return traffic.sent
