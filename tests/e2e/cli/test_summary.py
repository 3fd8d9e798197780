import json

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.proxy.exchange import Ending
from support.bodies import ask
from support.commands import hopdiff_here
from support.counted import prose
from support.flows import Rig
from support.ledgers import write
from support.proxies import DROP_CONTINUE, NAMES
from support.quoting import edit, fenced, loop


async def test_it_adds_up_changes_matches_and_misquotes(proxy, upstream):
    running = await proxy(NAMES, DROP_CONTINUE)
    for noun, anchor in (("order", "if (order.skip) ;"), ("user", "launch(rockets);")):
        upstream.reply = edit(anchor)
        await running.post(ask(fenced(f"{loop(noun)}\ncall(Zephyrine);")))
    await running.post(ask("Hello."))
    await running.post(ask(fenced(loop("task"))), headers={"X-Hopdiff-Experiment": "1"})
    await running.stop()

    found = hopdiff_here("summary", "--json").json
    (change,) = found["changes"]
    assert change == change | {
        "route": "/",
        "hop": "hopdiff",
        "kind": "word removed in code",
        "count": 2,
        "before": "  if (user.skip) continue;",
        "after": "  if (user.skip) ;",
    }
    assert (found["verdicts"], found["experiments"]) == ({"identical": 1, "corrupted": 2}, 1)
    assert found["sent_on"] == [{"rule": "clients", "count": 1, "exchanges": 2}]
    assert found["quotes"] == {"echoed": 1, "damaged": 1, "invented": 2}

    out = hopdiff_here("summary").out
    assert all(text in out for text in ("word removed in code", '1 value of "clients"'))
    one = hopdiff_here("summary", "--conversation", running.exchanges[2].conversation, "--json")
    assert (one.json["verdicts"], one.json["changes"]) == ({"identical": 1}, [])
    assert hopdiff_here("summary", "--since", "2999-01-01", "--json").json["exchanges"] == 0


def answer(model, provider, tokens, cached=None):
    reply = json.loads(ScriptedReply("Yes.", model=model, input_tokens=tokens).body("openai-chat"))
    reply["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
    return reply | {"provider": provider}


def test_it_gives_a_routes_health(any_store):
    rig, trial = Rig(), {"X-Hopdiff-Experiment": "1"}
    exchanges = [
        rig.exchange(ask(prose(500)), answer("m", "North", 600, 500)),
        rig.exchange(ask(prose(9_000)), answer("m", "South\x1b", 400)),
        rig.exchange(ask("Hi"), {"error": {"message": "slow down"}}, status=429),
        rig.exchange(ask("Hi"), [b'data: {"choices": []}\n\n'], how=Ending.UPSTREAM_BROKE),
        rig.exchange(ask("Hi"), answer("other", "East", 9, 9), headers=trial),
    ]
    write(list(map(rig.checked, exchanges)), any_store)

    (health,) = hopdiff_here("summary", "--json", "--ledger", any_store).json["routes"]
    assert health == health | {
        "route": "/",
        "exchanges": 4,
        "models": {"m": 2},
        "providers": {"North": 1, "South\x1b": 1},
        "cached_share": 0.5,
        "failures": 1,
        "failures_by_status": {"429": 1},
        "cut_streams": 1,
    }
    assert health["alerts"]["context.lost"] == 1
    out = hopdiff_here("summary", "--ledger", any_store).out
    assert all(text in out for text in ("South\\x1b (1)", "50% of 1,000", "context.lost /: 1"))


def test_a_refusal_is_no_failure_and_an_unreported_cache_is_not_an_empty_one(tmp_path):
    rig = Rig(f'{NAMES}in_code = "block"')
    exchanges = [
        rig.refused(ask(fenced("f(Zephyrine);"))),
        rig.exchange(ask("Hi"), answer("m", "", 9)),
    ]
    store = write(exchanges, tmp_path / "a.db")
    (health,) = hopdiff_here("summary", "--json", "--ledger", store).json["routes"]
    assert (health["refused"], health["failures"], health["cached_share"]) == (1, 0, None)
