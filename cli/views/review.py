"""Ask for a review's sign-off, and print its outcome or its score."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click
from rich.text import Text

from ...ab_runs.review.culling import share_lines
from ...ab_runs.review.folder import ReviewFolder, about, tally
from ...ab_runs.review.golden import Score
from ...ab_runs.review.state import Review, Survivor
from ...proxy.reporting.terminal import make_console, printable


def log_dropped(review: Review) -> None:
    for dropped in review.latest_drops:
        what = f"{dropped.finding.file}:{dropped.finding.line or '?'}: {dropped.finding.claim}"
        click.echo(printable(f"dropped ({dropped.stage}) {what} [{dropped.reason}]"), err=True)
    for failure in review.failures:
        click.echo(printable(f"not reviewed: {failure}"), err=True)
    for file in review.skipped:
        click.echo(printable(f"skipped: {file}"), err=True)


def sign_off_each(folder: ReviewFolder, revisit: bool) -> None:
    """Each answer is saved at once."""
    review = folder.review
    asked = [s for s in review.findings if revisit or s.sign_off == "unsigned"]
    for number, survivor in enumerate(asked, start=1):
        _show(survivor, f"{number}/{len(asked)}", review)
        choices = click.Choice(["a", "r", "s", "q"], case_sensitive=False)
        answer = click.prompt("accept, reject, skip or quit", type=choices, err=True)
        if answer == "q":
            return
        if answer != "s":
            survivor.sign_off = "accepted" if answer == "a" else "rejected"
            folder.publish()


def _show(survivor: Survivor, position: str, review: Review) -> None:
    console, finding = make_console(sys.stderr), survivor.finding
    place, details = printable(f"{finding.file}:{finding.line}"), printable(about(survivor))
    console.print(Text.assemble(f"\n{position} ", (place, "bold"), (f"  {details}", "dim")))
    for line in finding.quote.split("\n"):
        console.print(f"  │ {printable(line)}", style="cyan")
    console.print(printable(f"{finding.claim} {finding.reasoning or ''}"))
    for signed in review.findings:
        if signed.sign_off != "unsigned" and share_lines(signed, survivor):
            reminder = f"On these lines you {signed.sign_off}: {signed.finding.claim}"
            console.print(printable(reminder), style="dim")


def print_outcome(review: Review, folder: Path) -> None:
    for survivor in review.findings:
        finding = survivor.finding
        what = f"{finding.file}:{finding.line}: {finding.claim}"
        doubt = " [unverified]" if survivor.verification == "unverified" else ""
        click.echo(printable(f"{survivor.sign_off:9}{what}{doubt}"))
    click.echo(f"{tally(review)}\nReports: {folder / 'review.md'}, {folder / 'review.sarif'}")


def print_score(score: Score) -> None:
    for line in _score_lines(score):
        click.echo(printable(line))


def _score_lines(score: Score) -> Iterator[str]:
    for outcome in score.defects:
        defect, lost_at = outcome.defect, outcome.lost_at
        what = f"{defect.file}:{defect.line} {defect.name}".strip()
        yield f"missed {what} [{lost_at}: {outcome.reason}]" if lost_at else f"found  {what}"
    yield from (f"false  {f.file}:{f.line}: {f.claim}" for f in score.false_findings)
    yield from (f"not reviewed: {failure}" for failure in score.failures)
    if score.recall is not None:
        found = sum(outcome.lost_at is None for outcome in score.defects)
        yield f"Recall: {found} of {len(score.defects)} ({score.recall:.0%})."
    removed = ", ".join(f"{stage} {count}" for stage, count in score.false_removed.items())
    yield (
        f"False findings: {len(score.false_findings)}, with {score.false_on_clean_files} on clean"
        f" files. Removed on the way: {removed or 'none'}."
    )
    yield "The set passes." if score.passed else "The set fails."
