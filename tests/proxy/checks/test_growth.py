"""Ten times the input takes about ten times the work, which is counted in calls."""

import json
import random
import sys

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.evidence.causes import TapTexts, trace
from hopdiff.integrity.evidence.free_answers import check_answer
from hopdiff.integrity.evidence.passages import Passage
from hopdiff.integrity.evidence.quoted import quotes_in_answer
from hopdiff.integrity.evidence.quotes import Quote
from hopdiff.integrity.restoring import tokens
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.stand_ins import StandIns
from hopdiff.integrity.rules.words import Words
from support.bodies import ask
from support.flows import Rig
from support.proxies import DROP_CONTINUE
from support.quoting import Watch, edit, fenced

SKIP = "if (row.skip) continue;\nuse(row);\n"


def calls_in(work):
    calls, earlier = 0, sys.getprofile()

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(earlier)
    return calls


def lines(count, form="total_{0} = add(rows[{0}])"):
    return [form.format(number) for number in range(count)]


def blocks(texts):
    return "\n\n".join(map(fenced, texts))


def checking(request, reply, route=""):
    rig = Rig(route=route)
    exchange = rig.exchange(request, json.loads(reply.body("openai-chat")))
    return lambda: rig.checked(exchange)


def many_anchors_and_messages(size):
    calls = (ScriptedCall("edit", {"old_string": line}) for line in lines(6 * size))
    return checking(ask(*lines(6 * size + 1)), ScriptedReply("", tuple(calls)))


def many_remarks_and_messages(size):
    remarked = lines(10 * size, "total_{0} = add(rows[{0}])  # why {0}")
    return checking(ask(*lines(10 * size + 1)), ScriptedReply(blocks(remarked)))


def many_damaged_lines_and_other_quotes(size):
    source = fenced("\n".join(lines(50 * size, "if (row{}.skip) continue;")))
    return checking(ask(source), ScriptedReply(blocks(lines(10 * size))), DROP_CONTINUE)


def one_block_many_times_at_the_gate(size):
    quotes = list(quotes_in_answer(blocks([SKIP] * size)))
    return lambda: check_answer(quotes, [("a.js", SKIP * size)])


def a_part_of_every_line_many_times_at_the_gate(size):
    quotes = list(quotes_in_answer("See `add(rows[` here. " * size))
    return lambda: check_answer(quotes, [("a.py", "\n".join(lines(size)))])


@pytest.mark.parametrize(
    "case",
    [
        many_anchors_and_messages,
        many_remarks_and_messages,
        many_damaged_lines_and_other_quotes,
        one_block_many_times_at_the_gate,
        a_part_of_every_line_many_times_at_the_gate,
    ],
)
def test_work_grows_with_the_input(case):
    assert calls_in(case(100)) < 15 * calls_in(case(10))


def test_blame_stops_at_a_place_that_no_other_can_better():
    def tracing(copies):
        texts = TapTexts({"client": [Passage("/a", SKIP * copies, False)]}, [], None, [])
        return lambda: trace(Quote(SKIP), texts)

    assert calls_in(tracing(1_000)) < 2 * calls_in(tracing(10))


def test_a_first_turn_with_no_count_is_not_read():
    few, many = (checking(ask(*lines(size)), ScriptedReply("Noted.")) for size in (3, 301))
    assert calls_in(many) < 2 * calls_in(few)


def minified(functions):
    return "".join(lines(functions, "function f{0}(a){{for(x of a){{if(x.k{0}) continue;}}}}"))


def test_a_damaged_line_of_a_megabyte_is_traced_to_the_line_that_was_sent():
    reply = fenced("for(x of a){if(x.k7000) ;}")
    (found,) = Watch(route=DROP_CONTINUE).exchange(fenced(minified(20_000)), reply).quotes.damaged
    assert found.sent.startswith(minified(3))


def test_an_anchor_of_a_megabyte_is_found_or_is_given_its_nearest_line():
    source = minified(20_000)
    assert Watch().exchange(fenced(source), edit(source)).quotes.invented == ()
    (found,) = (
        Watch().exchange(fenced(source), edit(source.replace("k70)", "j70)"))).quotes.invented
    )
    assert found.nearest.startswith(minified(3))


def test_a_near_stand_in_is_compared_with_few_of_the_known_ones(monkeypatch):
    rng, compared, closest = random.Random(1), [], tokens.process.extractOne
    rule = Rule("name", Words(["Ann"]), "", stand_ins=StandIns("name", bytes(32)))
    letters = "BCDFGHJKLMNPQRSTVWXZ23456789"
    alphabets = [letters[-8:], letters[:-8], *[letters] * 8]
    known = ["NAME" + "".join(map(rng.choice, alphabets)) for _ in range(5_000)]

    def counted(code, codes, **options):
        compared.append(len(codes))
        return closest(code, codes, **options)

    def found_in(text):
        body = ScriptedReply(text).body("openai-chat")
        reply = MAIN_ENDPOINTS["openai-chat"].read(body, "response")
        return [found.text for found in tokens.find_placeholders(reply, [rule], set(known))]

    monkeypatch.setattr(tokens.process, "extractOne", counted)
    for token in known[:40]:
        code = list(token.removeprefix("NAME"))
        for at in sorted(rng.sample(range(1, 10), 3), reverse=True):
            code[at] = rng.choice(["", "O"])
        assert found_in(mangled := f"name_{''.join(code).lower()}") == [mangled]
    assert 0 < max(compared) < len(known) / 10
