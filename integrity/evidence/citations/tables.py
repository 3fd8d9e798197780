"""Put each column's name in its cells, so that a table's row reads like a sentence."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat

_LONGEST_COLUMN_NAME = 60
_RULE = re.compile(r"[ |:]*+-[ |:-]*+")


def with_columns_named(text: str) -> str:
    """The text may be CSV as a whole, or hold tables in Markdown."""
    lines = text.split("\n")
    if rows := _csv_rows([line for line in lines if line.strip()]):
        return "\n".join(_named_row(rows[0], row) for row in rows[1:])
    return "\n".join(_markdown_lines(lines))


def _csv_rows(lines: list[str]) -> list[list[str]]:
    """Prose has a space after its commas, which a row of names has not."""
    for delimiter in ",;\t" if len(lines) > 1 else "":
        if delimiter in lines[0] and f"{delimiter} " not in lines[0]:
            with suppress(csv.Error):
                rows = list(csv.reader(lines, delimiter=delimiter))
                are_names = not any(name[:1].isdigit() for name in rows[0])
                if are_names and len(rows[0]) > 1 and len(set(map(len, rows))) == 1:
                    return rows
    return []


def _markdown_lines(lines: list[str]) -> Iterator[str]:
    names = list[str]()
    for above, line in zip(["", *lines], lines, strict=False):
        if "|" not in line:
            names = []
        elif _RULE.fullmatch(line):
            names = _cells(above)
        elif names:
            line = _named_row(names, _cells(line))
        yield line


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip().strip("|").split("|")]


def _named_row(names: Sequence[str], cells: Sequence[str]) -> str:
    short_names = chain((name[:_LONGEST_COLUMN_NAME] for name in names), repeat(""))
    return "".join(map(_named_cell, short_names, cells))


def _named_cell(name: str, cell: str) -> str:
    is_a_share = "%" in name and cell[-1:].isdigit()
    return f"| {name}: {cell}{'%' * is_a_share} "
