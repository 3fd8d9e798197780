import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options
from ..views.raw import print_json

if TYPE_CHECKING:
    from ...ab_runs.client import Target
    from ...ab_runs.review.folder import ReviewFolder
    from ...ab_runs.review.golden import GoldenSet
    from ...ab_runs.review.job import Job
    from ...ab_runs.source_tree import Sweep
    from ...integrity.evidence.gate import Strictness
    from ...proxy.config.settings import Config

_LENSES = "bugs security performance readability best-practices documentation".split()


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--diff", type=options.FILE_OR_STDIN, help="Review only what this diff changed.")
@click.option("--golden", type=options.FILE, help="Score the review on this set of known defects.")
@options.model()
@options.rules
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
    target: "Target",
    config: "Config | None",
    root: Path,
    out: Path,
    lenses: tuple[str, ...],
    match: "Strictness",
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
    from ...ab_runs.review.folder import open_folder
    from ...ab_runs.review.golden import GoldenSet
    from ...ab_runs.review.job import Job
    from ...ab_runs.review.reviewed_code import ReviewedCode
    from ...ab_runs.source_tree import SourceTree
    from ...proxy.text_files import read_source, read_text
    from ..views.review import log_dropped, sign_off_each

    if golden and (paths or diff or patterns or sign_off or revisit):
        raise click.UsageError("--golden takes no paths, --diff, --sweep, --sign-off or --revisit")
    known = GoldenSet(golden) if golden else None
    changes = read_source(diff) if diff else ""
    subject = known.subject if known else ReviewedCode(SourceTree(root), paths, changes)
    verifier = verifier_model or (target.model if verify else None)
    notes = read_text(conventions) if conventions else ""
    shield = click.get_current_context().with_resource(options.shield_of(config))
    job = Job(target, subject, lenses or _LENSES, match, verifier, notes, shield)
    if known:
        return _score(known, job, out / "golden", max_drafts, as_json)
    sweeps = [subject.tree.sweep(pattern) for pattern in patterns]
    with open_folder(out, job, sweeps) as folder:
        _bring_up_to_date(folder, job, max_drafts)
        log_dropped(folder.review)
        if sign_off is None:
            sign_off = revisit or (sys.stdin.isatty() and not as_json)
        if sign_off:
            sign_off_each(folder, revisit)
    return _conclude(folder, sweeps, as_json)


def _bring_up_to_date(folder: "ReviewFolder", job: "Job", max_drafts: int) -> None:
    from ...ab_runs.review.running import ReviewRun
    from ..views.progress import progress_bar

    run = ReviewRun(job, folder)
    with progress_bar("Drafting", lambda: len(run.missing)) as advance:
        run.finish(max_drafts, advance)


def _conclude(folder: "ReviewFolder", sweeps: list["Sweep"], as_json: bool) -> int:
    from ..views.checks import print_sweeps
    from ..views.review import print_outcome

    result = folder.review
    if as_json:
        print_json(result.printed() | {"sweeps": [sweep._asdict() for sweep in sweeps]})
    else:
        print_sweeps(sweeps)
        print_outcome(result, folder.path)
    return int(bool(result.failures) or any(s.sign_off != "rejected" for s in result.findings))


def _score(known: "GoldenSet", job: "Job", out: Path, max_drafts: int, as_json: bool) -> int:
    """It has a folder of its own, so that no sign-off can change the score."""
    from ...ab_runs.review.folder import open_folder
    from ..views.review import print_score

    with open_folder(out, job) as folder:
        _bring_up_to_date(folder, job, max_drafts)
    score = known.score(folder.review, job)
    (print_json if as_json else print_score)(score)
    return int(not score.passed)
