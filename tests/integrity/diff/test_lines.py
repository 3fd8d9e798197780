from hopdiff.integrity.diff.lines import changed_middle, hunks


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
