"""Open connections. The few places where SQLite and PostgreSQL differ are here."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from operator import methodcaller

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from ...integrity.errors import InputError
from ..config.locations import is_url

_LOCK_SECONDS = 1
_PAGES_IN_A_STEP = 1_000


def connect(store: str, writing: bool) -> Engine:
    """A reader's transaction sees one snapshot, whatever is written or pruned meanwhile."""
    return _postgresql(store, writing) if is_url(store) else _sqlite(store, writing)


def _sqlite(path: str, writing: bool) -> Engine:
    url = URL.create("sqlite", database=path)
    timeout = _LOCK_SECONDS if writing else 10
    engine = create_engine(
        url, connect_args={"timeout": timeout}, paramstyle="named", hide_parameters=True
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None
        # Damaged text is for `verify` to find, and must not stop a read.
        connection.text_factory = methodcaller("decode", "utf-8", "replace")
        if writing:
            pragmas = "page_size=8192 auto_vacuum=INCREMENTAL journal_mode=WAL synchronous=NORMAL"
            for pragma in [*pragmas.split(), "secure_delete=ON", "journal_size_limit=4194304"]:
                connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        locks = writing and not connection.get_execution_options().get("only_reads")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if locks else "BEGIN")

    return engine


def _postgresql(store: str, writing: bool) -> Engine:
    if not store.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise InputError('expected a file name, a postgresql:// URL or "off"')
    if find_spec("psycopg") is None:
        raise InputError("PostgreSQL needs psycopg; in the checkout: pip install '.[postgres]'")
    try:
        url = make_url(store).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise InputError("write the URL like postgresql://user:password@host:5432/name") from None
    patience = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
    # Nothing here belongs to a session, because PgBouncer lends out a new one for each transaction.
    engine = create_engine(
        url.set(query=patience | dict(url.query)),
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
    """Give only the driver's first line.

    Later ones, and other errors' messages, can quote a row.
    """
    if isinstance(error, DBAPIError):
        return str(error.orig).strip().partition("\n")[0]
    is_plain = isinstance(error, InputError | OSError | sqlite3.OperationalError)
    return str(error) if is_plain else type(error).__name__


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise InputError(cause_of(error)) from None
