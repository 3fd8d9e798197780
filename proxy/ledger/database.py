"""All that differs between SQLite and PostgreSQL: connections, locks, and the care of a file."""

import glob
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from ...integrity.errors import InputError, errors_from
from ..config.locations import create_private, is_url, shown
from .snapshots import set_up

_LOCK_SECONDS = 1
_PAGES_IN_A_STEP = 1_000
_BESIDE_IT = ("-wal", "-shm")
_MOST_BYTES_TO_REBUILD = 64 * 1024 * 1024
"""A larger file would keep other writers waiting for too long."""


def connect(
    store: str, writing: bool, opener: Callable[[], sqlite3.Connection] | None = None
) -> Engine:
    """A reader's transaction sees one snapshot, whatever is written or pruned meanwhile."""
    return _postgresql(store, writing) if is_url(store) else _sqlite(store, writing, opener)


def _sqlite(path: str, writing: bool, opener: Callable[[], sqlite3.Connection] | None) -> Engine:
    url = URL.create("sqlite", database=path)
    timeout = _LOCK_SECONDS if writing else 10
    way = {"creator": opener} if opener else {"connect_args": {"timeout": timeout}}
    engine = create_engine(url, paramstyle="named", hide_parameters=True, **way)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        set_up(connection)
        if writing:
            pragmas = "page_size=8192 auto_vacuum=INCREMENTAL journal_mode=WAL synchronous=NORMAL"
            for pragma in [*pragmas.split(), "secure_delete=ON", "journal_size_limit=4194304"]:
                connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        locks = writing and not connection.get_execution_options().get("only_reads")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if locks else "BEGIN")

    return engine


def postgresql_url(store: str) -> URL:
    if not store.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise InputError('expected a file name, a postgresql:// URL or "off"')
    if missing := [name for name in ("psycopg", "cryptography") if find_spec(name) is None]:
        raise InputError(
            f"PostgreSQL needs {missing[0]}; in the checkout: pip install '.[postgres]'"
        )
    try:
        url = make_url(store).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise InputError("write the URL like postgresql://user:password@host:5432/name") from None
    patience = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
    return url.set(query=patience | dict(url.query))


def _postgresql(store: str, writing: bool) -> Engine:
    # Nothing here belongs to a session, because PgBouncer lends out a new one for each transaction.
    engine = create_engine(
        postgresql_url(store),
        connect_args={"prepare_threshold": None},
        # A SQL_ASCII database would otherwise give its texts as bytes.
        client_encoding="utf8",
        isolation_level="READ COMMITTED" if writing else "REPEATABLE READ",
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if writing:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{2 * _LOCK_SECONDS}s'")

    return engine


def snapshot(engine: Engine) -> Connection:
    """Return a connection of a writer's engine that sees one moment, and holds up no writer."""
    if engine.dialect.name == "sqlite":
        return engine.connect().execution_options(only_reads=True)
    return engine.connect().execution_options(isolation_level="REPEATABLE READ")


def bytes_in_use(connection: Connection) -> int:
    """Return 0 for PostgreSQL, whose files do not show what was deleted from them."""
    if connection.dialect.name != "sqlite":
        return 0
    query = (
        "SELECT (page_count - freelist_count) * page_size"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    return int(connection.exec_driver_sql(query).scalar_one())


def release_free_pages(engine: Engine) -> bool:
    """Give some of a SQLite file's unused pages back to the disk. Return False if it has none."""
    if engine.dialect.name != "sqlite":
        return False
    with closing(engine.raw_connection()) as raw:
        query = "SELECT freelist_count, auto_vacuum FROM pragma_freelist_count, pragma_auto_vacuum"
        free, can_shrink = raw.execute(query).fetchone()
        if free:
            # A file that was restored from a dump has to be rebuilt once before it can shrink.
            step = f"PRAGMA incremental_vacuum({_PAGES_IN_A_STEP})"
            raw.executescript(step if can_shrink else "VACUUM")
    return bool(free)


def is_busy(error: BaseException) -> bool:
    """Say whether it only failed because somebody else held a lock for too long."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    return getattr(cause, "sqlstate", None) == "55P03"


def cause_of(error: BaseException) -> str:
    """Give only the driver's first line. Later ones, and other errors, can quote a row."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    if cause is not error or hasattr(cause, "sqlstate"):
        return str(cause).strip().partition("\n")[0]
    is_plain = isinstance(error, InputError | OSError | sqlite3.OperationalError)
    return str(error) if is_plain else type(error).__name__


@contextmanager
def errors_of(store: str) -> Iterator[None]:
    """Raise what goes wrong as an `InputError` that names the store."""
    with errors_from(f"ledger {shown(store)}"):
        try:
            yield
        except DBAPIError as error:
            raise InputError(cause_of(error)) from None


class StoreFile:
    """A SQLite ledger's file may be deleted, moved or cut short under its writer.

    SQLite itself would go on writing to a file that no longer has a name, and report nothing.
    """

    def __init__(self, path: Path, engine: Engine) -> None:
        self._path, self._engine = path, engine
        self._identity: tuple[int, int] | None = None
        self._size = 0

    def create(self) -> None:
        if self._path.is_dir():
            raise InputError("that is a folder; name a file in it")
        create_private(self._path)

    def note(self) -> None:
        """Call this after each use, so that what the writer did itself is never suspected."""
        with suppress(OSError):
            found = self._path.stat()
            self._identity = self._identity or (found.st_dev, found.st_ino)
            self._size = found.st_size

    def log_bytes(self) -> int:
        with suppress(OSError):
            return Path(f"{self._path.resolve()}-wal").stat().st_size
        return 0

    def empty_the_log(self) -> bool:
        """Return False if somebody is using it.

        Until this is done, the write-ahead log and the file both hold pages as they were before a
        deletion. It does not wait for readers, since it would keep writers out for that long.
        """
        with closing(self._engine.raw_connection()) as raw:
            (patience,) = raw.execute("PRAGMA busy_timeout").fetchone()
            raw.execute("PRAGMA busy_timeout=0")
            try:
                raw.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()  # This takes no lock.
                is_in_use = raw.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                raw.execute(f"PRAGMA busy_timeout={patience}")
        self.note()
        return not is_in_use

    def rebuild_if_small(self) -> None:
        """SQLite overwrites a deleted row, but not a copy that it left when it moved the row."""
        if self._size <= _MOST_BYTES_TO_REBUILD:
            with closing(self._engine.raw_connection()) as raw:
                try:
                    raw.executescript("PRAGMA temp_store=MEMORY; VACUUM")
                finally:
                    raw.execute("PRAGMA temp_store=DEFAULT")

    def remove_remains(self, before: float) -> None:
        """Remove damaged files that were put aside before this time. All in them has expired."""
        for file in self._path.parent.glob(f"{glob.escape(self._path.name)}.damaged-*"):
            if (when := file.name.rpartition("-")[2]).isdecimal() and int(when) < before:
                file.unlink(missing_ok=True)

    def let_go_if_lost(self, is_suspect: bool = False) -> str | None:
        """Return what became of the file, if it can no longer be written. It is then closed."""
        if self._identity is None:
            return None
        found = self._path.stat() if self._path.exists() else None
        if found is None or (found.st_dev, found.st_ino) != self._identity:
            # If it was only moved, this gives it what was still in its write-ahead log.
            with suppress(DBAPIError, sqlite3.Error), closing(self._engine.raw_connection()) as raw:
                raw.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._let_go()
            return "the ledger's file was deleted, moved or replaced"
        is_in_doubt = is_suspect or found.st_size < self._size
        if is_in_doubt and not (found.st_size and self._is_sound(is_suspect)):
            aside = self._path.with_name(f"{self._path.name}.damaged-{int(time.time())}")
            self._path.rename(aside) if found.st_size else self._path.unlink()
            self._let_go()
            kept = f", and what is left of it is {aside.name}" if found.st_size else ""
            return f"the ledger's file was cut short or damaged{kept}"
        self._size = found.st_size
        return None

    def _is_sound(self, is_suspect: bool) -> bool:
        """A new connection is needed, because the writer's has the old pages in its cache."""
        try:
            with closing(sqlite3.connect(self._path)) as fresh:
                # Another writer's pruning makes the file smaller too, but leaves all of its pages.
                query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                (whole,) = fresh.execute(query).fetchone()
                if not is_suspect and self._path.stat().st_size >= whole:
                    return True
                return bool(fresh.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
        except sqlite3.DatabaseError as error:
            return isinstance(error, sqlite3.OperationalError) and "locked" in str(error)

    def _let_go(self) -> None:
        self._engine.dispose()
        self._identity = None
        # Another writer may have made the new file already, and these would then be that one's.
        if not self._path.exists():
            for suffix in _BESIDE_IT:
                self._path.with_name(self._path.name + suffix).unlink(missing_ok=True)
