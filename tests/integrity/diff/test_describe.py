import pytest

from hopdiff.integrity.dialects.shape import Role
from hopdiff.integrity.diff.describe import describe
from hopdiff.integrity.diff.differences import Difference
from hopdiff.integrity.jsontext.pointers import pointer
from hopdiff.integrity.verdicts import Change, Verdict
from support.wire import exact

KEY = "sk-" + "a1B2c3" * 5
CORRUPTED = Verdict.CORRUPTED


def described(before, after, what="changed", role=Role.PROSE, noun="", path=("a",)):
    return describe(Difference(path, what, CORRUPTED, role, noun, exact(before), exact(after)))


def one(*arguments, **options):
    (change,), more = described(*arguments, **options)
    assert (more, change.verdict) == (0, CORRUPTED)
    return change


def test_a_changed_line_of_code_and_one_of_prose():
    before = "Please continue here.\n```js\nif (x) continue;\n```"
    assert described(before, before.replace("continue", "")) == (
        [
            Change(
                "/a", "word removed", CORRUPTED, 1, False, "Please continue here.", "Please  here."
            ),
            Change(
                "/a", "word removed in code", CORRUPTED, 3, True, "if (x) continue;", "if (x) ;"
            ),
        ],
        0,
    )


def test_code_is_judged_by_the_changed_words_and_not_by_their_line():
    before = "First.\nPlease run `make all` again today."
    kinds = [one(before, before.replace(word, "")).kind for word in ("Please", "all", "today")]
    assert kinds == ["word removed", "word removed in code", "word removed"]


def test_all_of_a_tool_result_is_code():
    assert one("Hi there.", "Hi there!", role=Role.TOOL_RESULT).kind == "text replaced in code"
    change = one("a  b", "a b", role=Role.TOOL_RESULT)
    assert (change.kind, change.in_code) == ("whitespace changed", True)


def test_a_line_that_only_one_side_has_shows_only_that_side():
    removed, added = one("a\nb\nc", "a\nc"), one("a\nc", "a\nb\nc")
    assert (removed.kind, removed.line, removed.before, removed.after) == (
        "line removed",
        2,
        "b",
        None,
    )
    assert (added.kind, added.line, added.before, added.after) == ("line added", 2, None, "b")


def test_what_happened_to_a_whole_text_is_one_change():
    change = one("a\nb\nc\nd", "a\r\nb\r\nc\r\nd")
    assert (change.kind, change.line) == ("line endings changed", 1)
    change = one("one\ntwo\nthree\nfour", "one\ntwo\nth")
    assert (change.kind, change.line, change.before, change.after) == (
        "truncated",
        3,
        "three",
        "th",
    )


def test_the_line_and_both_excerpts_are_where_the_change_starts():
    change = one("x\nsame\nold one\nend", "x\nsame\nnew\nlines\nend")
    assert (change.line, change.before, change.after) == (3, "old one", "new")
    first, second = described("a\nb\nc\nsame\nold", "same\nnew")[0]
    assert (first.kind, second.line, second.before, second.after) == (
        "3 lines removed",
        5,
        "old",
        "new",
    )


def test_only_the_first_ten_lines_are_described():
    before = "\n".join(f"line {n} old" for n in range(13))
    changes, more = described(before, before.replace("old", "new"))
    assert ([change.line for change in changes], more) == (list(range(1, 11)), 3)


@pytest.mark.parametrize(
    ("before", "after", "options", "expected"),
    [
        (1, 2, {"role": Role.SETTING}, ("setting changed", "1", "2")),
        (2**63 + 1, 2**63, {"role": Role.SETTING}, ("number rounded", str(2**63 + 1), str(2**63))),
        (1, 2, {"role": Role.TOOL_CALL}, ("number changed", "1", "2")),
        (False, 0, {"role": Role.TOOL_CALL}, ("value changed", "false", "0")),
        (1, "1", {"role": Role.OPAQUE}, ("value changed", "1", "1")),
        ("a b", "a c", {"role": Role.SETTING}, ("setting changed", "a b", "a c")),
        ("a", "b", {"role": Role.SETTING, "noun": "model"}, ("model changed", "a", "b")),
        (
            "abc",
            "ab",
            {"role": Role.OPAQUE, "noun": "signature"},
            ("signature changed", "abc", "ab"),
        ),
        (1, None, {"what": "dropped", "role": Role.SETTING}, ("field dropped", "1", None)),
        ({"a": "é"}, None, {"what": "moved", "path": ("a", 0)}, ("item moved", '{"a":"é"}', None)),
        (None, [1], {"what": "added", "path": (0, "a")}, ("field added", None, "[1]")),
        (None, "x", {"what": "added", "noun": "message", "path": ()}, ("message added", None, "x")),
    ],
)
def test_a_value(before, after, options, expected):
    change = one(before, after, **options)
    assert (change.kind, change.before, change.after) == expected
    assert (change.line, change.in_code) == (None, options.get("role") is Role.TOOL_CALL)
    assert change.pointer == pointer(options.get("path", ("a",)))


def test_a_long_value_is_shortened():
    shown = [one("x" * size, None, "dropped").before for size in (200, 201)]
    assert shown == ["x" * 200, "x" * 200 + "…"]


def test_a_long_signature_is_shown_where_it_differs():
    change = one("A" * 500 + "B" + "A" * 500, "A" * 1001, role=Role.OPAQUE, noun="signature")
    assert (change.before, change.after) == (f"…{'A' * 100}B{'A' * 99}…", f"…{'A' * 200}…")


@pytest.mark.parametrize(
    "path", [("api_key",), ("mcp", 0, "authorization_token"), ("headers", "x")]
)
def test_a_credential_is_never_shown(path):
    change = one("hunter2", "hunter3", role=Role.SETTING, path=path)
    assert (change.before, change.after) == (None, None)


def test_a_key_inside_a_dropped_value_is_masked():
    change = one({"password": "hunter2", "note": f"use {KEY}"}, None, "dropped")
    assert change.before == '{"password":"[SECRET]","note":"use [SECRET]"}'


def test_half_a_surrogate_pair_is_shown_as_a_replacement_character():
    change = one("a 🍵 b", "a \ud83c b")
    assert (change.kind, change.after) == ("characters mangled", "a \ufffd b")
