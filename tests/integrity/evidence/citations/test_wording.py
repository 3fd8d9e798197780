import pytest

from hopdiff.integrity.evidence.citations import check_citations


def pairs(table):
    return [tuple(map(str.strip, pair.split(" = "))) for pair in table.split("|")]


def supported(claimed, stated):
    answer, source = f"The final tally was {claimed} [1].", f"The final tally was {stated}."
    return check_citations(answer, {1: source}).passed


SAME = pairs(
    """1k = 1,000|1K = 1000|1.5k = 1,500|$1.2 million = $1,200,000|$1.2M = 1.2 million dollars
    |$1.2m = USD 1,200,000|1.2 million = 1200000|€3bn = 3 billion euros|2.5B = 2,500 million
    |3 trillion = 3,000,000,000,000|two million = 2,000,000|half a million = 500,000
    |twenty-five = 25|three hundred and six = 306|five hundred thousand = 500k|a million = 1M
    |two thousand five hundred = 2,500|1.5万 = 15,000|2 lakh = 2,00,000|1,2 Mio = 1.200.000
    |-5% = −5%|–5% = minus 5 percent|-$5 = $-5|+5% = 5%|5 % = five per cent|2.50% = 2.5%
    |$3.10 = $3.1|3.0 = 3|.5 = 0.5|1,5 = 1.5|1\u202f200 = 1,200|1'200 = 1200
    |1.200,50 € = €1,200.5|1e6 = 1 million|3.10 = 3.10|v1.2.3 = 1.2.3
    |5km = 5 km|3rd = 3|１２ = 12
    |١٢ = 12|-5°C = −5 °C|2020-2021 = 2020–2021|09:30 = 9:30|5 km² = 5 km²
    |1.2-million = 1,200,000|$1.20 million = $1.2 million"""
)
DIFFERENT = pairs(
    """5% = −5%|5% = -5%|5% = –5%|5 = minus 5|$5 = -$5|$5 = $-5|+5% = -5%|0.5 = -.5|5% = (-5%)
    |5% = **-5%**|5% = − 5%|5% = －5%|5% = ‑5%|3.1 = 3.10|v3.1 = v3.10|3.2 = 3.20|3.1 = 3.1.2
    |1.2.3 = 1.2.30|1.2.3 = 1.3.2|10.0.0.1 = 10.0.0.10|1k = 1|1k = 1,200|1k = 10,000
    |1.2 = 1.2 million|200 = 1,200|2020-03-05 = 2020-05-03
    |$1.2 million = $1.2 billion|$1.2 million = $1,234,567|$5 = €5|5% = 5|5% = 5 percentage points
    |5 km = 5 miles|5 mg = 5 g|5 GB = 5 MB|5 days = 5 weeks|5m = 5 million|three = four|three = 4
    |twenty = twenty-five|one lane = two lanes|10:30 = 30:10|1/2 = 2/1|10² = 10³|10² = 102
    |20 = 2020|5°C = 5°F|1.5 = 15|1.05 = 1.5|about 2 million = 2,400,000|about 1930 = 1932
    |over 500 = under 500|more than 500 = less than 500|March 1932 = May 1932|45 = 45.000
    |about $1.2 million = $1,234,567|from 5 to 8 = from 8 to 5|3, 5 and 8 = 8, 5 and 3|<5 = >5
    |1234567890123456789012345678901k = 1234567890123456789012345678902k"""
)


@pytest.mark.parametrize(("one", "other"), SAME)
def test_one_number_in_two_spellings(one, other):
    assert (supported(one, other), supported(other, one)) == (True, True)


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_two_numbers_that_look_alike(one, other):
    assert (supported(one, other), supported(other, one)) == (False, False)
