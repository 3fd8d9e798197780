"""Print an experiment's report."""

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from ...ab_runs.experiment.report import Exhibit, Report
from ...proxy.reporting.terminal import make_console, printable

_MOST_EXHIBITS = 5
_UNTITLED = ("Arms", "Comparisons", "Fabrications")
_COLOURS = {"source": "green", "quoted": "red", "right": "green", "wrong": "red"}


def print_report(report: Report) -> None:
    console = make_console()
    console.print(printable(report.heading), style="bold")
    for warning in report.warnings:
        console.print(printable(warning), style="bold yellow")
    if report.example:
        console.print(Text("\n") + _shown(report.example))
    if not console.is_terminal:
        console.width = 200
    for title, (heading, *rows) in report.tables.items():
        columns = map(printable, heading)
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console.print(f"\n{title}" if title not in _UNTITLED else "", style="bold")
        console.print(table)
    console.print()
    for title, exhibits in report.exhibits.items():
        others = [one for one in exhibits[:_MOST_EXHIBITS] if one is not report.example]
        if others and title not in _UNTITLED:
            console.print(title, style="bold")
        for exhibit in others:
            console.print(_shown(exhibit))
    for note in report.notes:
        console.print(printable(note), style="dim")


def _shown(exhibit: Exhibit) -> Text:
    """Carets mark the words too, because a pipe or a CI log has no colours."""
    lines = [Text(printable(exhibit.caption))]
    for label, runs in exhibit.marked.items():
        line, carets = Text.assemble((f"  {label}  ", "dim")), ""
        for run, is_marked in runs:
            words = printable(run.replace("\t", " "))
            if is_marked and words.strip():
                start = line.cell_len + len(words) - len(words.lstrip())
                carets = carets.ljust(start) + "^" * cell_len(words.strip())
            line.append(words, "reverse " * is_marked + _COLOURS[label])
        lines += [line, Text(carets)] if carets else [line]
    return Text("\n").join(lines)
