import pytest

from hopdiff.integrity.diff.compare import compare
from hopdiff.integrity.diff.excerpts import Excerpter
from support.bodies import ask, encode

KEY = "sk-" + "a1B2c3" * 5


def shown(sent, received):
    change = compare(encode(ask(sent)), encode(ask(received))).changes[0]
    return change.before, change.after


def test_an_excerpt_is_the_line_without_its_ending():
    assert shown("one\r\ntwo\r\nthree", "one\r\nten\r\nthree") == ("two", "ten")


@pytest.mark.parametrize(("at", "start"), [(0, 0), (100, 0), (101, 1), (500, 400), (999, 800)])
def test_a_long_line_is_cut_around_the_change_and_says_so(at, start):
    line = "".join(chr(0x4E00 + n) for n in range(1_000))
    before, _ = shown(f"first\n{line}", f"first\n{line[:at]}x{line[at + 1 :]}")
    opening, closing = "…" if start else "", "…" if start < 800 else ""
    assert before == opening + line[start : start + 200] + closing


def test_a_key_is_masked_on_its_own_line_only():
    text = f"use {KEY} here\nnext\n{KEY}"
    assert Excerpter(text, text).around(0, text.index("next")) == ("use [SECRET] here", None)
    assert Excerpter(text, text).around(len(text), len(text)) == ("[SECRET]", "[SECRET]")


@pytest.mark.parametrize("at", [20, 330])
def test_a_key_that_the_cut_runs_through_is_masked_too(at):
    text = f"{'x ' * 90}    {KEY} {'y ' * 60}" if at == 20 else f"{'x ' * 105}{KEY} {'y ' * 200}"
    excerpt, _ = Excerpter(text, text).around(at, at)
    assert (excerpt.count("[SECRET]"), "B2c3" in excerpt) == (1, False)
    assert excerpt.startswith("x x" if at == 20 else "…[SECRET] y y")


def test_the_side_with_a_damaged_key_is_not_shown():
    whole, damaged = f"key {KEY}", f"key {KEY[3:]}"
    assert Excerpter(whole, damaged).around(4, 4) == ("key [SECRET]", None)
    assert Excerpter(damaged, whole).around(4, 4) == (None, "key [SECRET]")


@pytest.mark.parametrize("at", [0, 3, 40, 150, 297, 300])
@pytest.mark.parametrize(("old", "new"), [("continue", ""), ("", "continue"), ("a", "b" * 30)])
def test_both_excerpts_of_a_long_line_are_cut_at_the_same_words(at, old, new):
    words = [f"w{n}" for n in range(300)]
    before, after = shown(*(" ".join([*words[:at], f"<{w}>", *words[at:]]) for w in (old, new)))
    assert len(before) < 250
    assert before.replace(f"<{old}>", f"<{new}>") == after


def test_changes_that_are_far_apart_on_one_line_are_each_shown():
    line = " ".join(f"w{n}" for n in range(300))
    received = line.replace(" w100 ", " ").replace(" w250 ", " ")
    changes = compare(encode(ask(line)), encode(ask(received))).changes
    for change, word in zip(changes, [" w100 ", " w250 "], strict=True):
        assert (change.kind, change.line, word in change.before) == ("word removed", 1, True)
        assert change.before.replace(word, " ") == change.after


def test_a_line_that_was_added_at_the_end_is_shown():
    assert shown("Hi.", "Hi.\nRouted.") == (None, "Routed.")


@pytest.mark.parametrize(
    ("sent", "received", "excerpts"),
    [
        ("a = 1\nb = 2", "a = 1\r\nb = 2", (r"a = 1\n", r"a = 1\r\n")),
        ("if (x) y", "if\u200b (x) y", ("if (x) y", r"if\u200b (x) y")),
        ("a b", "a\xa0b", ("a b", r"a\xa0b")),
        ("\tx\ny", "    x\ny", (r"\tx", "    x")),
        ("x  \ny", "x\ny", (r"x\x20\x20", "x")),
        ("caf\xe9 ok", "cafe\u0301 ok", ("caf\xe9 ok", r"cafe\u0301 ok")),
        ("x\n", "x", (r"x\n", "x")),
        ("a\u200db one", "a\u200db two", ("a\u200db one", "a\u200db two")),
    ],
)
def test_an_invisible_character_is_spelled_out_if_it_is_what_changed(sent, received, excerpts):
    assert shown(sent, received) == excerpts
