import json

import pytest

from hopdiff.integrity import PRESETS, Pattern, Rule, Words, scrub
from hopdiff.integrity.scrubbing.decisions import decide, watch
from support.bodies import ask, with_tool_result


def rule(*words, replacement="[X]", **more):
    return Rule("-".join(words), Words(words), replacement, **more)


@pytest.fixture
def no_span_finder(monkeypatch):
    monkeypatch.setattr("hopdiff.integrity.scrubbing.decisions.find_spans", lambda text, **_: [])


@pytest.mark.parametrize(
    "code",
    [
        "if (x) continue;",
        "if (x)\n  continue;",
        "while (x) { continue }",
        "for x in xs:\n    continue",
        "if x: continue",
        "I wrote if x is None: continue and it hangs",
        "Fix: if not row: continue",
        "CLOSE cursor;",
        "conn.cursor()",
        "cursor.execute(sql)",
        "node->cursor",
        "see src/cursor/main.c",
        "https://example.com/cursor",
        "git rebase --continue",
    ],
)
def test_the_guard_alone_withholds_an_edit_that_breaks_code(no_span_finder, code):
    assert scrub(code, [rule("continue", "cursor", replacement="")]) == code


def test_the_guard_stops_a_pattern_from_cutting_an_identifier(no_span_finder):
    rules = [Rule("p", Pattern("(?i)cursor"), "")]
    assert scrub("getCursor and cursor_id", rules) == "getCursor and cursor_id"


@pytest.mark.parametrize(
    "prose", ["Let us continue; Tom agrees.", "We use Cursor.", "(Cursor)", "Done.\nCursor"]
)
def test_the_guard_leaves_prose_to_the_rules(no_span_finder, prose):
    assert "[X]" in scrub(prose, [rule("continue", "cursor")])


def test_overlaps_resolve_the_same_way_in_any_order_and_leave_no_tail():
    rules = [rule("Ann", replacement="A"), rule("Ann Lee", replacement="B"), rule("Lee Ltd")]
    for order in (rules, rules[::-1]):
        assert scrub("Ask Ann Lee Ltd today.", order) == "Ask B today."


def test_of_equal_matches_the_first_rule_wins():
    assert (
        scrub("Ask Ann.", [rule("ann", replacement="1"), rule("Ann", replacement="2")]) == "Ask 1."
    )


@pytest.mark.parametrize("replacement", ["$&", "\\1", '"quoted"', "two\nlines", "\\", "雪\u2028"])
def test_a_replacement_is_literal(replacement):
    body = scrub(
        json.dumps(ask("Ask Ann.")), [rule("Ann", replacement=replacement)], api="openai-chat"
    )
    assert json.loads(body) == ask(f"Ask {replacement}.")


def test_a_replacement_is_not_scrubbed_again():
    assert scrub("Ask Ann.", [rule("Ann", replacement="Bob"), rule("Bob")]) == "Ask Bob."


@pytest.mark.parametrize("text", ["Ann", " Ann\n", "Ann Ann"])
def test_an_edit_never_leaves_a_text_blank(text):
    assert scrub(text, [rule("Ann", replacement="")]).strip() == "[REDACTED]"


def scrubbed_result(result, **settings):
    body = scrub(
        json.dumps(with_tool_result(result, "{}")), [rule("Ann", **settings)], api="openai-chat"
    )
    return json.loads(body)["messages"][2]["content"]


def test_tool_results_are_left_alone_unless_asked():
    result = "Ann wrote this:\n\n1: x = Ann\n2: print(x)"
    assert scrubbed_result(result) == result
    assert scrubbed_result(result, tool_results=True) == result.replace("Ann", "[X]", 1)


def test_a_json_result_stays_valid_and_keeps_its_keys_and_numbers():
    result = '{"Ann": "Ask Ann today.", "n": 1.50, "code": "f(Ann);"}'
    found = scrubbed_result(result, tool_results=True, replacement='"\n')
    assert found == result.replace("Ask Ann", 'Ask \\"\\n')


@pytest.mark.parametrize(
    "text",
    [
        "Please write to Bob Smith <{}> today.",
        "<{}>",
        "From: Bob <{}>\nTo: Ann Lee <{}>\nSubject: Lunch\n\nShall we meet at noon?",
        "Write to [{}](mailto:{}) or ({}).",
    ],
)
def test_an_address_as_mail_programs_write_it_is_prose(text):
    rules = [Rule("email", PRESETS["email"], "[EMAIL]")]
    assert scrub(text.replace("{}", "bob@corp.com"), rules) == text.replace("{}", "[EMAIL]")


def reasons(text, *rules):
    return [(text[m.char_start : m.char_end], m.reason) for m in decide(text, rules).sent_on]


def test_each_match_that_is_sent_on_says_what_protects_it():
    text = "Ann wrote `ann` and\n```\nann\n```\nin src/ann.py, says Ann."
    assert reasons(text, rule("ann")) == [("ann", "markdown"), ("ann", "fence"), ("ann", "name")]
    assert scrub(text, [rule("ann")]) == text.replace("Ann", "[X]")


def test_a_match_that_touches_a_span_with_one_character_is_sent_on():
    text = "Say ab`cd`ef now."
    kept = {p: scrub(text, [Rule("p", Pattern(p))]) == text for p in ("ab", "ab`", "`ef", "ef")}
    assert kept == {"ab": False, "ab`": True, "`ef": True, "ef": False}


def test_a_rule_that_spells_a_whole_name_replaces_it_and_one_that_spells_a_part_does_not():
    text = "We moved from acme_prod to `acme_prod` and to acme_prod.log today."
    assert scrub(text, [Rule("p", Pattern("acme_prod"), "[X]")]) == text.replace(
        "m acme_prod", "m [X]"
    )


def test_a_phrase_that_takes_in_a_name_and_runs_into_code_is_sent_on():
    text = "We call acme_prod and `x` today."
    assert reasons(text, Rule("p", Pattern("acme_prod and `x"))) == [
        ("acme_prod and `x", "markdown")
    ]


def test_matches_that_touch_stay_two_edits_and_one_inside_another_is_lost_in_it():
    rules = [
        Rule("a", Pattern("12"), "A"),
        Rule("b", Pattern("34"), "B"),
        Rule("c", Pattern("1"), "C"),
    ]
    assert decide("Dial 1234 now.", rules).edits == [("a", 5, 7, "A"), ("b", 7, 9, "B")]


def test_an_empty_replacement_stays_empty_where_other_text_is_left():
    assert scrub("Ann Ann.", [rule("Ann", replacement="")]) == " ."


def test_a_key_does_not_make_its_own_sentence_look_like_code():
    key, secrets = "sk-" + "aB3_x" * 6, Rule("keys", PRESETS["secret"], "[KEY]")
    assert (
        scrub(f"My key is {key} and `{key}` too.", [secrets]) == f"My key is [KEY] and `{key}` too."
    )


def test_half_a_surrogate_pair_moves_no_offset():
    assert scrub("\ud83d Ask Ann.", [rule("Ann")]) == "\ud83d Ask [X]."
    assert watch("\ud83d Ann", [rule("Ann")], "document").sent_on[0][1:] == (2, 5, "document")
