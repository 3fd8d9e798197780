import json

import pytest

from hopdiff.integrity.errors import TooDeep, Unreadable
from hopdiff.integrity.jsontext.values import (
    DEEPEST_VALUE,
    as_object,
    decode_text,
    objects,
    parse,
    parse_at,
    parse_if_json,
    parse_quickly,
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
        ("0.1", "0.100000000000000002"),
        ("3.14159265358979323846", "3.141592653589793"),
        ("9007199254740993", "9007199254740992.0"),
        ("9007199254740993.0", "9007199254740992.0"),
        ("100000000000000000000000", "9.9999999999999992e22"),
        ("1e999", "2e999"),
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


def nested(depth, leaf="1"):
    return (
        '{"a":' * (depth // 2)
        + "[" * (depth - depth // 2)
        + leaf
        + "]" * (depth - depth // 2)
        + "}" * (depth // 2)
    )


@pytest.mark.parametrize(
    "leaf", ["1", "", json.dumps("[{" * 3_000)], ids=["short", "empty", "long"]
)
@pytest.mark.parametrize("depth", [DEEPEST_VALUE + 1, 100_000])
def test_every_parser_stops_at_the_same_depth(depth, leaf):
    deepest, too_deep = nested(DEEPEST_VALUE, leaf), nested(depth, leaf)
    value, decoder = json.loads(deepest), json.JSONDecoder()
    assert parse(deepest) == parse_if_json(deepest) == parse_quickly(deepest.encode()) == value
    assert parse_at(f"See {deepest}.", 4, decoder) == (value, 4 + len(deepest))
    assert (parse_if_json(too_deep), parse_quickly(too_deep)) == (too_deep, None)
    with pytest.raises(TooDeep):
        parse(too_deep)
    with pytest.raises(TooDeep):
        parse_at(too_deep, 0, decoder)


def test_json_in_the_strings_of_a_string_counts_towards_its_depth():
    shallow, deep = (nested(60, json.dumps(nested(depth))) for depth in (20, 60))
    assert (parse_if_json(shallow), parse_if_json(deep)) == (json.loads(shallow), deep)
    assert parse(deep) == json.loads(deep)


def test_strings_in_strings_are_not_opened_without_end():
    text = "[]"
    for _ in range(50):
        text = '"' + text.replace("\\", "\\u005c").replace('"', "\\u0022") + '"'
    assert parse_if_json(text) is text


@pytest.mark.parametrize("double", [0.1, -0.3, 1 / 3, -1.9073486e-07, 1e23, 5e-324])
def test_a_double_is_the_same_however_many_of_its_digits_are_printed(double):
    short, long = parse(repr(double)), parse(f"{double:.17g}")
    assert short == long and hash(short) == hash(long)
