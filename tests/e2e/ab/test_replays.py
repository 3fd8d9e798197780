"""From a recorded turn to a verdict."""

import json
import re
import tomllib

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.proxy.config.settings import RouteSettings
from hopdiff.proxy.routes import Route
from support.bodies import ALL_APIS, FENCED, LOOP, PATHS, ask, encode, with_tool_result
from support.commands import hopdiff, hopdiff_here
from support.experiments import arm
from support.flows import Rig
from support.ledgers import write
from support.proxies import DROP_CONTINUE, NAMES
from support.quoting import edit

DAMAGED, RESPONSES = "if (x.skip) ;", "openai-responses"


def line_in(received):
    return re.search(r"if \(x\.skip\)[^\\]*", received.body.decode())[0]


@pytest.fixture
def recorded(proxy, upstream):
    async def record(*bodies, says=f"See `{DAMAGED}`.", settings="", **options):
        running = await proxy(settings)
        for number, body in enumerate(bodies, start=1):
            upstream.reply = ScriptedReply(says, id=str(number))
            await running.post(body, **options)
        await running.stop()
        upstream.received.clear()
        upstream.reply = lambda received: ScriptedReply(f"Line 2 reads `{line_in(received)}`.")
        return f'[[case]]\nname = "turn"\nexchange = "{running.exchanges[-1].id}"\n'

    return record


async def test_the_spec_that_init_writes_replays_the_same_request(recorded, upstream, tmp_path):
    body = encode(ask(f"Zephyrine: {FENCED}", stream=True, seed=10**20 + 1))
    case = await recorded(body, settings=NAMES, path="/api/team/v2/chat/completions")
    words = "--exchange", tomllib.loads(case)["case"][0]["exchange"][:8], "--quote", DAMAGED
    assert (await hopdiff("ab", "init", *words, cwd=tmp_path)).err == ""
    spec = tmp_path / "experiment.toml"
    spec.write_text(spec.read_text().replace("http://127.0.0.1:9000", upstream.url) + DROP_CONTINUE)
    upstream.reply = lambda received: edit(line_in(received))
    arms = (await hopdiff("ab", "run", spec, "--out", tmp_path / "out", "--json")).json["arms"]
    assert [(a["clean"], a["causes"]) for a in arms.values()] == [
        (10, {}),
        (0, {"request-path": 10}),
    ]
    assert ask(f"[NAME]: {FENCED}", seed=10**20 + 1) in [r.json for r in upstream.received]
    assert "/api/team/v2/chat/completions" in {received.target for received in upstream.received}


def test_init_never_gives_the_suspects_address_to_the_other_arm(tmp_path):
    rig = Rig()
    rig.route = Route(RouteSettings(upstream="http://127.0.0.1:9000"))
    store = write([exchange := rig.exchange(ask(FENCED))], tmp_path / "ledger.db")
    spec = tmp_path / "spec.toml"
    hopdiff_here("ab", "init", spec, "--exchange", exchange.id, "--ledger", store)
    suspect, direct = (one["base_url"] for one in tomllib.loads(spec.read_text())["arm"])
    assert suspect == "http://127.0.0.1:9000/v1" != direct


@pytest.mark.parametrize("api", ALL_APIS[1:])
async def test_a_router_against_a_provider_of_another_api_with_no_quote(
    recorded, summary, upstream, gateway, api
):
    tool = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
    case = await recorded(with_tool_result(LOOP) | {"tools": [tool]})
    gateway.target, gateway.on_request = upstream.url, lambda body: body.replace(b"continue", b"")
    direct = arm("direct", upstream, api=api, model="other-name")
    found = await summary("trials = 5\nsame_model = true", case, arm("router", gateway), direct)
    assert (found.arms["router"].fabricated, found.arms["direct"].clean) == (5, 5)
    assert found.conclusion.blames == "path"
    assert {received.api for received in upstream.received} == {"openai-chat", api}


async def test_a_thinking_budget_that_one_arm_lost_is_a_confound(
    recorded, spec, upstream, gateway, tmp_path
):
    api, thinking = "anthropic-messages", {"type": "enabled", "budget_tokens": 2_000}
    case = await recorded(ask(FENCED, api=api, max_tokens=4_000, thinking=thinking), api=api)
    gateway.target, gateway.on_request = upstream.url, lambda body: body.replace(b"continue", b"")
    arms = arm("a", gateway), arm("b", upstream, api=api)
    result = await hopdiff(*spec("trials = 5", case, *arms), "--json")
    assert result.json["conclusion"]["blames"] is None
    assert "what a translation lost (thinking)" in result.json["conclusion"]["text"]
    assert "Give both arms one api" in result.err
    *run, _ = spec("trials = 5", case, arm("a", gateway), arm("b", upstream))
    advised = await hopdiff(*run, tmp_path / "advised", "--json")
    assert advised.json["conclusion"]["blames"] == "path"


async def test_a_version_2_run_still_knows_what_a_translation_lost(
    recorded, spec, upstream, gateway
):
    api, thinking = "anthropic-messages", {"type": "enabled", "budget_tokens": 2_000}
    case = await recorded(ask(FENCED, api=api, max_tokens=4_000, thinking=thinking), api=api)
    gateway.target, gateway.on_request = upstream.url, lambda body: body.replace(b"continue", b"")
    words = spec("trials = 5", case, arm("a", gateway), arm("b", upstream, api=api))
    first, saved = await hopdiff(*words, "--json"), words[-1] / "run.json"
    plan = json.loads(saved.read_text())
    lost = plan["cases"][0].pop("lost")
    saved.write_text(json.dumps(plan | {"version": 2}))
    assert (await hopdiff("ab", "report", words[-1], "--json")).json == first.json
    assert json.loads(saved.read_text())["cases"][0]["lost"] == lost == {"a": ["thinking"]}


async def test_an_altered_translation_is_reported(recorded, spec, upstream):
    case = await recorded(ask(FENCED, seed=7))
    arms = arm("a", upstream), arm("b", upstream, api="anthropic-messages")
    result = await hopdiff(*spec("trials = 1", case, *arms))
    assert "altered" in result.err
    assert "its translation for b is altered: seed dropped" in result.out


@pytest.mark.parametrize(
    ("body", "more", "complaint"),
    [
        (ask([{"type": "hologram", "data": "x"}]), "", "would be unverified"),
        (ask([{"type": "file", "file": {"file_id": "f1"}}]), "", "would be corrupted"),
        (ask(FENCED), 'quote = "use(x);"', "no recorded reply has that quote"),
    ],
)
async def test_what_cannot_be_replayed_costs_no_call(
    recorded, spec, upstream, body, more, complaint
):
    case, arms = await recorded(body), (arm("a", upstream), arm("b", upstream, api="gemini"))
    assert complaint in (await hopdiff(*spec(case + more, *arms))).complaint()
    assert upstream.received == []


async def test_a_beta_header_goes_to_arms_of_the_same_api(recorded, summary, upstream):
    api, headers = "anthropic-messages", {"Anthropic-Beta": "context-1m", "X-Api-Key": "k" * 20}
    case = await recorded(ask(FENCED, api=api, max_tokens=9), api=api, headers=headers)
    await summary("trials = 1", case, arm("a", upstream, api=api), arm("b", upstream))
    sent = {r.target: r.headers.get("anthropic-beta") for r in upstream.received}
    assert sent == {PATHS[api]: "context-1m", PATHS["openai-chat"]: None}


@pytest.mark.parametrize("link", [{"conversation": "conv_1"}, {"previous_response_id": "resp_1"}])
async def test_a_kept_history_is_written_out_and_never_added_to(recorded, summary, upstream, link):
    first = ask(FENCED, api=RESPONSES) | {k: v for k, v in link.items() if k == "conversation"}
    case = await recorded(first, {"input": "Any bugs?"} | link, says="Read.", api=RESPONSES)
    found = await summary("trials = 1", case, arm("a", upstream, api=RESPONSES), arm("b", upstream))
    assert [counts.clean for counts in found.arms.values()] == [1, 1]
    for received in upstream.received:
        assert link.keys().isdisjoint(received.json)
        assert len(received.json.get("input") or received.json["messages"]) == 3


async def test_a_further_tool_call_is_no_clean_trial(recorded, summary, upstream):
    case = await recorded(ask(FENCED))
    upstream.reply = ScriptedReply("Let me look.", (ScriptedCall("read", {"path": "b.js"}),))
    cases = case, case.replace('"turn"', '"quoted"') + f'quote = "{DAMAGED}"'
    found = await summary("trials = 1", *cases, arm("a", upstream), arm("b", upstream))
    assert [counts.unscored for counts in found.arms.values()] == [2, 2]


async def test_a_header_whose_value_is_in_the_source_convicts_no_path(recorded, summary, upstream):
    case = await recorded(ask('```js\nenv("production");\n```'))
    upstream.reply = ScriptedReply('Line 1 reads `env("production");`.')
    marked = arm("a", upstream, 'headers = { X-Env = "production" }')
    found = await summary("trials = 1", case, marked, arm("b", upstream))
    assert [counts.clean for counts in found.arms.values()] == [1, 1]
