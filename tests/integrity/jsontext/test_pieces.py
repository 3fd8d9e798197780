import json

import pytest

from hopdiff.integrity.jsontext.pieces import key_of, outline, shifted, small_values


@pytest.mark.parametrize(
    "body",
    [
        '{"a":[0.1,2,3,4,5],"b":{"c":[],"d":{}},"e":{},"f":[],"g":"\\"]","h":-1e3,"i":null}',
        ' { "a" : [ -1 , 2,3 , 4 , 5 ] , "b" : { } , "c" : [ ] } ',
        '{"a":[1,1,1,1,1],"a":[1,1,1,1,1]}',
        '{"a":1,"b":"x","a":2}',
        '{"a":{"x":1,"x":1},"b":2}',
        '{"a":[1,2,3,4,5,6],"b":1,"a":[1,2,3,4,5]}',
    ],
)
def test_an_outline_has_every_value_or_is_the_whole_body(body):
    runs = outline(body.encode())
    pairs = json.loads(body, object_pairs_hook=tuple)
    if len(dict(pairs)) < len(pairs) or '"x":1,"x"' in body:
        assert runs == [((), False, [0], [len(body)], [key_of(body.encode())])]
    else:
        pieces = {
            r.path[0]: [json.loads(body[a:b]) for a, b in zip(*r[2:4], strict=True)] for r in runs
        }
        assert pieces == {k: v if isinstance(v, list) else [v] for k, v in json.loads(body).items()}


def test_an_envelope_is_opened_and_a_list_of_tokens_is_one_piece():
    body = b'{"a": {"b": [{}]}, "in" : { "list": [{"x": 1}, "y"], "tokens": [1, 2] }, "z": "z"}'
    runs = outline(body, "in")
    assert {run.path: [body[a:b] for a, b in zip(*run[2:4], strict=True)] for run in runs} == {
        ("a",): [b'{"b": [{}]}'],
        ("in", "list"): [b'{"x": 1}', b'"y"'],
        ("in", "tokens"): [b"[1, 2]"],
        ("z",): [b'"z"'],
    }
    assert small_values(body, runs) == {"a": {"b": [{}]}, "in": {"tokens": [1, 2]}, "z": "z"}


def test_an_edited_body_has_the_outline_that_reading_it_again_would_give():
    before = b'{"a": ["one", "two", "six"], "b": "ten", "c": "one"}'
    after = b'{"a": ["one", "three", "TEN"], "b": "ten", "c": "1"}'
    growths = [(before.index(b'"two"'), 2), (before.index(b'"six"'), 0), (len(before) - 6, -2)]
    assert shifted(outline(before), growths, after) == outline(after)
