import pytest

from hopdiff.integrity.diff.lines import Excerpter, changed_middle, hunks

KEY = "sk-" + "a1B2c3" * 5


def changed(sent, received):
    return [(h.line, sent[h.sent], received[h.received]) for h in hunks(sent, received)]


def test_lines_that_were_changed_one_for_one_are_a_hunk_each():
    assert changed("a\nb\nc\nd", "a\nB\nC\nd") == [(2, "b\n", "B\n"), (3, "c\n", "C\n")]


def test_other_runs_of_lines_are_one_hunk():
    assert changed("a\nb\nc\nd", "a\nX\nd") == [(2, "b\nc\n", "X\n")]
    assert changed("a\nd", "a\nb\nd") == [(2, "", "b\n")]


def test_only_a_line_feed_ends_a_line():
    assert changed("a\u2028b\rc\nd", "a\u2028b\rc\nD") == [(2, "d", "D")]


def test_the_shared_start_and_end_never_overlap():
    assert [changed_middle(*p) for p in [("abXcd", "abcd"), ("aaa", "aa"), ("x", "y")]] == [
        (2, 2),
        (2, 0),
        (0, 0),
    ]


def test_an_excerpt_is_the_line_without_its_ending():
    assert Excerpter("one\r\ntwo\r\nthree", "\ntwo\nsix").around(6, 0) == ("two", "")
    assert Excerpter("a\nb\nc\nd", "a\nb\nc").around(4, 5) == ("c", "c")


@pytest.mark.parametrize(("at", "start"), [(0, 0), (100, 0), (101, 1), (500, 400), (999, 800)])
def test_a_long_line_is_cut_around_the_change_and_says_so(at, start):
    line = "".join(chr(0x4E00 + n) for n in range(1_000))
    shown, _ = Excerpter(f"first\n{line}\nlast", "").around(6 + at, 0)
    assert shown == ("…" if start else "") + line[start : start + 200] + (
        "…" if start < 800 else ""
    )


def test_a_key_is_masked_on_its_own_line_only():
    text = f"use {KEY} here\nnext\n{KEY}"
    assert Excerpter(text, text).around(0, text.index("next")) == ("use [SECRET] here", None)
    assert Excerpter(text, text).around(len(text), len(text)) == ("[SECRET]", "[SECRET]")


@pytest.mark.parametrize("at", [20, 330])
def test_a_key_that_the_cut_runs_through_is_masked_too(at):
    text = f"{'x ' * 90}    {KEY} {'y ' * 60}" if at == 20 else f"{'x ' * 105}{KEY} {'y ' * 200}"
    shown, _ = Excerpter(text, text).around(at, at)
    assert (shown.count("[SECRET]"), "B2c3" in shown) == (1, False)
    assert shown.startswith("x x") if at == 20 else shown.startswith("…[SECRET] y y")


def test_the_side_with_a_damaged_key_is_not_shown():
    whole, damaged = f"key {KEY}", f"key {KEY[3:]}"
    assert Excerpter(whole, damaged).around(4, 4) == ("key [SECRET]", None)
    assert Excerpter(damaged, whole).around(4, 4) == (None, "key [SECRET]")
