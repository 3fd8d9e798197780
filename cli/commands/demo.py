"""The command that shows three faults being caught."""

import asyncio
import shlex
import shutil
import sys
from contextlib import nullcontext
from typing import TextIO

import click

from ...ab_runs.client import Target
from ...ab_runs.demo import (
    FACT,
    QUESTION,
    WINDOW,
    Forgetting,
    Scene,
    run_hidden_router,
    run_incident,
    run_small_window,
    stand_in_auditor,
)
from ...ab_runs.experiment.trials import Recording
from ...proxy.config.locations import demo_store
from ...proxy.reporting.log import Log
from ...proxy.reporting.terminal import EventPrinter, printable
from ...proxy.vocabulary import LogEvent
from .. import model_options, options
from ..views.experiments import print_report
from ..views.streams import print_json


@click.command()
@model_options.model(required=False)
@click.option(
    "--trials", type=click.IntRange(1, 1000), help="For each arm. The default is 3 and 4."
)
@options.as_json
def demo(target: Target | None, trials: int | None, as_json: bool) -> None:
    """Watch a small window and a careless scrubber get a model blamed.

    It needs no key and no network, unless --base-url and --model name a real model.

    \b
    Example:
      hopdiff demo
    """
    store, stream = demo_store(), sys.stderr if as_json else sys.stdout

    async def play() -> None:
        _print_small_window(stream, await run_small_window(store))
        log = _introduce(stream, target.model if target else None)
        async with nullcontext(target) if target else stand_in_auditor() as model:
            report = await run_incident(model, trials, Recording(log, store, marks_calls=False))
            if as_json:
                print_json(report.summary)
            else:
                print_report(report)
            _print_hidden_router(stream, await run_hidden_router(model))

    asyncio.run(play())
    _suggest_next(store, err=as_json)


def _print_small_window(stream: TextIO, scene: Forgetting) -> None:
    print(
        "hopdiff has one base URL and no other set-up. Behind it is a mock of Ollama, which\n"
        f"drops the oldest messages to fit {WINDOW:,} tokens, and answers 200 all the same.\n\n"
        f"  user:   {FACT}\n          (eight long turns follow)\n"
        f"  user:   {QUESTION}\n  server: {scene.answer}\n",
        file=stream,
    )
    for alert in scene.alerts:
        _print_alert(stream, alert)


def _print_alert(stream: TextIO, alert: LogEvent) -> None:
    """The scene's servers are gone by now, so the alert's command would find nothing to probe."""
    EventPrinter(stream)({name: value for name, value in alert.items() if name != "command"})


def _introduce(stream: TextIO, model: str | None) -> Log:
    """Return a log that shows the first alert only, because the rest would say the same."""
    auditor = printable(model) if model else "a script, not a model"
    print(
        '\nNext, a file is audited through two routes. "broken" drops every "continue".\n'
        '"fixed" has a rule for the same word, which leaves code alone.\n'
        f"The auditor is {auditor}. It reads what really reaches it.\n",
        file=stream,
    )
    shown: list[LogEvent] = []

    def show(event: LogEvent) -> None:
        if event["event"] == "integrity.corrupted" and not shown:
            shown.append(event)
            EventPrinter(stream)(event)
            print(file=stream)

    return Log(show)


def _print_hidden_router(stream: TextIO, scene: Scene) -> None:
    print(
        "\nNow the same fault hides in a hosted router, where no tap can see it. hopdiff has one\n"
        "base URL and no other set-up, and the auditor reviews one small file after another.\n",
        file=stream,
    )
    if scene.suspicion:
        _print_alert(stream, scene.suspicion)
        print(f"\nThe replies alone gave it away, after {scene.exchanges} exchanges.", file=stream)
    else:
        outcome = "the auditor quoted too few damaged lines, so nothing is suspected"
        print(f"In {scene.exchanges} replies {outcome}.", file=stream)


def _suggest_next(store: str, err: bool) -> None:
    program = "hopdiff" if shutil.which("hopdiff") else shlex.quote(sys.argv[0])
    ledger = f"--ledger {shlex.quote(store)}"
    click.echo(
        f"\nThe first two scenes are in a ledger. To look into it:\n  {program} ui {ledger}\n"
        f"  {program} blame --quote 'if (item.skip) ;' {ledger}",
        err=err,
    )
