from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.diff.words import word_diff


def test_each_side_marks_what_the_other_lacks():
    assert word_diff("if (x) continue;", "if (y) ;") == (
        [("if (", False), ("x", True), (") ", False), ("continue", True), (";", False)],
        [("if (", False), ("y", True), (") ", False), (";", False)],
    )


@given(st.text(max_size=20), st.text(max_size=20))
def test_the_runs_add_up_to_each_text_and_agree_on_what_is_shared(before, after):
    sides = word_diff(before, after)
    assert ["".join(run for run, _ in side) for side in sides] == [before, after]
    assert len({"".join(run for run, differs in side if not differs) for side in sides}) == 1
