"""Differences within one API."""

import json
import re

import pytest

from hopdiff.integrity.dialects.registry import DIALECTS, MAIN_ENDPOINTS, find_endpoint
from hopdiff.integrity.dialects.shape import Role
from hopdiff.integrity.diff.differences import differences
from hopdiff.integrity.jsontext.node import pointer
from support.bodies import ask, with_tool_result
from support.wire import exact


def found(sent, received, api="openai-chat", direction="request"):
    shape = MAIN_ENDPOINTS[api].shape(direction)
    return [
        f"{d.verdict} {pointer(d.path)} {d.noun or '-'} {d.what}"
        for d in differences(exact(sent), exact(received), shape)
    ]


def with_arguments(arguments):
    call = {"type": "tool_use", "id": "t", "name": "f", "input": arguments}
    return {"messages": [{"role": "assistant", "content": [call]}]}


def with_schema(schema):
    return {"tools": [{"function": {"name": "f", "parameters": schema}}]}


def user(content, **more):
    return {"messages": [{"role": "user", "content": content, **more}]}


def text(words, **more):
    return {"type": "text", "text": words, **more}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (False, 0),
        (True, 1),
        (None, 0),
        (None, ""),
        ("", []),
        ([], {}),
        ("1", 1),
        ([False], [0]),
        (1, None),
    ],
)
def test_in_tool_traffic_no_two_values_are_alike(before, after):
    for a, b in [(before, after), (after, before)]:
        (change,) = found(with_arguments({"a": a}), with_arguments({"a": b}), "anthropic-messages")
        assert re.fullmatch(r"corrupted /messages/0/content/0/input/a(/0)? - changed", change)


@pytest.mark.parametrize("value", [None, "", [], {}, False])
def test_in_tool_traffic_and_schemas_even_an_empty_field_counts(value):
    assert found(with_arguments({"a": value}), with_arguments({}), "anthropic-messages") == [
        "corrupted /messages/0/content/0/input/a - dropped"
    ]
    assert found(with_schema({}), with_schema({"default": value})) == [
        "corrupted /tools/0/function/parameters/default schema added"
    ]


@pytest.mark.parametrize(
    "extra",
    [
        {"user": None},
        {"stop": []},
        {"metadata": {"a": "", "b": [None]}},
        {"n": 1, "stream": False, "tool_choice": "auto"},
        {"response_format": {"type": "text"}},
        {"stream_options": {"include_usage": True}},
    ],
)
def test_elsewhere_a_field_that_says_nothing_may_come_and_go(extra):
    assert found(ask("Hi"), ask("Hi", **extra)) == found(ask("Hi", **extra), ask("Hi")) == []


@pytest.mark.parametrize(
    ("sent", "received", "change"),
    [
        ({"n": 2}, {}, "altered /n - dropped"),
        ({}, {"stream": 0}, "altered /stream - added"),
        ({"n": None}, {"n": 2}, "altered /n - added"),
        ({"n": 2}, {"n": None}, "altered /n - dropped"),
        ({"model": "a"}, {"model": "b"}, "altered /model model changed"),
        ({"stop": ["a", "b"]}, {"stop": ["a"]}, "altered /stop/1 - dropped"),
        ({"x": {"y": [0, {"z": 1}]}}, {}, "altered /x - dropped"),
        (user("Hi"), user("Hi", name="ann"), "corrupted /messages/0/name - added"),
        (user("Hi"), user(None), "corrupted /messages/0/content - dropped"),
        (user(""), user("Hi"), "corrupted /messages/0/content - changed"),
        (user("Hi"), user([]), "corrupted /messages/0/content - changed"),
        (user("Hi"), {}, "corrupted /messages - dropped"),
        (
            user([text("Hi", cache_control={"type": "x"})]),
            user([text("Hi")]),
            "altered /messages/0/content/0/cache_control - dropped",
        ),
        (
            with_schema({}),
            {"tools": [{"function": {"name": "f"}}]},
            "corrupted /tools/0/function/parameters schema dropped",
        ),
        (
            user("Hi", reasoning_details=[{"text": "a"}]),
            user("Hi", reasoning_details=[{"text": "b"}]),
            "corrupted /messages/0/reasoning_details/0/text reasoning changed",
        ),
    ],
)
def test_how_much_a_difference_weighs(sent, received, change):
    assert found(sent, received) == [change]


def test_one_kind_of_emptiness_for_another():
    assert found(user(""), user([])) == found({"stop": []}, {"stop": ""}) == []


def test_usage_may_be_left_out_and_may_not_change():
    usage = {"usage": {"prompt_tokens": 1, "details": {"cached": 1}}}
    assert found(usage, {}, direction="response") == []
    assert found(usage, {"usage": {"prompt_tokens": 1, "details": {}}}, direction="response") == []
    assert found(usage, {"usage": {"prompt_tokens": 2}}, direction="response") == [
        "altered /usage/prompt_tokens - changed"
    ]


def test_bookkeeping_may_change():
    assert found({"id": "a", "created": 1}, {"id": "b"}, direction="response") == []


@pytest.mark.parametrize(
    ("api", "field", "bare", "listed"),
    [
        ("anthropic-messages", "system", "Hi", [text("Hi")]),
        ("anthropic-messages", "system", text("Hi"), [text("Hi")]),
        ("openai-responses", "input", "Hi", [{"role": "user", "content": "Hi"}]),
        (
            "openai-responses",
            "input",
            "Hi",
            [{"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}],
        ),
        ("gemini", "contents", "Hi", [{"role": "user", "parts": [{"text": "Hi"}]}]),
    ],
)
def test_a_bare_string_is_a_list_of_one(api, field, bare, listed):
    assert (
        found({field: bare}, {field: listed}, api)
        == found({field: listed}, {field: bare}, api)
        == []
    )
    changed = json.loads(json.dumps(listed).replace("Hi", "Ho"))
    assert found({field: bare}, {field: changed}, api) == [f"corrupted /{field} - changed"]
    (change,) = found({field: changed}, {field: bare}, api)
    assert change.startswith(f"corrupted /{field}/0/")


def test_a_bare_string_beside_a_list_that_opens_with_an_image():
    image = {"type": "image_url", "image_url": {"url": "u"}}
    assert found(user([image, text("Hi")]), user("Hi")) == [
        "corrupted /messages/0/content/0 image dropped"
    ]


def test_a_bare_string_for_a_list_of_strings():
    shape = find_endpoint("/embeddings").request
    assert differences({"input": "Hi"}, {"input": ["Hi"]}, shape) == []


def test_arguments_are_compared_as_json_and_the_pointer_stops_at_their_string():
    sent = with_tool_result("", '{"a": [1, "x"], "b": 2}')
    assert found(sent, with_tool_result("", '{"b":2.0,"a":[1,"x"]}')) == []
    for received, what in [
        ('{"a": [1, "y"], "b": 2}', "- changed"),
        ('{"a": [1, "x"], "b": 2, "c": 3}', "- added"),
        ("{", "arguments changed"),
    ]:
        assert found(sent, with_tool_result("", received)) == [
            f"corrupted /messages/1/tool_calls/0/function/arguments {what}"
        ]


def test_the_order_of_a_schemas_properties_counts_and_that_of_its_keywords_does_not():
    schema = {"type": "object", "properties": {"a": {}, "b": {}, "c": {}}}
    assert found(with_schema(schema), with_schema(dict(reversed(schema.items())))) == []
    swapped, shorter = (
        {**schema, "properties": {key: {} for key in keys}} for keys in ("ba", "ac")
    )
    place = "corrupted /tools/0/function/parameters/properties"
    assert found(with_schema(schema), with_schema(shorter)) == [f"{place}/b schema dropped"]
    reordered, _ = differences(
        with_schema(schema), with_schema(swapped), DIALECTS["openai-chat"].request
    )
    assert reordered[1:7] == (
        "reordered",
        "corrupted",
        Role.SCHEMA,
        "schema",
        ["a", "b"],
        ["b", "a"],
    )


def said(*texts):
    return {"messages": [{"role": "user", "content": words} for words in texts]}


@pytest.mark.parametrize(
    ("received", "changes"),
    [
        (["apples", "kiwi"], ["/messages/1 message dropped"]),
        (["apples", "lemon tart", "figs", "kiwi"], ["/messages/2 message added"]),
        (["lemon tart", "kiwi", "apples"], ["/messages/0 message moved"]),
        (["lemon tarts", "kiwi"], ["/messages/0 message dropped", "/messages/1/content - changed"]),
        (
            ["figs", "apples", "lemon tart", "kiwis"],
            ["/messages/0 message added", "/messages/2/content - changed"],
        ),
        (["apples", "apples", "lemon tart", "kiwi"], ["/messages/1 message added"]),
    ],
)
def test_lists_are_lined_up(received, changes):
    assert found(said("apples", "lemon tart", "kiwi"), said(*received)) == [
        f"corrupted {c}" for c in changes
    ]


def test_items_are_lined_up_by_content_whatever_their_settings_and_spelling():
    sent, received = said("one", "two", "three"), said("two", [text("three")], "one")
    received["messages"][2]["extra"] = 1
    assert found(sent, received) == [
        "corrupted /messages/0 message moved",
        "altered /messages/2/extra - added",
    ]


def test_items_that_are_all_settings_are_lined_up_by_those():
    sent = {"x": [{"name": "apples"}, {"name": "lemon"}, {"name": "kiwi"}]}
    assert found(sent, {"x": sent["x"][1:]}) == ["altered /x/0 - dropped"]


def test_geminis_two_spellings_and_two_kinds_of_base64():
    sent = {"contents": [{"parts": [{"inlineData": {"mimeType": "a", "data": "+/8="}}]}]}
    received = {"contents": [{"parts": [{"inline_data": {"mime_type": "a", "data": "-_8"}}]}]}
    assert found(sent, received, "gemini") == []
    received["contents"][0]["parts"][0]["inline_data"] |= {"data": "-_4", "x": 1}
    assert found(sent, received, "gemini") == [
        "corrupted /contents/0/parts/0/inlineData/data binary data changed",
        "altered /contents/0/parts/0/inline_data/x - added",
    ]


def test_a_difference_carries_its_role_and_both_values():
    shape = DIALECTS["openai-chat"].request
    assert [
        d[3:7] for d in differences({"model": "a", "x": "b"}, {"model": "c", "y": "d"}, shape)
    ] == [
        (Role.SETTING, "model", "a", "c"),
        (Role.SETTING, "", "b", None),
        (Role.SETTING, "", None, "d"),
    ]


def test_an_item_is_weighed_by_the_shape_that_it_was_sent_in():
    image = {"type": "image_url", "image_url": {"url": "u"}}
    assert found(user([image]), user(["u"])) == ["corrupted /messages/0/content/0 image changed"]
