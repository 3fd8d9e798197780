"""Keep stdout for what another program reads, and stderr for warnings and progress."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from rich.console import Console

from ...proxy.reporting.log import ascii_json
from ...proxy.reporting.terminal import printable


def say(line: str, err: bool = False) -> None:
    click.echo(printable(line), err=err)


def warn(text: str) -> None:
    say(f"warning: {text}", err=True)


def print_json(value: object) -> None:
    click.echo(ascii_json(value))


def print_bytes(content: bytes) -> None:
    """Print the bytes exactly, unless a terminal would obey the control codes in them."""
    if sys.stdout.isatty():
        lines = content.decode(errors="replace").replace("\r\n", "\n").split("\n")
        content = "\n".join(map(printable, lines)).encode()
    click.echo(content, nl=False)


@contextmanager
def progress_bar(
    label: str, total: Callable[[], int], after: float = 0
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar, which appears only `after` that many seconds."""
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )
    task, appears = bar.add_task(label), time.monotonic() + after

    def advance(steps: int) -> None:
        if not bar.live.is_started and time.monotonic() >= appears and not bar.disable:
            bar.update(task, total=total())
            bar.start()
        bar.advance(task, steps)

    try:
        advance(0)
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
