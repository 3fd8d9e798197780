"""Print what the demo says around its report."""

import shlex
import shutil
import sys
from typing import TextIO

import click

from ...ab_runs.demo import Scene
from ...proxy.reporting.log import Log, LogEvent
from ...proxy.reporting.terminal import EventPrinter, printable


def introduce(stream: TextIO, model: str | None) -> Log:
    """Return a log that shows the first alert only, because the rest would say the same."""
    auditor = printable(model) if model else "a rule-based stand-in, not a model"
    print(
        'One file is audited through two routes. "broken" drops the word "continue" everywhere.\n'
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


def print_hidden_router(stream: TextIO, scene: Scene) -> None:
    print(
        "\nNow the same fault hides in a hosted router, where no tap can see it. hopdiff has one\n"
        "base URL and no other set-up, and the auditor reviews one small file after another.\n",
        file=stream,
    )
    if scene.suspicion:
        # The router is gone by now, so its command would find nothing to probe.
        EventPrinter(stream)({k: v for k, v in scene.suspicion.items() if k != "command"})
        print(f"\nThe replies alone gave it away, after {scene.exchanges} exchanges.", file=stream)
    else:
        print(
            f"In {scene.exchanges} replies the auditor quoted too few damaged lines, so nothing"
            " is suspected.",
            file=stream,
        )


def suggest_next(store: str, err: bool) -> None:
    program = "hopdiff" if shutil.which("hopdiff") else shlex.quote(sys.argv[0])
    ledger = f"--ledger {shlex.quote(store)}"
    click.echo(
        f"\nThe first scene is in a ledger. To look into it:\n  {program} ui {ledger}\n"
        f"  {program} blame --quote 'if (item.skip) ;' {ledger}",
        err=err,
    )
