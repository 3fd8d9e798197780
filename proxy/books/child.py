"""The worker process: keep the books of what the relay sends, and report back.

It starts with the signals that stop or reload a proxy blocked, so those are its parent's affair.
It ends when its channel does, once it has written what it has.

A priority low enough to spare the relay on one core could not be raised again, and would starve
the worker on a busy machine. So it is lowered a little, and each thread yields the core after each
exchange for as long as it is keeping up.
"""

import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from importlib import import_module
from queue import SimpleQueue
from typing import Any, NamedTuple

from ...integrity.errors import InputError
from ...integrity.jsontext.pieces import adopt_seed
from ..alerts import Alert, Alerts
from ..checks.worker import Manners
from ..http.refusals import place_of
from ..reporting.counts import Series, count_alert
from ..reporting.log import LibraryErrors, Log
from ..vocabulary import Gap, LogEvent, Subject
from .channel import BATCH_BYTES, Channel, message
from .crossing import STALL_SECONDS, Terms, WorkerReport, unpacked
from .keeper import Books
from .terms import Compiled, Taker

_REPORT_SECONDS, _QUIET_SECONDS = 0.1, 1
_ORPHAN_SECONDS = 10
_NICENESS = 1
_TICK_SECONDS = 0.005


class _Reporter:
    """It gathers the log and the counts, and sends them from a thread that also shows life."""

    books: Books | None = None
    received = 0

    def __init__(self, channel: Channel) -> None:
        self._channel, self._report, self._has_parent = channel, WorkerReport(), True
        self._lock, self._sending = threading.Lock(), threading.Lock()
        self._has_news = threading.Event()
        threading.Thread(target=self._run, name="reports", daemon=True).start()

    def log(self, event: LogEvent) -> None:
        with self._lock:
            self._report.events.append(event)
        if not self._has_news.is_set():
            self._has_news.set()

    def count(self, series: Series, amount: int) -> None:
        with self._lock:
            self._report.counts[series] += amount

    def send(self, **news: Any) -> None:
        with self._sending:
            if books := self.books:
                news["done"] = self.received - books.backlog()
                news["unnoted"] = books.writer.unnoted() if books.writer else 0
                news["is_stuck"] = books.checks.seconds_at_one() > STALL_SECONDS
            with self._lock:
                gathered, self._report = self._report, WorkerReport()
            report = WorkerReport(gathered.events, gathered.counts, **news)
            try:
                self._channel.send([message(report)])
            except OSError:
                if self._has_parent:
                    self._has_parent = False
                    signal.alarm(_ORPHAN_SECONDS)

    def _run(self) -> None:
        while True:
            # If a call keeps the interpreter for good, this ends the process, parent or none.
            signal.setitimer(signal.ITIMER_VIRTUAL, 3 * STALL_SECONDS)
            self.send()
            self._has_news.wait(_QUIET_SECONDS)
            time.sleep(_REPORT_SECONDS)
            self._has_news.clear()


class _InForce(NamedTuple):
    compiled: Compiled
    alerts: Alerts
    take: Taker


def _messages(channel: Channel) -> Iterator[tuple[Any, list[bytes]]]:
    with suppress(EOFError):
        while True:
            batch = channel.receive()
            is_behind = sum([len(body) for _, bodies in batch for body in bodies]) > BATCH_BYTES / 2
            for one in batch:
                yield one
                if not is_behind:
                    os.sched_yield()


def _compiled(terms: Terms) -> Compiled:
    return Compiled.of(terms.config, lambda: terms.key)


def _keep_books(channel: Channel, reporter: _Reporter, manners: Manners) -> None:
    messages, log = _messages(channel), Log(reporter.log)
    (seed, opening), terms = next(messages)[0], next(messages)[0]
    adopt_seed(seed)
    logging.getLogger().addHandler(LibraryErrors(log))
    compiled = _compiled(terms)
    alerts = Alerts(terms.config, compiled.rules, log.sink, partial(count_alert, reporter.count))
    books = Books(terms.config, opening, alerts, log, reporter.count, manners)
    with closing(books):
        reporter.books = books
        reporter.send(opened=(books.events, books.earlier_turns))
        books.earlier_turns = []
        if books.writer:  # Or what was written just before a death would be counted as lost.
            books.writer.on_written = reporter.send
        books.late_refusal.add_done_callback(lambda late: reporter.send(late_refusal=late.result()))
        _tune()
        in_force = {terms.number: _InForce(compiled, alerts, books.under(compiled, alerts))}
        for value, bodies in messages:
            if isinstance(value, Terms):
                compiled = _compiled(value)
                alerts = alerts.under(compiled.config, compiled.rules)
                in_force = {n: one for n, one in in_force.items() if n >= value.oldest}
                in_force[value.number] = _InForce(compiled, alerts, books.under(compiled, alerts))
            elif isinstance(value, Gap):
                assert books.writer
                books.writer.note_gap(*value)
            else:
                (number, fields), failures = value, list[Alert]()
                under, subject = in_force[number], Subject(fields["id"], fields["conversation"])
                with under.alerts.failing_open(subject, failures):
                    under.take(unpacked(fields, bodies, under.compiled))
                if failures and books.writer:
                    books.writer.failed("an exchange could not be read", lost=1)
                reporter.received += 1


def _tune() -> None:
    gc.freeze()
    gc.set_threshold(20_000)
    sys.setswitchinterval(0.001)  # The ledger waits this long for a slow check, at every call.


def _serve(manners: Manners) -> None:
    channel = Channel(socket.socket(fileno=sys.stdin.fileno()))
    reporter, code = _Reporter(channel), 1
    try:
        import_module("..ledger.writer", __package__)  # The relay is still loading meanwhile.
        with suppress(StopIteration):  # The relay went before it had said anything.
            _keep_books(channel, reporter, manners)
        code = 0
    except InputError as error:
        reporter.send(failure=str(error))
    except Exception as bug:
        reporter.send(failure=f"a bug ended the worker process: {place_of(bug)}")
    finally:
        reporter.send()
        os._exit(code)  # A check that is stuck is left behind.


def main() -> None:
    os.nice(_NICENESS)  # On Linux these two reach only the threads that are started later.
    if sys.platform == "linux":
        with suppress(PermissionError):  # It may have inherited a policy that is lower still.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # A slow regular expression keeps the interpreter, except while the main thread handles a
    # signal. So the checks run on that thread, and a timer lets the records pass them.
    signal.signal(signal.SIGPROF, lambda number, frame: None)
    signal.siginterrupt(signal.SIGPROF, False)
    signal.setitimer(signal.ITIMER_PROF, _TICK_SECONDS, _TICK_SECONDS)
    for_this_thread = SimpleQueue[Callable[[], None]]()
    manners = Manners(0, os.sched_yield, for_this_thread.put)
    threading.Thread(target=_serve, args=[manners], name="channel", daemon=True).start()
    while True:
        for_this_thread.get()()


if __name__ == "__main__":
    main()
