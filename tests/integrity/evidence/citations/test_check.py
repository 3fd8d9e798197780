import pytest

from hopdiff.integrity.evidence.citations import check_citations

SOURCES = {
    1: "The bridge opened in 1932 and carries 1,200 trains a week. Cars are not allowed on it.",
    2: "東京タワーは1958年に完成した電波塔です。",
    3: "Die Brücke über den Fluss wurde im Winter gesperrt.",
}


def checked(answer):
    return [(c.source, c.supported) for c in check_citations(answer, SOURCES).claims]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The bridge opened in 1932 [1].", [(1, True)]),
        ("The bridge opened in 1932.[1] Penguins eat fish.[1]", [(1, True), (1, False)]),
        ("It carries 1200 trains a week[1].", [(1, True)]),
        ("The bridge opened in 1933 [1].", [(1, False)]),
        ("The bridge opened in 1932 [1][3].", [(1, True), (3, False)]),
        ("The bridge opened in 1932 [1, 4].", [(1, True), (4, False)]),
        ("The bridge never opened in 1932 [1].", [(1, False)]),
        ("The bridge didn’t open in 1932 [1].", [(1, False)]),
        ("Cars aren't allowed on it [1].", [(1, True)]),
        ("Cars are allowed on it [1].", [(1, False)]),
        ("東京タワーは1958年に完成した[2]。猫は魚が好きです[2]。", [(2, True), (2, False)]),
        ("Die BRÜCKE wurde gesperrt [3].", [(3, True)]),
        ("- bridge opened 1932 [1]\n- penguins eat fish [1]", [(1, True), (1, False)]),
        (
            "The bridge opened in 1932 [1], and 東京タワーは1958年に完成した [2].",
            [(1, True), (2, True)],
        ),
        (
            "The bridge opened in 1932 [2], and 東京タワーは1958年に完成した [1].",
            [(2, False), (1, False)],
        ),
        ("The bridge [1] eats penguins and fish daily [1].", [(1, False)]),
        ("It is so [1].", [(1, False)]),
        ("Use `rows[1]` here.\n```\nx = rows [2]\n```\nfirst = rows[1];", []),
        ("The bridge opened [1].\n\nSources:\n[1] A history of bridges", [(1, True)]),
    ],
)
def test_claims(answer, expected):
    assert checked(answer) == expected


def test_markers_are_not_scored_and_uncited_sentences_are_only_counted():
    found = check_citations("# Title\nDr. Lee agrees. The bridge opened [1]. It is long.", SOURCES)
    assert [(c.text, c.score) for c in found.claims] == [("The bridge opened.", 1.0)]
    assert found.uncited == 2


PARTS = {
    1: "The bridge opened in 1932. Cars are not allowed on it.",
    2: "The bridge carries 1,200 trains a week. Its arch was designed by John Bradfield.",
    3: "Penguins eat fish near the bridge.",
    4: "The bridge opened in 1933. It is painted grey.",
    5: "The tunnel opened in 1992.",
}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The bridge opened in 1932 and carries 1,200 trains a week [1][2].", [True, True]),
        ("Opened in 1932, the bridge carries 1,200 trains a week [1, 2].", [False, False]),
        ("The bridge opened in 1932 and the tunnel opened in 1992 [1][5].", [True, True]),
        ("[1] says it opened in 1932, and [2] that it carries 1,200 trains.", [True, True]),
        ("The bridge opened in 1932 and carries 1,200 trains [1][2][3].", [True, True, False]),
        ("The bridge opened in 1932 and carries 1,200 trains [1][2][9].", [True, True, False]),
        ("The bridge opened in 1932 and carries 1,300 trains a week [1][2].", [False, False]),
        ("The bridge opened in 1992 and the tunnel opened in 1932 [1][5].", [False, False]),
        ("Cars are allowed, and it carries 1,200 trains a week [1][2].", [False, False]),
        ("It opened in 1932, carries 1,200 trains and attracts tourists [1][2].", [False, False]),
        ("The bridge opened in 1932 [1][4].", [True, False]),
        ("The bridge opened in 1932 and is painted grey [1][4].", [False, False]),
        ("It opened in 1932 [2] and carries 1,200 trains [1].", [False, False]),
    ],
)
def test_sources_that_support_a_sentence_between_them(answer, expected):
    claims = check_citations(answer, PARTS).claims
    assert [c.supported for c in claims] == expected, claims


def test_a_shared_claim_names_the_other_source():
    found = check_citations("It opened in 1932 and carries 1,200 trains [1][2].", PARTS)
    assert [c.together_with for c in found.claims] == [[2], [1]]


@pytest.mark.parametrize(
    ("claim", "source", "expected"),
    [
        ("The bridge never opened", "The bridge opened, but cars are not allowed.", False),
        ("The bridge is open", "The bridge is not currently open.", False),
        ("The bridge never opened", "A bridge without tolls opened.", False),
        ("The bridge has tolls", "A bridge without tolls opened.", False),
        ("No cars are allowed", "Cars are not allowed.", True),
        ("The bridge opened", "The bridge opened, but cars are not allowed.", True),
        ("The old bridge opened and aliens built its towers", "The old bridge opened.", False),
    ],
)
def test_negation_agrees_both_ways(claim, source, expected):
    assert check_citations(f"{claim} [1].", {1: source}).passed is expected
