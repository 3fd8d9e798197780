import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdiff.integrity import Pattern


def found(pattern, text):
    return [text[start:end] for start, end in Pattern(pattern)(text)]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"\bZoë\b", "Zoë, Zoës, Zoëé and Zoe\u0308", ["Zoë", "Zoe\u0308"]),
        ("\\bZoe\u0308\\b", "Zoë met Zoe\u0308", ["Zoë", "Zoe\u0308"]),
        (r"\bÉmile\b", "Émile, not xÉmile", ["Émile"]),
        (r"\b(caf|Zoe)\b", "café Zoe\u0308 caf", ["caf"]),
        (r"\bcaf", "café", ["caf"]),
        (r"\b(Zo|Zoë)\b \bLee\b", "Zoë Lee", ["Zoë Lee"]),
        (r"\bJos\w*\b", "José", ["José"]),
        (r"M[\w-]+", "Müller-Lüde", ["Müller-Lüde"]),
        (r"(?i)\bиван\b", "ИВАН, не Иванов", ["ИВАН"]),
        (r"(?i)ipek yılmaz", "İPEK YILMAZ", ["İPEK YILMAZ"]),
        (r"(?i)yılmaz", "YILMAZ", ["YILMAZ"]),
        (r"(?i)a(?-i)i", "Ai AI", ["Ai"]),
        (r"\bACME-\d+\b", "番号ACME-１２です", ["ACME-１２"]),
        (r"\d{3} \d{3}", "123\u00a0456", ["123\u00a0456"]),
        (r"a\x{A0}b", "a b, a\u00a0b", ["a\u00a0b"]),
        (r"\b\Qé.\b\E[]x[:digit:]]\x41\pL{2}\b", r"é.\b]Aéé", [r"é.\b]Aéé"]),
        (r"\\b(?P<name>é)", r"\bé", [r"\bé"]),
    ],
)
def test_text_beyond_ascii(pattern, text, expected):
    assert found(pattern, text) == expected


@pytest.mark.parametrize(
    "source",
    [r"\baé\b", r"\b\w+\b", r"\bé.\b", r"\b(é|éa|a)\b", r"é\B.", r"(?m)^é\w*$", r"\b[^ ]é\b"],
)
@settings(derandomize=True, max_examples=150, deadline=None)
@given(text=st.text("aaéé _-\n\0", max_size=12))
def test_word_edges_are_where_pythons_engine_has_them(source, text):
    expected = {at for match in re.finditer(source, text) for at in range(*match.span())}
    assert {at for span in Pattern(source)(text) for at in range(*span)} == expected


def test_a_long_text_loses_no_match_and_gains_none():
    assert found(r"\bZoë\b", "Zoë Zoës x " * 5000) == ["Zoë"] * 5000


def test_a_match_may_be_longer_than_a_tile():
    text = "BEGIN " + "é " * 20_000 + "END"
    assert found(r"\bBEGIN\b.*\bEND\b", text) == [text]


def test_matching_a_whole_text_takes_it_as_written():
    pattern = Pattern(r"gate \d+")
    texts = ["gate 1", "gate\u00a01", "gate １", "gate 1."]
    assert [text for text in texts if pattern.matches_whole(text)] == ["gate 1"]
