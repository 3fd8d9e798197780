import pytest

from hopdiff.integrity.rules.words import Words


@pytest.mark.parametrize("lead", ["", "é ", "ß\n\n"])
@pytest.mark.parametrize("gap", [" ", "  ", "\t", "\n", " \n> > ", "\n" + " " * 200])
def test_a_phrase_is_found_once_wherever_it_wraps(lead, gap):
    find = Words(["Bank of Ys", "Bank", "Ys"])
    for phrase in (f"Bank{gap}of Ys", f"Bank of{gap}Ys", f"Bank{gap}of{gap}Ys"):
        text = f"{lead}{phrase}  and\nmore"
        assert sorted(text[a:b] for a, b in find(text)) == ["Bank", phrase, "Ys"]


def test_the_first_word_of_a_phrase_is_no_match():
    assert Words(["Bank of Ys"])("The Bank  of England, and Bank\n\nof Ys") == []
