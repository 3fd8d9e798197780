import csv
import io
import random
from pathlib import Path

import pytest

from hopdiff.integrity.evidence.citations import check_citations


def ruling(claim, source, **options):
    (ruled,) = check_citations(f"{claim} [1].", {1: source}, **options).claims
    return ruled


def labelled_claims():
    for block in (Path(__file__).parent / "claims.txt").read_text().split("\n\n")[1:]:
        lines = block.strip().split("\n")
        source = "\n".join(line[2:] for line in lines if line[0] == ">")
        for line in lines:
            if line[0] in "+-~!":
                yield pytest.param(line[2:], source, line[0] in "+!", id=line)


@pytest.mark.parametrize(("claim", "source", "passes"), list(labelled_claims()))
def test_a_claim_against_its_source(claim, source, passes):
    ruled = ruling(claim, source)
    assert ruled.supported is passes, ruled.reason


PLAN = "The council approved 3 new parks on Tuesday. It did not approve the tunnel."


def test_what_is_missing_is_named():
    ruled = ruling("The council rejected 3 parks on Friday", PLAN)
    assert (ruled.score, ruled.reason) == (
        0.6,
        'the best-matching passage lacks "rejected", "Friday"',
    )
    assert ruling("The council approved 4 parks", PLAN).reason == "the source lacks the number 4"


@pytest.mark.parametrize(
    ("claim", "threshold", "expected"),
    [
        ("The council backed 3 parks", 0.75, True),
        ("The council backed 3 parks", 0.8, False),
        ("The council backed 4 parks", 0, False),
        ("The council never approved new parks", 0, False),
        ("It did not back the tunnel", 0.5, True),
        ("The council has approved the long tunnel", 0.5, False),
        ("Penguins eat fish", 0, True),
        ("Penguins eat fish", 0.1, False),
    ],
)
def test_a_threshold_excuses_words_and_never_a_number_or_a_negation(claim, threshold, expected):
    assert ruling(claim, PLAN, threshold=threshold).supported is expected


def as_markdown(rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join(["Our stock.", lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "written",
    [
        as_markdown,
        as_csv,
        lambda rows: as_csv(rows, delimiter="\t"),
        lambda rows: as_csv([["Our stock"], [], *rows], delimiter=";", quoting=csv.QUOTE_ALL),
    ],
    ids=["markdown", "csv", "tsv", "semicolons under a title"],
)
def test_a_claim_rests_on_one_row_of_a_long_table(written):
    chance, cities = random.Random(1), ["Oslo", "New York", "Rome, Lazio"]
    rows = [[n, cities[n % 3], *chance.sample(range(1, 13), 2)] for n in range(1, 1001)]
    chance.shuffle(rows)
    true, false = [], []
    for item, city, price, stock in [*rows[::25], *(row for row in rows if row[0] < 13)]:
        true += [
            f"Item {item} has a price of ${price}",
            f"The stock of item {item} is {stock}, and its price is {price}",
            f"Item {item} is in {city}",
            f"The price is {price} for item {item}",
        ]
        false += [
            f"Item {item} has a price of {stock}",
            f"Item {item} has a price of {price} and a stock of {stock % 12 + 1}",
            f"The price of item {item} is {stock}",
            f"Item {item} is in {cities[(item + 1) % 3]}",
        ]
    table = written([["Item", "City", "Unit price (USD)", "Stock"], *rows])
    answer = "\n".join(f"- {claim} [1]" for claim in true + false)
    claims = check_citations(answer, {1: table}).claims
    assert [claim.text for claim in claims if claim.supported] == true


@pytest.mark.parametrize(
    "table",
    [
        "City,Growth (%)\nOslo,1.5\nBergen,-0.4",
        "\ufeffCity, Growth (%)\r\nOslo, 1.5\r\nBergen, -0.4\r\n",
        "City;Growth (%)\nOslo;1,5\n\nBergen;(0,4)",
        "City\tGrowth (%)\nOslo\t1.5\nBergen\t0.4-",
        "City | Growth (%)\n--- | ---:\n**Oslo** | 1.5\nBergen | −0.4",
    ],
)
def test_a_table_as_people_save_it(table):
    growths = ["-0.4%", "0.4%", "1.5%"]
    found = [ruling(f"Growth in Bergen was {growth}", table).supported for growth in growths]
    assert found == [True, False, False]


def test_the_passage_is_found_in_a_long_source():
    source = " ".join(f"The depot of route {n} holds {n + 5000} buses." for n in range(500))
    assert ruling("The depot of route 400 holds 5400 buses", source).supported
    assert not ruling("The depot of route 400 holds 5401 buses", source).supported


def test_a_text_with_no_full_stop_is_read_to_its_end():
    assert ruling("The bridge opened", "so then we talked " * 1000 + "the bridge opened").supported
