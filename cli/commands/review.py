"""The command that reviews code, and its sign-off."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click
from rich.text import Text

from ...ab_runs.client import Target
from ...ab_runs.review.culling import share_lines
from ...ab_runs.review.folder import ReviewFolder, about, open_folder, tally
from ...ab_runs.review.golden import GoldenSet, Score
from ...ab_runs.review.job import Job
from ...ab_runs.review.reviewed_code import ReviewedCode
from ...ab_runs.review.running import ReviewRun
from ...ab_runs.review.state import Review, Survivor
from ...ab_runs.source_tree import SourceTree, Sweep
from ...integrity.evidence.gate import Strictness
from ...proxy.config.settings import Config
from ...proxy.reporting.terminal import make_console, printable
from ...proxy.text_files import read_source, read_text
from .. import model_options, options
from ..views.checks import print_sweeps
from ..views.streams import print_json, progress_bar, say, warn

_LENSES = "bugs security performance readability best-practices documentation".split()


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--diff", type=options.FILE_OR_STDIN, help="Review only what this diff changed.")
@click.option("--golden", type=options.FILE, help="Score the review on this set of known defects.")
@model_options.model()
@model_options.rules
@click.option("--root", type=options.FOLDER, default=".", help="No file outside it is read.")
@click.option("--out", type=options.FOLDER, default=".hopdiff-review", show_default=True)
@click.option(
    "--lens", "lenses", type=click.Choice(_LENSES), multiple=True, help="The default is all."
)
@click.option("--match", type=options.MATCH, default="trimmed", show_default=True)
@click.option("--verify", is_flag=True, help="Have a model argue against each finding.")
@click.option("--verifier-model", help="The default is the drafting model.")
@click.option("--conventions", type=options.FILE, help="Shown to the verifier.")
@click.option("--max-drafts", type=click.IntRange(1), default=300, show_default=True)
@click.option("--sign-off/--no-sign-off", default=None, help="The default is to ask on a terminal.")
@click.option("--revisit", is_flag=True, help="Ask about the findings that you have signed, too.")
@options.sweep
@options.as_json
def review(
    paths: tuple[Path, ...],
    diff: Path | None,
    golden: Path | None,
    target: Target,
    config: Config | None,
    root: Path,
    out: Path,
    lenses: tuple[str, ...],
    match: Strictness,
    verify: bool,
    verifier_model: str | None,
    conventions: Path | None,
    max_drafts: int,
    sign_off: bool | None,
    revisit: bool,
    patterns: tuple[str, ...],
    as_json: bool,
) -> int:
    """Review code: a model drafts, the gate culls, and you sign off.

    Run it again to resume: only what failed or changed is redone, and sign-offs are kept. It exits
    1 while a finding stands or a draft is missing.

    \b
    Example:
      hopdiff review src --verify --base-url http://127.0.0.1:8080/v1 --model m
    """
    if golden and (paths or diff or patterns or sign_off or revisit):
        raise click.UsageError("--golden takes no paths, --diff, --sweep, --sign-off or --revisit")
    known = GoldenSet(golden) if golden else None
    changes = read_source(diff) if diff else ""
    subject = known.subject if known else ReviewedCode(SourceTree(root), paths, changes)
    verifier = verifier_model or (target.model if verify else None)
    notes = read_text(conventions) if conventions else ""
    shield = model_options.shield_of(config)
    job = Job(target, subject, lenses or _LENSES, match, verifier, notes, shield)
    if known:
        return _score(known, job, out / "golden", max_drafts, as_json)
    sweeps = [subject.tree.sweep(pattern) for pattern in patterns]
    with open_folder(out, job, sweeps) as folder:
        _bring_up_to_date(folder, job, max_drafts)
        _log_dropped(folder.review)
        if sign_off is None:
            sign_off = revisit or (sys.stdin.isatty() and not as_json)
        if folder.is_read_only:
            warn(f"{out} is read-only, so nothing is asked or saved.")
        elif sign_off:
            _sign_off_each(folder, revisit)
    return _conclude(folder, sweeps, as_json)


def _bring_up_to_date(folder: ReviewFolder, job: Job, max_drafts: int) -> None:
    run = ReviewRun(job, folder)
    with progress_bar("Drafting", lambda: len(run.missing)) as advance:
        run.finish(max_drafts, advance)


def _conclude(folder: ReviewFolder, sweeps: list[Sweep], as_json: bool) -> int:
    result = folder.review
    if as_json:
        print_json(result.printed() | {"sweeps": [sweep._asdict() for sweep in sweeps]})
    else:
        print_sweeps(sweeps)
        for survivor in result.findings:
            finding = survivor.finding
            doubt = " [unverified]" if survivor.verification == "unverified" else ""
            say(f"{survivor.sign_off:9}{finding.file}:{finding.line}: {finding.claim}{doubt}")
        click.echo(tally(result))
        if not folder.is_read_only:
            click.echo(f"Reports: {folder.path / 'review.md'}, {folder.path / 'review.sarif'}")
    return int(bool(result.failures) or any(s.sign_off != "rejected" for s in result.findings))


def _score(known: GoldenSet, job: Job, out: Path, max_drafts: int, as_json: bool) -> int:
    """It has a folder of its own, so that no sign-off can change the score."""
    with open_folder(out, job) as folder:
        _bring_up_to_date(folder, job, max_drafts)
    score = known.score(folder.review, job)
    if as_json:
        print_json(score)
    else:
        for line in _score_lines(score):
            say(line)
    return int(not score.passed)


def _log_dropped(review: Review) -> None:
    for dropped in review.latest_drops:
        what = f"{dropped.finding.file}:{dropped.finding.line or '?'}: {dropped.finding.claim}"
        say(f"dropped ({dropped.stage}) {what} [{dropped.reason}]", err=True)
    for failure in review.failures:
        say(f"not reviewed: {failure}", err=True)
    for file in review.skipped:
        say(f"skipped: {file}", err=True)


def _sign_off_each(folder: ReviewFolder, revisit: bool) -> None:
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
