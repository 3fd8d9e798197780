from typing import TYPE_CHECKING

import click

from .. import options
from ..views.raw import print_json

if TYPE_CHECKING:
    from ...ab_runs.client import Target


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
    from contextlib import nullcontext

    from ...ab_runs.demo import run_hidden_router, run_incident, serving
    from ...ab_runs.experiment.trials import Recording
    from ...proxy.config.locations import demo_store
    from ..views.demo import introduce, print_hidden_router, suggest_next
    from ..views.experiments import print_report

    store, stream = demo_store(), sys.stderr if as_json else sys.stdout
    log = introduce(stream, target.model if target else None)

    async def play() -> None:
        async with nullcontext(target) if target else serving() as model:
            report = await run_incident(model, trials, Recording(log, store, marks_calls=False))
            if as_json:
                print_json(report.summary)
            else:
                print_report(report)
            print_hidden_router(stream, await run_hidden_router(model))

    asyncio.run(play())
    suggest_next(store, err=as_json)
