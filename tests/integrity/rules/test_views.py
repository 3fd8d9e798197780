import tracemalloc
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdiff.integrity import Words
from hopdiff.integrity.rules.views import View, unescaped

AWKWARD = "aeiIİıßﬁ é\u0301\u0323\u0307\u00a0\u200b\u00ad４ｶﾞ٣\u2011한\u1112\u1161\u11ab\u0958🍵\n"


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("1\u00a02\u202f3\u30004", "1 2 3 4"),
        ("４１٣۴५", "41345"),
        ("ａ＠ｂ．ｃ ｶﾞ", "a@b.c ガ"),
        ("555\u20110142", "555-0142"),
        ("\u202aZe\u00adph\u200byr\u202c", "Zephyr"),
        (unicodedata.normalize("NFD", "Việt 한국"), "Việt 한국"),
        ("x² — a：b", "x² — a：b"),
    ],
)
def test_plain_spellings(text, plain):
    assert View(text).plain().text == plain


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(AWKWARD, max_size=20), st.text(AWKWARD, max_size=20))
def test_a_range_leads_back_to_the_characters_that_it_came_from(before, after):
    middle = "<Ｓtraße\u00a0Zoe\u0308>"
    view = View(before + middle + " " + after).caseless().plain()
    start = view.text.index("<strasse zoë>")
    found = view.in_original(start, start + len("<strasse zoë>"))
    assert found == (len(before), len(before) + len(middle))


def test_part_of_a_character_leads_back_to_all_of_it():
    view = View("aßb").caseless()
    assert [view.in_original(at, at + 1) for at in range(4)] == [(0, 1), (1, 2), (1, 2), (2, 3)]


def test_one_long_letter_costs_no_table_of_characters():
    words, text = Words(["Ann"]), "ß " + "some words " * 100_000 + "Ann"
    list(words("ß"))
    tracemalloc.start()
    found = list(words(text))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [(len(text) - 3, len(text))]
    assert peak < 6 * len(text)


@pytest.mark.parametrize(
    "spelling",
    [
        "Zoë",
        "Zo\\u00eb",
        "\\\\u005ao%C3%AB",
        "Zo\\xc3\\xab",
        "Zo\\xeb",
        "&#90;o&euml;",
        "Z\x1b[0moë",
    ],
)
@pytest.mark.parametrize(
    "gap", ["\\n", "\\\\t", "%20", "&#x20;", " \x1b[01;31m\x1b[K", "\\n\\u001b[32m"]
)
def test_a_word_behind_escapes_leads_back_to_its_spelling(spelling, gap):
    original = f"a{gap}b{gap}{spelling}{gap}c"
    plain = unescaped(original)
    start, end = plain.in_original(at := plain.text.index("Zoë"), at + 3)
    assert (plain.text.split(), original[start:end]) == (["a", "b", "Zoë", "c"], spelling)


def test_a_text_with_no_escape_is_not_read_twice():
    assert unescaped("100% of C:\\Users") is None
