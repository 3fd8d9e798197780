import json

import pytest

from hopdiff.integrity.edits import apply_edits
from hopdiff.integrity.printed.origins import NO_ORIGIN
from hopdiff.integrity.rules.presets import PRESETS
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.output import Reach, decide_in_output


def rule(word, **more):
    return Rule(word, Words([word]), "[X]", **more)


ANN, BOB = rule("Ann"), rule("Bob", in_code="alert")


def decided(text, editing=(), watching=()):
    edits, sent_on, _, _ = decide_in_output(text, lambda: NO_ORIGIN, Reach(editing, watching))
    left = [(m.rule.name, text[m.char_start : m.char_end], m.reason) for m in sent_on]
    return apply_edits(text, edits), left


def test_plain_text_is_edited_for_one_rule_and_watched_for_another():
    assert decided("Ask Ann or Bob about `Ann`.", [ANN], [BOB]) == (
        "Ask [X] or Bob about `Ann`.",
        [("Bob", "Bob", "tool traffic"), ("Ann", "Ann", "markdown")],
    )


@pytest.mark.parametrize(
    "wrap", [lambda t: {"a": [t]}, lambda t: [t], str, lambda t: [json.dumps([t])]]
)
@pytest.mark.parametrize("lead", ["", " \n"])
def test_only_the_strings_of_json_are_edited_however_deep(wrap, lead):
    text = lead + json.dumps(wrap('Say "é" to\nAnn today, not to Bob.'))
    assert decided(text, [ANN], [BOB]) == (
        text.replace("Ann", "[X]"),
        [("Bob", "Bob", "tool traffic")],
    )


def test_a_key_is_never_edited_and_is_watched():
    text = '{"Ann": 1, "Bob": "Ask Bob today."}'
    assert decided(text, [ANN, BOB]) == (
        '{"Ann": 1, "Bob": "Ask [X] today."}',
        [("Ann", "Ann", "tool traffic"), ("Bob", "Bob", "tool traffic")],
    )


def test_a_number_is_seen_by_a_rule_that_blocks():
    cards = Rule("cards", PRESETS["credit-card"], in_code="block")
    assert decided('{"card": 4111111111111111}', [], [cards])[1] == [
        ("cards", "4111111111111111", "tool traffic")
    ]


def test_a_match_that_an_escape_hides_is_found():
    assert decided('["\\u0042ob"]', [], [BOB])[1] == [("Bob", "\\u0042ob", "tool traffic")]


def test_what_only_starts_like_json_is_text():
    assert decided('"Hello," said Ann today.', [ANN])[0] == '"Hello," said [X] today.'


def numbered(text, first=1):
    return "\n".join(f"{n:6}\t{line}" for n, line in enumerate(text.split("\n"), first))


@pytest.mark.parametrize("wrap", ["{}", "<output>\n{}\n</output>", "Exit code: 0\nOutput:\n{}"])
@pytest.mark.parametrize("hit", ["114:            continue", "7:\tcontinue", "9:continue"])
def test_a_lone_search_hit_is_code(wrap, hit):
    assert decided(wrap.format(hit), [rule("continue")])[0] == wrap.format(hit)


def test_a_numbered_sentence_is_prose():
    assert decided("1: Ask Ann about it.", [ANN])[0] == "1: Ask [X] about it."


def test_a_numbered_document_is_scrubbed_outside_its_fences():
    text = "# Notes\n\nAsk Ann about the release.\n\n```js\ngreet(Ann);\nwave(Ann);\n```\n\nThanks."
    assert decided(numbered(text), [ANN])[0] == numbered(text.replace("Ask Ann", "Ask [X]"))


@pytest.mark.parametrize(("opens", "closes"), [("/*", "*/"), ('"""', '"""'), ("=pod", "=cut")])
def test_numbered_source_that_is_nearly_all_comment_is_kept(opens, closes):
    prose = "We asked Ann about this, and she said that the order does not matter.\n\n" * 9
    text = numbered(f"{prose}{closes}\nlimit = 3\n{opens}\n{prose}", first=40)
    assert decided(text, [ANN])[0] == text


@pytest.mark.parametrize("lead", ["", "Fetched:\n"])
def test_data_is_edited_deeper_than_other_json_is_read(lead):
    text = lead + '{"a":' * 150 + '"Ann"' + "}" * 150
    assert decided(text, [ANN]) == (text.replace("Ann", "[X]"), [])
