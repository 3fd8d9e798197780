"""The command that tests a gateway, and its scorecard."""

import asyncio
from collections import Counter

import click
import msgspec
from rich.text import Text

from ...ab_runs.client import Target
from ...ab_runs.probe import Scorecard, direct, statistical
from ...proxy.config.settings import Address
from ...proxy.reporting.terminal import VERDICT_STYLES, change_lines, make_console, printable
from .. import model_options, options
from ..views.streams import print_json, progress_bar


@click.command()
@model_options.model()
@click.option(
    "--listen", metavar="HOST:PORT", help="Play the model here; the gateway must call it."
)
@click.option(
    "--word", "words", multiple=True, help="Try this word, and not the names of coding tools."
)
@options.as_json
def probe(target: Target, listen: str | None, words: tuple[str, ...], as_json: bool) -> int:
    """Test a gateway, and print a scorecard. It exits 1 from `altered` up.

    With --listen the evidence is direct, and no model is called. Without it, for a hosted
    router, it is statistical and takes 50 small calls or a few more.

    \b
    Example:
      hopdiff probe --base-url http://127.0.0.1:4000/v1 --model m --listen 127.0.0.1:8788
    """
    if words and listen:
        raise click.UsageError("--word is for a hosted router; leave out --listen")
    if not all(map(str.strip, words)):
        raise click.UsageError("--word is empty")
    steps = len(direct.CHECKS if listen else statistical.checks_of(words))
    with progress_bar("Probing", lambda: steps) as advance:
        scorecard = asyncio.run(
            direct.probe_directly(target, Address.parse(listen, "--listen"), advance)
            if listen
            else statistical.probe_statistically(target, words, advance)
        )
    (print_json if as_json else _print_scorecard)(scorecard)
    return int(any(check.verdict.is_finding for check in scorecard.checks))


def _print_scorecard(scorecard: Scorecard) -> None:
    console = make_console()
    for check in scorecard.checks:
        verdict = (f"{check.verdict:11}", VERDICT_STYLES[check.verdict])
        reason = (printable(f"  {check.reason}") if check.reason else "", "dim")
        console.print(Text.assemble(verdict, check.name, reason))
        for change in check.changes[:1]:
            console.print(*change_lines(msgspec.structs.asdict(change)), sep="\n")
    counts = Counter(check.verdict for check in scorecard.checks).most_common()
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts)
    console.print(f"\n{tally}. The evidence is {scorecard.evidence}.")
    if scorecard.evidence == "direct" and counts[0] == ("unverified", len(scorecard.checks)):
        console.print("No request came through. Does the gateway send to the --listen address?")
