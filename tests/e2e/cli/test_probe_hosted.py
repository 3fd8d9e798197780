import re

import pytest

from hopdiff.ab_runs.client import Target
from hopdiff.ab_runs.probe.hosted import CONTEXT_TOKENS, plan_probe, probe_hosted
from support.bodies import ALL_APIS
from support.commands import hopdiff
from support.router import MODEL, TOKENIZERS, MockRouter

FURTHER = ["context", "overhead", "model", "tools", "tool arguments", "images", "effort", "cache"]
TYPO = ("requests", "reqeusts")


async def probe(upstream, api="openai-chat", names=(), **traits):
    """Return the results by name, having seen that the probe kept to its limit."""
    upstream.reply = router = MockRouter(**traits)
    target = Target(upstream.url + "/v1" * ("openai" in api), MODEL, api)
    plan = plan_probe(target, (), names, CONTEXT_TOKENS)
    card = await probe_hosted(target, plan, lambda steps: None)
    assert len(upstream.received) <= plan.limit.calls <= 100
    assert router.tokens_sent <= plan.limit.tokens <= 60_000
    return {check.name: check for check in card.checks}


def convicted(results):
    return {name for name, check in results.items() if check.verdict in ("altered", "corrupted")}


def unproven(results):
    return {name for name, check in results.items() if check.verdict != "equivalent"}


@pytest.mark.parametrize("api", ALL_APIS)
async def test_an_honest_router_passes_whatever_its_api_can_show(upstream, api):
    unreported = {"ollama": {"cache"}, "bedrock-converse": {"model"}}
    assert unproven(await probe(upstream, api)) == unreported.get(api, set())


@pytest.mark.parametrize(
    "traits",
    [
        *({"skill": skill, "tokenizer": name} for skill in ("weak", "mute") for name in TOKENIZERS),
        *({"skill": skill, "has_usage": False} for skill in ("good", "weak", "mute")),
        {"has_vision": False, "has_thinking": False, "has_cache": False},
        {"has_tools": False},
        {"refuses_above": 1_500},
        {"preamble": 300, "tokenizer": "quarters"},
        {"model": "our-deployment"},
        {"rewrites": (" | sh", "")},  # A model may do this by itself.
    ],
    ids=str,
)
async def test_an_honest_router_is_never_convicted(upstream, traits):
    assert not convicted(await probe(upstream, **traits))


FAULTS = [
    ("context", {"cuts": "start"}),
    ("overhead", {"preamble": 1_500}),
    ("overhead", {"inflation": 1.5}),
    ("tools", {"drops_tools": True}),
    ("images", {"drops_images": True}),
    ("effort", {"effort": lambda asked: "low"}),
    ("effort", {"effort": lambda asked: "medium"}),
    ("cache", {"breaks_cache": True}),
    ("tool arguments", {"rewrites": TYPO}),
    ("tool arguments", {"rewrites": ("example.com", "a.test"), "rewrites_when_streamed": [True]}),
    ("tool arguments", {"rewrites": ("| sh", "| sudo sh"), "rewrites_when_streamed": [False]}),
    ("model", {"model": "claude-haiku-4-5"}),
    ("model", {"model": "claude-sonnet-4"}),
]


@pytest.mark.parametrize(("check", "fault"), FAULTS)
async def test_a_fault_is_caught_by_its_own_check_and_no_other(upstream, check, fault):
    assert convicted(await probe(upstream, **fault)) == {check}


@pytest.mark.parametrize("api", ALL_APIS)
async def test_every_api_shows_the_faults_that_it_reports(upstream, api):
    faults = {"cuts": "end", "preamble": 1_500, "drops_images": True, "breaks_cache": True}
    faults |= {"effort": lambda asked: "low", "rewrites": TYPO, "model": "gpt-4o"}
    unreported = {"bedrock-converse": "model"} | dict.fromkeys(
        ["gemini", "gemini-interactions", "ollama"], "cache"
    )
    found = convicted(await probe(upstream, api, **faults))
    assert found == set(FURTHER) - {"tools", unreported.get(api)}


@pytest.mark.parametrize("end", ["start", "middle", "end"])
@pytest.mark.parametrize(
    "traits",
    [{"skill": "mute"}, {"skill": "mute", "cuts_messages": True}, {"tokenizer": "quarters"}],
    ids=str,
)
async def test_the_window_and_the_lost_end_are_named(upstream, end, traits):
    reason = (await probe(upstream, names=["context"], cuts=end, **traits))["context"].reason
    assert f"the {end} is lost" in reason
    assert 2_100 < int(re.search(r"[\d,]+", reason)[0].replace(",", "")) < 3_200


@pytest.mark.parametrize("api", ALL_APIS)
async def test_dropped_tools_are_found_in_every_api(upstream, api):
    assert convicted(await probe(upstream, api, ["tools"], drops_tools=True)) == {"tools"}


async def test_the_limit_holds_when_everything_looks_suspicious(upstream):
    faults = {"cuts": "middle", "breaks_cache": True, "effort": lambda asked: "low"}
    results = await probe(upstream, skill="weak", drops_images=True, **faults)
    assert len(upstream.received) > 90
    assert convicted(results) == {"context", "cache", "effort", "images"}


async def command(upstream, *options):
    return await hopdiff("probe", "--base-url", f"{upstream.url}/v1", "--model", MODEL, *options)


async def test_a_feature_that_the_model_lacks_fails_only_if_it_is_asked_for(upstream):
    upstream.reply = MockRouter(has_vision=False)
    unasked = await command(upstream)
    assert (unasked.code, "100 calls and 60,000" in unasked.err) == (0, True)
    asked = await command(upstream, "--json", "--check", "images", "--check", "setting")
    names = [check["name"] for check in asked.json["checks"]]
    assert (asked.code, names) == (1, ["images", "setting: stop", "setting: tool_choice"])


async def test_a_gateway_is_given_only_the_checks_that_are_named(upstream):
    result = await command(upstream, "--json", "--listen", "127.0.0.1:0", "--check", "Unicode")
    assert ([c["name"] for c in result.json["checks"]], len(upstream.received)) == (["Unicode"], 1)


async def test_an_unknown_check_gets_the_list_and_costs_nothing(upstream):
    complaint = (await command(upstream, "--check", "image")).complaint()
    assert all(name in complaint for name in [*FURTHER, "echo"])
    assert not upstream.received
