"""One scripted run of `hopdiff serve`: its answers, events, metrics and records."""

import json
import re
import shutil
from contextlib import suppress

import aiohttp
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.bodies import APIS, FENCED, PATHS, ask, encode, with_tool_result
from support.commands import hopdiff_here, service
from support.proxies import DROP_CONTINUE, NAMES, until
from support.upstream import stream

CHAT, RESPONSES = PATHS["openai-chat"], PATHS["openai-responses"]
DAMAGED = "if (x.skip) ;"
EDIT = ScriptedReply("On it, café 雪.", (ScriptedCall("edit", {"old": "use(x);", "line": 3}),))
CONFIG = """
[ledger]
store = "ledger.db"

[[route]]
prefix = "/plain"
unknown_paths = "pass"
upstream = "{upstream}"

[[route]]
prefix = "/drill"
upstream = "{upstream}"
{drop}
[[route]]
prefix = "/cut"
upstream = "{upstream}"
faults = [{{ kind = "cut-stream", after_events = 2 }}]

[[route]]
prefix = "/gateway"
upstream = "{upstream}"
gateway = "{gateway}"
gateway_returns_to = "127.0.0.1:0"

{names}in_code = "alert"

[[rule]]
name = "tickets"
pattern = 'ACME-\\d+'
in_code = "block"
"""
NEWER_EVENTS = ("quote.", "path.")
VARYING = ("time", "ms", "added_ms", "first_byte_ms", "total_ms", "hmac", "store")


def steady(value):
    """Without ids, times, ports and folders, which differ from run to run."""
    if isinstance(value, dict):
        return {k: type(v).__name__ if k in VARYING else steady(v) for k, v in value.items()}
    if isinstance(value, list):
        return [steady(item) for item in value]
    if isinstance(value, str):
        value = re.sub(r"\b[0-9a-f]{16}\b", "ID", re.sub(r"127.0.0.1:\d+", "HOST", value))
        return re.sub(r"\S+ledger\.db", "LEDGER", value)
    return value


def drop_continue(body):
    return body.replace(b"continue", b"")


def translated(body):
    system = {"role": "system", "content": json.loads(body)["system"]}
    return encode({"model": "x", "messages": [system, *json.loads(body)["messages"]]})


def steps(upstream):
    """Each has a name, a path, a body, and how the gateway and the upstream behave."""
    for api in APIS:
        body = ask(f"Zephyrine asks about {api}. {FENCED}", api=api)
        yield f"{api}, whole", "/gateway" + PATHS[api], body, {}, {"reply": EDIT}
        path = PATHS[api].replace(":generate", ":streamGenerate")
        body = body if api == "gemini" else body | {"stream": True}
        yield f"{api}, streamed", "/gateway" + path, body, {}, {"reply": EDIT}
        damage = {"on_reply": lambda reply: reply.replace(b"On it", b"Not it")}
        yield f"{api}, reply changed", "/gateway" + path, body, damage, {"reply": EDIT}

    says = {"reply": ScriptedReply(f"The bug is `{DAMAGED}` here.")}
    body, broken = with_tool_result(FENCED), {"on_request": drop_continue}
    yield "request changed", "/gateway" + CHAT, body, broken, says
    yield "request changed again", "/gateway" + CHAT, body, broken, {}
    renames = {"on_request": lambda body: body.replace(b'"m"', b'"n"')}
    yield "model changed", "/gateway" + CHAT, ask("One."), renames, {}
    as_messages = EDIT.body("anthropic-messages")
    translates = {"path": CHAT, "on_request": translated, "on_reply": lambda _: as_messages}
    body = ask("Two.", system="Be brief.")
    yield "translated", "/gateway/v1/messages", body, translates, {"reply": EDIT}
    replies = [EDIT, web.json_response({"error": {"message": "busy"}}, status=429)]
    yield (
        "retried",
        "/gateway" + CHAT,
        ask("Three."),
        {"retries": 1},
        {"reply": lambda _: replies.pop()},
    )
    cut = {"answer": lambda request: stream(request, EDIT.events("openai-chat")[:2], abort=True)}
    yield "cut hidden", "/gateway" + CHAT, ask("Four.", stream=True), {}, cut

    async def cached(request):
        return web.Response(body=EDIT.body("openai-chat"), content_type="application/json")

    async def not_found(request):
        return web.Response(status=404)

    yield "cached", "/gateway" + CHAT, ask("Five."), {"answer": cached}, {}
    yield "cut", "/plain" + CHAT, ask("Six.", stream=True), {}, cut
    yield "cut by a fault", "/cut" + CHAT, ask("Seven.", stream=True), {}, {}
    yield "drill", "/drill" + CHAT, ask("Tell Zephyrine to continue walking."), {}, {}
    writes = {"reply": ScriptedReply("", (ScriptedCall("write", {"text": "Dear [NAME]"}),))}
    yield "placeholder", "/plain" + CHAT, ask("Write to Zephyrine, see `zephyrine`."), {}, writes
    invents = {"reply": ScriptedReply("You call `launch(rockets);` there.", id="9")}
    yield "invention", "/plain" + RESPONSES, ask("Eight.", api="openai-responses"), {}, invents
    body = {"input": "You said launch(rockets); but why?", "previous_response_id": "resp_9"}
    yield "kept history", "/plain" + RESPONSES, body, {}, {}
    yield "embedding", "/plain/v1/embeddings", {"input": ["Zephyrine"], "model": "e"}, {}, {}
    yield "upload", "/plain/v1/files", b"Zephyrine\xff", {}, {}
    yield "unreadable", "/plain" + CHAT, b"{Zephyrine", {}, {}
    yield "blocked", "/plain/v1/messages", ask("Run `close(ACME-1)`."), {}, {}
    yield "no route", "/elsewhere" + CHAT, ask("Nine."), {}, {}
    yield "doubled version", "/plain/v1" + CHAT, ask("Ten."), {}, {"answer": not_found}


async def answer_to(http, url, body):
    data = body if isinstance(body, bytes) else encode(body)
    async with http.post(url, data=data, headers={"Content-Type": "application/json"}) as reply:
        names = ("X-Hopdiff-Exchange", "X-Hopdiff-Verdict", "X-Hopdiff-Refused", "x-should-retry")
        answer = {"status": reply.status, "body": "broken off"}
        answer["headers"] = {name: reply.headers.get(name) for name in names}
        with suppress(aiohttp.ClientPayloadError):
            answer["body"] = (await reply.read()).decode()
        return answer


def counters(exposition):
    """Timings and the backlog keep only their names."""
    samples = (line.rsplit(" ", 1) for line in exposition.splitlines() if line[0] != "#")
    return {
        name: value if "_total" in name or "_count" in name else None
        for name, value in samples
        if "_created" not in name
    }


async def test_serving(as_released, upstream, gateway, http, tmp_path):
    settings = CONFIG.format(
        upstream=upstream.url, gateway=gateway.url, drop=DROP_CONTINUE, names=NAMES
    )
    (tmp_path / "c.toml").write_text(settings)
    seen, ids = {}, {}
    async with service("serve", "--config", tmp_path / "c.toml", "--listen", "127.0.0.1:0") as hop:
        await until(lambda: len(hop.events("route")) == 4)
        gateway.target = hop.events("route")[-1]["returns_to"]
        usual = [(server, dict(vars(server))) for server in (gateway, upstream)]
        for name, path, body, *behaviours in steps(upstream):
            for (server, attributes), behaviour in zip(usual, behaviours, strict=True):
                vars(server).update(attributes | behaviour)
            seen[name] = await answer_to(http, hop.url + path, body)
            ids[name] = seen[name]["headers"]["X-Hopdiff-Exchange"]
            await until(lambda: len(hop.events("exchange")) == len(ids))

        upstream.answer = None
        seen["stranger"] = await answer_to(http, gateway.target + CHAT, ask("Eleven."))
        await until(lambda: len(hop.events("exchange")) > len(ids))
        ids["stranger"] = hop.events("exchange")[-1]["exchange"]
        seen["health"] = await (await http.get(hop.url + "/_hopdiff/health")).json()
        seen["metrics"] = counters(await (await http.get(hop.url + "/_hopdiff/metrics")).text())

    ledger = tmp_path / "ledger.db"
    seen["start and stop"] = [event for event in hop.log if "exchange" not in event]
    for name, exchange in ids.items():
        events = (event for event in hop.log if event.get("exchange") == exchange)
        seen[name]["events"] = [e for e in events if not e["event"].startswith(NEWER_EVENTS)]
        seen[name]["record"] = hopdiff_here("show", exchange, "--ledger", ledger, "--json").json
    as_released("traffic", steady(seen))


def test_the_ledger_that_the_release_wrote(as_released, release, tmp_path):
    ledger = ("--ledger", shutil.copy(release / "ledger.db", tmp_path))
    rows = hopdiff_here("log", *ledger, "--json").json_lines
    seen = {"log": rows, "verify": hopdiff_here("verify", *ledger, "--json").json}
    for row in rows:
        record = seen[row["exchange"]] = hopdiff_here(
            "show", row["exchange"], *ledger, "--json"
        ).json
        for tap in record["taps"]:
            place = ("--tap", tap["tap"], "--direction", tap["direction"])
            tap["printed"] = hopdiff_here("show", row["exchange"], *ledger, *place).out
    for flags in ("--verdict corrupted", "--route plain", "--model n", "--text café", "--limit 2"):
        found = hopdiff_here("log", *ledger, *flags.split(), "--json").json_lines
        seen[f"log {flags}"] = [row["exchange"] for row in found]
    quotes = [
        DAMAGED,
        "Not it, café 雪.",
        "[NAME] asks",
        "Please check this:",
        "launch(rockets);",
        "absent();",
    ]
    for quote in quotes:
        # The release explained the newest exchange, and today that has to be asked for.
        blame = "blame", "--quote", quote, *ledger, "--json"
        first = hopdiff_here(*blame).json
        scope = ["--exchange", first["newest_exchange"]] if first["exchange"] else []
        seen[f"blame {quote}"] = hopdiff_here(*blame, *scope).json
        assert first["cause"] == seen[f"blame {quote}"]["cause"]
    as_released("ledger", seen)

    head = json.loads((release / "ledger.json").read_text())["verify"]["head"]
    assert hopdiff_here("verify", *ledger, "--head", head).code == 0
    causes = [seen[f"blame {quote}"]["cause"] for quote in quotes]
    assert causes == ["request-path", "response-path", "rule", "grounded", "upstream", "not-found"]
