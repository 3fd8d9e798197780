"""Show a progress bar on stderr, if that is a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress_bar(
    label: str, total: Callable[[], int], after: float = 0
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar, which appears only `after` that many seconds."""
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
