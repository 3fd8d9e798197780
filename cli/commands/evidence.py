"""Commands that check a model's answer against its sources."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options
from ..views.streams import print_json

if TYPE_CHECKING:
    from ...integrity.evidence.gate import Strictness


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
    match: "Strictness",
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
    from ...ab_runs.atomic_files import indented_json
    from ...ab_runs.report_formats import sarif
    from ...ab_runs.source_tree import SourceTree
    from ...integrity.errors import errors_from
    from ...integrity.evidence.findings import read_findings
    from ...integrity.evidence.free_answers import AnswerOutcome, outcome_of
    from ...integrity.evidence.gate import CAVEAT
    from ...proxy.text_files import read_text
    from ..views.checks import print_rulings, print_sweeps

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
@click.argument("answer", type=options.FILE_OR_STDIN)
@click.option(
    "--source",
    "sources",
    metavar="N=FILE",
    multiple=True,
    help="What [N] refers to. N may be a name.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=1.0,
    show_default=True,
    help="The share of a claim's words that one passage must have.",
)
@options.as_json
def cite(answer: Path, sources: tuple[str, ...], threshold: float, as_json: bool) -> int:
    """Check each cited claim against its source, by its words. No model is asked.

    It exits 1 if a claim is unsupported, or if there were sources and no claim to check. A true
    paraphrase can fail.

    \b
    Example:
      hopdiff cite examples/citations/answer.md --source 1=examples/citations/source.txt
    """
    from ...integrity.evidence.citations import check_citations
    from ...proxy.text_files import read_text
    from ..views.checks import print_citations

    files = _files_by_name(sources)
    texts = {name: read_text(file) for name, file in files.items()}
    file_names = {name: file.name for name, file in files.items()}
    citations = check_citations(read_text(answer), texts, threshold, file_names)
    (print_json if as_json else print_citations)(citations)
    return int(not citations.passed)


def _files_by_name(sources: tuple[str, ...]) -> dict[int | str, Path]:
    files: dict[int | str, Path] = {}
    for source in sources:
        written, _, file = source.partition("=")
        name = int(written) if written.strip().isdecimal() else written.strip()
        if not (any(map(str.isalnum, written)) and file) or name in files:
            raise click.UsageError(
                f"--source {source}: write it like 1=notes.txt, each number or name once"
            )
        files[name] = Path(file).expanduser()
    return files


if TYPE_CHECKING:
    from ...ab_runs.client import Target
    from ...proxy.config.settings import Config


@click.command()
@click.argument("text_file", type=options.FILE_OR_STDIN)
@click.option("--policy", type=options.FILE, required=True)
@options.model()
@options.rules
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
    target: "Target",
    config: "Config | None",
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
    import asyncio

    from ...ab_runs.client import open_shielded_client
    from ...ab_runs.judge import Judge, Judgement
    from ...integrity.errors import errors_from
    from ...integrity.rules.pattern import Pattern
    from ...proxy.reporting.terminal import printable
    from ...proxy.text_files import read_text

    with errors_from("--discount"):
        patterns = [Pattern(pattern) for pattern in discount]
    wording, text = read_text(policy), read_text(text_file)
    with options.shield_of(config) as shield:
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
