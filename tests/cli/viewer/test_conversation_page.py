import html
import re
import shutil

import pytest
from msgspec.structs import replace

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.cli.viewer.server import Renderer
from hopdiff.proxy.config.settings import LedgerSettings
from support.agent_runs import AgentRun, call, result
from support.bodies import ROOT
from support.commands import hopdiff_here
from support.counted import ANSWER, prose
from support.flows import Rig
from support.ledgers import records, sql, write

DONE = {"type": "text", "text": ANSWER}


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "ledger.db")


def page(store, **query):
    status, markup = Renderer(store, (), "/").render("conversation", {"id": "run"} | query)
    assert status == 200
    return html.unescape(markup)


def words(markup):
    return " ".join(re.sub("<[^>]*>", "", markup).split())


def charted(markup):
    """What the chart says of each turn that it draws, by number."""
    return {int(n): said for n, said in re.findall(r"<title>Turn (\d+): ([^<]*)", markup)}


def printed(store):
    return hopdiff_here("show", "--conversation", "run", "--ledger", store).out


def with_a_subagent(errands):
    main, helper, namer = AgentRun(), AgentRun(), AgentRun()
    helper.system, namer.system = "You explore.", "You name conversations."
    helper.rig = namer.rig = main.rig
    turns = [namer.turn("Name this.", DONE, tokens=40)]
    turns.append(main.turn(prose(2_000), call("delegate"), tokens=2_200))
    for n in range(errands):
        turns.append(helper.turn(f"Look at {n}.", call("read_file", n + 1), tokens=50 + 20 * n))
    turns.append(main.turn([result("the report")], DONE, tokens=2_250))
    return turns


@pytest.mark.parametrize("bodies", [True, False])
def test_a_subagent_and_a_side_call_are_kept_out_of_the_chart(store, bodies):
    turns = with_a_subagent(30)
    shown = page(write(turns, store, ledger=LedgerSettings(bodies=bodies)))
    assert list(charted(shown)) == [2, 33]
    assert "Not drawn: 31 turns" in shown
    assert list(charted(page(store, at=turns[9].id))) == list(range(3, 33))


def test_a_turn_shows_only_what_it_added_however_long_its_subagent_worked(store):
    shown = words(page(write(with_a_subagent(60), store), at="newest"))
    assert ("This continues turn 2." in shown, "gate closes" in shown) == (True, False)


def test_a_restart_does_not_split_the_chart(store):
    run = AgentRun()
    for n in range(4):
        run.rig = AgentRun().rig if n == 2 else run.rig
        run.turn(prose(100, f"pier{n}"), DONE, tokens=150 * (n + 1))
    assert list(charted(page(write(run.exchanges, store)))) == [1, 2, 3, 4]


def test_the_range_is_the_one_that_the_checks_judged_by(store):
    run = AgentRun()
    for n, tokens in enumerate([2_100, 2_100, 20_000]):
        run.turn(prose(2_000, f"pier{n}"), DONE, tokens=tokens)
    (lost,), (unexplained,) = (exchange.alerts for exchange in run.exchanges[1:])
    said = charted(page(write(run.exchanges, store)))
    assert said[2].startswith(f"2,100 tokens in; expected {lost.fields['at_least']:,} to ")
    assert said[3].endswith(f" to {unexplained.fields['at_most']:,}\ntokens.unexplained")
    assert said[2].partition("\n")[0] in printed(store)


@pytest.mark.parametrize("filler", [None, 0, 1])
def test_a_turn_with_no_count_is_no_zero(store, filler):
    run = AgentRun()
    for n, tokens in enumerate([150, filler, 450]):
        run.turn(prose(100, f"pier{n}"), DONE, tokens=tokens)
    shown = page(write(run.exchanges, store))
    assert charted(shown)[2] == "no count of tokens"
    assert shown.count('<rect class="uncounted"') == 1


def test_a_window_that_names_no_messages_marks_none_and_says_so(store):
    run = AgentRun()
    for n, tokens in enumerate([1_100, 2_048, 2_048, 2_048]):
        run.turn(prose(1_000, f"pier{n}"), DONE, tokens=tokens)
    shown = page(write(run.exchanges, store))
    assert ("did not fit is not known" in shown, "probably not seen" in shown) == (True, False)


def test_an_alert_that_was_logged_for_another_conversation_shows_here_too(store):
    other, run = AgentRun(), AgentRun()
    run.rig = other.rig
    other.turn("Hello.", DONE, tokens=9_000)
    for n in range(2):
        run.turn(f"Question {n}?", DONE, tokens=9_000)
    assert all(alert.is_repeat for exchange in run.exchanges for alert in exchange.alerts)
    shown = page(write(run.exchanges, store))
    assert re.findall(r'<a class="cell (\w+)', shown) == ["alerted", "repeated"]
    assert "explains at most" in shown.partition("tokens.unexplained again")[0]


def test_an_older_ledger_is_drawn_with_no_range(store):
    run = AgentRun()
    for n in range(2):
        run.turn(prose(100, f"pier{n}"), DONE, tokens=150 * (n + 1))
    sql(
        "UPDATE exchanges SET notes = '{}', prompt_tokens = NULL", store=write(run.exchanges, store)
    )
    shown = page(store)
    assert charted(shown) == {1: "150 tokens in", 2: "300 tokens in"}
    assert "The size to expect is not known. Side calls and subagents may be" in words(shown)


def test_each_conversation_of_format_1_opens(store):
    shutil.copy(ROOT / "tests/cases/ledger-v1.db", store)
    for record in records(store):
        assert f'id="{record.id}"' in page(store, id=record.conversation)


def test_turns_come_as_they_began_and_not_as_they_ended(store):
    slow, quick = AgentRun().turn("A slow one.", DONE), AgentRun().turn("A quick one.", DONE)
    write([quick, replace(slow, started=quick.started - 1)], store)
    for shown in (page(store), printed(store)):
        assert re.findall(r"A (\w+) one", shown) == ["slow", "quick"]


def test_results_name_their_calls_in_whatever_order_they_come(store):
    run = AgentRun()
    run.turn("Read both.", call("read_file", 1, path="a.js"), call("read_file", 2, path="b.js"))
    run.turn([result("bees", 2), result("ants", 1)], call("read_file", 3, path="c.js"))
    run.turn([result("cats", 3)], DONE)
    for shown in (words(page(write(run.exchanges, store))), words(printed(store))):
        assert re.findall(r"call (\d) of 2 path: (\S+)", shown) == [("1", "a.js"), ("2", "b.js")]
        assert "for call 2 of 2 (path: b.js) bees" in shown
        assert "for call 1 of 2 (path: a.js) ants" in shown
        assert "read_file cats" in shown


@pytest.mark.parametrize("content", [[DONE], []])
@pytest.mark.parametrize(
    ("reason", "told"), [("max_tokens", "hit its limit"), ("refusal", "filtered or refused")]
)
def test_a_reply_that_stopped_early_says_so(store, content, reason, told):
    run = AgentRun()
    run.turn("Go on.", DONE)
    run.turn("And on.", *content, stop_reason=reason)
    for shown in (page(write(run.exchanges, store)), printed(store)):
        assert (shown.count("stopped early"), told in shown) == (1, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("old_string", "new_string"),
        ("oldText", "newText"),
        ("old_str", "new_str"),
        ("search", "replace"),
        ("before", "after"),
        ("original_snippet", "modified_snippet"),
        ("TargetContent", "ReplacementContent"),
        ("text_to_replace", "replacement"),
        ("code_old", "code_new"),
    ],
)
def test_an_edit_gives_its_file_and_then_the_old_text_and_the_new(store, old, new):
    run, change = AgentRun(), {new: "SAID-new", old: "SAID-old"}
    run.turn("Edit.", call("edit", path="SAID-file", **change), call("edit", 1, edits=[change]))
    shown = page(write(run.exchanges, store)).partition("<pre>path")[2]
    assert re.findall(r"SAID-(\w+)", shown)[:5] == ["file", "old", "new", "old", "new"]


@pytest.mark.parametrize(
    ("text", "told"),
    [("reads a FILE", "at /tools/0/description"), ("nowhere", "No stored body")],
)
def test_a_text_that_no_message_has_is_still_accounted_for(store, text, told):
    run = AgentRun()
    run.turn("Hello.", DONE)
    shown = page(write(run.exchanges, store), text=text)
    assert told in words(shown.partition('id="hit"')[2])[:100]


def test_a_message_is_marked_though_it_was_lost_pages_later(store):
    rig, messages, turns = Rig(), [], []
    for n in range(30):
        messages.append({"role": "user", "content": prose(100, f"pier{chr(65 + n)}")})
        reply = ScriptedReply(ANSWER, model="m", input_tokens=130 * (n + 1) if n < 29 else 2_048)
        body, named = {"model": "m", "messages": messages}, {"X-Hopdiff-Conversation": "run"}
        turns.append(rig.checked(rig.exchange(body, reply.body("ollama"), "/api/chat", named)))
        messages.append({"role": "assistant", "content": ANSWER})
    write(turns, store)
    assert "user probably not seen in turn 30 The pierA gate" in words(page(store))
    assert "probably not seen" not in page(store, at="newest")
