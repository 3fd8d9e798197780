"""Commands that hold a model to its evidence: a finding or a block must quote what is there."""

import asyncio
from pathlib import Path

import click

from ...ab_runs.atomic_files import indented_json
from ...ab_runs.client import Target, open_shielded_client
from ...ab_runs.judge import Judge, Judgement
from ...ab_runs.report_formats import sarif
from ...ab_runs.source_tree import SourceTree
from ...integrity.errors import errors_from
from ...integrity.evidence.findings import read_findings
from ...integrity.evidence.free_answers import AnswerOutcome, outcome_of
from ...integrity.evidence.gate import CAVEAT, Strictness
from ...integrity.rules.pattern import Pattern
from ...proxy.config.settings import Config
from ...proxy.reporting.terminal import printable
from ...proxy.text_files import read_text
from .. import model_options, options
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


@click.command()
@click.argument("text_file", type=options.FILE_OR_STDIN)
@click.option("--policy", type=options.FILE, required=True)
@model_options.model()
@model_options.rules
@click.option("--first-model", help="A one-word judge that answers first.")
@click.option(
    "--discount-reserved",
    is_flag=True,
    help="Ask again if it quotes only example.com and the like.",
)
@click.option(
    "--discount", metavar="PATTERN", multiple=True, help="Ask again if its quote has this."
)
@options.as_json
def judge(
    text_file: Path,
    policy: Path,
    target: Target,
    config: Config | None,
    first_model: str | None,
    discount_reserved: bool,
    discount: tuple[str, ...],
    as_json: bool,
) -> int:
    """Have a model check a text against a policy. To block, it must quote the text.

    It exits 1 on BLOCK.

    \b
    Example:
      hopdiff judge note.txt --policy policy.txt --base-url http://127.0.0.1:8080/v1 --model m
    """
    with errors_from("--discount"):
        patterns = [Pattern(pattern) for pattern in discount]
    wording, text = read_text(policy), read_text(text_file)
    shield = model_options.shield_of(config)
    asked = Judge(wording, None, discount_reserved, patterns, shield.rules, text_file.name)

    async def decide() -> Judgement:
        async with open_shielded_client(target, shield) as client:
            return await asked.decide(client, text, first_model)

    judgement = asyncio.run(decide())
    if as_json:
        print_json(judgement)
    else:
        evidence = f": {printable(judgement.quote)}" if judgement.quote else ""
        click.echo(judgement.verdict + (evidence if judgement.grounded else ", ungrounded"))
        if judgement.answer is not None:
            click.echo(f"The model's last answer: {printable(judgement.answer[:300])}")
            click.echo("It must be JSON, and quote the text to block. Small models need --schema.")
    return int(judgement.verdict == "BLOCK")
