"""A number counts only in the passage that supports the claim."""

import pytest

from hopdiff.integrity.evidence.citations import check_citations

# Each source is followed by what it supports, and then by what it does not.
CASES = {
    "The bridge opened in 1932. The museum holds 1950 paintings. The tunnel opened in 1992.": (
        ["The bridge opened in 1932", "In 1992 the tunnel opened", "The museum has 1950 paintings"],
        ["The bridge opened in 1950", "The bridge opened in 1992", "The museum opened in 1932"],
    ),
    "The Sydney Harbour Bridge opened in 1932. It was painted in 1950. It has 8 lanes.": (
        [
            "The Sydney Harbour Bridge was painted in 1950",
            "The bridge, which opened in 1932, has eight lanes",
            "The Sydney Harbour Bridge has 8 lanes",
            "It opened in 1932 and was painted in 1950",
        ],
        ["The Sydney Harbour Bridge opened in 1950", "It opened in 1950 and was painted in 1932"],
    ),
    "The bridge opened in 1932 and carries 1,200 trains a week.": (
        ["The bridge carries 1.2k trains a week", "Opened in 1932, it carries 1,200 trains"],
        ["The bridge carries 1932 trains a week", "The bridge opened in 1200"],
    ),
    "Revenue rose 5% and costs rose 8%.": (
        ["Costs rose 8%", "Revenue rose by 5 percent", "Costs rose 8% while revenue rose 5%"],
        ["Revenue rose 8%", "Costs rose 5%", "Revenue fell 5%", "Revenue rose 8% and costs 5%"],
    ),
    "Revenue was $5 million in 2020. Revenue was $7 million in 2021.": (
        ["In 2021, revenue was $7M", "Revenue was $5M in 2020 and $7M in 2021"],
        ["Revenue was $7 million in 2020", "Revenue was $7M in 2020 and $5M in 2021"],
    ),
    "Unemployment rose from 5% to 8% last winter.": (
        ["Unemployment rose to 8%", "Unemployment rose to 8% from 5%"],
        ["Unemployment rose from 8% to 5%", "Unemployment rose to 5%"],
    ),
    "The bridge opened in spring. The museum opened in 1932.": (
        ["The museum opened in 1932"],
        ["The bridge opened in 1932"],
    ),
    "The bridge has 8 lanes and 2 tracks.": (
        ["The bridge has 2 tracks and 8 lanes", "The bridge has two tracks"],
        ["The bridge has 2 lanes and 8 tracks", "The bridge has 2 lanes"],
    ),
    "Sales changed by −5% in March. Exports fell 3%. The temperature fell to -4 degrees.": (
        ["Sales fell 5% in March", "Exports were at -3%", "The temperature fell to −4 degrees"],
        ["Sales rose 5% in March", "Exports rose 3%", "The temperature fell to 4 degrees"],
    ),
    "Python 3.10 added pattern matching. Python 3.1 added ordered dictionaries.": (
        ["Pattern matching was added in Python 3.10"],
        ["Python 3.1 added pattern matching", "Python 3.10 added ordered dictionaries"],
    ),
    "| City | Population | Growth (%) |\n|---|---|---|\n| Oslo | 700,000 | 1.5 |\n"
    "| Bergen | 290,000 | -0.4 |": (
        ["Oslo has a population of 700k", "Growth in Bergen was -0.4%"],
        [
            "Oslo has a population of 290,000",
            "Growth in Bergen was 0.4%",
            "Oslo's growth was -0.4%",
        ],
    ),
    "# Model A\nWeight: 5 kg\nPrice: $300\n\n# Falcon\nWeight: 7 kg\nPrice: $450": (
        ["The Falcon has a weight of 7 kg", "The price of the Falcon is $450"],
        ["The Falcon has a weight of 5 kg", "The price of the Falcon is $300"],
    ),
    "Sales rose 5% in March. Costs rose 8% in April.": (
        ["In April, costs rose 8%"],
        ["Sales rose 8% in April", "Costs rose 5% in March", "Sales rose 5% in April"],
    ),
    "It was signed on 2020-03-05 in Oslo.": (["It was signed on March 5, 2020"], []),
    "The U.S. segment grew 15%, while Europe declined 3%. The margin was 18.5%, compared with"
    " 21.0% a year earlier. It expects revenue between $16.5 billion and $17 billion.": (
        ["The margin fell from 21% to 18.5%", "It expects revenue of $16.5–17 billion"],
        ["Europe grew 15%", "The U.S. segment declined 3%", "The margin was 21%"],
    ),
    "## Version 2.10\n- Requires Python 3.10.\n## Version 2.1\n- Requires Python 3.8.": (
        ["Version 2.10 requires Python 3.10", "Version 2.1 requires Python 3.8"],
        ["Version 2.10 requires Python 3.8", "Version 2.1 requires Python 3.10"],
    ),
    "year,revenue,staff\n2020,500,12\n2021,700,15\n": (
        ["Revenue was 700 in 2021", "Staff was 12 in 2020"],
        ["Revenue was 500 in 2021", "Revenue was 15 in 2021"],
    ),
    "Pressure dropped by 8.4 mmHg in the treatment group and by 2.1 mmHg in the placebo group.": (
        ["The placebo group's pressure dropped by 2.1 mmHg"],
        ["Pressure dropped by 8.4 mmHg in the placebo group"],
    ),
    "The company was founded in 2009. It has 250 employees. The office has 40 desks.": (
        ["The company has 250 employees", "The company, founded in 2009, employs 250 people"],
        ["The company has 40 employees", "The company has 40 offices"],
    ),
    "The bridge has many lanes.[8] It is grey.": ([], ["The bridge has 8 lanes"]),
    "The tower was completed on March 31, 1889, for the fair. About 300 workers built it.": (
        ["The tower was completed in 1889", "The tower was built by around 300 workers"],
        ["The tower was completed on March 30, 1889", "The tower was built by 31 workers"],
    ),
    "The trial enrolled 480 patients at 12 sites. Of these, 36 patients withdrew. Nausea was"
    " reported by 14% of patients on the drug, compared with 6% on placebo.": (
        [
            "The trial enrolled 480 patients, of whom 36 withdrew",
            "14% of patients on the drug reported nausea",
            "Nausea was reported by 6% on placebo",
            "The trial ran at 12 sites",
        ],
        [
            "The trial enrolled 36 patients",
            "480 patients withdrew",
            "The trial enrolled 12 patients",
            "Nausea was reported by 6% of patients on the drug",
            "Nausea was reported by 14% on placebo",
        ],
    ),
    "Acme Corp was founded in 1998 by Jane Doe. The company employs 4,500 people in 12 countries."
    " In the third quarter of 2023, its profit reached $310 million.": (
        [
            "Acme Corp employs 4,500 people",
            "Acme's profit reached $310M in the third quarter of 2023",
            "Founded in 1998, Acme Corp operates in 12 countries",
            "Jane Doe founded Acme in 1998",
        ],
        ["Acme Corp was founded in 2023", "The company employs 12 people", "Profit reached $4,500"],
    ),
    "東京タワーは1958年に完成した。大阪城は1583年に築かれた。": (
        ["東京タワーは1958年に完成した"],
        ["東京タワーは1583年に完成した"],
    ),
}


@pytest.mark.parametrize(
    ("source", "claim", "expected"),
    [
        pytest.param(source, claim, expected, id=claim)
        for source, (true, false) in CASES.items()
        for claims, expected in ((true, True), (false, False))
        for claim in claims
    ],
)
def test_a_number_in_its_passage(source, claim, expected):
    (ruled,) = check_citations(f"{claim} [1].", {1: source}).claims
    assert ruled.supported is expected, ruled.reason


def test_the_passage_is_found_in_a_long_source():
    source = " ".join(f"The depot of route {n} holds {n + 5000} buses." for n in range(500))
    answer = "The depot of route 400 holds 5400 buses [1]. The depot of route 400 holds 5401 [1]."
    assert [c.supported for c in check_citations(answer, {1: source}).claims] == [True, False]
