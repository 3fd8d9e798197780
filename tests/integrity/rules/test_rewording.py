import pytest

from hopdiff.integrity.rules.rewording import unescaped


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
