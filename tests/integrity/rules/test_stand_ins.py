import re

import pytest

from hopdiff.integrity.rules.stand_ins import CODE, StandIn, StandIns

KEY = b"k" * 32


def test_a_token_depends_on_the_spelling_and_the_key_alone():
    tokens = [
        StandIns("name", key).token_for(value)
        for key in (KEY, KEY, b"l" * 32)
        for value in ("Ann", "ANN")
    ]
    assert (tokens[:2], len(set(tokens))) == (tokens[2:4], 4)
    assert all(re.fullmatch(f"NAME{CODE}", token) for token in tokens)


def test_a_token_is_the_same_in_every_version():
    assert StandIns("email", KEY).token_for("bob@corp.com") == "EMAIL5W6T6TNDLX"


@pytest.mark.parametrize(
    ("kind", "label"),
    [
        ("[NAME]", "NAME"),
        ("credit-card", "CARD"),
        ("secret", "KEY"),
        ("our customers", "CUSTOMER"),
        ("Société", "SOCIETE"),
        ("Socie\u0301te\u0301", "SOCIETE"),
        ("顧客", "VALUE"),
    ],
)
def test_the_label_says_what_kind_of_thing_it_is(kind, label):
    assert StandIns(kind, KEY).label == label


def test_no_traceback_shows_the_key_or_a_value():
    shown = repr([StandIns("name", KEY), StandIn("r", "NAME2B", "Zephyrine")])
    assert ("kkk" in shown, "Zephyrine" in shown) == (False, False)
