"""Run a reader's queries on one moment of a ledger, whatever is written or pruned meanwhile.

They are in the SQL that SQLite and PostgreSQL share. SQLAlchemy takes longer to import than most
commands take to run, so it is used only to reach PostgreSQL and to upgrade an older format.
"""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

from ...integrity.errors import InputError
from ..config.locations import is_url, shown

VERSION = 3

HAS_ALERTS = "(alerts IS NOT NULL OR quotes IS NOT NULL)"
HAS_LEARNT = "(learnt IS NOT NULL OR quotes IS NOT NULL)"
"""A row of version 2 has both in `quotes`. Each condition has an index."""

Row = dict[str, Any]

_LOG_HEADER_BYTES = 32
_NO_LOCKS = "win32-none" if os.name == "nt" else "unix-none"


class Sql(NamedTuple):
    """Each `?` takes a value, a list of values, or more `Sql`."""

    text: str
    values: Sequence[object] = ()

    def bound(self, placeholder: str) -> tuple[str, list[object]]:
        text, *rest = self.text.split("?")
        values: list[object] = []
        for value, following in zip(self.values, rest, strict=True):
            if isinstance(value, Sql):
                spelled, items = value.bound(placeholder)
            else:
                items = list(value) if isinstance(value, list | tuple) else [value]
                spelled = ", ".join([placeholder] * len(items)) or "NULL"
            text += spelled + following
            values += items
        return text, values


def holds(column: str, text: str, function: str = "", then: str = "") -> Sql:
    """Both are compared after an SQL `function`, if one is named. `then` must come later."""
    parts = (re.sub("[/%_]", r"/\g<0>", part) for part in (text, then) if part)
    pattern = f"%{'%'.join(parts)}%"
    return Sql(f"({function}({column}) LIKE {function}(?) ESCAPE '/')", [pattern])


class Unavailable(Exception):
    """The database failed. Unlike a damaged row, that cannot be passed over."""


class Snapshot:
    def __init__(self, store: str) -> None:
        self._store, self._opened = store, ExitStack()
        self.is_sqlite = not is_url(store)
        self._path = Path(store).resolve()
        self._is_read_only = self.is_sqlite and not all(
            os.access(path, os.W_OK) for path in (self._path, self._path.parent)
        )
        self._connection: Any = None
        self._driver: Any = sqlite3
        self._has_changed: Callable[[], bool] = lambda: False

    def rows(self, query: str, *values: object) -> list[Any]:
        return self._run(Sql(query, values))[1]

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        return next(iter(self.column(query, *values)), None)

    def named_rows(self, query: str, *values: object) -> list[Row]:
        names, rows = self._run(Sql(query, values))
        return [dict(zip(names, row, strict=True)) for row in rows]

    def _run(self, query: Sql) -> tuple[list[str], list[Any]]:
        try:
            cursor = self._connection.execute(*query.bound("?" if self.is_sqlite else "%s"))
            return [column[0] for column in cursor.description or ()], cursor.fetchall()
        except self._driver.Error as error:
            raise Unavailable(str(error).strip().partition("\n")[0]) from None
        finally:
            if self._has_changed():
                raise Unavailable("a server began to write it while it was read; try again")

    def open(self) -> None:
        self._connect()
        with suppress(Unavailable):
            if self.value("SELECT version FROM ledger") == VERSION:
                return
        from . import database, schema

        with database.errors_of(self._store):
            engine = database.connect(self._store, False, self._sqlite if self.is_sqlite else None)
            self._opened.callback(engine.dispose)
            with engine.connect() as connection:
                version = schema.version_of(connection)
                views = schema.as_if_migrated(connection) if version and self._is_read_only else []
            if not version:
                raise InputError("it is empty; `hopdiff serve` sets it up")
            self.close()
            if version < VERSION and not self._is_read_only:
                with database.connect(self._store, writing=True).begin() as connection:
                    schema.migrate(connection)
                connection.engine.dispose()
        self._connect()
        for statement in views:
            self.rows(statement)

    def renew(self) -> None:
        """Move on to the present moment."""
        if self._is_read_only:
            self.open()
        elif self.is_sqlite:
            self.rows("BEGIN")

    def release(self) -> None:
        """A long read would keep pruned text in the files. Call `renew` before the next query."""
        self.close() if self._is_read_only else self.rows("ROLLBACK")

    def close(self) -> None:
        self._opened.close()

    def _connect(self) -> None:
        if self.is_sqlite:
            try:
                self._connection = self._opened.enter_context(closing(self._sqlite()))
            except sqlite3.Error as error:
                raise Unavailable(str(error)) from None
            self.rows("BEGIN")
            return
        from . import database

        with database.errors_of(self._store):
            engine = database.connect(self._store, writing=False)
            self._opened.callback(engine.dispose)
            connection = self._opened.enter_context(engine.connect())
        self._connection = connection.connection.driver_connection
        self._driver = engine.dialect.dbapi

    def _sqlite(self) -> sqlite3.Connection:
        options = self._way_to_read() if self._is_read_only else "mode=rw"
        connection = sqlite3.connect(f"{self._path.as_uri()}?{options}", timeout=10, uri=True)
        set_up(connection)
        if _NO_LOCKS in options:  # In this mode, SQLite keeps the log's index in memory.
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
        return connection

    def _way_to_read(self) -> str:
        """SQLite's locks are in a file that a server makes, and that this reader must not.

        Without it, no server is running. One may start, so each answer is then given only if the
        files that it came from are as they were.
        """
        log, locks, journal = (Path(f"{self._path}-{end}") for end in ("wal", "shm", "journal"))
        before = {path: _state_of(path) for path in (self._path, log)}
        if (before[log] and locks.exists()) or journal.exists():
            self._has_changed = lambda: False
            return "mode=ro"
        has_log = (state := before[log]) and state[0] > _LOG_HEADER_BYTES
        read = (self._path, log) if has_log else (self._path,)
        self._has_changed = lambda: any(_state_of(path) != before[path] for path in read)
        return f"mode=ro&vfs={_NO_LOCKS}" if has_log else "immutable=1"


def _state_of(path: Path) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        found = path.stat()
        return found.st_size, found.st_mtime_ns, found.st_ino
    return None


def set_up(connection: sqlite3.Connection) -> None:
    connection.isolation_level = None
    # Damaged text is for `verify` to find, and must not stop a read.
    connection.text_factory = methodcaller("decode", "utf-8", "replace")


@contextmanager
def open_snapshot(store: str) -> Iterator[Snapshot]:
    with closing(Snapshot(store)) as snapshot:
        try:
            snapshot.open()
            yield snapshot
        except Unavailable as error:
            raise InputError(f"ledger {shown(store)}: {error}") from None
