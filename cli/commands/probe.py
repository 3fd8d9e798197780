from typing import TYPE_CHECKING

import click

from .. import options
from ..views.raw import print_json

if TYPE_CHECKING:
    from ...ab_runs.client import Target


@click.command()
@options.model()
@click.option(
    "--listen", metavar="HOST:PORT", help="Play the model here; the gateway must call it."
)
@click.option(
    "--word", "words", multiple=True, help="Try this word, and not the names of coding tools."
)
@options.as_json
def probe(target: "Target", listen: str | None, words: tuple[str, ...], as_json: bool) -> int:
    """Test a gateway, and print a scorecard. It exits 1 from `altered` up.

    With --listen the evidence is direct, and no model is called. Without it, for a hosted
    router, it is statistical and takes 50 small calls or a few more.

    \b
    Example:
      hopdiff probe --base-url http://127.0.0.1:4000/v1 --model m --listen 127.0.0.1:8788
    """
    import asyncio

    from ...ab_runs.probe import direct, statistical
    from ...ab_runs.probe.direct import CHECKS
    from ...proxy.config.addresses import Address
    from ..views.checks import print_scorecard
    from ..views.progress import progress_bar

    if words and listen:
        raise click.UsageError("--word is for a hosted router; leave out --listen")
    if not all(map(str.strip, words)):
        raise click.UsageError("--word is empty")
    steps = len(CHECKS if listen else statistical.checks_of(words))
    with progress_bar("Probing", lambda: steps) as advance:
        scorecard = asyncio.run(
            direct.probe_directly(target, Address.parse(listen, "--listen"), advance)
            if listen
            else statistical.probe_statistically(target, words, advance)
        )
    (print_json if as_json else print_scorecard)(scorecard)
    return int(any(check.verdict.is_finding for check in scorecard.checks))
