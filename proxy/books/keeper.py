"""Check each finished exchange, and then count, log, trace and record it, in that order."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

from ...integrity.errors import InputError
from ...integrity.scrubbing.sightings import counts_by_rule, values_by_rule
from ..alerts import Alerts
from ..checks import known_events
from ..checks.seen import LESSONS_TO_RESUME, Remembered
from ..checks.worker import Manners, Worker, checked
from ..config.locations import is_url
from ..config.settings import Config
from ..exchange import Exchange
from ..reporting.counts import UNWATCHED, Count, count_checked
from ..reporting.log import Log
from ..reporting.tracing import start_tracing
from .terms import Compiled, EarlierTurn, Opening, Taker, hand_to_each

if TYPE_CHECKING:
    from ..ledger.writer import Writer

_RECORDS_TO_RESUME = 2_000


class Books:
    """Each exchange is checked and kept under the config that it began under.

    Raises `InputError` for a ledger that can never work.
    """

    writer: "Writer | None" = None

    def __init__(
        self,
        config: Config,
        opening: Opening,
        alerts: Alerts,
        log: Log,
        count: Count,
        manners: Manners,
        on_exchange: Taker | None = None,
    ) -> None:
        self._remembered = remembered = Remembered(
            alerts.rules, config.limits, config.ledger.bodies
        )
        self._alerts_of: dict[str, Alerts] = {}
        self._takers: list[Taker] = [partial(count_checked, count), self._log]
        self.events: Sequence[str] = known_events()
        self.earlier_turns: list[EarlierTurn] = []
        self.late_refusal = Future[InputError]()
        # These close in reverse, each once it has every exchange.
        with ExitStack() as opened:
            if tracer := start_tracing(log) if opening.may_trace else None:
                add_span = opened.enter_context(closing(tracer)).add
                self._takers.append(lambda one: add_span(one, self._alerts_of[one.id].hidden))
            if store := opening.store:
                from ..ledger.writer import Writer  # SQLAlchemy is slow to import.

                self.writer = writer = Writer(
                    store, config, opening.fingerprint, log, count, alerts, manners.give_way
                )
                self._takers.append(opened.enter_context(closing(writer)).add)
                self.late_refusal = writer.late_refusal
            if store and is_url(store):
                from ..ledger.replicas import Replicas

                replicas = Replicas(store, opening.key, remembered.hear)
                alerts.claim, remembered.peers = replicas.claim, replicas
                opened.callback(replicas.close)
            self._takers += [on_exchange] if on_exchange else []
            on_skip, most_bytes = partial(count, UNWATCHED, 1), config.limits.watch_bytes // 2
            self.checks = Worker(self._check, self._keep, on_skip, most_bytes, manners)
            opened.callback(self.checks.close)
            if self.writer:
                self._resume(self.writer)
            self.close: Callable[[], None] = opened.pop_all().close

    def under(self, compiled: Compiled, alerts: Alerts) -> Taker:
        return partial(self._add, alerts)

    def backlog(self) -> int:
        # In this order, one that moves on meanwhile is counted twice, and never missed.
        return self.checks.backlog() + (self.writer.backlog() if self.writer else 0)

    def _resume(self, writer: "Writer") -> None:
        self.earlier_turns = [
            EarlierTurn(record.conversation, record.notes.history_keys, record.notes.written)
            for record in writer.recent(_RECORDS_TO_RESUME)
        ]
        for record in writer.recent(LESSONS_TO_RESUME, has_learnt=True):
            self._remembered.resume(record.subject, record.learnt)

    def _add(self, alerts: Alerts, exchange: Exchange) -> None:
        self._alerts_of[exchange.id] = alerts
        self.checks.add(exchange)

    def _check(self, exchange: Exchange) -> Exchange:
        if (alerts := self._alerts_of.get(exchange.id)) is None:
            return exchange  # It has just gone on unchecked.
        self._remembered.rules = alerts.rules  # Only this thread reads them.
        return checked(exchange, self._remembered, alerts)

    def _keep(self, exchange: Exchange) -> None:
        hand_to_each(self._takers, self._alerts_of[exchange.id], exchange)
        del self._alerts_of[exchange.id]

    def _log(self, exchange: Exchange) -> None:
        self._alerts_of[exchange.id].inform(
            exchange.subject,
            "exchange",
            verdict=exchange.verdict,
            method=exchange.method,
            route=exchange.subject.route,
            path=exchange.label(exchange.path),
            api=exchange.answering.dialect.name if exchange.answering else None,
            status=exchange.status,
            edits=exchange.edit_count,
            sent_on=counts_by_rule(exchange.sent_on),
            values_sent_on={rule: len(v) for rule, v in values_by_rule(exchange.sent_on).items()},
            restored=dict(exchange.restored),
            repeats=exchange.repeats,
            last_tap=exchange.last_tap,
            client_left=exchange.client_left,
            ms=exchange.total_ms,
        )
