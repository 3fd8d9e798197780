import json

import pytest

from hopdiff.integrity.edits import Edit, EditedString
from hopdiff.integrity.scrubbing.splice_check import as_declared, differs_only_by

SENT = b'{"a": "Ann and Bob", "n": 1.50, "b": "\\u00e9 Eve"}'
DECLARED = [
    EditedString("/a", 6, (Edit("r", 0, 3, "[N]"), Edit("r", 8, 11, ""))),
    EditedString("/b", 37, (Edit("r", 2, 5, '"雪"'),)),
]
RECEIVED = '{"a": "[N] and ", "n": 1.50, "b": "\\u00e9 \\"雪\\""}'.encode()


def test_the_declared_edits_pass():
    assert differs_only_by(SENT, RECEIVED, DECLARED)
    assert differs_only_by(SENT, SENT, [])


@pytest.mark.parametrize("extra", [b" ", b"\n", b"}", b'{"a": "Ann"}'])
@pytest.mark.parametrize("is_edited", [True, False])
def test_bytes_that_are_appended_or_put_in_front_fail(extra, is_edited):
    received, declared = (RECEIVED, DECLARED) if is_edited else (SENT, [])
    assert not differs_only_by(SENT, received + extra, declared)
    assert not differs_only_by(SENT, extra + received, declared)


def test_a_body_that_stops_at_any_byte_fails():
    assert not any(differs_only_by(SENT, RECEIVED[:at], DECLARED) for at in range(len(RECEIVED)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"1.50", b"1.5"),
        (b"1.50", b"1.51"),
        (b'"n"', b'"m"'),
        (b"[N]", b"Ann"),
        (b"and ", b"and Bob"),
        (b"and ", b"and\\x"),
        (b"and ", b"and\xff"),
        (b'"[N] and "', b"null"),
    ],
)
def test_any_other_difference_fails(old, new):
    assert not differs_only_by(SENT, RECEIVED.replace(old, new), DECLARED)


def test_an_edit_that_was_not_declared_or_not_made_fails():
    assert not differs_only_by(SENT, RECEIVED, DECLARED[:1])
    assert not differs_only_by(SENT, SENT, DECLARED)


def test_an_edit_that_is_declared_where_no_string_starts_fails():
    assert not differs_only_by(SENT, SENT, [EditedString("/n", 26, ())])


def test_two_lone_surrogates_that_an_edit_brings_together():
    declared = [EditedString("", 0, (Edit("r", 1, 4, ""),))]
    assert differs_only_by(b'"\\ud83cAnn\\udf75"', b'"\\ud83c\\udf75"', declared)
    assert not differs_only_by(b'"\\ud83cAnn\\udf75"', b'"\\ud83c\\udf76"', declared)


def test_what_should_have_gone_out():
    expected = as_declared(SENT, DECLARED)
    assert (json.loads(expected), b'"n": 1.50' in expected) == (json.loads(RECEIVED), True)
    assert as_declared(SENT, [EditedString("/n", 26, ())]) == SENT
