import pytest

from support.bodies import ask
from support.proxies import DROP_CONTINUE, NAMES
from support.quoting import NOUNS, Watch, edit, fenced, loop


def quoting(source=loop, old="continue", new="", form=fenced):
    return lambda noun: form(source(noun).replace(old, new))


def alone(noun):
    return f"for {noun} in {noun}s:\n    if {noun}.is_blank:\n        continue\n    keep({noun})"


@pytest.mark.parametrize("form", [fenced, edit])
@pytest.mark.parametrize("source", [loop, alone])
def test_a_dropped_word_is_named_once_at_its_third_line(source, form):
    assert Watch().suspects(source, quoting(source, form=form)) == [("continue", "", 3)]


@pytest.mark.parametrize(
    ("old", "new"), [("continue", "[REDACTED]"), ("continue", "[BAD WORD]"), (";", "&#59;")]
)
def test_so_is_one_that_is_masked_or_escaped(old, new):
    ((lost, instead, _),) = Watch().suspects(loop, quoting(old=old, new=new))
    assert (lost, instead) == (old, new)


def test_a_long_clean_past_does_not_delay_it():
    watch = Watch()
    assert watch.suspects(loop, quoting(new="continue"), [f"item{n}" for n in range(300)]) == []
    assert watch.suspects(loop, quoting()) == [("continue", "", 3)]


def test_a_model_that_repairs_some_lines_does_not_hide_it():
    def quoted(noun):
        return quoting(new="continue" if NOUNS.index(noun) % 5 == 1 else "")(noun)

    assert Watch().suspects(loop, quoted) == [("continue", "", 5)]


def test_a_word_that_is_usually_kept_is_not_suspected():
    def quoted(noun):
        return quoting(new="" if NOUNS.index(noun) % 4 == 0 else "continue")(noun)

    assert Watch().suspects(loop, quoted) == []


def test_one_line_counts_once_however_often_it_is_quoted():
    assert Watch().suspects(loop, quoting(), ["order"] * 10) == []


def test_a_fix_that_follows_the_real_line_is_no_slip():
    def quoted(noun):
        return f"{fenced(loop(noun))}\n{quoting(new='break')(noun)}"

    assert Watch().suspects(loop, quoted) == []


def test_each_model_has_its_own_evidence():
    watch = Watch()
    assert watch.suspects(loop, quoting(), NOUNS[:2], model="a") == []
    assert watch.suspects(loop, quoting(), NOUNS[2:], model="b") == [("continue", "", 3)]


def test_a_change_that_a_tap_saw_raises_no_suspicion():
    assert Watch(route=DROP_CONTINUE).suspects(loop, quoting()) == []


def test_nor_does_a_rules_edit():
    watch = Watch(NAMES)
    for noun in NOUNS:
        exchange = watch.exchange(
            f"Send the {noun} to Zephyrine today.", f"You said `Send the {noun} to [NAME] today.`"
        )
        assert (exchange.echoed, bool(exchange.quotes)) == (1, False)


def test_a_bar_that_is_escaped_in_a_table_is_no_slip():
    row = "| `const limit = {}.limit \\|\\| 10;` | Zero is falsy. |"
    assert Watch().suspects("const limit = {}.limit || 10;".format, row.format) == []


@pytest.mark.parametrize(
    ("asked", "said", "old", "new"),
    [
        ("Tidy this.", "I changed `const` to `let`.", "const", "let"),
        ("Replace const with let.", "", "const", "let"),
        ("Tidy this.", "The `const` keyword is redundant.", "const ", ""),
        ("Remove every const.", "", "const ", ""),
    ],
)
def test_a_change_that_was_asked_for_or_announced_is_no_slip(asked, said, old, new):
    watch = Watch()
    for noun in NOUNS:
        tidied = fenced(loop(noun).replace(old, new), said)
        request = ask(fenced(loop(noun), asked), prediction={"content": "Written last."})
        assert not watch.exchange(request, tidied).quotes


@pytest.mark.parametrize("said", ["You dropped the `continue`.", "Replace `;` with `continue;`."])
def test_a_model_that_misses_the_word_does_not_excuse_its_loss(said):
    quoted = quoting(form=lambda code: f"{fenced(code)}\n{said}")
    assert Watch().suspects(loop, quoted) == [("continue", "", 3)]


@pytest.mark.parametrize(("new", "expected"), [("", [("continue", "", 3)]), ("break", [])])
def test_a_remark_beside_a_line_hides_no_loss_and_makes_none(new, expected):
    quoted = quoting(old="continue;", new=f"{new};  // <-- look here")
    assert Watch().suspects(loop, quoted) == expected
