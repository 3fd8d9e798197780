"""`blame` keeps its answer, whatever is asked or tried afterwards."""

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import APIS, FENCED, ask
from support.commands import hopdiff, hopdiff_here
from support.ledgers import records
from support.proxies import DROP_CONTINUE, NAMES

DAMAGED, MADE_UP = "if (x.skip) ;", "launch(rockets, now);"
CLAIM = f"Your loop calls `{MADE_UP}` and nothing guards it."
SUMMARY = f"The user asked for a review of a loop.\nIt calls `{MADE_UP}` with no guard."


def blame(quote, *options):
    """Exchanges are given by their place in the ledger."""
    found, ids = hopdiff_here("blame", "--quote", quote, "--json", *options).json, {None: None}
    ids |= {record.id: place for place, record in enumerate(records())}
    found["all"] = [(one["cause"], ids[one["exchange"]]) for one in (found, *found["others"])]
    return found


@pytest.fixture
def talk(proxy, upstream):
    async def send(*turns, settings="", route="", api="openai-chat"):
        """Each turn is a request and the reply's text, and may have headers."""
        running = await proxy(settings, route)
        for request, says, *headers in turns:
            upstream.reply = ScriptedReply(says)
            await running.post(request, api, headers=dict(*headers))
        await running.stop()
        return running.exchanges

    return send


async def test_a_question_in_a_new_conversation_has_a_cause_of_its_own(talk):
    question = f"Is `{MADE_UP}` anywhere in this repo?"
    _, second, asked = await talk(
        (ask(FENCED), CLAIM), (ask(FENCED, CLAIM, "Sure?"), "Yes."), (ask(question), "No.")
    )
    assert blame(MADE_UP)["all"] == [("upstream", 0), ("grounded", 2)]
    assert blame(MADE_UP)["newest_exchange"] == asked.id
    assert blame(MADE_UP, "--conversation", asked.conversation[:8])["all"] == [("grounded", 2)]
    assert blame(MADE_UP, "--exchange", second.id[:8])["all"] == [("upstream", 0)]
    assert blame(MADE_UP, "--since", "2999-01-01")["all"] == [("not-found", None)]
    assert "In other conversations" in hopdiff_here("blame", "--quote", MADE_UP).out


async def test_the_first_of_several_turns_is_named(talk):
    history = [FENCED, "Fine.", "Sure?", "Yes.", "Really?"]
    await talk(*((ask(*history[:n]), "Fine.") for n in (1, 3, 5)), route=DROP_CONTINUE)
    assert blame(DAMAGED)["all"] == [("request-path", 0)]


async def test_the_diagnosing_pages_experiment_changes_nothing(
    bracketed, gateway, upstream, tmp_path
):
    running, upstream.reply = await bracketed(), ScriptedReply(f"See `{DAMAGED}` there.")
    gateway.on_request = lambda body: body.replace(b"continue", b"")
    await running.post(ask(FENCED))
    while not (await hopdiff("log")).out:
        continue
    words = "--exchange", running.exchanges[0].id, "--quote", DAMAGED
    assert (await hopdiff("ab", "init", *words, cwd=tmp_path)).code == 0
    spec = tmp_path / "experiment.toml"
    spec.write_text(spec.read_text().replace("http://127.0.0.1:9000", upstream.url))
    assert (await hopdiff("ab", "run", spec, "--out", tmp_path / "run")).code == 0
    await running.stop()
    assert blame(DAMAGED)["all"] == [("request-path", 0)]
    assert len(records()) > 10
    assert sum(event["level"] == "warning" for event in running.events()) <= 1


async def test_an_experiments_call_is_explained_only_by_name(talk):
    (call,) = await talk((ask(MADE_UP), "Fine.", {"X-Hopdiff-Experiment": "1"}))
    assert blame(MADE_UP)["cause"] == "not-found"
    assert f"--exchange {call.id[:8]}" in blame(MADE_UP)["note"]
    assert blame(MADE_UP, "--exchange", call.id)["cause"] == "grounded"


@pytest.mark.parametrize("headers", [{}, {"X-Claude-Code-Session-Id": "abc"}])
async def test_a_summary_is_followed_back(talk, headers):
    *_, compacted = await talk(
        (ask(FENCED), CLAIM, headers),
        (ask(FENCED, CLAIM, "Sum it up."), f"<summary>\n{SUMMARY}\n</summary>", headers),
        (ask(f"This goes on from an earlier talk. Summary:\n{SUMMARY}"), "Fine.", headers),
    )
    assert blame(MADE_UP)["all"] == [("upstream", 0)]
    assert blame(MADE_UP, "--exchange", compacted.id)["all"] == [("upstream", 0)]


async def test_a_conversation_that_is_resumed_under_a_new_id_is_followed_back(talk):
    resumed = ask(FENCED, CLAIM, "Sure?"), "Yes.", {"X-Hopdiff-Conversation": "new"}
    await talk((ask(FENCED), CLAIM), resumed)
    assert blame(MADE_UP, "--conversation", "new")["all"] == [("upstream", 0)]


@pytest.mark.parametrize("quote", ['"[NAME]",', "[NAME] is added."])
async def test_a_placeholder_in_a_reply_is_the_rules(talk, quote):
    says = 'So [NAME] is added.\n```py\n    "[NAME]",\n    "Acme",\n```'
    await talk((ask("Please add Zephyrine to the table."), says), settings=NAMES)
    assert (blame(quote)["cause"], blame(quote)["rule"]) == ("rule", "clients")
    assert blame('"Acme",')["cause"] == "upstream"


async def test_so_is_one_from_a_turn_that_the_upstream_keeps(talk):
    api = "openai-responses"
    second = ask("Go on.", api=api, previous_response_id="resp_1"), 'Use `"[NAME]",` here.'
    await talk((ask("Please add Zephyrine.", api=api), "Fine."), second, settings=NAMES, api=api)
    assert blame('"[NAME]",')["all"] == [("rule", 1)]


async def test_it_says_when_the_model_read_turns_that_the_ledger_lacks(talk):
    api = "openai-responses"
    await talk((ask("Go on.", api=api, previous_response_id="gone"), CLAIM), api=api)
    assert "may have read the text there" in blame(MADE_UP)["note"]


@pytest.mark.parametrize("marks", ["`{}`", "``{}``", "```js\n{}\n```\n"])
async def test_a_quote_may_come_with_its_backticks(talk, marks):
    await talk((ask(FENCED), "Fine."), route=DROP_CONTINUE)
    assert blame(marks.format(DAMAGED))["cause"] == "request-path"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("if (x.skip) contineu;", "if (x.skip) continue;"), ("lanch(rockets, now);", MADE_UP)],
)
async def test_a_misspelt_quote_gets_the_near_line(talk, typed, meant):
    await talk((ask(FENCED), CLAIM))
    assert (blame(typed)["cause"], blame(typed)["nearest"]) == ("not-found", [meant])


async def test_with_no_bodies_it_does_not_say_that_the_text_is_nowhere(talk):
    await talk((ask(FENCED), CLAIM), settings="[ledger]\nbodies = false")
    assert "no bodies were stored" in blame(MADE_UP)["explanation"]
    await talk((ask("Hello."), "Fine."))
    assert "1 of the 2 exchanges could not be searched" in blame(MADE_UP)["explanation"]


async def test_with_no_quote_it_lists_what_the_watch_found(talk):
    await talk((ask(FENCED), f"See `{DAMAGED}` there."), route=DROP_CONTINUE)
    lines = [" ".join(line.split()) for line in hopdiff_here("blame").out.splitlines()]
    assert "quote.damaged" in lines[0]
    assert lines[1:] == ["sent if (x.skip) continue;", f"quoted {DAMAGED}"]


@pytest.mark.parametrize("api", APIS)
async def test_a_change_to_the_models_own_earlier_reply_is_the_paths(talk, api):
    first = ask("Write a loop.", api=api), FENCED
    second = ask("Write a loop.", FENCED, "Check it.", api=api), f"My `{DAMAGED}` is wrong."
    await talk(first, second, route=DROP_CONTINUE, api=api)
    assert blame(DAMAGED)["all"] == [("request-path", 1)]
    assert blame("if (x.skip) continue;")["all"] == [("upstream", 0)]


async def test_a_line_that_the_gateway_cut_short_in_the_reply_is_the_gateways(
    bracketed, gateway, upstream
):
    running = await bracketed()
    upstream.reply = ScriptedReply("```js\nawait save(order);\nawait load(user);\n```")
    gateway.on_reply = lambda body: body.replace(b"await ", b"")
    await running.post(ask("Save it before `await load(user);` runs."))
    await running.stop()
    causes = [blame(quote)["cause"] for quote in ("save(order);", "load(user);", "load(user)")]
    assert causes == ["response-path", "response-path", "grounded"]


async def test_a_value_that_the_model_copied_from_code_is_traced_to_its_own_turn(talk, tmp_path):
    rules, line = f"{NAMES}\nrestore = true", "if (x.skip) continue; // Zephyrine"
    (config := tmp_path / "rules.toml").write_text(rules)
    (file := tmp_path / "a.js").write_text(line)
    asked, quote = f"Ask Zephyrine.\n```js\n{line}\n```", line.replace("continue", "")
    says = f"See `{quote}`."
    await talk((ask(asked), says), (ask(asked, says, "Sure?"), "Yes."), settings=rules)
    found = blame(quote, "--config", config, "--file", file)
    assert (found["all"], found["note"]) == ([("upstream", 0)], None)


async def test_a_line_that_a_rule_edited_was_still_sent(talk, tmp_path):
    (file := tmp_path / "a.md").write_text(line := "Tell Zephyrine that the invoice is paid.")
    quote = "that the invoice is not paid."
    await talk((ask(line), f"It says `{quote}`"), settings=NAMES)
    assert "never sent" not in (blame(quote, "--file", file)["note"] or "")


async def test_a_suspected_route_is_mentioned(talk):
    lines = [f"if ({name}.isEmpty) continue;" for name in ("order", "photo", "ticket")]
    quotes = [line.replace("continue", "") for line in lines]
    turns = [
        (ask(f"```js\n{a}\n```"), f"You have `{b}`.") for a, b in zip(lines, quotes, strict=True)
    ]
    await talk(*turns)
    assert "suspected of losing or changing `continue`" in blame(quotes[0])["note"]
