import pytest

from hopdiff.integrity.errors import Unreadable
from hopdiff.integrity.jsontext.values import (
    as_object,
    decode_text,
    objects,
    parse,
    parse_if_json,
    spell,
)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("false", "0"),
        ("true", "1"),
        ("[false]", "[0.0]"),
        ('{"a": 1}', '{"a": true}'),
        ("null", "0"),
        ("98765432109876543211", "98765432109876543000"),
        ("0.1", "0.10000000000000001"),
        ('"1"', "1"),
        ('{"properties": {"a": 1, "b": 2}}', '{"properties": {"b": 2, "a": 1}}'),
    ],
)
def test_values_that_ordinary_parsing_would_confuse(a, b):
    for one, other in [(parse(a), parse(b)), (parse(b), parse(a))]:
        assert (one == other, one != other) == (False, True)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("1", "1.0"),
        ("1000", "1e3"),
        ("NaN", "NaN"),
        ('"\\u00e9"', '"é"'),
        ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}'),
        ('{"a": 1, "a": 2}', '{"a": 2}'),
        ("\ufeff[]", "[]"),
    ],
)
def test_spellings_of_one_value(a, b):
    assert (parse(a) == parse(b), parse(a) != parse(b)) == (True, False)


def test_equal_numbers_hash_alike():
    assert len({parse("1"), parse("1.0"), parse("NaN"), parse("NaN")}) == 2


def test_spelling_keeps_every_digit_and_the_order_of_keys():
    text = '{"z":98765432109876543211,"a":[1.50,"雪\\n",null,false]}'
    assert spell(parse(text)) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"secret": }', "line 1, column 12: expecting value"),
        ('{\n"secret', "line 2, column 1: unterminated string"),
        ("[" * 100_000, "nested too deeply"),
        ("1e99999999999999999999", "exponent"),
    ],
    ids=range(4),
)
def test_a_complaint_gives_the_cause_and_quotes_nothing(text, cause):
    with pytest.raises(Unreadable, match=cause) as error:
        parse(text)
    assert "secret" not in str(error.value)


def test_bytes_that_are_not_utf_8():
    with pytest.raises(Unreadable, match="not UTF-8 at byte 2"):
        decode_text(b"ab\xff")


def test_only_a_string_that_spells_json_is_parsed():
    assert [parse_if_json(v) for v in ('{"a": "b"}', "{a", ["1"])] == [{"a": "b"}, "{a", ["1"]]


def test_what_should_be_objects_may_be_anything():
    assert (objects([{}, 1, [], {"a": 1}]), objects({"a": 1})) == ([{}, {"a": 1}], [])
    assert (as_object([1]), as_object({"a": 1})) == ({}, {"a": 1})
