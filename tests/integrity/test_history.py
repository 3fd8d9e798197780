import json
import lzma
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.history import HistoryTurn, RecentTurns, retells
from hopdiff.integrity.history_entries import request_of
from hopdiff.integrity.jsontext.pieces import outline

CHAT = MAIN_ENDPOINTS["openai-chat"]
REMINDER = "Always answer with SEARCH/REPLACE blocks."


def said(role, *texts):
    return {"role": role, "content": [{"type": "text", "text": text} for text in texts]}


def user(*texts):
    return said("user", *texts)


def system(*texts):
    return said("system", *texts)


def model(text, **more):
    return {"role": "assistant", "content": text, **more}


def call(name, arguments="{}", id="c1"):
    function = {"name": name, "arguments": arguments}
    return model(None, tool_calls=[{"id": id, "type": "function", "function": function}])


def result(text, id="c1"):
    return {"role": "tool", "tool_call_id": id, "content": text}


SYSTEM = system("You are an agent.")
Q1, Q2, Q3, Q4 = (user(f"Question {n}?") for n in range(1, 5))
A1, A2, A3, A4 = (model(f"This is answer {n}, at some length.") for n in range(1, 5))


class Talk:
    """Exchanges are named by their numbers, from 1."""

    def __init__(self):
        self.turns, self.count = RecentTurns(), 0

    def __call__(self, messages, *replies, is_cut=False, **settings):
        body = json.dumps({"messages": messages, **settings}).encode()
        request = self.turns.reader.read(CHAT, body, outline(body), ())
        assert request.entries == request_of(CHAT.read(body, "request")).entries
        choices = [{"message": reply, "finish_reason": "stop"} for reply in replies]
        reply, self.count = CHAT.transcript({"choices": choices}, "response"), self.count + 1
        return self.turns.add(HistoryTurn(str(self.count), request, reply, is_cut))


@pytest.fixture
def talk():
    return Talk()


def told(change):
    return change.continues, change.summary, [entry.text for entry in change.added]


def test_a_turn_adds_its_question_and_keeps_the_rest(talk):
    talk([SYSTEM, Q1], A1)
    change = talk([SYSTEM, Q1, A1, Q2], A2)
    assert told(change) == ("1", "", ["Question 2?"])
    assert (change.kept, change.first_difference) == (3, None)
    assert change.added[0].pointer == "/messages/3/content/0/text"


def with_text(message, spell):
    text = content if isinstance(content := message["content"], str) else content[0]["text"]
    return message | {"content": spell(text)}


REMINDED = {
    "a system message": lambda last: [last, system(REMINDER)],
    "a user's message": lambda last: [last, user(REMINDER)],
    "before the last message": lambda last: [system(REMINDER), last],
    "appended": lambda last: [with_text(last, lambda text: f"{text}\n\n{REMINDER}\n")],
    "prepended": lambda last: [with_text(last, lambda text: f"{REMINDER}\n{text}")],
}


@pytest.mark.parametrize("how", REMINDED)
@pytest.mark.parametrize("answers", [[A1, call("read"), call("read"), A4], [model("Ok.")] * 4])
def test_a_reminder_that_ends_each_request_rewrites_nothing(talk, how, answers):
    history, last = [SYSTEM], Q1
    for number, answer in enumerate(answers):
        change = talk([*history, *REMINDED[how](last)], answer)
        if number:
            assert (change.continues, change.summary, len(change.added)) == (str(number), "", 1)
            assert f"new {number}" in change.added[0].text
        history += [last, answer]
        last = (result if "tool_calls" in answer else user)(f"new {number + 1}")


def test_a_reminder_that_moved_is_still_where_a_cache_is_lost(talk):
    talk([SYSTEM, Q1, system(REMINDER)], A1)
    change = talk([SYSTEM, Q1, A1, Q2, system(REMINDER)], A2)
    assert (change.summary, change.first_difference) == ("", "/messages/2/content")


def test_a_question_that_was_cut_short_is_no_reminder(talk):
    talk([user("Tidy it, and leave the tests alone.")], A1)
    assert talk([user("Tidy it,"), A1, Q2], A2).summary == "user rewritten"


def test_a_tagged_block_may_move_from_anywhere_and_a_file_that_moves_is_told(talk):
    note, file, ok = "<note>Use tabs.</note>", user("a.py: x = 1"), model("Ok, I have it.")
    talk([user(note), file, ok, Q1, A1, Q2], A2)
    change = talk([Q1, A1, Q2, A2, file, ok, user(note, "Go on.")], A3)
    assert told(change) == ("1", "user moved, assistant moved", ["Go on."])


def test_a_file_that_is_sent_anew_is_not_taken_for_the_question_beside_it(talk):
    talk([SYSTEM, user("x = 1"), user(f"Fix it. {REMINDER}")], A1)
    change = talk([SYSTEM, user("Fix it."), A1, user("x = 2"), user(f"So? {REMINDER}")], A2)
    assert (change.summary, change.revisions[0].before.text) == ("user dropped", "x = 1")


def test_a_result_that_is_cleared_has_not_moved_to_a_new_one_like_it(talk):
    talk([Q1, call("a"), result("ok")], second := call("b", id="c2"))
    change = talk([Q1, call("a"), result("[cleared]"), second, result("ok", "c2")], A1)
    assert told(change) == ("1", "tool result a rewritten", ["ok"])


def test_a_call_id_that_is_used_again_changes_no_earlier_result(talk):
    history = [Q1, call("search"), result("found")]
    talk(history, call("add"))
    change = talk([*history, call("add"), result("3")], A1)
    assert (change.summary, [entry.name for entry in change.added]) == ("", ["add"])


@pytest.mark.parametrize("instructions", [SYSTEM, system("You are an agent.", "You only read.")])
def test_a_subagent_continues_no_turn_of_its_parent(talk, instructions):
    shared = [f"<reminder>{n}</reminder>" for n in range(5)]
    parent = [SYSTEM, user(*shared, "Fix it."), call("read"), result("a file")]
    talk(parent, call("task"))
    for task in ("Look at a.", "Look at b."):
        helper = [instructions, user(*shared, task)]
        assert told(talk(helper, call("read")))[:2] == (None, "")
        for n in range(30):
            helper += [call("read"), result(f"{task} {n}")]
            assert told(talk(helper, A1 if n == 29 else call("read")))[1:] == ("", [f"{task} {n}"])
    assert told(talk([*parent, call("task"), result("Done.")], A2)) == ("1", "", ["Done."])


def test_a_call_for_a_title_and_questions_that_stand_alone_continue_nothing(talk):
    talk([system("Make up a title."), Q1], model("A title"))
    assert talk([SYSTEM, Q1], A1).continues is None
    assert talk([SYSTEM, Q2], A2).continues is None
    assert told(talk([SYSTEM, Q1, A1, Q3], A3)) == ("2", "", ["Question 3?"])


@pytest.mark.parametrize(
    ("rest", "summary"),
    [
        ([Q2, A2, Q3, A3, Q4], "user dropped, assistant dropped"),
        ([Q1, A1, Q3, A3, Q4], "user dropped, assistant dropped"),
        (
            [user("In short."), A3, Q4],
            "user rewritten, assistant dropped (2 times), user dropped (2 times)",
        ),
        ([user("In short.")], "user dropped (3 times), assistant dropped (3 times)"),
        ([Q1, A1, user("Note."), Q2, A2, Q3, A3, Q4], "user added"),
    ],
)
def test_truncation_and_compaction_show(talk, rest, summary):
    history = [SYSTEM, Q1, A1, Q2, A2, Q3]
    for end, answer in ((2, A1), (4, A2), (6, A3)):
        talk(history[:end], answer)
    change = talk([SYSTEM, *rest], A4)
    assert (change.continues, change.summary, len(change.added)) == ("3", summary, 1)
    assert change.first_difference


def test_a_summary_that_another_thread_wrote_replaces_a_history_that_waits_for_a_tool(talk):
    talk([SYSTEM, Q1, A1, Q2], call("read"))
    talk([system("You sum up."), user("Sum up this.")], model(summary := "They asked two things."))
    assert talk([SYSTEM, user(f"So far:\n{summary}")], A3).continues == "1"


@pytest.mark.parametrize("text", ["Go on.", "<output></output>"])
def test_a_question_that_is_asked_again_is_new_as_the_window_slides(talk, text):
    again = user(text)
    talk([SYSTEM, again, A1, Q2], A2)
    change = talk([SYSTEM, Q2, A2, again], A3)
    assert told(change) == ("1", "user dropped, assistant dropped", [text])


def test_so_is_one_that_comes_twice_in_a_row_with_a_reminder(talk):
    reminded = user(f"Go on. {REMINDER}")
    talk([SYSTEM, reminded], A1)
    change = talk([SYSTEM, user("Go on."), A1, reminded], A2)
    assert (change.summary, len(change.added)) == ("", 1)


@pytest.mark.parametrize(
    ("given_", "back", "summary"),
    [
        (model("if x:\n    go()"), model("if x:\n  go()"), "assistant rewritten"),
        (model("\nif x:\n    go()\n\n"), model("if x:\n    go()"), ""),
        (model("Yes.", reasoning_content="Hm."), model("Yes."), ""),
        (
            model("Yes.", reasoning="Hm."),
            model("Yes.", reasoning="Hm.", reasoning_content="Hm."),
            "",
        ),
        (said("assistant", "It is ", "blue."), model("It is blue."), ""),
        (
            call("f", '{"b":{"y":1.0,"x":"é"},"a":2}'),
            call("f", '{"a": 2, "b": {"x": "\\u00e9", "y": 1}}'),
            "",
        ),
        (call("f", '{"b":1}'), call("f", '{"all":false,"b":1,"force":false}'), ""),
        (call("f", '{"all":true}'), call("f", '{"all":false}'), "assistant tool call f rewritten"),
        (call("f", '{"a":"  x"}'), call("f", '{"a":"x"}'), "assistant tool call f rewritten"),
        (model("Ask NAME2BCCCCCCCC now."), model("Ask Ann now."), ""),
        (model("Ask NAME2BCCCCCCCC now."), model("Ask NAME2BDDDDDDDD now."), "assistant rewritten"),
    ],
)
def test_how_a_reply_may_come_back(talk, given_, back, summary):
    talk([SYSTEM, Q1], given_)
    assert told(talk([SYSTEM, Q1, back, Q2], A2)) == ("1", summary, ["Question 2?"])


@pytest.mark.parametrize(
    "given_", [model("Ann is NAME2BCCCCCCCC. Yes."), said("assistant", "So ", "Ann is here.")]
)
def test_a_value_is_never_shown_beside_its_stand_in(talk, given_):
    talk([SYSTEM, Q1], given_)
    change = talk([SYSTEM, Q1, model("NAME2BCCCCCCCC is NAME2BCCCCCCCC. No."), Q2], A2)
    assert change.revisions
    assert "Ann" not in repr(change)


@pytest.mark.parametrize("changed", ["if x:\n  go()", "  if x:\n    go()"])
def test_a_change_of_indent_in_a_result_is_a_rewrite_with_both_pointers(talk, changed):
    talk([Q1, call("read"), result("if x:\n    go()")], A1)
    change = talk([SYSTEM, Q1, call("read"), result(changed), A1, Q2], A2)
    _, (_, before, after) = change.revisions
    assert (before.pointer, after.pointer, after.name) == ("/messages/2", "/messages/3", "read")


def test_a_cache_minds_the_tools_and_the_spelling_of_a_call_but_not_its_marks(talk):
    tools = [{"type": "function", "function": {"name": name}} for name in "ab"]
    marked = {"role": "user", "content": [Q1["content"][0] | {"cache_control": {"type": "x"}}]}
    talk([marked, call("a", '{"x":1}'), result("r")], A1, tools=tools)
    history = [Q1, call("a", '{"x":1}'), result("r"), A1, Q2]
    assert talk(history, A2, tools=tools).first_difference is None
    history[1] = call("a", '{"x": 1}')
    change = talk([*history, A2, Q3], A3, tools=tools)
    assert (change.summary, change.first_difference) == ("", "/messages/1/tool_calls/0")
    change = talk([*history, A2, Q3, A3, Q4], A4, tools=tools[:1])
    assert (change.summary, change.first_difference) == (
        "tool b dropped",
        "/messages/0/content/0/text",
    )


def test_a_rewrite_is_not_taken_for_a_turn_that_went_unseen(talk):
    talk([Q1], done := model("Done."))
    talk([Q1, done, Q2], done)
    assert told(talk([Q1, done, Q3, done, Q4], done)) == ("2", "user rewritten", ["Question 4?"])


def test_a_retry_adds_nothing_and_a_failed_question_may_be_given_up(talk):
    talk([SYSTEM, Q1], A1)
    talk([SYSTEM, Q1, A1, Q2])
    assert told(talk([SYSTEM, Q1, A1, Q2])) == ("2", "", [])
    assert told(talk([SYSTEM, Q1, A1, Q3], A3)) == ("1", "", ["Question 3?"])


@pytest.mark.parametrize("back", [[], [model("This is")], [model("This is answer [interrupted]")]])
def test_a_reply_that_was_cut_need_not_come_back(talk, back):
    talk([SYSTEM, Q1], model("This is answer"), is_cut=True)
    assert told(talk([SYSTEM, Q1, *back, Q2], A2)) == ("1", "", ["Question 2?"])


@pytest.mark.parametrize(("chosen", "continued"), [(A1, "1"), (A2, "2")])
def test_either_of_two_answers_to_one_question_may_be_continued(talk, chosen, continued):
    talk([SYSTEM, Q1], A1)
    assert told(talk([SYSTEM, Q1], A2)) == ("1", "", [])
    assert told(talk([SYSTEM, Q1, chosen, Q2], A3)) == (continued, "", ["Question 2?"])


def test_a_hosted_tools_call_need_not_come_back():
    api, turns = MAIN_ENDPOINTS["openai-responses"], RecentTurns()
    searched = {"type": "web_search_call", "action": {"query": "news"}}
    for name, history in (("1", [Q1]), ("2", [Q1, A1, Q2])):
        request = request_of(api.transcript({"input": history}, "request"))
        reply = api.transcript({"output": [searched, A1]}, "response")
        change = turns.add(HistoryTurn(name, request, reply))
    assert told(change) == ("1", "", ["Question 2?"])


def test_one_of_several_choices_is_all_that_comes_back(talk):
    talk([Q1], A1, A2, A3)
    assert told(talk([Q1, A2, Q2], A4)) == ("1", "", ["Question 2?"])


def test_a_side_question_on_the_whole_history_is_not_dropped_from_it(talk):
    talk([SYSTEM, Q1], A1)
    talk([SYSTEM, Q1, A1, user("What might I ask next?")], A4)
    assert told(talk([SYSTEM, Q1, A1, Q2], A2)) == ("1", "", ["Question 2?"])


@given(st.permutations(range(4)), st.sampled_from([[], [system(REMINDER)]]))
def test_turns_that_are_read_out_of_order_show_no_revision(order, reminder):
    talk, history = Talk(), [SYSTEM, Q1, A1, Q2, A2, Q3, A3, Q4, A4]
    for turn in order:
        assert not talk(history[: 2 * turn + 2] + reminder, history[2 * turn + 2]).revisions


MESSAGES = st.sampled_from(
    [SYSTEM, Q1, Q2, A1, A2, call("a"), call("b"), result("x"), result("y"), user("<a>"), user()]
)


@given(st.lists(st.tuples(st.lists(MESSAGES, max_size=8), st.lists(MESSAGES, max_size=1))))
def test_any_requests_are_read_in_parts_as_they_are_read_whole(turns):
    talk, history = Talk(), []
    for messages, replies in turns:
        history = history[: len(history) - len(messages) // 2] + messages
        change = talk(history, *replies)
        afters = [entry for _, _, entry in change.revisions if entry]
        places = [entry.pointer for entry in (*afters, *change.added)]
        assert len(places) == len(set(places))


@pytest.mark.parametrize("how", ["as recorded", "a system message", "appended"])
def test_recorded_runs_have_no_revision(how):
    if not (folder := os.environ.get("HOPDIFF_CONVERSATIONS")):
        pytest.skip("HOPDIFF_CONVERSATIONS names no folder of .jsonl.xz conversations")
    runs = lzma.decompress(Path(folder, "airline-agent.jsonl.xz").read_bytes()).splitlines()
    assert runs
    for messages in (json.loads(run)["messages"] for run in runs):
        talk = Talk()
        for at in (at for at, message in enumerate(messages) if message["role"] == "assistant"):
            last = REMINDED.get(how, lambda last: [last])(messages[at - 1])
            change = talk([*messages[: at - 1], *last], messages[at])
            assert (change.summary, int(change.continues or 0)) == ("", talk.count - 1)


@pytest.mark.parametrize(("copied", "expected"), [(15_000, True), (5_000, False)])
def test_a_very_long_reply_is_retold_if_most_of_it_is(copied, expected):
    lines = [f"Step {number:05} went well." for number in range(20_000)]
    text = "\n".join(lines[:copied] + ["Something else entirely."] * (20_000 - copied))
    assert retells(text, "\n".join(lines)) is expected
