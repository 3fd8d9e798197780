import pytest

from support.bodies import FENCED
from support.proxies import DROP_CONTINUE
from support.quoting import Watch, edit, fenced

ALONE = "for row in rows:\n    if row.is_blank:\n        continue\n    keep(row, order)"


def damaged(request, reply):
    found = Watch(route=DROP_CONTINUE).exchange(request, reply).quotes
    assert (found.invented, found.evidence.losses) == ((), ())
    return [(one.quote, one.sent, one.hop) for one in found.damaged]


@pytest.mark.parametrize(
    "form", ["See `{}` there.".format, fenced, edit, fenced("{}  // <-- empty").format]
)
def test_a_changed_line_is_joined_to_its_hop_and_raises_nothing_else(form):
    expected = ("if (x.skip) ;", "if (x.skip) continue;", "hopdiff")
    assert damaged(FENCED, form("if (x.skip) ;")) == [expected]


def test_a_word_that_stood_alone_shows_between_its_neighbours():
    ((quote, sent, _),) = damaged(fenced(ALONE), edit(ALONE.replace("continue", "")))
    assert sent == "if row.is_blank:\ncontinue\nkeep(row, order)"
    assert quote == "if row.is_blank:\nkeep(row, order)"


@pytest.mark.parametrize("quote", ["use(x);", "if (x.skip)", "if (x.skip) continue;"])
def test_what_the_change_did_not_touch_is_not_damaged(quote):
    assert damaged(FENCED, f"See `{quote}` there.") == []


def test_a_stump_is_damaged_only_where_it_stood():
    source = "if (row.is_blank) {\n  continue;\n}"
    quoted = fenced(source.replace("continue", ""))
    assert damaged(fenced(source), quoted) == [(";", "continue;", "hopdiff")]
    assert damaged(fenced(source), fenced("SELECT id\nFROM orders\n;")) == []
