"""What the relay and the books know of each other, wherever those are kept."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from ...integrity.edits import Written
from ...integrity.errors import InputError
from ...integrity.rules.rule import Rule
from ...integrity.rules.words import Words
from ..alerts import Alert, Alerts
from ..config.settings import Config, default_routes
from ..exchange import Exchange
from ..routes import Routes

Taker = Callable[[Exchange], None]


class Compiled(NamedTuple):
    config: Config
    routes: Routes
    rules: Sequence[Rule]

    @classmethod
    def of(cls, config: Config, key: Callable[[], bytes]) -> "Compiled":
        routes = Routes(config.routes or default_routes(os.environ))
        return cls(config, routes, config.compile_rules(key))

    def as_in_force(self) -> tuple[Config, bytes]:
        """Return a config and a key that compile to these rules, whatever the files hold now."""
        rules = tuple(
            replace(settings, words=rule.find.listed, words_file=None)
            if isinstance(rule.find, Words)
            else settings
            for settings, rule in zip(self.config.rules, self.rules, strict=True)
        )
        keys = (rule.stand_ins.key if rule.stand_ins else rule.omission_key for rule in self.rules)
        return replace(self.config, rules=rules), next(filter(None, keys), b"")


class Opening(NamedTuple):
    """What no reload changes. The key's file is read once, so a later worker has the same key."""

    store: str | None
    key: bytes
    fingerprint: str | None
    may_trace: bool


class EarlierTurn(NamedTuple):
    """What the relay needs of a record, to go on from where the ledger left off."""

    conversation: str
    history_keys: Sequence[str]
    written: Sequence[Written]


class AnyBooks(Protocol):
    events: Sequence[str]  # Those of all alerts.
    earlier_turns: list[EarlierTurn]

    late_refusal: Future[InputError]
    """What opening them would have raised, had the ledger not been away."""

    def under(self, compiled: Compiled, alerts: Alerts) -> Taker:
        """Return what takes the exchanges that begin under this config. It never waits."""

    def backlog(self) -> int:
        """Count the exchanges that were taken, and are neither recorded nor given up."""

    def close(self) -> None:
        """Return once every exchange is kept, or has had its last chance."""


def hand_to_each(takers: Sequence[Taker], alerts: Alerts, exchange: Exchange) -> None:
    """One that fails harms no other, and the later ones find an alert about it."""
    for take in takers:
        failures: list[Alert] = []
        with alerts.failing_open(exchange.subject, failures):
            take(exchange)
        exchange = replace(exchange, alerts=(*exchange.alerts, *failures)) if failures else exchange
