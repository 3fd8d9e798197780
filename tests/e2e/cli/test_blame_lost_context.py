"""A misquote of a line that the server dropped is not left at the model."""

import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.writing import Prompt
from support.commands import hopdiff_here
from support.counted import ANSWER, prose
from support.flows import Rig
from support.ledgers import write
from support.quoting import NOUNS, edit, fenced, loop
from support.transcripts import request_for
from support.translations import chat_call, chat_calls, chat_result

CODE, QUOTE = fenced(loop("order")), "if (order.skip) return;"
LONG, SHORT = prose(9_000), prose(100, "pier")


def turn(rig, texts, reply, tokens=2_048, api="ollama", system=""):
    turns = [one for text in texts for one in (text, ANSWER)][:-1]
    scripted = ScriptedReply(reply.text, reply.tool_calls, model="m", input_tokens=tokens)
    body, path = request_for(Prompt(turns, system), api, "m"), DIALECTS[api].writer.path("m", False)
    return rig.checked(rig.exchange(body, json.loads(scripted.body(api)), path))


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "a.db")


@pytest.mark.parametrize(
    ("texts", "options", "unseen"),
    [
        ([CODE, LONG, SHORT], {}, "probably"),
        ([CODE, LONG, SHORT], {"api": "openai-chat"}, "perhaps"),
        ([CODE, LONG, SHORT], {"tokens": 11_000}, None),
        ([SHORT, LONG, CODE], {}, None),
        ([CODE, LONG, CODE], {}, None),
        ([LONG, CODE, SHORT], {}, None),
        ([LONG, CODE, prose(1_500)], {}, "perhaps"),
        ([SHORT, LONG, SHORT], {"system": CODE}, None),
        ([SHORT, LONG, SHORT], {}, "perhaps"),
        ([CODE, LONG], {}, "probably"),
        ([f"{CODE}\n{LONG}"], {}, "probably"),
        ([f"{LONG}{CODE}\n{prose(1_000)}"], {}, "perhaps"),
        ([f"{LONG}{CODE}"], {}, None),
        ([CODE], {"system": LONG}, None),
    ],
    ids=lambda value: "texts" if isinstance(value, list) else None,
)
def test_blame_and_the_alert_say_where_the_line_lay(store, texts, options, unseen):
    rig = Rig()
    write([turn(rig, texts, edit(QUOTE), **options)], store)
    found = hopdiff_here("blame", "--quote", QUOTE, "--json", "--ledger", store).json
    assert (found["cause"], found["unseen"], found["is_sure"]) == ("upstream", unseen, not unseen)
    out = hopdiff_here("blame", "--quote", QUOTE, "--ledger", store).out
    assert ("the model wrote it" in out, "To check: hopdiff" in out) == (not unseen, bool(unseen))
    assert f"--ledger {store}" in out
    (alert,) = rig.logged("quote.invented")
    assert (alert.get("unseen"), "made it up" in alert["message"]) == (unseen, not unseen)


def test_a_sentence_is_found_in_its_paragraph_on_a_turn_whose_alert_is_a_repeat(store):
    rig, said = Rig(), "The ferry to the island leaves at nine on Sundays."
    paragraph = " ".join([*SHORT.split(), said.replace("nine", "eleven"), *SHORT.split()])
    first = turn(rig, [paragraph, LONG, SHORT], ScriptedReply(ANSWER))
    second = turn(rig, [paragraph, LONG, SHORT, "When?"], ScriptedReply(said))
    assert len(rig.logged("context.lost")) == 1
    write([first, second], store)
    found = hopdiff_here("blame", "--quote", said, "--json", "--ledger", store).json
    assert found["unseen"] == "probably" and "messages 1 to" in found["explanation"]
    shown = hopdiff_here("show", second.id, "--ledger", store).out
    assert "\n  The model probably did not see messages 1 to" in shown


@pytest.mark.parametrize(("tokens", "suspects"), [(2_048, 0), (11_000, 1)])
def test_a_slip_in_a_turn_that_lost_context_is_no_evidence(tokens, suspects):
    rig = Rig()
    for noun in NOUNS[:5]:
        slipped = ScriptedReply(fenced(loop(noun).replace("continue", "")))
        turn(rig, [fenced(loop(noun)), LONG, SHORT], slipped, tokens)
    assert len(rig.logged("path.suspect")) == suspects


def test_with_no_excerpts_and_no_bodies_the_alert_quotes_nothing(store):
    rig = Rig("[log]\nexcerpts = false\n[ledger]\nbodies = false")
    write([turn(rig, [CODE, LONG, SHORT], edit(QUOTE))], store, ledger=rig.config.ledger)
    stored = hopdiff_here("alerts", "--json", "--ledger", store).out
    for said in (json.dumps(rig.events), stored):
        assert "probably lost" in said and "order.skip" not in said


def test_a_line_is_found_in_a_tools_json_result():
    rig, read = Rig(), chat_result("a", json.dumps({"text": loop("order")}))
    asked = [{"role": "user", "content": text} for text in ("Mend it.", LONG, SHORT)]
    body = {"model": "m", "messages": [asked[0], chat_calls(chat_call("a")), read, *asked[1:]]}
    reply = ScriptedReply("", edit(QUOTE).tool_calls, input_tokens=2_048).body("openai-chat")
    rig.checked(rig.exchange(body, json.loads(reply) | {"system_fingerprint": "fp_ollama"}))
    assert [alert["unseen"] for alert in rig.logged("quote.invented")] == ["probably"]
