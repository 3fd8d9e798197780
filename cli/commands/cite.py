"""The command that checks an answer's citations."""

from pathlib import Path

import click
from rich.text import Text

from ...integrity.evidence.citations import Citations, check_citations
from ...proxy.reporting.terminal import make_console, printable
from ...proxy.text_files import read_text
from .. import options
from ..views.streams import print_json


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
    files = _files_by_name(sources)
    texts = {name: read_text(file) for name, file in files.items()}
    file_names = {name: file.name for name, file in files.items()}
    citations = check_citations(read_text(answer), texts, threshold, file_names)
    (print_json if as_json else _print_citations)(citations)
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


def _print_citations(citations: Citations) -> None:
    console = make_console()
    for claim in citations.claims:
        mark = ("supported   ", "green") if claim.supported else ("unsupported ", "bold red")
        text = printable(f"[{claim.source}] {claim.score:.2f} {claim.text}")
        others = ", ".join(f"[{name}]" for name in claim.together_with)
        note = claim.reason or (others and f"together with {others}")
        console.print(Text.assemble(mark, text, (printable(f"  ({note})") if note else "", "dim")))
    if not citations.claims and not citations.passed:
        console.print("Nothing was checked: the answer has no citation in a style that is known.")
    supported = sum(claim.supported for claim in citations.claims)
    console.print(
        f"{supported} of {len(citations.claims)} claims supported, by their words alone."
        f" Sentences that cite nothing: {citations.uncited}."
    )
