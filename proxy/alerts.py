"""An alert is a warning or an error about one exchange. All of them take the one way that is here.

Whoever finds something describes it as an `Alert`. `Alerts.send` tells news from a repeat, takes
out what a rule matches, logs it and counts it. The exchange then carries it to the ledger and the
trace. None of those knows an alert by its name.

Among replicas, what is news to this one is logged only once its claim has been answered. The sender
does not wait for that, and so the alert is `settled` before it is stored.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from copy import copy
from functools import lru_cache, partial
from typing import Any
from weakref import WeakSet

import msgspec

from ..integrity.cache import Cache
from ..integrity.jsontext.values import well_formed
from ..integrity.rules.rule import Rule
from ..integrity.scrubbing.decisions import without_matches
from .config.settings import Config
from .http.refusals import place_of
from .times import log_time
from .vocabulary import Level, LogEvent, Subject, about

OWN_WORDS = frozenset("action api cause direction hop kind last_tap method rule verdict".split())
"""A field with one of these names holds hopdiff's own word or a setting's, and no payload's."""

QUIET_SECONDS = 24 * 3_600
"""A fault that still stands after this long is news again."""

_ASK_AGAIN_SECONDS = 10
"""Another replica's claim may end at any time, so it is not trusted for long."""

_NEVER_MASKED = OWN_WORDS | {"exchange", "route", "sha256", "xxh3", "hmac"}
_MOST_CHARS = 1_000
_NEVER_EXPECTED = ("rule.in_code", "rule.not_applied", "observer.failed")


class Alert(msgspec.Struct, frozen=True):
    event: str
    message: str
    fields: Mapping[str, Any] = {}  # Numbers, pointers and hopdiff's own words.

    excerpts: Mapping[str, Any] = {}
    """Fields that quote a payload. Where that is off, each is null, or else as `fields` has it.

    A message that quotes goes here too, under "message".
    """

    level: Level = "warning"

    once_for: Hashable = None
    """A later alert with the same event and `once_for` is a repeat. With None, each is news.

    Replicas know it by its `repr`, so it holds no set and no `hash()`.
    """

    is_repeat: bool = False  # A repeat is stored and counted, and not logged.
    time: str = ""

    parts: Sequence[tuple[Hashable, ...]] = ()
    """The keys of each part that `is_news` let through. If replicas had all, it is a repeat."""

    is_logged_elsewhere: Future[bool] | None = None

    def settled(self, may_wait: bool) -> "Alert":
        """Return it as a repeat if another replica logged it. The wait is two seconds at most."""
        if not (answer := self.is_logged_elsewhere):
            return self
        is_repeat = (may_wait or answer.done()) and answer.result()
        return msgspec.structs.replace(self, is_repeat=is_repeat, is_logged_elsewhere=None)

    def own_fields(self, with_excerpts: bool) -> LogEvent:
        """Return it as the ledger has it, where the record says which exchange it is about."""
        bare = {"message": self.message, **self.fields}
        hidden = {name: bare.get(name) for name in self.excerpts}
        repeat = {"repeat": True} if self.is_repeat else {}
        shown = bare | dict(self.excerpts if with_excerpts else hidden)
        return {"event": self.event, "level": self.level, **shown, **repeat, "time": self.time}


class Alerts:
    """Any thread may use it. `count` is given the route and the event of each alert."""

    claim: Callable[[Sequence[Hashable]], Future[set[Hashable]]] | None = None
    """Where there are replicas, this says which of some keys one of them has had."""

    def __init__(
        self,
        config: Config,
        rules: Sequence[Rule],
        log: Callable[[LogEvent], None],
        count: Callable[[str, str], None] = lambda route, event: None,
    ) -> None:
        self._log, self._count = log, count
        self._quiet_until, self._lock = Cache[float](config.limits.cache_entries), threading.Lock()
        self._in_use = WeakSet[Alerts]()
        self._adopt(config, rules)

    def under(self, config: Config, rules: Sequence[Rule]) -> "Alerts":
        """Return those of a reloaded config. Open exchanges hide its matches too."""
        for earlier in self._in_use:
            earlier._hide([*earlier.rules, *rules])
        later = copy(self)
        later._adopt(config, rules)
        return later

    def _adopt(self, config: Config, rules: Sequence[Rule]) -> None:
        self.rules, self.logs_excerpts = rules, config.log.excerpts
        self._ignored = {route.mount or "/": config.ignored_on(route) for route in config.routes}
        self._always_ignored = config.ignored_on(None)
        self._hide(rules)
        self._in_use.add(self)

    def _hide(self, rules: Sequence[Rule]) -> None:
        # Every exchange logs a path and a conversation, and most of them are not new.
        self._without_matches = lru_cache(256)(partial(without_matches, rules=rules))
        self.hidden = rules

    def ignored_on(self, route: str | None) -> frozenset[str]:
        return self._ignored.get(route or "", self._always_ignored)

    def is_news(self, *keys: Hashable) -> bool:
        """Say whether all are new to this process. Ask directly to sort the `parts` of an alert."""
        now, hashes = time.monotonic(), list(map(hash, keys))
        with self._lock:
            new = [one for one in hashes if (self._quiet_until.get(one) or now) <= now]
            for one in new:
                self._quiet_until.replace(one, now + QUIET_SECONDS)
        return len(new) == len(hashes)

    def send(self, subject: Subject, alert: Alert) -> list[Alert]:
        """Return what the exchange should keep: the alert, unless it is ignored or routine."""
        if alert.event in self.ignored_on(subject.route):
            return []
        if alert.level == "info":
            if not alert.is_repeat:
                shown = alert.excerpts if self.logs_excerpts else {}
                self.inform(subject, alert.event, **{**alert.fields, **shown})
            return []
        # An experiment provokes faults on purpose, and its own report has them. What it met
        # first is still news when a client meets it.
        is_expected = subject.is_experiment and alert.event not in _NEVER_EXPECTED
        keys = [] if alert.once_for is None else [(alert.event, alert.once_for, is_expected)]
        is_known = not self.is_news(*keys)
        sent = Alert(
            alert.event,
            self._masked(alert.message),
            self._masked(alert.fields),
            self._masked(alert.excerpts),
            alert.level,
            is_repeat=alert.is_repeat or is_known,
            time=log_time(),
        )
        if not is_expected:
            self._count(subject.route or "", alert.event)
        if sent.is_repeat:
            return [sent]
        conversation, model = self._conversation(subject), self._masked(subject.model)
        named = subject._replace(conversation=conversation, model=model)
        event = about(named, sent.own_fields(self.logs_excerpts))
        event |= {"level": "info"} if is_expected else {}
        answer = self._log_if_first(event, [(*keys, *part) for part in alert.parts or [()]])
        return [msgspec.structs.replace(sent, is_logged_elsewhere=answer)]

    def send_all(self, subject: Subject, found: Iterable[Alert]) -> list[Alert]:
        """A bug in a generator that is given as `found` becomes an alert too."""
        kept: list[Alert] = []
        with self.failing_open(subject, kept):
            for alert in found:
                kept += self.send(subject, alert)
        return kept

    def inform(self, subject: Subject, event: str, **fields: object) -> None:
        """Log what is routine about an exchange, and so no alert."""
        line: LogEvent = {"event": event, "level": "info", "exchange": subject.exchange}
        line["conversation"] = self._conversation(subject)
        line |= self._masked(fields) if self.hidden else fields
        line |= {"experiment": True} if subject.is_experiment else {}
        self._log(line | {"time": log_time()})

    @contextmanager
    def failing_open(self, subject: Subject, kept: list[Alert]) -> Iterator[None]:
        """A bug in keeping the books becomes an alert, and harms neither traffic nor the rest."""
        try:
            yield
        except Exception as bug:
            said = f"a bug in hopdiff's bookkeeping, which did not affect traffic: {place_of(bug)}"
            with suppress(Exception):  # It may lie in the very log that would report it.
                kept += self.send(subject, Alert("observer.failed", said, level="error"))

    def _log_if_first(
        self, event: LogEvent, parts: Sequence[tuple[Hashable, ...]]
    ) -> Future[bool] | None:
        if not (self.claim and any(parts)):
            self._log(event)
            return None
        is_logged_elsewhere = Future[bool]()

        def decide(answer: Future[set[Hashable]]) -> None:
            taken = answer.result()
            for key in taken:
                self._quiet_until.replace(hash(key), time.monotonic() + _ASK_AGAIN_SECONDS)
            is_first = any(map(taken.isdisjoint, parts))
            try:
                if is_first:
                    self._log(event)
            finally:
                is_logged_elsewhere.set_result(not is_first)

        self.claim([key for part in parts for key in part]).add_done_callback(decide)
        return is_logged_elsewhere

    def _conversation(self, subject: Subject) -> Any:
        is_ours = subject.conversation == subject.exchange
        return subject.conversation if is_ours else self._masked(subject.conversation)

    def _masked(self, value: Any) -> Any:
        """What was sent on in code may come back in any excerpt, path or model's name."""
        if isinstance(value, str):
            # It is cut twice, so that a match which lies across the last cut is still known.
            text = well_formed(value[: 4 * _MOST_CHARS])
            return (self._without_matches(text) if self.hidden else text)[:_MOST_CHARS]
        if isinstance(value, dict):
            return {k: v if k in _NEVER_MASKED else self._masked(v) for k, v in value.items()}
        return list(map(self._masked, value)) if isinstance(value, list | tuple) else value
