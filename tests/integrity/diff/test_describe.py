import pytest

from hopdiff.integrity.dialects.shape import Role
from hopdiff.integrity.diff.compare import compare
from hopdiff.integrity.diff.describe import (
    Excerpter,
    describe,
    kind_of_hunk,
    kind_of_whole_text,
)
from hopdiff.integrity.diff.differences import Difference, Happening, changed
from hopdiff.integrity.jsontext.node import pointer
from hopdiff.integrity.jsontext.values import Number
from hopdiff.integrity.verdicts import Change, Verdict
from support.bodies import ask, encode
from support.wire import exact

KEY = "sk-" + "a1B2c3" * 5
CORRUPTED = Verdict.CORRUPTED


def described(before, after, what="changed", role=Role.PROSE, noun="", path=("a",)):
    return describe(
        Difference(path, Happening(what), CORRUPTED, role, noun, *map(exact, (before, after)))
    )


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


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("a b", "", "emptied"),
        ("a b", " \n", "emptied"),
        (" ", "", None),
        ("", "a", "text inserted"),
        ("one two", "one t", "truncated"),
        ("one two\n", "one two", None),
        ("a\r\nb\r\n", "a\nb\n", "line endings changed"),
        ("one two", "two", None),
    ],
)
def test_what_happened_to_a_whole_text(before, after, kind):
    assert kind_of_whole_text(before, after) == kind


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("a\n", "", "line removed"),
        ("a\nb\nc", "", "3 lines removed"),
        ("", "a\n", "line added"),
        ("", "a\nb\n", "2 lines added"),
        ("café", "cafÃ©", "characters mangled"),
        ("café", "caf\ufffd", "characters mangled"),
        ("\ufffd one", "\ufffd two", "word replaced"),
        ("a\r\n", "a\n", "line endings changed"),
        ("a < b", "a &lt; b", "HTML-escaped"),
        ("a &lt; b", "a < b", "HTML-unescaped"),
        ("ﬁle", "file", "Unicode normalised"),
        ("a  b", "a b", "whitespace changed"),
        ("if (x) continue;", "if (x) ;", "word removed"),
        ("if (x) continue;", "if (x) continue", "text removed"),
        ("a && b", "a || b", "text replaced"),
        ("Hi Ann.", "Hi Anna.", "word replaced"),
        ("Hi.", "Hi there.", "text inserted"),
        (
            "x " * 9_000 + "Ann" + " y" * 9_000,
            "x " * 9_000 + "Anna" + " y" * 9_000,
            "word replaced",
        ),
    ],
    ids=range(18),
)
def test_what_happened_to_a_line(before, after, kind):
    assert kind_of_hunk(before, after) == kind


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("9223372036854775809", "9223372036854776000", "number rounded"),
        ("-0.1", "-0.10000000149", "number rounded"),
        ("1000000", "1000001", "number changed"),
        ("1", "-1", "number changed"),
        ("0", "0.0000000001", "number changed"),
    ],
)
def test_what_happened_to_a_number(before, after, kind):
    assert describe(changed((), "", Number(before), Number(after)))[0][0].kind == kind


def shown(sent, received):
    change = compare(encode(ask(sent)), encode(ask(received))).changes[0]
    return change.before, change.after


def test_an_excerpt_is_the_line_without_its_ending():
    assert shown("one\r\ntwo\r\nthree", "one\r\nten\r\nthree") == ("two", "ten")


@pytest.mark.parametrize(("at", "start"), [(0, 0), (100, 0), (101, 1), (500, 400), (999, 800)])
def test_a_long_line_is_cut_around_the_change_and_says_so(at, start):
    line = "".join(chr(0x4E00 + n) for n in range(1_000))
    before, _ = shown(f"first\n{line}", f"first\n{line[:at]}x{line[at + 1 :]}")
    opening, closing = "…" if start else "", "…" if start < 800 else ""
    assert before == opening + line[start : start + 200] + closing


def test_a_key_is_masked_on_its_own_line_only():
    text = f"use {KEY} here\nnext\n{KEY}"
    assert Excerpter(text, text).around(0, text.index("next")) == ("use [SECRET] here", None)
    assert Excerpter(text, text).around(len(text), len(text)) == ("[SECRET]", "[SECRET]")


@pytest.mark.parametrize("at", [20, 330])
def test_a_key_that_the_cut_runs_through_is_masked_too(at):
    text = f"{'x ' * 90}    {KEY} {'y ' * 60}" if at == 20 else f"{'x ' * 105}{KEY} {'y ' * 200}"
    excerpt, _ = Excerpter(text, text).around(at, at)
    assert (excerpt.count("[SECRET]"), "B2c3" in excerpt) == (1, False)
    assert excerpt.startswith("x x" if at == 20 else "…[SECRET] y y")


def test_the_side_with_a_damaged_key_is_not_shown():
    whole, damaged = f"key {KEY}", f"key {KEY[3:]}"
    assert Excerpter(whole, damaged).around(4, 4) == ("key [SECRET]", None)
    assert Excerpter(damaged, whole).around(4, 4) == (None, "key [SECRET]")


@pytest.mark.parametrize("at", [0, 3, 40, 150, 297, 300])
@pytest.mark.parametrize(("old", "new"), [("continue", ""), ("", "continue"), ("a", "b" * 30)])
def test_both_excerpts_of_a_long_line_are_cut_at_the_same_words(at, old, new):
    words = [f"w{n}" for n in range(300)]
    before, after = shown(*(" ".join([*words[:at], f"<{w}>", *words[at:]]) for w in (old, new)))
    assert len(before) < 250
    assert before.replace(f"<{old}>", f"<{new}>") == after


def test_changes_that_are_far_apart_on_one_line_are_each_shown():
    line = " ".join(f"w{n}" for n in range(300))
    received = line.replace(" w100 ", " ").replace(" w250 ", " ")
    changes = compare(encode(ask(line)), encode(ask(received))).changes
    for change, word in zip(changes, [" w100 ", " w250 "], strict=True):
        assert (change.kind, change.line, word in change.before) == ("word removed", 1, True)
        assert change.before.replace(word, " ") == change.after


def test_a_line_that_was_added_at_the_end_is_shown():
    assert shown("Hi.", "Hi.\nRouted.") == (None, "Routed.")


@pytest.mark.parametrize(
    ("sent", "received", "excerpts"),
    [
        ("a = 1\nb = 2", "a = 1\r\nb = 2", (r"a = 1\n", r"a = 1\r\n")),
        ("if (x) y", "if\u200b (x) y", ("if (x) y", r"if\u200b (x) y")),
        ("a b", "a\xa0b", ("a b", r"a\xa0b")),
        ("\tx\ny", "    x\ny", (r"\tx", "    x")),
        ("x  \ny", "x\ny", (r"x\x20\x20", "x")),
        ("caf\xe9 ok", "cafe\u0301 ok", ("caf\xe9 ok", r"cafe\u0301 ok")),
        ("x\n", "x", (r"x\n", "x")),
        ("a\u200db one", "a\u200db two", ("a\u200db one", "a\u200db two")),
    ],
)
def test_an_invisible_character_is_spelled_out_if_it_is_what_changed(sent, received, excerpts):
    assert shown(sent, received) == excerpts
