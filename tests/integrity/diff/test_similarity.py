import pytest

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.diff.similarity import Similarity, Texts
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
    assert Similarity(texts(*received)).is_exact(texts(*sent, api="gemini")) is is_exact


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
    similarity = Similarity(texts(*received))
    assert [similarity.distance(texts(*sent)) for _ in range(2)] == [distance] * 2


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
    assert Similarity(texts(*received)).is_plausible(texts(*sent)) is is_plausible
