from decimal import Decimal

import pytest

from hopdiff.integrity.diff.kinds import kind_of_hunk, kind_of_number, kind_of_whole_text


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("a b", "", "emptied"),
        ("a b", " \n", "emptied"),
        (" ", "", None),
        ("", "a", "text inserted"),
        ("one two", "one t", "truncated"),
        ("one two\n", "one two", None),
        ("a\r\nb\r\n", "a\nb\n", "line endings changed"),
        ("one two", "two", None),
    ],
)
def test_what_happened_to_a_whole_text(before, after, kind):
    assert kind_of_whole_text(before, after) == kind


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("a\n", "", "line removed"),
        ("a\nb\nc", "", "3 lines removed"),
        ("", "a\n", "line added"),
        ("", "a\nb\n", "2 lines added"),
        ("café", "cafÃ©", "characters mangled"),
        ("café", "caf\ufffd", "characters mangled"),
        ("\ufffd one", "\ufffd two", "word replaced"),
        ("a\r\n", "a\n", "line endings changed"),
        ("a < b", "a &lt; b", "HTML-escaped"),
        ("a &lt; b", "a < b", "HTML-unescaped"),
        ("ﬁle", "file", "Unicode normalised"),
        ("a  b", "a b", "whitespace changed"),
        ("if (x) continue;", "if (x) ;", "word removed"),
        ("if (x) continue;", "if (x) continue", "text removed"),
        ("a && b", "a || b", "text replaced"),
        ("Hi Ann.", "Hi Anna.", "word replaced"),
        ("Hi.", "Hi there.", "text inserted"),
        (
            "x " * 9_000 + "Ann" + " y" * 9_000,
            "x " * 9_000 + "Anna" + " y" * 9_000,
            "word replaced",
        ),
    ],
    ids=range(18),
)
def test_what_happened_to_a_line(before, after, kind):
    assert kind_of_hunk(before, after) == kind


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("9223372036854775809", "9223372036854776000", "number rounded"),
        ("-0.1", "-0.10000000149", "number rounded"),
        ("1000000", "1000001", "number changed"),
        ("1", "-1", "number changed"),
        ("0", "0.0000000001", "number changed"),
    ],
)
def test_what_happened_to_a_number(before, after, kind):
    assert kind_of_number(Decimal(before), Decimal(after)) == kind
