import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdiff.integrity.spans import fragments

BITS = st.sampled_from([*" \n\r\t\xa0é-=(x", "pip", "go", "SELECT", "g++", "import", "word"])


@settings(max_examples=1000)
@given(st.lists(BITS, max_size=9).map("".join))
def test_the_first_pass_gives_whole_lines_and_hides_none(text):
    lines = text.split("\n")
    passed = [text[start:end] for start, end in fragments._lines_with_signs(text)]
    wanted = [
        one for one in lines if fragments._SIGN.search(one) or fragments._has_telling_word(one)
    ]
    assert set(wanted) <= set(passed) <= set(lines)


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*" \n?é-/_.:aB1", "--"]), max_size=12).map("".join))
def test_every_run_with_the_sign_of_a_name_is_read(text):
    sign = re.compile(r"[/\\_]|(?:[.:]|--)[A-Za-z]|[a-z][A-Z]")
    wanted = [run.span() for run in re.finditer("[!-~]+", text) if sign.search(run[0])]
    assert list(fragments._more_than_words(text)) == wanted


@pytest.mark.parametrize("before", range(65_526, 65_538))
def test_a_sign_is_found_where_a_long_text_is_divided(before):
    lead = " " * before
    assert list(fragments.find_identifiers(f"{lead}--all")) == [(before, before + 5)]
    assert list(fragments.find_fragments(f"{lead}mkdir x")) == [(before, before + 7)]
