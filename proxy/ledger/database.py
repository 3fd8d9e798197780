"""Open connections. The few places where SQLite and PostgreSQL differ are here."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from operator import methodcaller

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from ...integrity.errors import InputError
from ..config.locations import is_url

_LOCK_SECONDS = 1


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
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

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


def cause_of(error: BaseException) -> str:
    """Give only the driver's first line.

    Later ones, and other errors' messages, can quote a row.
    """
    if isinstance(error, DBAPIError):
        return str(error.orig).strip().partition("\n")[0]
    return str(error) if isinstance(error, InputError | OSError) else type(error).__name__


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise InputError(cause_of(error)) from None
