import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.diff import similarity
from hopdiff.integrity.diff.similarity import Texts
from support.bodies import ask, encode


def texts(*said, api="openai-chat", **settings):
    return Texts(encode(ask(*said, api=api, **settings)), MAIN_ENDPOINTS[api])


def test_texts_are_in_the_order_of_the_conversation_whatever_the_order_of_keys():
    found = texts("One.", "", "Two.", api="anthropic-messages", system="Be brief.")
    assert found.in_order == ["Be brief.", "One.", "Two."]


def test_an_unreadable_body_is_one_text_without_its_escapes():
    assert Texts(b'{"a": "one\\ntwo\xff', MAIN_ENDPOINTS["gemini"]).in_order == [
        '{"a": "one two\ufffd'
    ]


@pytest.mark.parametrize(
    ("sent", "received", "is_exact"),
    [
        (["a", "b"], ["b", "a"], True),
        (["a", "a"], ["a"], False),
        (["a"], ["A"], False),
        ([], [], False),
    ],
)
def test_exact_means_the_same_texts_as_often(sent, received, is_exact):
    assert similarity.are_the_same(texts(*sent, api="gemini"), texts(*received)) is is_exact


@pytest.mark.parametrize(
    ("sent", "received", "distance"),
    [
        (["a b c"], ["a  b c"], 0),
        (["a b c"], ["a b"], 2),
        (["a b"], ["a b;"], 2),
        (["a b c"], ["a x c"], 6),
        (["a b"], ["b a"], 2),
        (["a b " * 500, "c"], ["a b " * 500, "d"], 2),
        (["a", "a", "a"], ["a"], 2),
    ],
    ids=range(7),
)
def test_distance_counts_the_tokens_and_pairs_that_one_side_lacks(sent, received, distance):
    assert similarity.distance(texts(*sent), texts(*received)) == distance


@given(st.lists(st.text("ab ;", max_size=20), max_size=3), st.text("abc ;", max_size=20))
def test_a_sketch_never_counts_more_than_differs_in_one_text(shared, text):
    sent, received = texts(*shared, "a b c"), texts(*shared, text)
    assert similarity.rough_distance(sent, received) <= similarity.distance(sent, received)


def test_what_two_sketches_share_cancels_however_long_it_is():
    document = " ".join(f"word{n}" for n in range(50_000))
    sent, received = (texts(f"{document} Say {n}.") for n in (1, 2))
    assert 0 < similarity.rough_distance(sent, received) <= similarity.distance(sent, received) == 6


HISTORY = "one two three four five six seven eight nine ten"


@pytest.mark.parametrize(
    ("sent", "received", "is_plausible"),
    [
        (["a b c d e"], ["a b c x y"], True),
        (["a b c d e"], ["a b x y z"], False),
        (["a b c d e"], ["A, B, C!"], True),
        (["a; b; c; d;"], ["w; x; y; z;"], False),
        (["a b"], [f"a b {HISTORY}"], True),
        ([f"a b {HISTORY}"], ["a b"], True),
        ([HISTORY, "a b c"], [HISTORY, "x y z"], False),
        ([HISTORY, "a b c"], [HISTORY, "one two"], False),
        ([HISTORY, "a b c"], [HISTORY, "a b c", "x y z"], True),
        ([HISTORY, "a b c", "x y z"], [HISTORY, "a b c"], True),
        ([HISTORY, "k", "a b c"], [HISTORY, "k", "a b", "x y z"], True),
        ([HISTORY, "a b", "x y z"], [HISTORY, "a b c"], True),
        ([HISTORY, "ok"], ["a b c d e f g", "ok"], False),
        (["?"], ["!"], False),
        ([], ["a"], False),
        (["a"], [], False),
    ],
)
def test_the_newest_turn_and_most_of_the_shorter_request_must_survive(sent, received, is_plausible):
    assert similarity.is_plausible(texts(*sent), texts(*received)) is is_plausible
