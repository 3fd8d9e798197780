"""Print an experiment's report."""

from rich import box
from rich.table import Table
from rich.text import Text

from ...ab_runs.experiment.report import Report
from ...proxy.reporting.terminal import make_console, printable

_MOST_EXHIBITS = 5
_UNTITLED = ("Arms", "Comparisons", "Fabrications")


def print_report(report: Report) -> None:
    console = make_console()
    console.print(printable(report.summary.conclusion.text), style="bold")
    for warning in report.warnings:
        console.print(printable(warning), style="bold yellow")
    if not console.is_terminal:
        console.width = 200
    for title, (heading, *rows) in report.tables.items():
        table = Table(*heading, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console.print(f"\n{title}" if title not in _UNTITLED else "", style="bold")
        console.print(table)
    console.print()
    for title, exhibits in report.exhibits.items():
        if title not in _UNTITLED:
            console.print(title, style="bold")
        for arm, cause, place, quote, real, times in exhibits[:_MOST_EXHIBITS]:
            console.print(printable(f"{arm}, {times} × {cause or 'unknown cause'}, {place}"))
            console.print(Text.assemble(("  quoted  ", "dim"), (printable(quote[:160]), "red")))
            console.print(Text.assemble(("  source  ", "dim"), (printable(real[:160]), "green")))
    for note in report.notes:
        console.print(printable(note), style="dim")
