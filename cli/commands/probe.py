"""The command that tests a gateway, and its scorecard."""

import asyncio
import sys
from functools import partial
from pathlib import Path
from typing import TextIO

import click

from ...ab_runs.client import Target
from ...ab_runs.probe import ProbeEvidence, direct, hosted
from ...ab_runs.probe.baseline import held_against, read_baseline
from ...ab_runs.probe.hosted.context import SHORTEST_CONTEXT
from ...integrity.rules.rule import Rule
from ...proxy.config.settings import Address
from .. import model_options, options
from ..views.scorecards import markdown_of, print_scorecard
from ..views.streams import print_json, progress_bar, say


@click.command()
@model_options.model(required=False)
@click.option(
    "--exchange", "recorded_id", metavar="ID", help="Ask the upstream about this recorded request."
)
@options.ledger
@click.option(
    "--listen", metavar="HOST:PORT", help="Play the model here; the gateway must call it."
)
@click.option(
    "--word", "words", multiple=True, help="Try this word, and not the names of coding tools."
)
@click.option("--check", "names", metavar="NAME", multiple=True, help="Run only this check.")
@click.option(
    "--context-tokens",
    type=click.IntRange(SHORTEST_CONTEXT, 10**7),
    default=hosted.CONTEXT_TOKENS,
    show_default=True,
    help="The longest prompt to try on a hosted router.",
)
@click.option(
    "--baseline",
    "baseline_file",
    type=options.FILE,
    help="An earlier --json. Exit 1 only for a check that got worse.",
)
@click.option(
    "--markdown",
    type=click.File("w", encoding="utf-8", lazy=False),
    help="Also write a Markdown table here. With --listen, a pipe gets one anyway.",
)
@options.as_json
def probe(
    target: Target | None,
    recorded_id: str | None,
    store: str | None,
    rules: list[Rule],
    listen: str | None,
    words: tuple[str, ...],
    names: tuple[str, ...],
    context_tokens: int,
    baseline_file: Path | None,
    markdown: TextIO | None,
    as_json: bool,
) -> int:
    """Test a gateway or a router, or a recorded request.

    With --listen the evidence is direct, and no model is called. Without it, for a hosted
    router, it is statistical and first says how many calls and tokens it may take. It exits 1
    from `altered` up.

    \b
    Examples:
      hopdiff probe --exchange 3fa85f64
      hopdiff probe --base-url http://127.0.0.1:4000/v1 --model m --listen 127.0.0.1:8788
    """
    if target is None:
        raise click.UsageError("give --base-url and --model, or --exchange")
    if recorded_id:
        if target.model or target.sampling or any([listen, words, names, baseline_file, markdown]):
            raise click.UsageError("--exchange sends the request as it was, and runs no checks")
        from ..views.own_view import show_own_view  # The ledger is slow to import.

        return show_own_view(recorded_id, store, rules, target, as_json)
    if words and listen:
        raise click.UsageError("--word is for a hosted router; leave out --listen")
    if not all(map(str.strip, words)):
        raise click.UsageError("--word is empty")
    evidence: ProbeEvidence = "direct" if listen else "statistical"
    baseline = read_baseline(baseline_file, evidence) if baseline_file else None
    if listen:
        known = [check.name for check in direct.CHECKS]
        checks = hosted.selected(known, names) if names else known
        run = partial(direct.probe_directly, target, Address.parse(listen, "--listen"), checks)
    else:
        plan = hosted.plan_probe(target, words, names, context_tokens)
        checks, run = list(plan.checks), partial(hosted.probe_hosted, target, plan)
        calls, tokens = plan.limit
        say(f"This sends at most {calls} calls and {tokens:,} tokens of input.", err=True)
    with progress_bar("Probing", lambda: len(checks)) as advance:
        scorecard = asyncio.run(run(advance))
    if baseline is not None:
        scorecard = held_against(baseline, scorecard)
    if markdown:
        markdown.write(markdown_of(scorecard))
    if as_json:
        print_json(scorecard)
    elif listen and not sys.stdout.isatty():
        click.echo(markdown_of(scorecard), nl=False)
    else:
        print_scorecard(scorecard)
    return int(scorecard.fails)
