import random

import pytest

from hopdiff.ab_runs.judge import is_grounded
from hopdiff.integrity.evidence.causes import TapTexts, trace
from hopdiff.integrity.evidence.findings import Finding
from hopdiff.integrity.evidence.free_answers import check_answer
from hopdiff.integrity.evidence.gate import rule_on
from hopdiff.integrity.evidence.passages import Passage
from hopdiff.integrity.evidence.quoted import quotes_in_answer
from hopdiff.integrity.evidence.quotes import COPIED, Liberty, LineIndex, Quote
from support.quoting import Watch, edit, fenced

SOURCE = 'function greet() {\n  const name = "bob";\n\n  return name\n}\n'
ANY = ~Liberty.NONE


@pytest.mark.parametrize(
    ("quote", "lines", "liberties"),
    [
        ('  const name = "bob";', (2, 2), Liberty.NONE),
        ("return name\n}", (4, 5), Liberty.INDENT),
        ('2\t  const name = "bob";', (2, 2), Liberty.MARGIN),
        ('const name="bob"; return name', (2, 4), Liberty.SPACING),
        ("  const name = 'bob';", (2, 2), Liberty.QUOTATION_MARKS),
        ("name = “bob”", (2, 2), Liberty.PART | Liberty.QUOTATION_MARKS),
        ("nst name", (2, 2), Liberty.PART | Liberty.FRAGMENT),
        ("function greet() {\n  ...\n  return name; // why?", (1, 4), Liberty.RETOUCHED),
    ],
)
def test_a_place_comes_with_its_liberties_and_needs_each_of_them(quote, lines, liberties):
    index = LineIndex(SOURCE)
    assert index.find(Quote(quote), ANY) == (*lines, liberties)
    assert not any(index.find(Quote(quote), liberties ^ liberty) for liberty in liberties)


@pytest.mark.parametrize("quote", ["returnname", "const name;", "function greet() {\nreturn name"])
def test_no_liberty_joins_words_ends_a_line_early_or_hides_a_gap(quote):
    assert LineIndex(SOURCE).find(Quote(quote), ANY) is None


def test_whole_lines_are_found_where_a_part_overlaps_them():
    assert LineIndex("a(b)\n(b)\n(b)").find(Quote("(b)\n(b)"), ANY) == (2, 3, Liberty.NONE)


@pytest.mark.parametrize(
    ("quote", "is_real"),
    [
        ("const name = 'bob';", True),
        ('const name="bob";', True),
        ('Line 2: const name = "bob";', True),
        ('name = "bob"', True),
        ('const name = "rob";', False),
        ('constname = "bob";', False),
    ],
)
def test_every_check_tells_the_same_story(quote, is_real):
    sent, said = Passage("", SOURCE, False), Passage("", f"`{quote}`", True)
    answer = quotes_in_answer(f"You wrote `{quote}`.")
    assert [
        not rule_on(Finding(quote=quote), "a.js", SOURCE, "trimmed").fabricated,
        check_answer(answer, [("a.js", SOURCE)]).outcome == "clean",
        trace(Quote(quote), TapTexts({"client": [sent]}, [], None, [said])).cause == "grounded",
        not Watch().exchange(fenced(SOURCE), edit(quote)).quotes.invented,
        is_grounded(quote, SOURCE),
    ] == [is_real] * 5


def test_a_hop_that_changes_quotation_marks_is_still_blamed():
    taps = {"client": SOURCE, "gateway": SOURCE.replace('"', "'")}
    requests = {tap: [Passage("", text, False)] for tap, text in taps.items()}
    found = trace(Quote("const name = 'bob';"), TapTexts(requests, [], None, []))
    assert found[:2] == ("request-path", "gateway")


@pytest.mark.parametrize(
    ("quote", "match"),
    [
        ("x = 1\n" * 50_000, "absent"),
        ("x = 1\n...\n" * 5_000, "partial"),
        ("x = 1" + "\n" * 200_000 + "y = 2", "partial"),
        ("\n" * 200_000 + "x = 1", "trimmed"),
    ],
    ids=["repeated", "gaps", "blank inside", "blank before"],
)
def test_a_huge_quote_is_not_read_again_for_each_place_that_fits(quote, match):
    assert rule_on(Finding("a", 1, quote), "a", "x = 1\ny = 2\n" * 2_000, "trimmed").match == match


def test_the_search_round_a_line_finds_the_best_of_all_places():
    rng, forms = random.Random(1), ["a = 1", "  a = 1", "a=1", "b(a = 1)", "", "c", "1: a = 1"]
    for _ in range(500):
        index = LineIndex("\n".join(rng.choices(forms, k=rng.randrange(1, 12))))
        quote, near = Quote("\n".join(rng.choices(forms, k=rng.randint(1, 2)))), rng.randint(1, 14)

        def badness(place, near=near):
            return place and (
                not place.match.is_whole,
                abs(place.line - near),
                place.liberties.value,
            )

        best = min(map(badness, index.places(quote, COPIED)), default=None)
        assert badness(index.find(quote, COPIED, near)) == best
