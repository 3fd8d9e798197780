import asyncio
import gzip
import json

import pytest
from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import DIALECTS, MAIN_ENDPOINTS
from hopdiff.integrity.dialects.transcript import Media, Speaker, Text, Turn
from hopdiff.integrity.dialects.writing import OfferedTool, Prompt, ToolUse, prompt_of
from hopdiff.integrity.history_entries import EntryKind, entries_of
from hopdiff.integrity.jsontext.node import ABSENT, Node
from support.bodies import ALL_APIS
from support.commands import hopdiff_here
from support.counted import prose
from support.proxies import RESTORED_NAMES
from support.upstream import FakeUpstream, stream

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
PHOTO = Media(ABSENT, "iVBORw0KGgoAAAAA", "image/png")
CODE = 'if (a < b && c) {\n\tprint("caf\u00e9 C:\\new", total_of_all_rows);\n}'
TALK = Prompt(
    [
        prose(400, "north"),
        prose(400, "south"),
        "Read the list of all berths.",
        ToolUse(
            "read", {"path": "the list of all the berths.txt"}, f"{CODE}\n{prose(200, 'east')}"
        ),
        Turn((), Speaker.USER, [Text(Node("What does this photo of the pier show?")), PHOTO]),
    ],
    "You keep the books of a small harbour.",
    [OfferedTool("read", "Read one file of the harbour's books.", SCHEMA)],
)
OWN_FIELDS = [b"_debug_render_only", b"return_prompt_text", b"echo_upstream_body"]


def request_in(api, talk=TALK, **more):
    writer = DIALECTS[api].writer
    return writer.with_settings(writer.request(talk), "gpt-5", {"max_tokens": 900}, False) | more


def entries(received):
    return entries_of(MAIN_ENDPOINTS[received.api].read(received.body, "request"))


def counting(keeps=lambda entry: True, window=10**6, extra=0, **script):
    """It counts words, and drops the oldest messages that do not fit."""

    def reply(received):
        kept = list(filter(keeps, entries(received)))
        system = sum(len(e.text.split()) for e in kept if e.speaker is Speaker.SYSTEM)
        spoken = [len(e.text.split()) for e in kept if e.speaker is not Speaker.SYSTEM]
        while system + sum(spoken) > window:
            spoken.pop(0)
        settings = {"text": "Yes.", "model": "gpt-5"} | script
        return ScriptedReply(input_tokens=system + sum(spoken) + extra + 9, **settings)

    return reply


@pytest.fixture
def record(proxy, upstream):
    async def recording(body, api="openai-chat", settings="", path=None):
        running = await proxy(settings)
        path = path or (
            "/v1" * api.startswith("openai") + DIALECTS[api].writer.path("gpt-5", False)
        )
        await running.post(body, path=path)
        await running.stop()
        assert not any(field in upstream.last.body for field in OWN_FIELDS)
        upstream.received.clear()
        return running.exchanges[0].id[:8]

    return recording


async def probe(exchange, *options):
    return await asyncio.to_thread(hopdiff_here, "probe", "--exchange", exchange, *options)


def kinds(result):
    changes = result.json["changes"]
    return [c["kind"].partition(":")[0] for c in changes if c["verdict"] != "equivalent"]


@pytest.mark.parametrize("api", ALL_APIS)
async def test_an_honest_upstream_is_cleared_in_a_few_small_calls(record, upstream, api):
    upstream.reply = counting()
    result = await probe(await record(request_in(api), api), "--json")
    assert (result.code, result.json["verdict"]) == (0, "equivalent"), result
    assert len(result.json["parts"]) == 8
    assert result.json["calls"] == len(upstream.received) <= 20
    assert f"at {upstream.url}" in result.err
    for asked in (one for one in upstream.received if one.api):
        limit = MAIN_ENDPOINTS[api].read(asked.body, "request").settings["max_tokens"].value
        assert limit == (16 if api == "openai-responses" else 1)


@pytest.mark.parametrize("api", ["openai-chat", "anthropic-messages", "gemini"])
@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ({"keeps": lambda e: e.kind is not EntryKind.TOOL}, ["tools dropped"]),
        ({"keeps": lambda e: e.kind is not EntryKind.MEDIA}, ["media dropped"]),
        ({"keeps": lambda e: not e.is_result}, ["tool results dropped"]),
        ({"keeps": lambda e: e.label != "system"}, ["system text dropped"]),
        ({"window": 900}, ["prompt cut", "the oldest messages dropped"]),
        ({"extra": 1500}, ["tokens added"]),
    ],
)
async def test_counts_name_the_part_that_is_lost(record, upstream, api, fault, found):
    upstream.reply = counting(**fault)
    result = await probe(await record(request_in(api), api), "--json")
    assert (result.code, kinds(result)) == (1, found)


async def test_even_a_greeting_shows_added_tokens(record, upstream):
    upstream.reply = counting(extra=1500)
    result = await probe(await record(request_in("openai-chat", Prompt(["Hi"]))), "--json")
    assert (result.code, kinds(result)) == (1, ["tokens added"])


@pytest.mark.parametrize(("cached", "again"), [(0, True), (900, False), (None, None)])
async def test_a_lost_cache_is_tried_by_sending_the_request_twice(proxy, upstream, cached, again):
    def reading(tokens):
        def reply(asked):
            body = json.loads(counting(extra=500)(asked).body(asked.api))
            body["usage"]["prompt_tokens_details"] = {"cached_tokens": tokens}
            return web.json_response(body)

        return reply

    running, turns = await proxy(), [prose(5000)]
    for tokens in [0, 5000, 5000, 5000, 0, 0, 0, 0]:
        upstream.reply = reading(tokens)
        await running.post(request_in("openai-chat", Prompt(turns)))
        turns = [*turns, "Yes.", f"And pier {len(turns)}?"]
    await running.stop()
    (alert,) = running.events("cache.lost")
    upstream.reply = reading(cached)
    result = await probe(alert["command"].removeprefix("hopdiff probe --exchange "), "--json")
    assert [(a["event"], a["again"]) for a in result.json["alerts"]] == [("cache.lost", again)]


async def test_an_image_with_no_source_does_not_stop_the_checks(record, upstream):
    upstream.reply = counting(model="llama-3-8b")
    said = {"role": "user", "content": [{"type": "image"}]}
    body = request_in("anthropic-messages", messages=[said])
    result = await probe(await record(body, "anthropic-messages"))
    assert "model.changed happens again: llama-3-8b answers now" in result.out


async def test_a_count_that_never_moves_convicts_nobody(record, upstream):
    upstream.reply = ScriptedReply("Yes.", model="gpt-5")
    result = await probe(await record(request_in("openai-chat")), "--json")
    assert (result.code, result.json["verdict"], kinds(result)) == (0, "unverified", [])


@pytest.mark.parametrize(
    ("event", "fault"),
    [
        ("context.lost", {"window": 300}),
        ("tokens.unexplained", {"extra": 9000}),
        ("model.changed", {"model": "llama-3-8b"}),
        ("reply.empty", {"text": ""}),
        ("reply.malformed", {"text": "Yes.<|im_end|>\n<|im_start|>user"}),
    ],
)
async def test_it_says_whether_the_alert_happens_again(record, upstream, event, fault):
    upstream.reply = counting(**fault)
    exchange = await record(request_in("openai-chat", Prompt(TALK.turns[:3])))
    result = await probe(exchange)
    assert result.code == 1
    assert f"{event} happens again" in result.out
    upstream.reply = counting()
    result = await probe(exchange)
    assert result.code == 0
    assert f"{event} does not happen again" in result.out


def rendering(server, upstream, template):
    def reply(received):
        return web.json_response(answers(received))

    def answers(received):
        if received.target == "/api/ps" and server == "Ollama":
            return {"models": [{"name": "gpt-5:latest", "context_length": 4096}]}
        if received.target == "/props" and server == "llama.cpp":
            return {"default_generation_settings": {"n_ctx": 4096}}
        if received.target == "/apply-template":
            received.target = "/chat/completions"
            return {"prompt": template(entries(received))}
        if b"_debug_render_only" in received.body:
            return {"_debug_info": {"rendered_template": template(entries(received))}}
        whole = json.loads(counting()(received).body(received.api))
        is_asked = server == "vLLM" and b"return_prompt_text" in received.body
        return whole | ({"prompt_text": template(entries(received))} if is_asked else {})

    async def answer(request):
        is_known = {"/api/ps": "Ollama", "/props": "llama.cpp", "/tokenize": ""}
        if is_known.get(request.path, server) != server:
            return web.Response(status=404)
        return reply(upstream.last)

    upstream.answer = answer


def escaping(said):
    """Tool traffic is written as Go writes JSON."""

    def text(entry):
        escaped = json.dumps(entry.text).replace("<", "\\u003c").replace("&", "\\u0026")
        return entry.text if entry.kind is EntryKind.TEXT else f"{entry.name} {escaped}"

    shown = (entry for entry in said if entry.kind is not EntryKind.MEDIA)
    return "".join(f"<|im_start|>{e.speaker}\n{text(e)}<|im_end|>\n" for e in shown)


@pytest.mark.parametrize(
    ("server", "api"),
    [
        ("Ollama", "ollama"),
        ("Ollama", "anthropic-messages"),
        ("llama.cpp", "openai-responses"),
        ("vLLM", "openai-chat"),
    ],
)
@pytest.mark.parametrize(
    ("template", "found"),
    [
        (escaping, []),
        (lambda said: "Today is the first of May. " + escaping(said), []),
        (lambda said: prose(900, "hidden lock keeper") + escaping(said), ["text added"]),
        (lambda said: escaping(said[1:]), ["tool dropped"]),
        (lambda said: escaping(said[:2] + said[3:]), ["message dropped"]),
        (lambda said: escaping(e for e in said if not e.is_result), ["tool result dropped"]),
        (lambda said: escaping(said).replace(" of a small", ""), ["word removed"]),
    ],
)
async def test_a_rendered_prompt_is_compared(record, upstream, server, api, template, found):
    rendering(server, upstream, template)
    result = await probe(await record(request_in(api), api), "--json")
    assert (result.json["server"], kinds(result), result.code) == (server, found, bool(found))


async def test_many_dropped_messages_do_not_bury_the_conclusion(record, upstream):
    rendering("Ollama", upstream, lambda said: escaping(said[12:]))
    talk = Prompt([prose(40, f"berth{number}") for number in range(15)])
    out = (await probe(await record(request_in("ollama", talk), "ollama"))).out
    assert out.count("message dropped") == 1
    assert "and 11 more like it, up to /messages/11/content" in out


@pytest.mark.parametrize("sent_as", ["openai-chat", "anthropic-messages", "gemini"])
@pytest.mark.parametrize("lost", ["", " of a small"])
async def test_a_routers_echo_is_compared_across_apis(record, upstream, sent_as, lost):
    async def answer(request):
        if not (asked := upstream.last).api:
            return web.Response(status=404)
        if not asked.wants_stream:
            return web.json_response(json.loads(counting()(asked).body(asked.api)))
        read = MAIN_ENDPOINTS[asked.api].read(asked.body.replace(lost.encode(), b""), "request")
        writer = DIALECTS[sent_as].writer
        body = writer.with_settings(writer.request(prompt_of(read)), "x", {"temperature": 1}, True)
        echo = json.dumps({"choices": [], "debug": {"echo_upstream_body": body}}, default=int)
        return await stream(
            request, [f"data: {echo}\n\n".encode(), *counting()(asked).events(asked.api)]
        )

    upstream.answer = answer
    retold = prompt_of(
        MAIN_ENDPOINTS["openai-chat"].transcript(request_in("openai-chat"), "request")
    )
    body = request_in("openai-chat", retold, provider={"sort": "price"})
    result = await probe(await record(body), "--json")
    assert (result.json["evidence"], kinds(result)) == ("body", ["word removed"] * bool(lost))
    assert result.code == bool(lost)


async def test_nothing_is_run_stored_or_given_away(record, upstream, stack, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-usual-key")
    talk = Prompt(["Ask Zephyrine when the north gate closes."])
    more = {"tools": [{"type": "web_search"}], "tool_choice": "required", "conversation": "c1"}
    body = request_in("openai-responses", talk, **more)
    exchange = await record(body, "openai-responses", RESTORED_NAMES)
    other = await stack.enter_async_context(FakeUpstream())
    result = await probe(exchange, "--base-url", f"{other.url}/v1")
    assert "web_search, conversation" in result.err
    assert not upstream.received
    assert other.received[0].headers["Authorization"] == "Bearer sk-the-usual-key"
    for asked in (one for one in other.received if one.api):
        assert b"Zephyrine" not in asked.body
        assert (asked.json["store"], asked.json.keys() & more) == (False, set())


async def test_a_rule_that_was_added_since_applies_too(record, upstream, tmp_path):
    exchange = await record(request_in("openai-chat", Prompt(["Ask Zephyrine about the gate."])))
    (config := tmp_path / "later.toml").write_text(RESTORED_NAMES)
    await probe(exchange, "--config", config)
    assert b"about the gate" in upstream.received[0].body
    assert not any(b"Zephyrine" in asked.body for asked in upstream.received)


async def test_a_recorded_stream_is_streamed_again_with_its_usage(record, upstream):
    upstream.reply = counting(window=900)
    result = await probe(await record(request_in("openai-chat", stream=True)), "--json")
    assert upstream.received[0].json["stream_options"] == {"include_usage": True}
    assert kinds(result) == ["prompt cut", "the oldest messages dropped"]


async def test_a_redirect_is_not_followed(record, upstream, stack):
    exchange = await record(request_in("openai-chat"))
    other = await stack.enter_async_context(FakeUpstream())
    upstream.reply = lambda asked: web.Response(status=307, headers={"Location": other.url})
    assert "status 307" in (await probe(exchange)).err
    assert not other.received


async def test_claudes_limit_stays_above_its_budget_for_thinking(record, upstream):
    thinking = {"type": "enabled", "budget_tokens": 8000}
    body = request_in("anthropic-messages", thinking=thinking, max_tokens=9000)
    await probe(await record(body, "anthropic-messages"))
    first = upstream.received[0].json
    assert (first["max_tokens"], first["thinking"]["budget_tokens"]) == (1025, 1024)


async def test_wrong_input_sends_nothing(record, upstream):
    bodiless = await record(request_in("openai-chat"), settings="[ledger]\nbodies = false\n")
    embedding = await record({"model": "m", "input": "Hi"}, path="/v1/embeddings")
    for exchange, said in [(bodiless, "not stored"), (embedding, "did not ask"), ("zz", "no exch")]:
        assert said in (await probe(exchange)).complaint()
    assert not upstream.received


async def test_a_compressed_reply_is_read(record, upstream):
    def compressed(received):
        body = gzip.compress(counting()(received).body(received.dialect))
        return web.Response(body=body, headers={"Content-Encoding": "gzip"})

    upstream.reply = compressed
    result = await probe(await record(request_in("openai-chat")), "--json")
    assert (result.code, result.json["verdict"]) == (0, "equivalent"), result
