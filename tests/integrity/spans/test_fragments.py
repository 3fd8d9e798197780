from hypothesis import given, settings
from hypothesis import strategies as st

from hopdiff.integrity.spans import fragments

BITS = st.sampled_from([*" \n\r\t\xa0é-=(x", "pip", "go", "SELECT", "g++", "import", "word"])


@settings(max_examples=1000)
@given(st.lists(BITS, max_size=9).map("".join))
def test_the_first_pass_gives_whole_lines_and_hides_none(text):
    lines = text.split("\n")
    passed = [text[start:end] for start, end in fragments._MAY_HAVE_A_FRAGMENT(text)]
    wanted = [
        one for one in lines if fragments._SIGN.search(one) or fragments._has_telling_word(one)
    ]
    assert set(wanted) <= set(passed) <= set(lines)
