import json

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from support.bodies import FENCED, LOOP, ask, with_tool_result
from support.proxies import DROP_CONTINUE
from support.quoting import Watch, edit, fenced
from support.translations import chat_image

MADE_UP = "if (x.hidden) continue;"
ALONE = "for row in rows:\n    if row.is_blank:\n        continue\n    keep(row, order)"


def invented(request, reply):
    found = Watch().exchange(request, reply).quotes.invented
    return [(one.quote, one.nearest) for one in found]


def test_a_line_of_an_anchor_that_was_never_sent_comes_with_the_nearest():
    assert invented(FENCED, edit(f"{MADE_UP}\n  use(x);")) == [(MADE_UP, "if (x.skip) continue;")]


@pytest.mark.parametrize("margin", ["{:6}\t", "{:>4}→", "a.js:{}:", "{} | ", "L{}: "])
@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"output": text})])
def test_a_tools_margin_and_wrapping_hide_nothing(margin, wrap):
    listing = "\r\n".join(margin.format(n) + line for n, line in enumerate(LOOP.split("\n"), 1))
    exchange = Watch().exchange(with_tool_result(wrap(listing)), edit(LOOP))
    assert (exchange.quotes.invented, exchange.echoed) == ((), 4)


@pytest.mark.parametrize(
    "reply",
    [
        edit("use(x);", MADE_UP),
        edit("use(x);\nfor (const x of xs) {"),
        edit("x.skip"),
        ScriptedReply(fenced(MADE_UP)),
        ScriptedReply(
            "",
            (
                ScriptedCall("write", {"content": MADE_UP}),
                ScriptedCall("edit", {"old_string": MADE_UP}),
            ),
        ),
    ],
    ids=["new code", "lines apart", "part of a line", "prose", "just written"],
)
def test_these_are_no_inventions(reply):
    assert invented(FENCED, reply) == []


def test_what_the_model_wrote_earlier_is_in_the_conversation():
    assert invented(ask(FENCED, fenced(MADE_UP), "Go on."), edit(MADE_UP)) == []


def test_nothing_is_claimed_where_the_model_may_have_read_a_picture():
    assert invented(ask([{"type": "text", "text": FENCED}, chat_image()]), edit(MADE_UP)) == []


def test_an_edit_that_is_tried_again_is_told_once():
    watch, headers = Watch(), {"X-Hopdiff-Conversation": "one"}
    tries = [watch.exchange(FENCED, edit(MADE_UP), headers=headers) for _ in range(2)]
    assert [len(exchange.quotes.invented) for exchange in tries] == [1, 0]


@pytest.mark.parametrize(
    "shown",
    [
        "if (a < b)\t\x1b[01;31m\x1b[Kgo\x1b[m\x1b[K(é);",
        "<file>if (a &lt; b)\tgo(é);</file>",
        "if (a < b)^Igo(é);$",
        "Output: " + json.dumps(json.dumps({"output": "if (a < b)\tgo(é);"})),
    ],
    ids=["coloured", "XML", "cat -A", "escaped twice"],
)
def test_a_line_that_a_tool_coloured_or_escaped_is_in_the_conversation(shown):
    assert invented(with_tool_result(shown), edit("if (a < b)\tgo(é);")) == []


def test_a_remark_in_a_diff_is_no_invention_but_one_in_an_anchor_is():
    diff = "```diff\n // src/a.js\n for (const x of xs) {\n-  use(x);  // old\n+  keep(x);\n```"
    assert invented(FENCED, diff) == []
    assert invented(FENCED, edit("use(x); // old")) == [("use(x); // old", "use(x);")]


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
