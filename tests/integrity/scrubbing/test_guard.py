"""In each text, the match is what stands between « and »."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdiff.integrity.scrubbing.guard import objection, objection_in_full


def objection_to(marked):
    start, end = marked.index("«"), marked.index("»") - 1
    return objection(marked.replace("«", "").replace("»", ""), start, end)


@pytest.mark.parametrize(
    "marked",
    [
        "«cursor»/main.c",
        "see «cursor»/src/main.c now",
        "open «cursor»\\bin",
        "«cursor»-app/config",
        "src/«cursor»",
        "C:\\tools\\«cursor» is there",
        "see https://a.example/?q=«cursor»",
        "src/my-«cursor»",
    ],
)
def test_a_path_on_either_side(marked):
    assert objection_to(marked) == "path or URL"


@pytest.mark.parametrize(
    "marked",
    [
        "get«Cursor»",
        "«cursor»Id",
        "«cursor»_id",
        "my_«cursor»",
        "_«cursor»x",
        "$«cursor»",
        "conn.«cursor»",
        "rows[0]?.«cursor»",
        "f()->«cursor»",
        "db::«cursor»",
        "use --«continue» here",
        "-«continue»",
        "«cursor».close",
        "«cursor»->next",
        "«cursor»()",
        "call «cursor»(1) now",
        "«cursor»[0]",
        "«cursor»=1",
    ],
)
def test_an_identifier(marked):
    assert objection_to(marked) == "identifier"


@pytest.mark.parametrize(
    "marked",
    [
        "if (x) «continue»;",
        "if (x) «continue» ; and so on",
        "else «continue»;",
        "case 1: «continue»;",
        "a(); «continue»;",
        "a();\n  «continue»; // next",
        "«continue»;\nand then",
        "CLOSE «cursor»;",
        "while (x) { «continue» }",
        "for x in xs:\n    «continue»",
        "Hi.\nif x: «cursor»  # skip\nmore words",
        "try:\n\n\t«continue»",
        "I wrote if x is None: «continue» and it hangs",
        "so else: «pass» is next",
    ],
)
def test_a_whole_statement(marked):
    assert objection_to(marked) == "empty statement"


@pytest.mark.parametrize(
    "marked",
    [
        "«Ann»",
        "Ask «Ann».",
        "Ask «Ann». Then see a/b.",
        "See a/b and «Ann», then c/d.",
        "Ask «Ann»\n/tmp is full",
        "(«Ann») or _«Ann»_",
        "so _«Ann»_ said",
        "Jo«ann»a",
        "the «cursor»(s) moved",
        "well-«known»",
        "«Ann» == Bob",
        "write to «ann».lee@corp.example.",
        "mailto:«ann»@corp.example",
        "To: bob@corp.example; «ann@corp.example»;",
        "Phones:\n«+44 20 7946 0958»;",
        "Let us «continue»; Tom agrees.",
        "One thing; «Ann»; then another.",
        "«Ann»; Bob; and Eve came.",
        "Dear { «Ann» and Bob }",
        "if it rains: «Ann» stays home",
        "Notes:\n    «Ann»",
        "Please «continue» if you can: now",
    ],
)
def test_prose(marked):
    assert objection_to(marked) is None


def test_it_reads_only_what_is_near():
    near, far = ("a/" + "b-" * count + "«Ann»" for count in (70, 90))
    assert (objection_to(near), objection_to(far)) == ("path or URL", None)
    near, far = ("«Ann»" + "-b" * count + "/a" for count in (70, 90))
    assert (objection_to(near), objection_to(far)) == ("path or URL", None)


def test_only_the_matchs_own_line_says_whether_it_is_a_statement():
    assert objection_to("Run this:\n«continue»;") == "empty statement"
    assert objection_to("See f(x)\n«Ann»; then we left.") is None


_SIGNS = " ;{}():#\n,.?!'/_=-["
_BITS = st.sampled_from([*_SIGNS, "if x", "else", "continue", "Ada", "a.b", "case 1", "X"])


@settings(max_examples=1000)
@given(
    st.lists(_BITS, max_size=5),
    st.sampled_from(["", " ", "\n"]),
    _BITS,
    st.sampled_from([" ", ",", ".", ".)", ":", "'"]),
    st.lists(_BITS, max_size=4),
)
def test_the_short_cut_never_hides_an_objection(before, gap, matched, mark, after):
    lead = "".join(before) + gap
    place = f"{lead}{matched}{mark}{''.join(after)}", len(lead), len(lead) + len(matched)
    assert objection(*place) == objection_in_full(*place)
