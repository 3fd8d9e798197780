"""Replicas of one PostgreSQL ledger settle who logs an alert, and share what the checks learn.

All that waits goes to the database in one transaction, a *round*. Rounds that write take turns, so
a key has one winner, and of two lessons that come at once, the later one's replica reads the other.
Nobody waits for a round for long, and after one that was late or failed, nobody waits at all until
another has been in time. Each replica then acts as if it were alone.

A claim stands until every replica that ran when it was made has stopped, and for under a day.
"""

import hmac
import json
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection, exc, text

from ..alerts import QUIET_SECONDS
from ..vocabulary import Subject
from .database import connect

_PATIENCE_SECONDS = _HEARTBEAT_SECONDS = 1
_TIDYING_SECONDS = 60
_MOST_CLAIMS, _MOST_UNTOLD = 100_000, 1_000
_CLAIM_SECONDS = QUIET_SECONDS - 3_600
"""It ends before its own replica asks again, which would else lose to itself."""

# A replica that freezes in its turn is cut off, and so does not silence the others' rounds.
_TAKE_A_TURN = """SELECT set_config('idle_in_transaction_session_timeout', '5s', true),
    pg_advisory_xact_lock(1752133633)"""
_BEAT = """INSERT INTO live_replicas VALUES (:replica, now(), now())
    ON CONFLICT (replica) DO UPDATE SET seen = now() RETURNING started"""
_CLAIM = f"""INSERT INTO alert_claims SELECT unnest(CAST(:digests AS text[])), clock_timestamp()
    ON CONFLICT (digest) DO UPDATE SET time = excluded.time WHERE alert_claims.time < greatest(
        now() - interval '{_CLAIM_SECONDS} s',
        (SELECT min(started) FROM live_replicas WHERE seen > now() - interval '5 s')
    ) RETURNING digest"""
_TELL = "INSERT INTO shared_lessons VALUES (clock_timestamp(), :replica, :lessons)"
_HEAR = """SELECT time, CASE replica WHEN :replica THEN '[]' ELSE lessons END
    FROM shared_lessons WHERE time > :since ORDER BY time"""
_LEAVE = "DELETE FROM live_replicas WHERE replica = :replica"
_TIDY = (
    f"""DELETE FROM alert_claims WHERE time <= greatest(
        now() - interval '{_CLAIM_SECONDS} s',
        (SELECT time FROM alert_claims ORDER BY time DESC OFFSET {_MOST_CLAIMS} LIMIT 1))""",
    "DELETE FROM shared_lessons WHERE time < now() - interval '5 min'",
    "DELETE FROM live_replicas WHERE seen < now() - interval '1 day'",
)


@dataclass
class _Round:
    claims: list[tuple[Sequence[Hashable], Future[set[Hashable]]]] = field(default_factory=list)
    taken: set[Hashable] | None = None  # None until the database has answered.
    is_last: bool = False
    is_over: threading.Event = field(default_factory=threading.Event)


class Replicas:
    """Any thread may use it. `on_lesson` is given what another replica learnt, on a thread."""

    def __init__(
        self, store: str, key: bytes, on_lesson: Callable[[Subject, str, object], None]
    ) -> None:
        self._engine, self._key, self._on_lesson = connect(store, writing=True), key, on_lesson
        self._own = {"replica": secrets.token_hex(6)}
        self._untold = deque[tuple[Subject, str, object]](maxlen=_MOST_UNTOLD)
        self._heard_until: datetime | None = None  # By the database's clock.
        self._caught_up_at = self._tidy_at = 0.0
        self._next, self._is_prompt = _Round(), True
        self._lock, self._is_wanted = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="replicas", daemon=True)
        self._thread.start()
        self.catch_up(time.time())  # What is told from now on is heard.

    def claim(self, keys: Sequence[Hashable]) -> Future[set[Hashable]]:
        """Return at once. The result comes soon, and has the keys that were claimed before."""
        taken = Future[set[Hashable]]()
        with self._lock:
            if self._is_prompt:
                self._next.claims.append((keys, taken))
                self._is_wanted.set()
            else:
                taken.set_result(set())
        return taken

    def tell(self, subject: Subject, name: str, lesson: object) -> None:
        self._untold.append((subject, name, lesson))
        self._is_wanted.set()

    def catch_up(self, moment: float) -> None:
        """Wait until all that any replica told before this moment has been passed on."""
        with self._lock:
            if self._caught_up_at > moment or not self._is_prompt:
                return
            is_over = self._next.is_over
            self._is_wanted.set()
        is_over.wait()

    def close(self) -> None:
        with self._lock:
            self._next.is_last = True
            self._is_wanted.set()
        self._thread.join()
        self._engine.dispose()

    def _run(self) -> None:
        """The database is called on yet another thread, since a call may hang."""
        call, this = threading.Thread(), _Round()
        while not this.is_last:
            self._is_wanted.wait(_HEARTBEAT_SECONDS)
            with self._lock:
                this, self._next, began = self._next, _Round(), time.time()
                self._is_wanted.clear()
            if not call.is_alive():
                call = threading.Thread(target=self._call, args=[this], daemon=True)
                call.start()
                call.join(_PATIENCE_SECONDS)
            with self._lock:
                taken, self._caught_up_at = this.taken, began
                self._is_prompt = taken is not None and not this.is_last
            self._end(this, taken or set())
        self._end(self._next, set())

    def _end(self, this: _Round, taken: set[Hashable]) -> None:
        for keys, answer in this.claims:
            answer.set_result(taken.intersection(keys))
        this.is_over.set()

    def _call(self, this: _Round) -> None:
        """The ledger's writer reports an outage. Lessons wait for its end."""
        keys = {self._digest(key): key for asked, _ in this.claims for key in asked}
        lessons = [self._untold.popleft() for _ in range(len(self._untold))]
        try:
            with self._engine.begin() as connection:
                started = connection.scalar(text(_BEAT), self._own)
                won = self._write(connection, list(keys), lessons)
                since = {"since": self._heard_until or started}
                heard = connection.execute(text(_HEAR), self._own | since).all()
                if this.is_last:
                    connection.execute(text(_LEAVE), self._own)
        except (exc.SQLAlchemyError, OSError):
            self._untold.extendleft(reversed(lessons))
            return
        for told_at, told in heard:
            self._heard_until = told_at
            with suppress(ValueError, TypeError):  # A damaged row costs only its own lessons.
                for subject, name, lesson in json.loads(told):
                    self._on_lesson(Subject(*subject), name, lesson)
        this.taken = {key for digest, key in keys.items() if digest not in won}

    def _write(self, connection: Connection, digests: list[str], lessons: object) -> set[str]:
        """Return the digests that this replica is the first to claim."""
        is_untidy = time.monotonic() > self._tidy_at
        if digests or lessons or is_untidy:
            connection.execute(text(_TAKE_A_TURN))
        if is_untidy:
            self._tidy_at = time.monotonic() + _TIDYING_SECONDS
            for statement in _TIDY:
                connection.execute(text(statement))
        if lessons:
            connection.execute(text(_TELL), self._own | {"lessons": json.dumps(lessons)})
        return set(connection.scalars(text(_CLAIM), {"digests": digests}) if digests else ())

    def _digest(self, key: Hashable) -> str:
        """A key may hold a payload's text, which a plain hash would let a reader guess."""
        return hmac.digest(self._key, b"\0hopdiff alert " + ascii(key).encode(), "sha256").hex()
