"""The command that holds a finding, or the code in an answer, to what the files have."""

from pathlib import Path

import click

from ...ab_runs.atomic_files import indented_json
from ...ab_runs.report_formats import sarif
from ...ab_runs.source_tree import SourceTree
from ...integrity.errors import errors_from
from ...integrity.evidence.findings import read_findings
from ...integrity.evidence.free_answers import AnswerOutcome, outcome_of
from ...integrity.evidence.gate import CAVEAT, Strictness
from ...proxy.text_files import read_text
from .. import options
from ..views.checks import print_rulings, print_sweeps
from ..views.streams import print_json


@click.command()
@click.argument("file", metavar="FINDINGS", type=options.FILE_OR_STDIN, required=False)
@click.option(
    "--text",
    "answer",
    metavar="ANSWER",
    type=options.FILE_OR_STDIN,
    help="A free-form answer instead.",
)
@click.option("--root", type=options.FOLDER, default=".", help="Where the files are.")
@click.option("--match", type=options.MATCH, default="exact", show_default=True)
@click.option("--sarif", "sarif_file", type=options.FILE, help="Write the survivors there.")
@options.sweep
@options.as_json
def gate(
    file: Path | None,
    answer: Path | None,
    root: Path,
    match: Strictness,
    sarif_file: Path | None,
    patterns: tuple[str, ...],
    as_json: bool,
) -> int:
    """Pass only findings whose quote is whole lines of their file. No model is asked.

    It exits 1 on any rejection. With --text, check the code in a free-form answer, which is
    clean, fabricated or unsure. Then only fabricated exits 1.

    \b
    Example:
      hopdiff gate examples/findings.json --root examples --match trimmed
    """
    tree = SourceTree(root)
    if answer and not file:
        ruled = tree.rule_on_answer(read_text(answer), but=answer)
    elif file and not answer:
        text = read_text(file)
        with errors_from(file):
            ruled = [(finding, tree.rule_on(finding, match)) for finding in read_findings(text)]
    else:
        raise click.UsageError("give a file of findings, or else --text")
    outcome = outcome_of(ruling for _, ruling in ruled) if answer else None
    sweeps = [tree.sweep(pattern) for pattern in patterns]
    if sarif_file:
        accepted = sarif((finding, ruling, {}) for finding, ruling in ruled if ruling.accepted)
        sarif_file.parent.mkdir(parents=True, exist_ok=True)
        sarif_file.write_bytes(indented_json(accepted))
    if as_json:
        rulings, swept = [ruling for _, ruling in ruled], [sweep._asdict() for sweep in sweeps]
        of_an_answer = {"outcome": outcome} if outcome else {}
        print_json({**of_an_answer, "findings": rulings, "sweeps": swept, "note": CAVEAT})
    else:
        print_rulings(ruled, outcome)
        print_sweeps(sweeps)
    if outcome:
        return int(outcome is AnswerOutcome.FABRICATED)
    return int(not all(ruling.accepted for _, ruling in ruled))
