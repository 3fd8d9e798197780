import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.errors import Unreadable
from hopdiff.integrity.jsontext.node import Node
from hopdiff.integrity.jsontext.parser import offset_of, parse_located

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(VALUES, st.booleans(), st.sampled_from([None, 0, 2]))
def test_it_reads_what_json_reads_and_knows_where_each_string_is(value, ascii_only, indent):
    text = json.dumps(value, ensure_ascii=ascii_only, indent=indent)
    parsed = parse_located(text)
    assert parsed == value
    for string in (node.value for node in Node(parsed).strings()):
        assert json.JSONDecoder().raw_decode(text, offset_of(string))[0] == string


def test_every_one_of_duplicate_keys_is_kept():
    parsed = parse_located('{"a": "x", "b": ["y"], "a": "z"}')
    assert (parsed["a"], parsed.pairs) == ("z", [("a", "x"), ("b", ["y"]), ("a", "z")])


@pytest.mark.parametrize(
    "text", ["", "{", '{"a" 1}', '{"a": 1,}', "[1 2]", "[1,]", "{a: 1}", "{} x", '{"a": 1 "b": 2}']
)
def test_broken_json_is_unreadable(text):
    with pytest.raises(Unreadable, match="not JSON at line 1"):
        parse_located(text)


def test_the_limit_on_depth_is_exact():
    assert parse_located('[{"a": []}]', depth=3) == [{"a": []}]
    with pytest.raises(Unreadable, match="json_depth"):
        parse_located('[{"a": []}]', depth=2)


def test_a_byte_order_mark_counts_in_offsets():
    assert offset_of(parse_located('\ufeff ["a"]')[0]) == 3
