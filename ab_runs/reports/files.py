"""Write report.md, and a report.html that needs no other file."""

from pathlib import Path

import jinja2

from ..atomic_files import save_bytes
from .content import Report
from .markdown import escape, table


def write_report(report: Report, folder: Path) -> None:
    blocks = [f"**{escape(report.summary.conclusion.text)}**"]
    blocks += [f"> **{escape(warning)}**" for warning in report.warnings]
    for title, rows in report.tables.items():
        blocks += [f"## {title}", table(rows)]
    blocks.append("\n".join(f"- {escape(note)}" for note in report.notes))
    if report.exhibits:
        rows = [["Arm", "Cause", "Place", "Quoted", "In the source", "Times"]]
        blocks += ["## Fabrications", table(rows + [list(map(str, e)) for e in report.exhibits])]
    save_bytes(folder / "report.md", ("\n\n".join(blocks) + "\n").encode())

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    save_bytes(
        folder / "report.html", pages.get_template("report.html").render(report._asdict()).encode()
    )
