import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.edits import Edit, apply_edits
from hopdiff.integrity.jsontext.splice import (
    StringEdits,
    byte_offsets,
    patches_and_declaration,
    respell,
    respell_ranges,
    splice,
)

TEXT = st.text(st.sampled_from('ab "\\\n/é雪🍵\u2028'), max_size=12)


@given(TEXT, TEXT, st.booleans(), st.data())
def test_an_edit_to_the_spelling_is_the_same_edit_to_the_text(text, replacement, ascii_only, data):
    places = sorted(data.draw(st.lists(st.integers(0, len(text)), min_size=4, max_size=4)))
    edits = [Edit("r", *places[:2], replacement), Edit("r", *places[2:], "")]
    source = '["雪", ' + json.dumps(text, ensure_ascii=ascii_only) + ", 1.50]"
    spliced = splice(
        source.encode(), patches_and_declaration(source, [StringEdits("", 6, edits)])[0]
    )
    assert json.loads(spliced)[1] == apply_edits(text, edits)
    assert spliced.startswith('["雪", "'.encode()) and spliced.endswith(b'", 1.50]')


def test_escapes_beside_an_edit_keep_their_spelling():
    source = r'"\u00e9\/Ann\ud83c\udf75\n"'
    assert respell(source, 0, [Edit("r", 2, 5, 'é"')]) == [Edit("r", 9, 12, 'é\\"')]


def test_ranges_may_overlap_and_come_in_any_order():
    assert respell_ranges(r'x"a\nb\tc"', 1, [(2, 5), (0, 3)]) == [(5, 9), (2, 6)]


def test_offsets_count_the_bytes_of_utf_8():
    assert list(byte_offsets("aé雪🍵b", [0, 1, 2, 2, 3, 5])) == [0, 1, 3, 3, 6, 11]


def test_patches_may_touch_and_may_not_overlap():
    assert splice(b"abcd", [(0, 2, b"X"), (2, 3, b"")]) == b"Xd"
    with pytest.raises(ValueError, match="byte 1 overlaps"):
        splice(b"abcd", [(0, 2, b"X"), (1, 3, b"")])
