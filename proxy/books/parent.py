"""Keep the books in a worker process, and start another whenever it dies or stalls.

The event loop only adds to a bounded queue. For each worker, one thread sends it that queue in
batches, and another takes its reports. What a worker held when it died is lost: that is logged and
counted, and the next worker notes it as a gap in the ledger.
"""

import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple
from weakref import WeakValueDictionary

from ...integrity.errors import InputError
from ...integrity.jsontext.pieces import seed_of_keys
from ..alerts import Alerts
from ..config.settings import Config
from ..exchange import Exchange
from ..reporting.counts import LEDGER_LOST, UNWATCHED, WORKER_FAILURES, Count
from ..reporting.log import Log
from ..vocabulary import Gap
from .channel import BATCH_BYTES, Channel, Message, message
from .crossing import STALL_SECONDS, Terms, WorkerReport, packed
from .spawning import Spawned, spawn
from .terms import Compiled, EarlierTurn, Opening, Taker

_GATHER_SECONDS = 0.05
_PATIENCE_SECONDS, _PATIENCE_AT_A_START = (STALL_SECONDS, 4), (120, STALL_SECONDS)
"""A worker may be silent this long while the proxy runs, and this long once it is stopping."""

_SHORT_LIFE_SECONDS, _LONGEST_PAUSE_SECONDS = 60, 30


@dataclass(eq=False)
class _Reign:
    """One config. It lasts while an exchange can begin under it, is open or waits to be sent."""

    number: int
    config: Config
    key: bytes


class _Waiting(NamedTuple):
    size: int
    reign: _Reign  # Only to keep it alive.
    ready: Callable[[], Message]


@dataclass
class _Life:
    """One worker, and what is known of it."""

    spawned: Spawned
    is_open: bool = False
    is_over: bool = False  # It is sent nothing more.
    cause: str = ""
    newest_reign: int = -1
    sent: int = 0
    done: int = 0
    unnoted: int = 0


class BooksApart:
    """Raises `InputError` as `Books` does."""

    def __init__(
        self, first: Spawned, compiled: Compiled, opening: Opening, log: Log, count_up: Count
    ) -> None:
        self._opening, self._log, self._count = opening, log, count_up
        self._most_bytes = max(compiled.config.ledger.queue_bytes, BATCH_BYTES)
        self._reigns, self._numbers = WeakValueDictionary[int, _Reign](), count()
        self._waiting = deque[_Waiting]()
        self._waiting_bytes = 0
        self._loss: Gap | None = None
        self._lock = threading.Lock()
        self._has_work, self._closing = threading.Event(), threading.Event()
        self._life, self._compiled, self._reign = _Life(first), compiled, self._begin(compiled)
        self.late_refusal = Future[InputError]()
        self._opened = Future[tuple[Sequence[str], list[EarlierTurn]]]()
        self._thread = threading.Thread(target=self._supervise, name="worker", daemon=True)
        self._thread.start()
        self.events, self.earlier_turns = self._opened.result()

    def under(self, compiled: Compiled, alerts: Alerts) -> Taker:
        if compiled is not self._compiled:
            self._compiled, self._reign = compiled, self._begin(compiled)
            self._has_work.set()
        return partial(self._add, self._reign)

    def backlog(self) -> int:
        life = self._life
        return len(self._waiting) + life.sent - life.done

    def close(self) -> None:
        self._closing.set()
        self._has_work.set()
        self._life.spawned.process.send_signal(signal.SIGCONT)  # A stopped one can still drain.
        self._thread.join()
        if lost := len(self._waiting):
            self._failed("no worker process could take the last exchanges", lost)

    def _begin(self, compiled: Compiled) -> _Reign:
        reign = _Reign(next(self._numbers), *compiled.as_in_force())
        with self._lock:
            self._reigns[reign.number] = reign
        return reign

    def _add(self, reign: _Reign, exchange: Exchange) -> None:
        # Only the sending thread may wait to hear whether another replica has logged an alert.
        must_wait = any(alert.is_logged_elsewhere for alert in exchange.alerts)
        parts = () if must_wait else _message_of(reign, exchange)
        size = exchange.size_in_a_queue() if must_wait else sum(map(len, parts))
        ready = partial(_message_of, reign, exchange) if must_wait else lambda: parts
        with self._lock:
            if has_room := not self._waiting or self._waiting_bytes + size <= self._most_bytes:
                self._waiting.append(_Waiting(size, reign, ready))
                self._waiting_bytes += size
        if not has_room:
            self._failed("the worker process is too far behind (ledger.queue_bytes)", 1, once=True)
        if not self._has_work.is_set():
            self._has_work.set()

    def _failed(self, cause: str, lost: int, unnoted: int = 0, once: bool = False) -> None:
        """`unnoted` were counted before, but their gap has not reached the ledger."""
        self._count(LEDGER_LOST if self._opening.store else UNWATCHED, lost)
        with self._lock:
            earlier = self._loss
            if lost or unnoted:
                loss = earlier or Gap(time.time(), 0, cause)
                self._loss = loss._replace(lost=loss.lost + lost + unnoted)
        if not (once and earlier):
            said = f"{cause}; traffic flows, and exchanges lost so far: {lost}"
            self._log.write("error", "worker.failed", lost=lost, message=said)

    def _supervise(self) -> None:
        pause = 0.0
        while True:
            began, life = time.monotonic(), self._life
            is_last = self._closing.is_set()
            cause = self._attend(life)
            if not self._opened.done():
                self._opened.set_exception(InputError(life.cause or cause))
                return
            lost, life.done = life.sent - life.done, life.sent
            # One that ends well has itself logged what its ledger could not take.
            if cause or life.cause or not self._closing.is_set():
                self._count(WORKER_FAILURES, 1)
                self._failed(life.cause or cause or "the worker process ended", lost, life.unnoted)
            is_short = time.monotonic() - began < _SHORT_LIFE_SECONDS
            self._closing.wait(pause if is_short else 0)
            pause = min(2 * pause + 0.5, _LONGEST_PAUSE_SECONDS) if is_short else 0
            # A proxy that is stopping starts one more, if there is anything for it to write.
            if is_last or not self._start_another():
                return

    def _start_another(self) -> bool:
        while not self._closing.is_set() or self._waiting or (self._loss and self._opening.store):
            try:
                self._life = _Life(spawn())
                return True
            except OSError as error:
                self._failed(f"no worker process could be started: {error.strerror}", 0)
            if self._closing.wait(_LONGEST_PAUSE_SECONDS):
                break
        return False

    def _attend(self, life: _Life) -> str:
        """Take a worker's reports until it has ended. Return how it did, unless that was well."""
        process, end = life.spawned
        channel = Channel(end, partial(self._lose_patience, life))
        sender = threading.Thread(target=self._send, args=[life, channel], daemon=True)
        sender.start()
        with suppress(EOFError):
            while True:
                for report, _ in channel.receive():
                    self._take(life, report)
        self._dismiss(life)
        code = process.wait()
        sender.join()
        end.close()
        how = f"by signal {-code}" if code < 0 else f"with code {code}"
        return f"the worker process ended {how}" if code else ""

    def _lose_patience(self, life: _Life, silent_seconds: int) -> None:
        running, stopping = _PATIENCE_SECONDS if life.is_open else _PATIENCE_AT_A_START
        if silent_seconds >= (stopping if self._closing.is_set() else running):
            life.cause = f"the worker process did not answer for {silent_seconds} s"
            life.spawned.process.kill()
            raise EOFError

    def _take(self, life: _Life, report: WorkerReport) -> None:
        life.done, life.unnoted = max(life.done, report.done), report.unnoted
        for series, amount in report.counts.items():
            self._count(series, amount)
        for event in report.events:
            with suppress(Exception):  # Whatever takes the log must not end this thread.
                self._log.sink(event)
        if report.opened:
            life.is_open = True
            self._has_work.set()
            if not self._opened.done():
                self._opened.set_result(report.opened)
        life.cause = life.cause or report.failure
        if report.late_refusal and not self.late_refusal.done():
            self.late_refusal.set_result(report.late_refusal)
        if report.is_stuck and not life.is_over:
            life.cause = f"a check took over {STALL_SECONDS} s, so the worker process was replaced"
            self._dismiss(life)

    def _dismiss(self, life: _Life) -> None:
        life.is_over = True
        self._has_work.set()

    def _send(self, life: _Life, channel: Channel) -> None:
        """Exchanges stay here until the worker is open, so one that cannot start loses none."""
        with suppress(OSError), ExitStack() as at_last:
            at_last.callback(life.spawned.end.shutdown, socket.SHUT_WR)
            channel.send([message((seed_of_keys(), self._opening)), *self._new_terms(life)])
            while not life.is_over:
                self._has_work.wait()
                self._closing.wait(_GATHER_SECONDS)
                self._has_work.clear()
                is_last = self._closing.is_set() and life.is_open
                while life.is_open and not life.is_over:
                    if batch := self._next_batch(life):
                        channel.send(batch)
                    if self._waiting_bytes < (1 if is_last else BATCH_BYTES):
                        break
                if is_last:
                    return
                if self._waiting and life.is_open:
                    self._has_work.set()

    def _new_terms(self, life: _Life) -> list[Message]:
        with self._lock:
            reigns = list(self._reigns.values())
        new = [reign for reign in reigns if reign.number > life.newest_reign]
        life.newest_reign = reigns[-1].number
        return [message(Terms(r.number, reigns[0].number, r.config, r.key)) for r in new]

    def _next_batch(self, life: _Life) -> list[Message]:
        taken, room = list[_Waiting](), BATCH_BYTES
        with self._lock:
            while self._waiting and (not taken or self._waiting[0].size < room):
                life.sent += 1
                taken.append(self._waiting.popleft())
                room -= taken[-1].size
            self._waiting_bytes -= BATCH_BYTES - room
            # A full queue lost what came after all that it held.
            loss, self._loss = (None, self._loss) if self._waiting else (self._loss, None)
        batch = [*self._new_terms(life), *(one.ready() for one in taken)]
        if loss and self._opening.store:
            life.unnoted += loss.lost
            batch.append(message(loss))
        return batch


def _message_of(reign: _Reign, exchange: Exchange) -> Message:
    fields, bodies = packed(exchange.settled(may_wait=True))
    return message((reign.number, fields), bodies)
