"""What a check is given: an exchange, its transcripts, and what is remembered from earlier ones."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from ...integrity.cache import Cache
from ...integrity.dialects.transcript import Transcript
from ...integrity.edits import marks_of
from ...integrity.errors import Unreadable
from ...integrity.history import HistoryChange, HistoryTurn, RecentTurns
from ...integrity.rules.rule import Rule
from ..alerts import Subject
from ..config.settings import Limits
from ..exchange import Exchange, TapName

Kind = TypeVar("Kind")

_MOST_FOR_ROUTES = 512
_MOST_FOR_CONVERSATIONS = 8_192


class Remembered:
    """All that one proxy's checks keep between exchanges. What was used longest ago is dropped."""

    def __init__(self, rules: Sequence[Rule], limits: Limits) -> None:
        self.rules, self.limits = rules, limits
        self.of_proxy: dict[Hashable, Any] = {}
        self.of_routes = Cache[Any](_MOST_FOR_ROUTES)
        self.of_conversations = Cache[Any](_MOST_FOR_CONVERSATIONS)
        self.turns = Cache[RecentTurns](limits.watch_bytes // 2)
        self.stored: dict[Hashable, list[tuple[str, object]]] = {}

    def resume(self, subject: Subject, learnt: Mapping[str, object]) -> None:
        """Take up what the checks learnt from an exchange before this process started."""
        for name, lesson in learnt.items():
            lessons = self.stored.setdefault((subject.route, subject.model, name), [])
            lessons.append((subject.conversation, lesson))


class Seen:
    def __init__(self, exchange: Exchange, remembered: Remembered) -> None:
        self.exchange, self._remembered = exchange, remembered
        self.route, self.model = exchange.subject.route, exchange.model_asked
        self.conversation, self.rules = exchange.conversation, remembered.rules

        self.learnt: dict[str, object] = {}
        self.echoed = 0  # Lines quoted truly. The exchange's record keeps this and `learnt`.
        self._changes: dict[TapName, HistoryChange | None] = {}

    @cached_property
    def request(self) -> Transcript:
        """The request as it left the last tap. Reading a long history takes a while."""
        tap = self.exchange.last_tap
        sent, endpoint = self.exchange.requests.get(tap), self.exchange.endpoint_at(tap)
        with suppress(Unreadable):
            if sent and sent.body and endpoint:
                return endpoint.read(sent.body, "request")
        return Transcript()

    @property
    def reply(self) -> Transcript:
        """The reply as it reached the last tap. Like the request, it is empty if it is unknown."""
        reply = self.exchange.replies.get(self.exchange.last_tap)
        return reply.transcript if reply else Transcript()

    @property
    def since_last_turn(self) -> HistoryChange | None:
        """How the client's request differs from the turn that it continues."""
        return self.since_last_turn_at("client")

    def since_last_turn_at(self, tap: TapName) -> HistoryChange | None:
        """Return None if the exchange is no turn, or its request cannot be read at that tap.

        Only a turn that was asked about is remembered, so a check that needs this asks on every
        turn. That is cheap, since a message is read once.
        """
        if tap not in self._changes:
            self._changes[tap] = None
            with suppress(Unreadable):
                self._changes[tap] = self._compared_at(tap)
        return self._changes[tap]

    def of_conversation(self, kind: Callable[[], Kind]) -> Kind:
        """Return this conversation's own `kind()`, which the check may change."""
        return _kept_in(self._remembered.of_conversations, (self.conversation, kind), kind)

    def of_route(self, kind: Callable[[], Kind]) -> Kind:
        """Return the `kind()` of this route and model."""
        return _kept_in(self._remembered.of_routes, (self.route, self.model, kind), kind)

    def of_proxy(self, kind: Callable[[Limits], Kind]) -> Kind:
        """Return the one `kind(limits)` that all exchanges share, such as a cache."""
        shared: dict[Hashable, Kind] = self._remembered.of_proxy
        if kind not in shared:
            shared[kind] = kind(self._remembered.limits)
        return shared[kind]

    def learn(self, name: str, lesson: object) -> None:
        """Store a lesson with the exchange, for `learnt_before` to give after a restart."""
        self.learnt[name] = msgspec.to_builtins(lesson)

    def learnt_before(self, name: str, kind: type[Kind]) -> Iterator[tuple[str, Kind]]:
        """Yield the stored lessons of this route and model, each once, with its conversation."""
        for conversation, lesson in self._remembered.stored.pop((self.route, self.model, name), ()):
            with suppress(msgspec.ValidationError):
                yield conversation, msgspec.convert(lesson, kind)

    def _compared_at(self, tap: TapName) -> HistoryChange | None:
        exchange, key = self.exchange, (self.conversation, tap)
        sent, endpoint = exchange.requests.get(tap), exchange.endpoint_at(tap)
        if not (sent and sent.body and endpoint and endpoint.is_main):
            return None
        turns, reply = self._remembered.turns.get(key) or RecentTurns(), exchange.replies.get(tap)
        marks = marks_of(exchange.edited) if tap == "client" else []
        request = turns.reader.read(endpoint, sent.body, sent.outline, marks)
        answer = reply.transcript if reply else Transcript()
        is_cut = bool(exchange.cut or exchange.client_left)
        change = turns.add(HistoryTurn(exchange.id, request, answer, is_cut))
        self._remembered.turns.replace(key, turns, turns.size_bytes)
        return change


def _kept_in(cache: Cache[Any], key: Hashable, kind: Callable[[], Kind]) -> Kind:
    kept: Kind | None = cache.get(key)
    if kept is None:
        cache.add(key, kept := kind())
    return kept
