import pytest

from hopdiff.integrity.margins import (
    HIT,
    NUMBERED,
    plain_lines,
    read_copied,
    without_line_numbers,
    without_margin,
)

LINE = "total = a + b"
NUMBERS = ["    12\t", "12:", "12-", "12→", "  12 | ", "> 12 | ", "12│", "L12: ", "12: "]
HITS = ["src/app.py:12:", "src/my-app.py-12-", "C:\\src\\app.py:12:"]


@pytest.mark.parametrize("margin", NUMBERS)
def test_every_reader_knows_every_style_of_number(margin):
    assert NUMBERED.match(margin + LINE)["number"] == "12"
    assert without_line_numbers(margin + LINE) == without_margin(margin + LINE) == LINE
    assert read_copied(margin + LINE) == (LINE, 12, True)


@pytest.mark.parametrize("margin", HITS)
def test_a_hit_names_its_file(margin):
    assert HIT.match(margin + LINE)["file"] == margin[:-4]
    assert without_margin(margin + LINE) == LINE
    assert read_copied(margin + LINE) == (LINE, 12, True)


@pytest.mark.parametrize("margin", ["12. ", "12) ", "Line 12:", "line 12 - ", "[12] ", "--> 12 "])
def test_a_person_numbers_a_line_in_more_ways(margin):
    assert read_copied(margin + LINE) == (LINE, 12, True)


@pytest.mark.parametrize("line", ["12:30:45 started", "2024-01-02 done", "  x = 1", "a.b:c"])
def test_these_have_no_margin(line):
    assert without_margin(line) == line
    assert read_copied(line) == (line, None, False)


def test_a_line_keeps_its_indent():
    assert without_line_numbers("7:    pass\n8\t\tpass") == "    pass\n\tpass"


def test_line_ends_and_a_byte_order_mark_are_made_plain():
    assert plain_lines("\ufeffa\r\nb\rc\n") == "a\nb\nc\n"
