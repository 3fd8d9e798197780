from typing import TYPE_CHECKING

import click

from .. import options

if TYPE_CHECKING:
    from ...ab_runs.calls.client import Target


@click.command()
@options.model(required=False)
@click.option(
    "--trials", type=click.IntRange(1, 1000), help="For each arm. The default is 3 and 4."
)
@options.as_json
def demo(target: "Target | None", trials: int | None, as_json: bool) -> None:
    """Watch a careless scrubber get a model blamed, and get caught.

    It needs no key and no network, unless --base-url and --model name a real model.

    \b
    Example:
      hopdiff demo
    """
    import asyncio
    import sys

    from ...ab_runs.demo.incident import run_demo
    from ...ab_runs.experiment.arms import Recording
    from ...proxy.config.locations import demo_store
    from ..views.demo import introduce, suggest_next
    from ..views.experiments import print_report

    store = demo_store()
    log = introduce(sys.stderr if as_json else sys.stdout, target.model if target else None)
    report = asyncio.run(run_demo(target, trials, Recording(log, store, marks_calls=False)))
    if as_json:
        options.print_json(report.summary)
    else:
        print_report(report)
    suggest_next(store, err=as_json)
