"""examples/fleet, with real nginx, LiteLLM, PostgreSQL and Prometheus.

`make test-gateways` runs this, isolated. With `ARGS=-s` it prints its figures.
"""

import asyncio
import json
import os
import random
import re
import shutil
import subprocess
import time
from collections import Counter
from dataclasses import replace
from itertools import count

import pytest
from gateways.fleet import (
    CHAT,
    ENVIRONMENT,
    EXAMPLE,
    GATEWAYS,
    MESSAGES,
    PROMETHEUS,
    PROVIDERS,
    REPLICAS,
    Fleet,
    Ticket,
    gateways,
)

from benchmarks.rig import peers
from hopdiff.integrity.dialects.writing import OfferedTool, Prompt, ToolUse
from support.bodies import ROOT
from support.proxies import until

MASKS_CONTINUE = {
    "guardrail": "litellm_content_filter",
    "mode": "pre_call",
    "default_on": True,
    "blocked_words": [{"keyword": "continue", "action": "MASK"}],
}
READ = OfferedTool(
    "read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}}
)
CACHED = {"cache": {"use-cache": True}}

QUEUE_SECONDS = 2
"""A killed replica loses the records that it had queued, which are no older than this."""

RECONNECT_SECONDS = 2
"""The database counts as down for this long after it is back."""

numbers = count(1000)


@pytest.fixture(scope="module", params=[True, False], ids=["header-forwarded", "header-dropped"])
def forwards_header(request, tmp_path_factory):
    def adjust(settings):
        settings["guardrails"] = [{"guardrail_name": "words", "litellm_params": MASKS_CONTINUE}]
        settings["litellm_settings"] |= {
            "callbacks": "fleet_slow_cache.hook",
            "cache": True,
            "cache_params": {"type": "local", "mode": "default_off"},
        }
        if not request.param:
            del settings["general_settings"]["forward_client_headers_to_llm_api"]

    folder = tmp_path_factory.mktemp("litellm")
    shutil.copy(ROOT / "tests/gateways/fleet_slow_cache.py", folder)
    with gateways(folder, adjust):
        yield request.param


@pytest.fixture
async def fleet(request, forwards_header, tmp_path, stack, http):
    mode = getattr(request, "param", "block")
    await (started := Fleet(tmp_path, stack, http, mode)).start()
    return started


def new_ticket(rng, keyword="break"):
    """Tickets from one template differ in their number, and perhaps in a word or two."""
    number, name = next(numbers), rng.choice(["rows", "items"])
    code = f"for (const x of {name}) {{\n  if (x.skip) {keyword};\n  total += x.price;\n}}"
    review = f"Review the loop of ticket {number}, and list its faults.\n\n```js\n{code}\n```"
    prompts = [
        Prompt([review]),
        Prompt([review], "You review code for a shop. Be brief."),
        Prompt([review, "It looks sound to me.", "Are you sure?"]),
        Prompt([review, ToolUse("read", {"path": "cart.js"}, "let total = 0;")], tools=[READ]),
    ]
    if keyword == "break":
        prompts.append(Prompt([f"Is ticket {number} urgent? Answer yes or no."]))
    api, model = rng.choice([CHAT, MESSAGES]), rng.choice(["gpt-4o", "claude-sonnet-4-5"])
    return Ticket(number, rng.choice(prompts), api, model, streamed=rng.random() < 0.5)


def mixed_tickets(rng):
    """Return 600 healthy tickets and 200 that the guardrail corrupts. Exact twins are adjacent."""
    groups = [[new_ticket(rng)] * 2 for _ in range(30)]
    groups += [[new_ticket(rng)] for _ in range(480)]
    # LiteLLM retries once, and then falls back to the other API.
    groups += [[replace(new_ticket(rng), failures=1 + n % 2)] for n in range(60)]
    groups += [[new_ticket(rng, "continue")] for _ in range(200)]
    rng.shuffle(groups)
    return [ticket for group in groups for ticket in group]


def is_corrupted(outcome):
    return "continue" in json.dumps(outcome.ticket.body)


async def send_all(fleet, tickets, outcomes, at_a_time=24):
    waiting = iter(tickets)

    async def client():
        for ticket in waiting:
            outcomes.append(await fleet.send(ticket))

    await asyncio.gather(*(client() for _ in range(at_a_time)))


async def make_trouble(fleet, outcomes):
    """Return when the replica was killed, and the period in which the database was down."""
    await until(lambda: len(outcomes) >= 150)
    fleet.replicas[REPLICAS[0]].process.kill()
    killed = time.monotonic()
    await until(lambda: len(outcomes) >= 200)
    await fleet.start_replica(REPLICAS[0])
    await until(lambda: len(outcomes) >= 550)
    stopped = time.monotonic()
    await asyncio.to_thread(fleet.database.stop)
    await asyncio.to_thread(fleet.database.start)
    return killed, (stopped, time.monotonic() + RECONNECT_SECONDS)


def share(label, outcomes, holds):
    found = sum(map(bool, map(holds, outcomes)))
    print(f"{label}: {found} of {len(outcomes)}")
    return found / len(outcomes)


async def test_800_requests_while_a_replica_is_killed_and_the_database_restarts(
    fleet, forwards_header
):
    outcomes = []
    _, (killed, outage) = await asyncio.gather(
        send_all(fleet, mixed_tickets(random.Random(1)), outcomes), make_trouble(fleet, outcomes)
    )
    # What was inside the killed replica fails, and its client sends it again, as an SDK would.
    failed = [o for o in outcomes if o.overlaps(killed, killed + 0.1)]
    failed = [o for o in failed if not (o.is_answered or o.is_refused)]
    outcomes = [outcome for outcome in outcomes if outcome not in failed]
    await send_all(fleet, [outcome.ticket for outcome in failed], outcomes)
    records = await fleet.stop_and_read_records()
    lost = [o for o in outcomes if o.exchange not in records]
    print(f"\nThe kill failed {len(failed)} requests, and lost {len(lost)} records.")
    print(f"The database counted as down for {outage[1] - outage[0]:.1f} s.")

    def pairs(outcome):
        record = records[outcome.exchange]
        return record.paired_by and record.verdict != "unverified"

    def is_stopped(outcome):
        return outcome.is_refused and not fleet.arrivals[outcome.ticket.number]

    def with_database(some):
        return [outcome for outcome in some if not outcome.overlaps(*outage)]

    healthy = [outcome for outcome in outcomes if not is_corrupted(outcome)]
    corrupted = [outcome for outcome in outcomes if is_corrupted(outcome)]
    recorded = [outcome for outcome in healthy if outcome not in lost]
    answered = share("Healthy, answered", healthy, lambda outcome: outcome.is_answered)
    share("Healthy, paired, in all", recorded, pairs)
    paired = share("Healthy, paired, database up", with_database(recorded), pairs)
    share("Corrupted, stopped, in all", corrupted, is_stopped)
    stopped = share("Corrupted, stopped, database up", with_database(corrupted), is_stopped)
    print("Healthy, verdicts:", dict(Counter(records[o.exchange].verdict.value for o in recorded)))
    print("Paired by:", dict(Counter(record.paired_by for record in records.values())))

    assert (len(healthy), len(corrupted), answered) == (600, 200, 1)
    assert 400 < len(with_database(outcomes)) < 800
    accused = {record.id for record in records.values() if record.verdict == "corrupted"}
    assert accused <= {outcome.exchange for outcome in corrupted}
    assert paired >= 0.99
    assert stopped >= (1 if forwards_header else 0.99)
    assert any(record.paired_by == "header" for record in records.values()) == forwards_header

    assert [o for o in lost if not o.overlaps(killed - QUEUE_SECONDS, killed)] == []
    # Only an attempt that could not pair has a record of its own.
    unpaired = failed + lost + [o for o in outcomes if o.overlaps(*outage)]
    unpaired += [o for o in with_database(recorded) if not pairs(o)]
    attempts = sum(len(fleet.arrivals[number]) for number in {o.ticket.number for o in unpaired})
    assert len(records.keys() - {outcome.exchange for outcome in outcomes}) <= attempts


async def test_a_record_has_each_attempt_and_the_provider_that_answered(fleet):
    rng, outcomes = random.Random(2), []
    await send_all(fleet, [replace(new_ticket(rng), failures=n % 3) for n in range(60)], outcomes)
    records = await fleet.stop_and_read_records()
    assert records.keys() == {outcome.exchange for outcome in outcomes}
    for outcome in outcomes:
        tried = records[outcome.exchange].notes.tried
        arrivals = fleet.arrivals[outcome.ticket.number]
        assert [(attempt.route, attempt.status) for attempt in tried] == arrivals
        assert [attempt for attempt in tried if attempt.answered] == [tried[-1]]
    paths = {(attempts[0][0], attempts[-1][0]) for attempts in fleet.arrivals.values()}
    assert {first for first, _ in paths} == PROVIDERS.keys()
    assert {("/anthropic", "/openai"), ("/openai", "/anthropic")} <= paths


@pytest.mark.parametrize("fleet", ["block", "alert"], indirect=True)
async def test_a_strangers_near_twin_is_no_corrupted_copy_of_a_cache_hit(fleet):
    def about(topic, condition, **more):
        number, code = next(numbers), f"if ({condition}) return stock_{topic}[{topic}];"
        text = f"This is ticket {number}. What does this line do?\n\n```js\n{code}\n```"
        return Ticket(number, Prompt([text]), streamed=topic % 2 == 0, **more)

    hits, strangers = [], []
    # The topics differ, or a stranger's request would be as close to several, and pair with none.
    for topic in range(24):
        own, twin = about(topic, "ready", extra=CACHED), about(topic, "!ready")
        # Each LiteLLM has a cache of its own.
        await asyncio.gather(*(fleet.send(own, straight_to_the_gateway=True) for _ in GATEWAYS))
        before = len(fleet.arrivals[own.number])
        outcome, stranger = await asyncio.gather(
            fleet.send(own), fleet.send(twin, straight_to_the_gateway=True)
        )
        strangers.append(stranger)
        if len(fleet.arrivals[own.number]) == before:
            hits.append(outcome)

    records = await fleet.stop_and_read_records()
    assert len(hits) >= 18
    assert Counter(outcome.status for outcome in hits + strangers).keys() == {200}
    assert [record for record in records.values() if record.verdict == "corrupted"] == []
    assert {records[outcome.exchange].verdict for outcome in hits} == {"unverified"}


async def test_prometheus_is_quiet_until_each_faults_first_occurrence(fleet):
    async def eventually(expression):
        async with asyncio.timeout(120):
            while not (samples := await fleet.query(expression)):
                await asyncio.sleep(0.5)
        return samples

    async def firing():
        """Wait for a new scrape of each replica, and then for the rules to be evaluated."""
        for series in ("up", "route_event:hopdiff_alerts:increase15m"):
            await eventually(f"min(timestamp({series})) > {time.time() + 1}")
        await asyncio.sleep(1)
        samples = await fleet.query("ALERTS{alertstate='firing'}")
        return {(s["metric"]["alertname"], s["metric"].get("event")) for s in samples}

    config, rng = await fleet.start_prometheus(), random.Random(4)
    subprocess.run([PROMETHEUS / "promtool", "check", "config", config], check=True)
    await eventually(f"sum(up) == {len(REPLICAS)}")
    await send_all(fleet, [new_ticket(rng) for _ in range(60)], [], at_a_time=4)
    assert await firing() == set()

    def faulty(question="Is it urgent?", **reply):
        number = next(numbers)
        return Ticket(number, Prompt([f"This is ticket {number}. {question}"]), reply=reply)

    long = " ".join(f"Berth {n} closes at dusk." for n in range(1500))
    faults = {
        ("PayloadCorrupted", None): new_ticket(rng, "continue"),
        ("PromptChanged", "context.lost"): faulty(long, input_tokens=512),
        ("PromptChanged", "tokens.unexplained"): faulty(input_tokens=9000),
        ("ModelChanged", "model.changed"): faulty(model="llama-3.2-1b"),
        ("RepliesBroken", "reply.empty"): faulty(text=""),
    }
    await send_all(fleet, faults.values(), [], at_a_time=1)
    assert await firing() == faults.keys()

    fleet.replicas[REPLICAS[0]].process.kill()
    await eventually("ALERTS{alertname='ReplicaDown'}")


def test_the_alert_rules_pass_their_own_tests():
    for arguments in (["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]):
        subprocess.run([PROMETHEUS / "promtool", *arguments], cwd=EXAMPLE, check=True)


def test_the_compose_file_has_the_services_and_files_that_the_others_name():
    command = [peers.PEERS / "compose/bin/docker-compose", "config", "--format", "json"]
    printed = subprocess.check_output(command, cwd=EXAMPLE, env=os.environ | ENVIRONMENT)
    services = json.loads(printed)["services"]
    assert services.keys() == {"balancer", "ledger", "prometheus", *REPLICAS, *GATEWAYS}
    volumes = [volume for service in services.values() for volume in service["volumes"]]
    names = ["hopdiff.toml", "litellm.yaml", "nginx.conf", "prometheus.yml", "alerts.yml"]
    mounted = {volume["source"] for volume in volumes if volume["type"] == "bind"}
    assert mounted == {str(EXAMPLE / name) for name in names}
    needed = re.findall(r"os\.environ/(\w+)", (EXAMPLE / "litellm.yaml").read_text())
    assert services[GATEWAYS[0]]["environment"].keys() == set(needed)
