import html
import re

import pytest

from hopdiff.cli.viewer.server import Renderer
from hopdiff.proxy.config.settings import LedgerSettings
from support.agent_runs import AgentRun, call, result
from support.bodies import ask
from support.commands import hopdiff_here
from support.flows import Rig
from support.ledgers import sql, write
from support.proxies import NAMES

KEY = "sk-ant-api03-" + "Zx9Qw7Er5Ty3Ui1Op0As8Df6Gh4Jk2Lm" * 3
DONE = {"type": "text", "text": "Done."}


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "ledger.db")


def page(store, name="", **query):
    return html.unescape(Renderer(store, (), "/").render(name, query)[1])


def words(markup):
    return " ".join(re.sub("<[^>]*>", " ", markup).split())


def edits(markup):
    return re.findall(r'(\S*) ?<mark class="edit" title[^>]*>([^<]*)</mark>', markup)


@pytest.mark.parametrize("earlier_turns", [0, 30])
def test_an_edit_is_marked_in_its_place_after_a_concealed_key(store, earlier_turns):
    run = AgentRun(NAMES)
    run.turn(f"Ask Zephyrine about {KEY} and then tell Zephyrine so. " + "More. " * 40, DONE)
    for number in range(earlier_turns):
        run.turn(f"Question {number}?", DONE)
    shown = page(write(run.exchanges, store), "exchange", id=run.exchanges[-1].id)
    assert KEY not in shown
    assert [(before[-3:], text) for before, text in edits(shown)] == [
        ("Ask", "[NAME]"),
        ("ell", "[NAME]"),
    ]
    blamed = hopdiff_here("blame", "--quote", "tell [NAME] so", "--ledger", store, "--json")
    assert blamed.json["cause"] == "rule"


def test_an_older_record_marks_no_edit_whose_place_is_in_doubt(store):
    run = AgentRun(NAMES)
    exchange = run.turn(f"Ask Zephyrine about {KEY} and then tell Zephyrine so.", DONE)
    sql("UPDATE exchanges SET conversation = NULL", store=write(run.exchanges, store))
    assert len(edits(page(store, "exchange", id=exchange.id))) == 1


def test_an_empty_replacement_marks_no_character(store):
    run = AgentRun(NAMES.replace("[NAME]", ""))
    run.turn("Ask Zephyrine, or else Zephyrine", DONE)
    marked = edits(page(write(run.exchanges, store), "conversation", id="run"))
    assert [text for _, text in marked] == ["", ""]


def test_images_and_encrypted_thinking_leave_a_mark(store):
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
    }
    run = AgentRun()
    run.turn([image], {"type": "redacted_thinking", "data": "c2VjcmV0"}, call("shoot"))
    run.turn([result([image])], {"type": "new_kind", "weight": 3})
    shown = words(page(write(run.exchanges, store), "conversation", id="run"))
    for mark in ("user media image/png 3 bytes", "is encrypted", "shoot [media image/png] 3 bytes"):
        assert mark in shown
    assert '"weight":3' in shown.replace(" ", "")


@pytest.mark.parametrize(
    "reply", [{"type": "error", "error": {"message": "Out of credit"}}, b"Out of credit\n\xff"]
)
def test_an_upstreams_error_is_shown_and_its_retry_changes_no_history(store, reply):
    run = AgentRun()
    run.messages.append({"role": "user", "content": "Hello."})
    for _ in range(2):
        run.send(reply, status=429)
    shown = words(page(write(run.exchanges, store), "conversation", id="run"))
    assert (shown.count("Out of credit"), shown.count("Hello.")) == (2, 1)
    assert "history changed" not in shown


def test_what_changed_in_the_history_is_told(store):
    run = AgentRun()
    run.system = "Rules. " * 500 + "Today is Monday. " + "More rules. " * 500
    run.turn("Read it.", call("read_file"))
    run.turn([result("a long file")], DONE)
    run.turn("Thanks.", {"type": "text", "text": "Welcome."})
    run.system = run.system.replace("Monday", "Tuesday")
    run.messages[2]["content"] = [result("[cleared]")]
    del run.messages[-2:]
    run.turn("Again.", DONE)
    shown = page(write(run.exchanges, store), "conversation", id="run")
    told = "system rewritten, tool result read_file rewritten, user dropped, assistant dropped."
    assert f"The history changed since turn 3: {told}" in words(shown)
    assert re.findall('"differs">([^<]*)', shown)[:2] == ["Monday", "Tuesday"]
    assert told in hopdiff_here("show", "--conversation", "run", "--ledger", store).out


def test_a_helpers_turns_in_between_are_no_change_of_history(store):
    main, helper = AgentRun(), AgentRun()
    helper.system = "You name conversations."
    turns = [main.turn("Fix it.", call("read_file")), helper.turn("Name this.", DONE)]
    turns.append(main.turn([result("the file")], DONE))
    shown = words(page(write(turns, store), "conversation", id="run"))
    assert ("This continues turn 1." in shown, shown.count("Fix it.")) == (True, 1)
    assert "history changed" not in shown


def test_an_empty_ledger_says_how_to_fill_it(store):
    assert "hopdiff serve" in page(write([], store))


def test_no_bodies_says_how_to_keep_them(store):
    exchange = AgentRun().turn("Hello.", DONE)
    write([exchange], store, ledger=LedgerSettings(bodies=False))
    pages = [("exchange", exchange.id), ("conversation", "run"), ("exchanges", "")]
    for name, id_ in pages:
        assert "bodies = true" in page(store, name, id=id_, text="hello")


def test_a_missing_body_leaves_the_rest_of_the_page(store):
    exchange = AgentRun().turn("Hello. " * 20, DONE)
    sql("DELETE FROM packs", store=write([exchange], store))
    shown = words(page(store, "exchange", id=exchange.id))
    for told in ("The request cannot be read", "hopdiff verify", "sha256"):
        assert told in shown


def test_one_damaged_row_is_named_and_the_others_are_shown(store):
    run = AgentRun()
    first, *_ = (run.turn(f"Question {number}?", DONE) for number in range(3))
    sql("UPDATE exchanges SET hops = 'x' WHERE seq = 1", store=write(run.exchanges, store))
    for name in ("", "exchanges", "conversation"):
        shown = page(store, name, id="run")
        assert f"{first.id} is damaged and was left out; run `hopdiff verify`" in shown
        assert "Question 2?" in shown or run.exchanges[2].id in shown


def test_a_refusal_has_the_words_of_log_and_says_what_to_do(store):
    refused = Rig(f'{NAMES}in_code = "block"').refused(ask("```\nZephyrine\n```"))
    write([refused], store)
    assert "refused: rule" in hopdiff_here("log", "--ledger", store).out
    assert "refused: rule" in page(store, "exchanges")
    printed = hopdiff_here("show", refused.id, "--ledger", store).out
    for shown in (printed, page(store, "exchange", id=refused.id)):
        assert 'set in_code to "omit" or "alert"' in shown


def test_an_agents_own_context_is_folded_away_from_what_was_typed(store):
    run, texts = AgentRun(), ["<note>Linux.</note>", "<note>\nIt is Monday.\n</note>", "Fix it."]
    run.turn([{"type": "text", "text": text} for text in texts], DONE)
    markup = page(write(run.exchanges, store), "conversation", id="run")
    folded, _, shown = markup.partition('class="notice context"')[2].partition("</details>")
    assert all(text in words(folded) for text in ("3 blocks", "You are an agent.", "It is Monday."))
    assert "Fix it." in words(shown)
