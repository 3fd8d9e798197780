from support.bodies import ask
from support.commands import hopdiff_here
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
    assert found["sent_on"] == [{"rule": "clients", "count": 2, "exchanges": 2}]
    assert found["quotes"] == {"echoed": 1, "damaged": 1, "invented": 2}

    out = hopdiff_here("summary").out
    assert all(text in out for text in ("word removed in code", '2 matches of "clients"'))
    one = hopdiff_here("summary", "--conversation", running.exchanges[2].conversation, "--json")
    assert (one.json["verdicts"], one.json["changes"]) == ({"identical": 1}, [])
    assert hopdiff_here("summary", "--since", "2999-01-01", "--json").json["exchanges"] == 0
