"""Ask for a review's sign-off, and print its outcome."""

import sys
from pathlib import Path

import click
from rich.text import Text

from ...ab_runs.review.report import tally
from ...ab_runs.review.state import Review
from ...proxy.reporting.terminal import make_console, printable


def log_dropped(review: Review) -> None:
    for dropped in review.dropped:
        what = f"{dropped.finding.file}:{dropped.finding.line or '?'}: {dropped.finding.claim}"
        click.echo(printable(f"dropped ({dropped.stage}) {what} [{dropped.reason}]"), err=True)
    for failure in review.failures:
        click.echo(printable(f"not reviewed: {failure}"), err=True)


def sign_off_each(review: Review, folder: Path) -> None:
    """Each answer is saved at once."""
    console = make_console(sys.stderr)
    unsigned = [survivor for survivor in review.findings if survivor.sign_off == "unsigned"]
    for number, survivor in enumerate(unsigned, start=1):
        finding = survivor.finding
        about = f"{finding.severity}, {finding.category}; verifier: {survivor.verification}"
        place = printable(f"\n{finding.file}:{finding.line}".strip())
        console.print(
            Text.assemble(f"\n{number}/{len(unsigned)} ", (place, "bold"), (f"  {about}", "dim"))
        )
        for line in finding.quote.split("\n"):
            console.print(f"  │ {printable(line)}", style="cyan")
        console.print(printable(f"{finding.claim} {finding.reasoning or ''}"))
        choices = click.Choice(["a", "r", "s", "q"], case_sensitive=False)
        answer = click.prompt("accept, reject, skip or quit", type=choices, err=True)
        if answer == "q":
            return
        if answer != "s":
            survivor.sign_off = "accepted" if answer == "a" else "rejected"
            review.save(folder)


def print_outcome(review: Review, folder: Path) -> None:
    for survivor in review.findings:
        finding = survivor.finding
        what = f"{finding.file}:{finding.line}: {finding.claim}"
        doubt = " [unverified]" if survivor.verification == "unverified" else ""
        click.echo(printable(f"{survivor.sign_off:9}{what}{doubt}"))
    click.echo(f"{tally(review)}\nReports: {folder / 'review.md'}, {folder / 'review.sarif'}")
