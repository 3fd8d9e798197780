import pytest

from hopdiff.integrity.patches import hunk_at, hunks_in, search_blocks

ROWS = " keep()\n-old()\n+new()\n"
DIFF = f"--- a/x.py\t2024\n+++ b/x.py\n@@ -3,2 +4,2 @@ def f():\n{ROWS}"


def sides(text, **options):
    return [(hunk.old, hunk.added) for hunk in hunks_in(text, **options)]


@pytest.mark.parametrize("is_all_patch", [False, True])
@pytest.mark.parametrize(
    "patch",
    [
        DIFF,
        DIFF.replace("\n", "\r\n"),
        DIFF.rstrip(),
        f"{DIFF}\\ No newline at end of file\n",
        f"{DIFF}\n\nThanks",
        f"@@ -3,9 +4,9 @@\n{ROWS}Thanks",
        f"@@ ... @@\n{ROWS}",
        f"*** Begin Patch\n*** Update File: x.py\n@@ def f():\n{ROWS}*** End Patch",
        f"*** Begin Patch\n*** Update File: x.py\n{ROWS}*** End Patch",
    ],
)
def test_a_hunk_is_read_however_it_is_written(patch, is_all_patch):
    assert sides(patch, is_all_patch=is_all_patch) == [("keep()\nold()", "new()")]


def test_a_hunk_knows_its_files_its_numbers_and_its_place():
    text = DIFF + DIFF.replace("x.py", "y.py")
    first, second = hunks_in(text, is_all_patch=True)
    assert (first.old_file, first.new_file, second.new_file) == ("a/x.py", "b/x.py", "b/y.py")
    assert (first.old_start, first.new_start, first.new_count) == (3, 4, 2)
    assert text[first.rows_start : first.char_end] == ROWS
    assert hunk_at(text, first.char_start).rows == first.rows
    assert hunk_at(text, 0) is None


def test_counts_keep_a_list_out_unless_all_is_patch():
    assert sides(f"{DIFF}- more\n") == [("keep()\nold()", "new()")]
    assert sides(f"{DIFF}-more()\n", is_all_patch=True) == [("keep()\nold()\nmore()", "new()")]
    assert sides(f"@@\n{ROWS}\n- more\n") == [("keep()\nold()", "new()")]


def test_only_a_text_that_is_all_patch_needs_no_heading():
    assert sides(ROWS) == []
    assert sides(f"--- a\n+++ b\n{ROWS}", is_all_patch=True) == [("keep()\nold()", "new()")]


@pytest.mark.parametrize("heading", ["@@ -1,3 +1,2 @@", "@@"])
def test_a_trimmed_blank_row_is_context(heading):
    assert next(hunks_in(f"{heading}\n a\n\n-b\n")).rows == [" a", " ", "-b"]


def test_a_signature_is_no_row_and_a_deleted_comment_is_one():
    assert sides(f"{DIFF}-- \n2.43.0\n", is_all_patch=True) == [("keep()\nold()", "new()")]
    assert sides("@@ -1 +1 @@\n--- old\n+++ new\n") == [("-- old", "++ new")]


def test_a_search_block_has_two_sides():
    text = "x.py\n<<<<<<< SEARCH\nold()\n=======\nnew()\n>>>>>>> REPLACE\nDone."
    [block] = search_blocks(text)
    assert (block.old, block.added, text[block.char_end :]) == ("old()\n", "new()\n", "\nDone.")
