"""Take exchanges through the quote watch on its own thread, so that no request waits for it."""

import threading
from collections import deque
from collections.abc import Callable

from ..exchange import Exchange
from ..pipeline.observers import Observers
from .quote_watch import QuoteWatch

_BATCH_SECONDS = 0.05
"""Waking for each exchange would take the interpreter from the event loop far more often."""


class WatchQueue:
    """Each exchange goes on to the `observers`. If too many wait, it goes on at once, unwatched."""

    def __init__(
        self,
        watch: QuoteWatch,
        most_bytes: int,
        observers: Observers,
        on_skip: Callable[[], None],
    ) -> None:
        self._watch, self._observers, self._on_skip = watch, observers, on_skip
        self._queue = deque[tuple[Exchange, int]]()
        self._room = most_bytes
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._has_work = threading.Event()
        self._thread = threading.Thread(target=self._run, name="quote watch", daemon=True)
        self._thread.start()

    def add(self, exchange: Exchange) -> None:
        size = exchange.size_in_a_queue()
        with self._lock:
            if size <= self._room or not self._queue:
                self._queue.append((exchange, size))
                self._room -= size
                if not self._has_work.is_set():
                    self._has_work.set()
                return
        self._on_skip()
        self._observers.hand_over(exchange)

    def close(self) -> None:
        """Return once every exchange has gone on."""
        self._closing.set()
        self._has_work.set()
        self._thread.join()

    def _run(self) -> None:
        while self._queue or not self._closing.is_set():
            if not self._queue:
                self._has_work.wait()
                self._closing.wait(_BATCH_SECONDS)
                self._has_work.clear()
                continue
            exchange, size = self._queue[0]
            self._observers.hand_over(self._examined(exchange))
            with self._lock:
                self._queue.popleft()
                self._room += size

    def _examined(self, exchange: Exchange) -> Exchange:
        try:
            return self._watch.examine(exchange)
        except Exception as bug:
            self._observers.report(exchange.subject, bug)
            return exchange
