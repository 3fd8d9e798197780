"""Replicas on one real PostgreSQL log an alert once, and add up the quote watch's evidence."""

import asyncio
from operator import methodcaller

import psycopg
import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.alerts import Alert, Alerts
from hopdiff.proxy.config.settings import Config
from hopdiff.proxy.ledger import replicas as sharing
from hopdiff.proxy.ledger.replicas import Replicas
from hopdiff.proxy.vocabulary import Subject
from support.bodies import FENCED, PATHS, ask
from support.commands import hopdiff_here, service
from support.ledgers import records, write
from support.proxies import NAMES, free_port, until
from support.quoting import NOUNS, edit, fenced, loop


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A busy machine must not count as a slow database."""
    monkeypatch.setattr(sharing, "_PATIENCE_SECONDS", 60)


class Fleet:
    """Two `hopdiff serve` processes."""

    def __init__(self, replicas, http):
        self.replicas, self._http = replicas, http

    async def post(self, number, body, path=PATHS["openai-chat"]):
        replica = self.replicas[number % 2]
        async with self._http.post(replica.url + path, json=body) as reply:
            await reply.read()
        own = reply.headers["X-Hopdiff-Exchange"]
        await until(lambda: any(e["exchange"] == own for e in replica.events("exchange")))

    def logged(self, event):
        return [found for replica in self.replicas for found in replica.events(event)]

    async def stop(self):
        for replica in self.replicas:
            replica.process.terminate()
            await replica.process.wait()


@pytest.fixture
def fleet(stack, upstream, http, tmp_path):
    async def start(store, settings=""):
        (tmp_path / "a.toml").write_text(f'[ledger]\nstore = "{store}"\n{settings}')
        serve = "serve", "--config", tmp_path / "a.toml", "--upstream", upstream.url
        started = [
            await stack.enter_async_context(service(*serve, "--listen", ":0")) for _ in range(2)
        ]
        return Fleet(started, http)

    return start


def listed(store, event):
    return hopdiff_here("alerts", "--event", event, "--json", "--ledger", store).json_lines


def shared_rows(store):
    with psycopg.connect(store) as connection:
        query = "SELECT digest FROM alert_claims UNION ALL SELECT lessons FROM shared_lessons"
        return [row for (row,) in connection.execute(query)]


def quoting(received):
    """The model edits the line with `continue`, and loses that word unless it is told not to."""
    asked = received.json["messages"][-1]["content"]
    line = next(line for line in asked.splitlines() if "continue" in line)
    return edit(line if asked.startswith("Truly") else line.replace("continue", ""))


async def test_what_two_meet_at_once_is_logged_once_and_stored_twice(fleet, upstream, pooled_store):
    both = await fleet(pooled_store, NAMES + 'in_code = "alert"')
    upstream.reply = ScriptedReply("")
    for n in range(10):
        body = ask(f"See `Zephyrine` {n}.") | {"model": f"m{n}"}
        await asyncio.gather(both.post(0, body), both.post(1, body))
        await asyncio.gather(*(both.post(one, {"a": 1}, f"/odd/{n}") for one in range(2)))
    await both.stop()
    for event in ("reply.empty", "rule.in_code", "rule.not_applied"):
        stored = listed(pooled_store, event)
        news = sorted(alert["exchange"] for alert in stored if "repeat" not in alert)
        assert news == sorted(alert["exchange"] for alert in both.logged(event))
        assert (len(news), len(stored)) == (10, 20), event
    assert "Zephyrine" not in repr(shared_rows(pooled_store))
    assert all(len(bytes.fromhex(row)) == 32 for row in shared_rows(pooled_store) if row[0] != "[")


async def test_the_last_two_pieces_of_evidence_come_at_once(fleet, upstream, store):
    both, upstream.reply = await fleet(store), quoting
    models = [f"m{n}" for n in range(8)]
    for model in models:
        first, *last = (ask(fenced(loop(noun))) | {"model": model} for noun in NOUNS[:3])
        await both.post(0, first)
        await asyncio.gather(*map(both.post, range(2), last))
    await both.stop()
    suspects = both.logged("path.suspect")
    assert sorted((e["model"], e["lost"]) for e in suspects) == [(m, "continue") for m in models]
    news = [alert for alert in listed(store, "path.suspect") if "repeat" not in alert]
    assert {alert["exchange"] for alert in news} == {alert["exchange"] for alert in suspects}


@pytest.fixture
def pair(proxy, store):
    async def start(settings="", route=""):
        return [await proxy(f'[ledger]\nstore = "{store}"\n{settings}', route) for _ in range(2)]

    return start


def counts(replicas, event):
    return [len(replica.events(event)) for replica in replicas]


async def test_true_quotes_at_one_replica_clear_the_slips_at_another(pair, upstream):
    (one, other), upstream.reply = await pair(), quoting
    for noun in NOUNS[:4]:
        await one.post(ask(fenced(loop(noun))))
        for n in range(2):
            await other.post(ask(fenced(loop(f"{noun}{n}"), "Truly:")))
    assert counts([one, other], "path.suspect") == [0, 0]
    for noun in NOUNS[4:7]:
        await one.post(ask(fenced(loop(noun))))
    assert counts([one, other], "path.suspect") == [1, 0]


async def test_with_no_bodies_no_line_is_shared(pair, upstream, store):
    both, upstream.reply = await pair("bodies = false"), quoting
    for noun in NOUNS[:3]:
        await both[0].post(ask(fenced(loop(noun))))
    assert counts(both, "path.suspect") == [1, 0]
    assert shared_rows(store) and "continue" not in repr(shared_rows(store))


async def test_a_claim_outlasts_its_replica_but_not_the_fleet(pair, proxy, upstream, store):
    upstream.reply, (first, second) = ScriptedReply(""), await pair()
    await first.post(ask("Hi."))
    await first.stop()
    third = await proxy(f'[ledger]\nstore = "{store}"')
    for replica in (second, third):
        await replica.post(ask("Hi."))
    for replica in (second, third):
        await replica.stop()
    with psycopg.connect(store) as connection:
        killed = "'killed', now() - interval '1 h', now() - interval '6 s'"
        connection.execute(f"INSERT INTO live_replicas VALUES ({killed})")
    later = await pair()
    for replica in later:
        await replica.post(ask("Hi."))
    assert counts([first, second, third, *later], "reply.empty") == [1, 0, 0, 1, 0]


async def test_a_gateways_habit_and_its_damage_to_a_conversation(bracketed, gateway, store):
    both, turns = [await bracketed(f'[ledger]\nstore = "{store}"') for _ in range(2)], [FENCED]
    for old, new in [(b'"m"', b'"n"'), (b"continue", b"")]:
        gateway.on_request = methodcaller("replace", old, new)
        for replica in both:
            gateway.target = replica.server.far_urls["/"]
            await replica.post(ask(*turns), headers={"X-Hopdiff-Conversation": "c"})
            turns += ["Fine.", "Sure?"]
    assert [counts(both, f"integrity.{v}") for v in ("altered", "corrupted")] == [[1, 0]] * 2
    await until(lambda: len(records(store)) == 4)
    assert [sum(record.tally.repeats.values()) for record in records(store)] == [0, 1, 0, 1]


@pytest.fixture
def alone(store, stack):
    """Alerts with claims, and no server."""
    write([], store)

    def start(url=store):
        events, replicas = [], Replicas(url, b"k" * 32, print)
        stack.callback(replicas.close)
        alerts = Alerts(Config(), [], events.append)
        alerts.claim = replicas.claim
        return lambda key: alerts.send(Subject("e", "c"), Alert("a", "", once_for=key))[0], events

    return start


async def test_a_database_that_hangs_or_is_away_costs_no_alert(alone, store, monkeypatch):
    (send, events), (send_away, away) = alone(), alone(f"postgresql://127.0.0.1:{free_port()}/x")
    monkeypatch.setattr(sharing, "_PATIENCE_SECONDS", 0.05)
    with psycopg.connect(store) as connection:
        connection.execute("LOCK TABLE alert_claims")
        sent = [send(1), send(2), send_away(1)]
        assert [alert.settled(may_wait=True).is_repeat for alert in sent] == [False] * 3
    assert (len(events), len(away)) == (2, 1)


async def test_old_claims_end_and_are_removed(alone, store):
    (send, _), (send_too, _) = alone(), alone()
    assert not any(send(key).settled(may_wait=True).is_repeat for key in (1, 2))
    with psycopg.connect(store) as connection:
        connection.execute("UPDATE alert_claims SET time = time - interval '1 day'")
        connection.execute("UPDATE live_replicas SET started = started - interval '2 days'")
    assert not send_too(1).settled(may_wait=True).is_repeat
    alone()
    assert len(shared_rows(store)) == 1


async def test_a_user_who_may_only_read_the_records(pair, upstream, store):
    upstream.reply, (replica, _) = ScriptedReply(""), await pair()
    await replica.post(ask("Hi."))
    await replica.stop()
    with psycopg.connect(store) as connection:
        connection.execute("CREATE ROLE onlooker LOGIN")
        connection.execute("GRANT SELECT ON ledger, chains, exchanges, packs, blobs TO onlooker")
    assert len(listed(store.replace("hopdiff:", "onlooker:"), "reply.empty")) == 1
