from pathlib import Path

import click

from .. import options


@click.command()
@click.argument("answer", type=options.FILE_OR_STDIN)
@click.option("--source", "sources", metavar="N=FILE", multiple=True, help="What [N] refers to.")
@click.option("--threshold", type=click.FloatRange(0, 1), default=0.4, show_default=True)
@options.as_json
def cite(answer: Path, sources: tuple[str, ...], threshold: float, as_json: bool) -> int:
    """Check each [N] claim against source N, by its words. No model is asked.

    It exits 1 if a claim is unsupported. A true paraphrase can fail.

    \b
    Example:
      hopdiff cite examples/citations/answer.md --source 1=examples/citations/source.txt
    """
    from ...integrity.evidence.citations import check_citations
    from ...proxy.text_files import read_text
    from ..views.checks import print_citations

    texts: dict[int, str] = {}
    for source in sources:
        number, _, file = source.partition("=")
        if not (number.strip().isdecimal() and file) or int(number) in texts:
            raise click.UsageError(
                f"--source {source}: write it like 1=notes.txt, each number once"
            )
        texts[int(number)] = read_text(Path(file).expanduser())
    citations = check_citations(read_text(answer), texts, threshold)
    (options.print_json if as_json else print_citations)(citations)
    return int(not all(claim.supported for claim in citations.claims))
