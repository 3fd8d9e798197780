"""A needle is a prefilter, and must never hide what the full reading would find."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdiff.integrity.evidence.passages import Passage, sightings
from hopdiff.integrity.evidence.quotes import Quote
from hopdiff.proxy.ledger.needles import any_case, may_carry

ENCODERS = [
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False),
    lambda text: json.dumps(text).replace("/", "\\/").replace("<", "\\u003C"),
    lambda text: json.dumps(json.dumps({"code": text})),
]
TOKENS = st.lists(
    st.sampled_from([*"if x skip n 12 _a é 雪 🍵 ( ) . ; / < \" ' \\ - +".split(), " "]),
    min_size=1,
    max_size=6,
)
GAPS = st.sampled_from(
    ["", "", " ", "\t", "\n", "\r\n  ", "\xa0", "\u3000", "\n12→", "\na/b.py:7:", "\n+", "`"]
)


def finds(needle, piece):
    piece, before = piece.encode(), b"earlier piece"
    return needle.is_in(piece) and 0 <= needle.finder(before + piece)(0) < len(before + piece)


@settings(max_examples=1500)
@given(TOKENS, st.data(), st.sampled_from(ENCODERS), st.booleans())
def test_no_sighting_of_a_quote_is_hidden(tokens, data, encoded, in_reply):
    quote = Quote("".join(tokens))
    around = st.sampled_from(["", "x", "say: ", "\n", "\n 3\t", "`", "é", "1"])
    words = [token + data.draw(GAPS) for token in tokens]
    text = data.draw(around) + "".join(words) + data.draw(around)
    spelled = encoded(text)
    if quote.is_blank or not any(
        sightings(quote, Passage("", json.loads(spelled), True), in_reply)
    ):
        return
    # Like every search for a quote, it takes a word to be in one piece.
    if all(word in text for word in re.findall(r"[A-Za-z0-9_]+", quote.bare)):
        assert finds(may_carry(quote), spelled)


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("if (x.skip) ;", "if (x.skip) continue;"),
        ("item", "items"),
        (";", "f(x);"),
        ("雪 だ", "雪"),
    ],
)
def test_a_piece_that_only_has_a_quotes_words_is_passed_over(quote, text):
    assert not finds(may_carry(Quote(quote)), json.dumps(text))


@pytest.mark.parametrize("encoded", ENCODERS)
def test_a_quote_is_found_with_another_kind_of_quotation_mark(encoded):
    assert finds(may_carry(Quote("const name = 'bob';")), encoded('const name = "bob";'))


@pytest.mark.parametrize("encoded", ENCODERS)
@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("привет", "ПРИВЕТ"),
        ("ΟΔΟΣ", "οδος"),
        ("strasse", "Straße"),
        ("STRAẞE", "strasse"),
        ("istanbul", "İSTANBUL"),
        ("ÉCOLE", "e\u0301cole"),
        ("𐐨", "𐐀"),
        ('a < "B"/\n\\', 'A < "b"/\n\\'),
        ("long " * 9_000, "LONG " * 9_000),
    ],
    ids=range(9),
)
def test_a_text_is_found_in_any_case_of_any_script(typed, stored, encoded):
    assert finds(any_case([typed]), encoded(f"Before {stored} after"))
    assert not finds(any_case([f"{typed}!"]), encoded(f"Before {stored} after"))
