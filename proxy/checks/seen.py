"""What a check is given: an exchange, its transcripts, and what is remembered from earlier ones."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from ...integrity.cache import Cache
from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.streams import Assembly
from ...integrity.dialects.transcript import Transcript
from ...integrity.edits import EditedString, marks_of
from ...integrity.errors import Unreadable
from ...integrity.history import HistoryChange, HistoryTurn, RecentTurns
from ...integrity.history_entries import HistoryReader, head_of
from ...integrity.rules.rule import Rule
from ..config.settings import Limits
from ..exchange import TAPS, Capture, Exchange
from ..vocabulary import ID_START, Standing, Subject, TapName

Kind = TypeVar("Kind")

LESSONS_TO_RESUME = 2_000

_LARGEST_UNREAD = 512 * 1024
"""A larger body may be mostly images, of which a turn that has been read keeps nothing."""

_BYTES_OF_AN_EDIT = 150
_MOST_FOR_ROUTES = 2_048
_MOST_FOR_CONVERSATIONS = 8_192


class TurnAtTap(NamedTuple):
    """A turn at one tap, the turn that it continues, and how it differs from that."""

    turn: HistoryTurn
    before: HistoryTurn | None
    change: HistoryChange


class _ConversationAtTap:
    """Many have only one turn, so the first is not read until a check or a second turn needs it."""

    def __init__(self, shared: HistoryReader) -> None:
        self.turns = RecentTurns(shared)
        self.unread: Callable[[HistoryReader], HistoryTurn] | None = None

    def read(self) -> TurnAtTap | None:
        unread, self.unread = self.unread, None
        with suppress(Unreadable):
            if unread:
                change = self.turns.add(turn := unread(self.turns.reader))
                return TurnAtTap(turn, self.turns.find(change.continues), change)
        return None


class Lesson(NamedTuple):
    """What was learnt from an exchange that another process checked."""

    conversation: str
    value: Any
    is_resumed: bool  # From before this process started. Else another replica has just told it.
    number: int  # Of the lessons that this process has stored or heard.


class Peers(Protocol):
    """The other replicas, as `ledger.replicas` reaches them."""

    def tell(self, subject: Subject, name: str, lesson: object) -> None: ...
    def catch_up(self, moment: float) -> None: ...


class Remembered:
    """All that one proxy's checks keep between exchanges. What was used longest ago is dropped."""

    peers: Peers | None = None

    def __init__(self, rules: Sequence[Rule], limits: Limits, stores_text: bool = True) -> None:
        self.rules, self.limits, self.stores_text = rules, limits, stores_text
        self.lessons = 0
        self.of_proxy: dict[Hashable, Any] = {}
        self.of_routes = Cache[Any](_MOST_FOR_ROUTES)
        self.of_conversations = Cache[Any](_MOST_FOR_CONVERSATIONS)
        self.turns = Cache[_ConversationAtTap](limits.watch_bytes // 2)
        self.readers = {tap: HistoryReader() for tap in TAPS}
        self.unread = Cache[deque[Lesson]](4 * _MOST_FOR_ROUTES)

    def resume(self, subject: Subject, learnt: Mapping[str, object]) -> None:
        """Take up what the checks learnt from an exchange before this process started."""
        for name, lesson in learnt.items():
            self.hear(subject, name, lesson, is_resumed=True)

    def hear(self, subject: Subject, name: str, lesson: object, is_resumed: bool = False) -> None:
        """Any thread may call this. The lesson waits until a check asks for it."""
        self.lessons += not is_resumed
        key = subject.route, subject.model, name
        unread = _kept_in(self.unread, key, lambda: deque[Lesson](maxlen=LESSONS_TO_RESUME))
        unread.append(Lesson(subject.conversation, lesson, is_resumed, self.lessons))


class Seen:
    def __init__(self, exchange: Exchange, remembered: Remembered) -> None:
        self.exchange, self._remembered = exchange, remembered
        self.route, self.model = exchange.subject.route, exchange.model_asked
        self.conversation, self.rules = exchange.conversation, remembered.rules

        self.learnt: dict[str, object] = {}
        self.standing = Standing()
        self.echoed = 0  # Lines quoted truly. The exchange's record keeps these three.
        self._results: dict[Hashable, Any] = {}

        self._last_tap = exchange.last_tap
        reply = exchange.replies.get(self._last_tap)
        self.reply = reply.transcript if reply else Transcript()
        """The reply as it reached the last tap. Like the request, it is empty if it is unknown."""

        self.assembly: Assembly | None = reply.assembly if reply else None
        """That same reply as JSON, for what a transcript leaves out."""

        is_a_turn = (
            "client" in exchange.requests and exchange.endpoint and exchange.endpoint.is_main
        )
        is_whole = exchange.status == 200 and not (exchange.cut or exchange.client_left)
        self.is_whole_turn = bool(is_a_turn and is_whole)
        self.is_answered = self.is_whole_turn and bool(self.assembly) and not self.reply.is_pending
        """A model has answered a client's turn, and all of the answer has come."""

        self._steps: dict[TapName, TurnAtTap | None] = {}
        self._first_turns: dict[TapName, _ConversationAtTap] = {}
        self._knows_earlier_turns = False

    @cached_property
    def request(self) -> Transcript:
        """The request as it left the last tap. Reading a long history takes a while."""
        tap = self.exchange.last_tap
        sent, endpoint = self.exchange.requests.get(tap), self.exchange.endpoint_at(tap)
        with suppress(Unreadable):
            if sent and sent.body and endpoint:
                return endpoint.read(sent.body, "request")
        return Transcript()

    @cached_property
    def head(self) -> Transcript | None:
        """The tools and settings of a turn at the last tap, for which no message need be read."""
        self.remember_turn()
        if (tap := self._own_tap(self._last_tap)) not in self._first_turns:
            return self.step and self.step.turn.request.head
        sent, endpoint = self.exchange.requests[tap], self.exchange.endpoint_at(tap)
        assert sent.body and endpoint
        with suppress(Unreadable):
            return head_of(endpoint, sent.body, sent.outline)
        return None

    @property
    def probe_command(self) -> str:
        """It asks the upstream about this request, which settles most alerts."""
        return f"hopdiff probe --exchange {self.exchange.id[:8]}"

    @property
    def step(self) -> TurnAtTap | None:
        """The turn as it left the last tap. This is much cheaper than `request`."""
        return self.step_at(self._last_tap)

    @property
    def continues(self) -> str | None:
        """Say it as `Standing` does. No first turn is read for this."""
        self.remember_turn()
        if not (step := self._steps.get(self._own_tap(self._last_tap))):
            return None
        if step.change.continues:
            return step.change.continues[:ID_START]
        # Its earlier turns may have gone to another replica, or have come before a restart.
        goes_on = step.turn.has_history or step.turn.request.is_kept_upstream
        return None if goes_on and not self._knows_earlier_turns else ""

    def step_at(self, tap: TapName) -> TurnAtTap | None:
        """Return None if the exchange is no turn, or its request cannot be read at that tap."""
        tap = self._own_tap(tap)
        if tap not in self._steps:
            self._remember_at(tap)
        if conversation := self._first_turns.pop(tap, None):
            self._read_at(tap, conversation)
        return self._steps[tap]

    def remember_turn(self) -> None:
        """A check that compares turns calls this on every one, however little it needs of it."""
        for tap in map(self._own_tap, self.exchange.requests):
            if tap not in self._steps:
                self._remember_at(tap)

    def once(self, work: Callable[["Seen"], Kind]) -> Kind:
        """Return `work(self)`, which is done only once, however many checks need it."""
        results: dict[Hashable, Kind] = self._results
        if work not in results:
            results[work] = work(self)
        return results[work]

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

    def known(self, name: str, kind: type[Kind]) -> Kind:
        """Return what was last noted of this route and model, or else `kind()`."""
        notes = self._remembered.of_routes
        for lesson in self.learnt_elsewhere(name, kind):
            notes.replace((self.route, self.model, name), (lesson.value, lesson.number))
        found: tuple[Kind, int] | None = notes.get((self.route, self.model, name))
        return found[0] if found else kind()

    def note(self, name: str, lesson: object) -> None:
        """Keep a frozen value for `known`, also over a restart. It must quote no payload."""
        remembered, key = self._remembered, (self.route, self.model, name)
        before, stored_at = remembered.of_routes.get(key) or (None, 0)
        # A restart reads only the newest lessons, so one that is in use is stored again in time.
        is_due = lesson != before or remembered.lessons - stored_at > LESSONS_TO_RESUME // 2
        if is_due and not self.exchange.is_experiment:
            remembered.of_routes.replace(key, (lesson, remembered.lessons))
            self.learn(name, lesson, has_text=False)

    def learn(self, name: str, lesson: object, has_text: bool = True) -> None:
        """Store a lesson with the exchange, for `learnt_elsewhere` to give in other processes."""
        if self._remembered.stores_text or not has_text:
            self.learnt[name] = msgspec.to_builtins(lesson)
            self._remembered.lessons += 1
            if peers := self._remembered.peers:
                peers.tell(self.exchange.subject, name, self.learnt[name])

    def catch_up(self, name: str) -> None:
        """Wait briefly to hear all that replicas told before this exchange's lesson, or its end."""
        if (peers := self._remembered.peers) and self._remembered.stores_text:
            ended = self.exchange.started + (self.exchange.total_ms or 0) / 1_000
            peers.catch_up(time.time() if name in self.learnt else ended)

    def learnt_elsewhere(self, name: str, kind: type) -> Iterator[Lesson]:
        """Yield other processes' lessons of this route and model, each once, as a `kind`."""
        unread = self._remembered.unread.get((self.route, self.model, name))
        while unread:
            lesson = unread.popleft()
            with suppress(msgspec.ValidationError):
                yield lesson._replace(value=msgspec.convert(lesson.value, kind))

    def _own_tap(self, tap: TapName) -> TapName:
        """The ledger's copy of the client's request has the edits, so only a drill parts them."""
        route = self.exchange.route
        return "client" if tap == "hopdiff" and not (route and route.faults) else tap

    def _remember_at(self, tap: TapName) -> None:
        exchange, key, self._steps[tap] = self.exchange, (self.conversation, tap), None
        sent, endpoint = exchange.requests.get(tap), exchange.endpoint_at(tap)
        if not (sent and sent.body and endpoint and endpoint.is_main):
            return
        known, reply = self._remembered.turns.get(key), exchange.replies.get(tap)
        conversation = known or _ConversationAtTap(self._remembered.readers[tap])
        self._knows_earlier_turns |= bool(known)
        conversation.read()
        edited = exchange.edited if tap == "client" else ()
        answer = reply.transcript if reply else Transcript()
        is_cut = bool(exchange.cut or exchange.client_left)
        conversation.unread = partial(
            _turn_of, exchange.id, endpoint, sent, edited, answer, is_cut, self.model
        )
        if known or len(sent.body) > _LARGEST_UNREAD:
            self._read_at(tap, conversation)
        else:
            self._first_turns[tap] = conversation
            edits = sum(len(string.edits) for string in edited)
            weight = exchange.size_in_a_queue() + _BYTES_OF_AN_EDIT * edits
            self._remembered.turns.replace(key, conversation, weight)

    def _read_at(self, tap: TapName, conversation: _ConversationAtTap) -> None:
        self._steps[tap], key = conversation.read(), (self.conversation, tap)
        self._remembered.turns.replace(key, conversation, conversation.turns.size_bytes)


def _turn_of(
    exchange: str,
    endpoint: Endpoint,
    sent: Capture,
    edited: Sequence[EditedString],
    reply: Transcript,
    is_cut: bool,
    model: str | None,
    reader: HistoryReader,
) -> HistoryTurn:
    request = reader.read(endpoint, sent.body or b"", sent.outline, marks_of(edited))
    return HistoryTurn(exchange, request, reply, is_cut, request.head.model or model)


def _kept_in(cache: Cache[Any], key: Hashable, kind: Callable[[], Kind]) -> Kind:
    kept: Kind | None = cache.get(key)
    if kept is None:
        cache.add(key, kept := kind())
    return kept
