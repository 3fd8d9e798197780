from hopdiff.integrity.edits import Edit, EditedString, Mark, apply_edits, index_after, marks_of


def test_edits_apply_by_the_offsets_of_the_original():
    edits = [Edit("a", 0, 3, "[A LONG ONE]"), Edit("b", 8, 11, "")]
    assert apply_edits("Ann and Bob.", edits) == "[A LONG ONE] and ."


def test_a_mark_gives_its_places_in_the_text_as_sent():
    edits = (Edit("a", 0, 3, "[NAME]"), Edit("b", 8, 11, ""), Edit("a", 13, 16, "[NAME]"))
    sent = apply_edits("Ann and Bob, Eve.", edits)
    first, second = marks_of([EditedString("/x", 0, edits)])
    assert [sent[start:end] for start, end in first.places] == ["[NAME]", "[NAME]"]
    assert second == Mark("b", "/x", [(11, 11)])


def test_an_index_moves_with_its_text_and_one_inside_an_edit_goes_to_the_end_of_that():
    moved = index_after([Edit("", 1, 4, "X"), Edit("", 4, 5, "YYY")])
    assert list(map(moved, range(7))) == [0, 1, 2, 2, 2, 5, 6]
