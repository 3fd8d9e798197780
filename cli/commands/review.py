import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options

if TYPE_CHECKING:
    from ...ab_runs.calls.client import Target
    from ...integrity.evidence.gate import Strictness

_LENSES = "bugs security performance readability best-practices documentation".split()


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--diff", type=options.FILE_OR_STDIN, help="Review only what this diff changed.")
@options.model()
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
@options.sweep
@options.as_json
def review(
    paths: tuple[Path, ...],
    diff: Path | None,
    target: "Target",
    root: Path,
    out: Path,
    lenses: tuple[str, ...],
    match: "Strictness",
    verify: bool,
    verifier_model: str | None,
    conventions: Path | None,
    max_drafts: int,
    sign_off: bool | None,
    patterns: tuple[str, ...],
    as_json: bool,
) -> int:
    """Review code: a model drafts, the gate culls, and you sign off.

    Run it again to resume the sign-off. It exits 1 while a finding stands or a draft is missing.

    \b
    Example:
      hopdiff review src --verify --base-url http://127.0.0.1:8080/v1 --model m
    """
    import msgspec

    from ...ab_runs.review import drafting, excerpts
    from ...ab_runs.review.report import write_reports
    from ...ab_runs.source_tree import SourceTree
    from ...proxy.text_files import read_source, read_text
    from ..views.checks import print_sweeps
    from ..views.progress import progress_bar
    from ..views.review import log_dropped, print_outcome, sign_off_each

    tree = SourceTree(root)
    sweeps = [tree.sweep(pattern) for pattern in patterns]
    parts = [
        *excerpts.from_paths(tree, paths),
        *excerpts.from_diff(tree, read_source(diff) if diff else ""),
    ]
    verifier = verifier_model or (target.model if verify else None)
    notes = read_text(conventions) if conventions else ""
    job = drafting.Job(target, parts, lenses or _LENSES, match, verifier, notes)
    with progress_bar("Drafting", lambda: job.drafts) as advance:
        result = drafting.resume_or_draft(job, tree, out, max_drafts, advance)
    log_dropped(result)
    try:
        if sys.stdin.isatty() and not as_json if sign_off is None else sign_off:
            sign_off_each(result, out)
    finally:
        write_reports(result, sweeps, out)
    if as_json:
        options.print_json(msgspec.to_builtins(result) | {"sweeps": [s._asdict() for s in sweeps]})
    else:
        print_sweeps(sweeps)
        print_outcome(result, out)
    return int(bool(result.failures) or any(s.sign_off != "rejected" for s in result.findings))
