"""The PostgreSQL table `pairing`, in which replicas leave short-lived rows for each other.

A replica writes only its own rows, and keeps a copy of them. So the table needs no locks and no
write-ahead log, and is filled again after an outage. One connection does everything in order, and
whatever gathers during one round trip goes into the next. Nothing belongs to a session, because
PgBouncer lends out a new one for each transaction.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import psycopg

from ..config.locations import shown
from ..ledger.database import cause_of, postgresql_url
from ..reporting.log import Log

_PATIENCE_SECONDS = 0.5
"""A request waits this long. After that none waits at all, until the database is quick again."""

_RETRY_SECONDS, _PULSE_SECONDS, _SWEEP_SECONDS = 0.1, 1, 60
_PULSE = "pulse"

_CREATE = """
    SELECT pg_advisory_xact_lock(6844273);
    DO $$ BEGIN IF to_regclass('pairing') IS NULL THEN
        CREATE UNLOGGED TABLE pairing (
            id text PRIMARY KEY, topic text, gateway text, data bytea NOT NULL,
            replica text NOT NULL, posted timestamptz NOT NULL DEFAULT now()
        );
        ALTER TABLE pairing ALTER data SET STORAGE EXTERNAL;
        CREATE INDEX ON pairing (topic) WHERE topic IS NOT NULL;
        CREATE INDEX ON pairing (gateway) WHERE gateway IS NOT NULL;
    END IF; END $$"""
_PUT = """
    INSERT INTO pairing VALUES (%s, %s, %s, %b, %s) ON CONFLICT (id) DO UPDATE
    SET topic = excluded.topic, gateway = excluded.gateway, data = excluded.data, posted = now()"""
_DROP = "DELETE FROM pairing WHERE id = ANY(%s)"
_DROP_OURS = "DELETE FROM pairing WHERE replica = %s"
_SWEEP = f"""
    DELETE FROM pairing WHERE replica IN (
        SELECT replica FROM pairing WHERE topic = '{_PULSE}' AND posted < now() - interval '15 min'
    )"""
_READ = f"""
    SELECT id, replica, data, date_part('epoch', now() - posted) FROM pairing
    WHERE id = ANY(%s) OR topic IN (%s, '{_PULSE}') OR gateway = %s"""

_Question = tuple[list[str], str | None, str | None]


class Post(NamedTuple):
    id: str
    topic: str | None
    gateway: str | None
    data: bytes


class Posted(NamedTuple):
    id: str
    data: bytes
    is_ours: bool
    silent_seconds: float  # Since its replica last reached the database.


class PairingTable:
    def __init__(self, store: str, log: Log) -> None:
        self._store, self._log, self._replica = store, log, secrets.token_hex(6)
        self._ours = {self._replica: Post(self._replica, _PULSE, None, b"")}
        self._changed: set[str] = set()
        self._waiting: list[tuple[_Question | None, asyncio.Future[Any]]] = []
        self._has_work, self._is_writing = asyncio.Event(), False
        self._is_quick, self._is_closing = True, False
        self.failed_at = -math.inf  # When the database was last out of reach.
        self.silences: Collection[float] = ()  # Of each replica, as of the last read.
        self._task = asyncio.create_task(self._run())

    def put(self, post: Post) -> None:
        self._ours[post.id] = post
        self._changed.add(post.id)
        self._has_work.set()

    def drop(self, ids: Iterable[str]) -> None:
        """Nobody waits for this, so it goes with the next round trip."""
        self._changed.update(name for name in ids if self._ours.pop(name, None))

    async def flush(self) -> None:
        if self._has_work.is_set() or self._is_writing:
            await self._ask(None)

    async def read(
        self, ids: Sequence[str] = (), topic: str | None = None, gateway: str | None = None
    ) -> list[Posted] | None:
        """Return the rows that have any of these, or None if the database is slow or down."""
        if (rows := await self._ask((list(ids), topic, gateway))) is None:
            return None
        silence = {replica: seconds for name, replica, _, seconds in rows if name == replica}
        self.silences = silence.values()
        return [
            Posted(name, data, replica == self._replica, silence.get(replica, 0))
            for name, replica, data, _ in rows
            if name != replica
        ]

    async def close(self) -> None:
        self._is_closing = True
        self._has_work.set()
        await asyncio.wait([self._task], timeout=_PATIENCE_SECONDS)
        self._task.cancel()

    async def _ask(self, question: _Question | None) -> Any:
        if not self._is_quick or self._is_closing:
            return None
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((question, answer))
        self._has_work.set()
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await answer
        except TimeoutError:
            self._failed(f"it took more than {_PATIENCE_SECONDS} s")
            return None

    async def _run(self) -> None:
        url = postgresql_url(self._store).set(drivername="postgresql")
        failures = 0
        while not self._is_closing:
            try:
                connection = await psycopg.AsyncConnection.connect(
                    url.render_as_string(hide_password=False),
                    autocommit=True,
                    prepare_threshold=None,
                    client_encoding="utf8",
                )
                async with connection:
                    await connection.execute(_CREATE)
                    await self._serve(connection)
            except Exception as error:
                failures = 0 if self._is_quick else failures + 1
                self._failed(cause_of(error))
                self._changed.clear()
                await asyncio.sleep(min(_RETRY_SECONDS * (1 + failures / 20), _PULSE_SECONDS))

    async def _serve(self, connection: psycopg.AsyncConnection[Any]) -> None:
        first: list[tuple[str, Sequence[object]]] = [(_DROP_OURS, [self._replica])]
        self._changed, next_pulse, next_sweep = set(self._ours), 0.0, 0.0
        while not self._is_closing:
            if (began := time.monotonic()) >= next_pulse:
                self._changed.add(self._replica)
                next_pulse = began + _PULSE_SECONDS
            if began >= next_sweep:
                first, next_sweep = [*first, (_SWEEP, [])], began + _SWEEP_SECONDS
            await self._round_trip(connection, first)
            first = []
            if time.monotonic() - began < _PATIENCE_SECONDS / 4 and not self._is_quick:
                self._is_quick, self.failed_at = True, time.time()
                message = "Replicas pair through the database again."
                self._log.write("info", "pairing.recovered", message=message)
            with suppress(TimeoutError):
                rest = next_pulse - time.monotonic() if self._is_quick else _RETRY_SECONDS
                async with asyncio.timeout(rest):
                    await self._has_work.wait()
            next_pulse = next_pulse if self._is_quick else 0
        await connection.execute(_DROP_OURS, [self._replica])

    async def _round_trip(
        self, connection: psycopg.AsyncConnection[Any], first: list[tuple[str, Sequence[object]]]
    ) -> None:
        self._has_work.clear()
        changed, waiting, self._changed, self._waiting = self._changed, self._waiting, set(), []
        writes = first + [
            (_PUT, (*self._ours[n], self._replica)) for n in changed & self._ours.keys()
        ]
        writes += [(_DROP, [gone])] if (gone := list(changed - self._ours.keys())) else []
        statements = writes + [(_READ, question) for question, _ in waiting if question]
        self._is_writing = bool(writes)
        try:
            # A pipeline makes one round trip of many statements, and costs more than one alone.
            async with connection.pipeline() if len(statements) > 1 else nullcontext():
                cursors = [await connection.execute(*one, binary=True) for one in statements]
            reads = iter(cursors[len(writes) :])
            for question, answer in waiting:
                _give(answer, await next(reads).fetchall() if question else None)
        finally:
            self._is_writing = False
            for _, answer in waiting:
                _give(answer, None)

    def _failed(self, cause: str) -> None:
        waiting, self._waiting = self._waiting, []
        for _, answer in waiting:
            _give(answer, None)
        self.failed_at = time.time()
        if self._is_quick:
            self._is_quick = False
            message = f"{cause}; traffic flows, and what passes two replicas is unverified"
            self._log.write("error", "pairing.failed", store=shown(self._store), message=message)


def _give(answer: asyncio.Future[Any], rows: object) -> None:
    if not answer.done():
        answer.set_result(rows)
