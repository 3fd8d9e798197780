import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.diff.alignment import changed_middle, hunks, pair_up, unmatched, word_diff

LISTS = st.lists(st.integers(0, 4), max_size=12)


def ranges(sent, received):
    return [(list(a), list(b)) for a, b in unmatched(sent, received)]


@given(LISTS, LISTS)
def test_what_lies_outside_the_ranges_is_equal_and_as_long_as_can_be(sent, received):
    found = ranges(sent, received)
    left = [x for i, x in enumerate(sent) if not any(i in a for a, _ in found)]
    right = [x for j, x in enumerate(received) if not any(j in b for _, b in found)]
    longest = [0] * (len(received) + 1)
    for x in sent:
        before = longest[:]
        for j, y in enumerate(received):
            longest[j + 1] = before[j] + 1 if x == y else max(longest[j], before[j + 1])
    assert (left, len(left)) == (right, longest[-1])
    assert all(a or b for a, b in found)


@pytest.mark.parametrize(
    ("sent", "received", "expected"),
    [
        ("abc", "abc", []),
        ("abc", "ac", [([1], [])]),
        ("aa", "aaa", [([], [2])]),
        ("abcde", "xbcdy", [([0], [0]), ([4], [4])]),
        ("", "a", [([], [0])]),
    ],
)
def test_small_lists(sent, received, expected):
    assert ranges(sent, received) == expected


def test_lists_too_long_to_align_at_once_stay_in_step_from_window_to_window():
    sent, dropped = list(range(12_000)), [0, 1_990, 2_500, 7_000, 11_999]
    assert ranges(sent, [n for n in sent if n not in dropped]) == [([n], []) for n in dropped]


def test_long_lists_with_nothing_in_common():
    sent, received = range(6_000), range(6_000, 13_000)
    assert list(unmatched(sent, received)) == [(sent, range(7_000))]


def paired(sent, received):
    return [link[:2] for link in pair_up(range(len(sent)), range(len(received)), sent, received)]


@pytest.mark.parametrize(
    ("sent", "received", "pairs"),
    [
        (["apples"], ["zzz"], [(0, 0)]),
        (["apples", "kiwi"], [], [(0, None), (1, None)]),
        ([], ["apples", "kiwi"], [(None, 0), (None, 1)]),
        (["apples", "lemon tart"], ["lemon tarts"], [(0, None), (1, 0)]),
        (["lemon tart", "apples"], ["lemon tarts"], [(0, 0), (1, None)]),
        (["lemon tart"], ["apples", "lemon tarts", "kiwi"], [(None, 0), (0, 1), (None, 2)]),
        (["aaa", "bbb"], ["xxx", "yyy"], [(0, 0), (1, 1)]),
        (["abxxx", "abcde"], ["abcdf", "cdeyy"], [(0, None), (1, 0), (None, 1)]),
    ],
)
def test_each_item_is_paired_with_the_one_that_it_most_likely_became(sent, received, pairs):
    assert paired(sent, received) == pairs


@pytest.mark.parametrize("marked", ["{}" + "x" * 900, "x" * 900 + "{}"], ids=["start", "end"])
def test_long_items_are_told_apart_by_either_end(marked):
    sent = [marked.format(word * 20) for word in ("apple", "lemon")]
    assert paired(sent, [sent[1].replace("x", "y", 1)]) == [(0, None), (1, 0)]


def test_too_many_items_to_weigh_are_paired_in_order():
    sent = [f"item {n}" for n in range(60)]
    assert paired(sent, sent[2:]) == [*((n, n) for n in range(58)), (58, None), (59, None)]
    assert paired(sent[2:], sent)[-3:] == [(57, 57), (None, 58), (None, 59)]


def changed(sent, received):
    return [(h.line, sent[h.sent], received[h.received]) for h in hunks(sent, received)]


def test_lines_that_were_changed_one_for_one_are_a_hunk_each():
    assert changed("a\nb\nc\nd", "a\nB\nC\nd") == [(2, "b\n", "B\n"), (3, "c\n", "C\n")]


def test_other_runs_of_lines_are_one_hunk():
    assert changed("a\nb\nc\nd", "a\nX\nd") == [(2, "b\nc\n", "X\n")]
    assert changed("a\nd", "a\nb\nd") == [(2, "", "b\n")]


def test_only_a_line_feed_ends_a_line():
    assert changed("a\u2028b\rc\nd", "a\u2028b\rc\nD") == [(2, "d", "D")]


def test_the_shared_start_and_end_never_overlap():
    assert [changed_middle(*p) for p in [("abXcd", "abcd"), ("aaa", "aa"), ("x", "y")]] == [
        (2, 2),
        (2, 0),
        (0, 0),
    ]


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
