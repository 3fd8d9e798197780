import pytest

from hopdiff.integrity.jsontext.node import Node, pointer

BODY = Node({"a": {"b": ["x", {"c": "y"}, 1]}, "null": None, "empty": ""})


def test_each_step_adds_to_the_path():
    assert BODY.at("a", "b").items()[1].field("c") == Node("y", ("a", "b", 1, "c"))
    assert BODY.members()["empty"] == Node("", ("empty",))


def test_no_step_raises():
    missing = [BODY.field("z"), BODY.at("z", "y"), BODY.at("a", "b", "c"), BODY.field("null")]
    assert [(n.exists, n.text, n.items(), n.members()) for n in missing] == [
        (False, "", [], {})
    ] * 4


def test_the_first_name_that_has_a_value_is_taken():
    assert BODY.field("z", "null", "empty", "a").path == ("empty",)


def test_a_bare_item_stands_for_a_list_of_one():
    assert BODY.field("a").items() == [BODY.field("a")]


def test_strings_come_in_order_and_keys_are_not_among_them():
    found = [(pointer(node.path), node.text) for node in BODY.strings()]
    assert found == [("/a/b/0", "x"), ("/a/b/1/c", "y"), ("/empty", "")]


@pytest.mark.parametrize(
    ("path", "written"),
    [
        ((), ""),
        (("a", 0), "/a/0"),
        (("",), "/"),
        (("a/b", "~1"), "/a~1b/~01"),
        (("\ud83d",), "/\ufffd"),
    ],
    ids=range(5),
)
def test_a_pointer(path, written):
    assert pointer(path) == written
