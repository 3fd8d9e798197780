"""The ledger's format: its tables, and the steps up from older versions."""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Connection, Double, Index, Integer, Table, Text

from ...integrity.errors import InputError
from .snapshots import HAS_ALERTS, HAS_LEARNT, VERSION

_tables = sa.MetaData()
# Only a plain INTEGER key is SQLite's row id.
_SEQUENCE = BigInteger().with_variant(Integer, "sqlite")

_ADDED_IN_VERSION_2 = (Column("conversation", Text), Column("quotes", Text), Column("tally", Text))
_ADDED_IN_VERSION_3 = (
    Column("alerts", Text),
    Column("learnt", Text),
    Column("prompt_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("cache_write_tokens", BigInteger),
    Column("reasoning_tokens", BigInteger),
    Column("provider", Text),
)
_SHARED_SETTINGS = (
    Column("key_fingerprint", Text),
    Column("keep_days", Double),
    Column("max_bytes", BigInteger),
)

ledger = Table(
    "ledger",
    _tables,
    Column("version", Integer, nullable=False),
    Column("epoch", Integer, nullable=False),
    *_SHARED_SETTINGS,
)
chains = Table(
    "chains",
    _tables,
    Column("writer", Text, primary_key=True),
    Column("pruned_position", BigInteger, nullable=False),
    Column("pruned_hash", Text, nullable=False),
    Column("head_position", BigInteger, nullable=False),
    Column("head_hash", Text, nullable=False),
)
exchanges = Table(
    "exchanges",
    _tables,
    Column("seq", _SEQUENCE, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("time", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("route", Text),
    Column("method", Text),
    Column("path", Text),
    Column("api", Text),
    Column("model_asked", Text),
    Column("model_answered", Text),
    Column("status", Integer),
    Column("provider_request_id", Text),
    Column("added_ms", Double),
    Column("first_byte_ms", Double),
    Column("total_ms", Double),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("paired_by", Text),
    Column("last_tap", Text),
    Column("taps", Text, nullable=False),
    Column("hops", Text, nullable=False),
    Column("edits", Text, nullable=False),
    Column("notes", Text, nullable=False),
    Column("writer", Text, nullable=False),
    Column("position", BigInteger, nullable=False),
    Column("hash", Text, nullable=False),
    Column("epoch", Integer, nullable=False),
    Column("size", BigInteger, nullable=False),
    Index("exchanges_by_time", "time", "verdict"),
    *_ADDED_IN_VERSION_2,
    *_ADDED_IN_VERSION_3,
)
_BY_CONVERSATION = Index("exchanges_by_conversation", exchanges.c.conversation)
_INDEXES_OF_VERSION_3 = [
    Index(f"exchanges_with_{name}", exchanges.c.time, sqlite_where=where, postgresql_where=where)
    for name, where in (("alerts", sa.text(HAS_ALERTS)), ("lessons", sa.text(HAS_LEARNT)))
]
gaps = Table(
    "gaps",
    _tables,
    Column("time", Text, nullable=False),
    Column("lost", BigInteger, nullable=False),
    Column("cause", Text, nullable=False),
    Column("writer", Text, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("hash", Text, nullable=False),
)
blobs = Table(
    "blobs",
    _tables,
    Column("address", Text, primary_key=True),
    Column("epoch", Integer, nullable=False, index=True),
    Column("data", sa.LargeBinary, nullable=False),
)
packs = Table(
    "packs",
    _tables,
    Column("series", Text, primary_key=True),
    Column("first", BigInteger, primary_key=True),
    Column("epoch", Integer, nullable=False, index=True),
    Column("contents", sa.LargeBinary, nullable=False),
    Column("data", sa.LargeBinary, nullable=False),
)

_between_replicas = sa.MetaData()
"""Only PostgreSQL has these. They hold no record and no reader needs them, so they may be lost."""


def _unlogged(name: str, *columns: Column[Any]) -> Table:
    return Table(name, _between_replicas, *columns, prefixes=["UNLOGGED"])


_MOMENT = sa.DateTime(timezone=True)
_unlogged(
    "live_replicas",
    Column("replica", Text, primary_key=True),
    Column("started", _MOMENT),
    Column("seen", _MOMENT),
)
_unlogged("alert_claims", Column("digest", Text, primary_key=True), Column("time", _MOMENT))
_unlogged(
    "shared_lessons",
    Column("time", _MOMENT, index=True),
    Column("replica", Text),
    Column("lessons", Text),
)


def _add_conversations_and_packs(connection: Connection) -> None:
    packs.create(connection)
    _add_columns(connection, exchanges, _ADDED_IN_VERSION_2)
    _BY_CONVERSATION.create(connection)


def _add_alerts(connection: Connection) -> None:
    _add_columns(connection, exchanges, _ADDED_IN_VERSION_3)
    _add_columns(connection, ledger, _SHARED_SETTINGS)
    connection.exec_driver_sql("DROP INDEX IF EXISTS exchanges_with_quotes")
    for index in _INDEXES_OF_VERSION_3:
        index.create(connection)


def _add_columns(connection: Connection, table: Table, columns: Sequence[Column[Any]]) -> None:
    present = {column["name"] for column in sa.inspect(connection).get_columns(table.name)}
    for column in (column for column in columns if column.name not in present):
        kind = column.type.compile(connection.dialect)
        connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {column.name} {kind}")


_MIGRATIONS: list[Callable[[Connection], None]] = [_add_conversations_and_packs, _add_alerts]
"""The first step makes version 2 of version 1, and so on. A new ledger needs none of them."""


def version_of(connection: Connection) -> int:
    """Return 0 for an empty database. Raises `InputError` for one that this hopdiff cannot use."""
    names = set(sa.inspect(connection).get_table_names())
    if ledger.name not in names:
        if names & _tables.tables.keys() or (names and connection.dialect.name == "sqlite"):
            raise InputError("this database is not a hopdiff ledger")
        return 0
    version = connection.scalar(sa.select(ledger.c.version))
    if version is None and packs.name in names:  # All of its tables were emptied.
        return 0
    if not isinstance(version, int) or version < 1:
        raise InputError("its table `ledger` is damaged, and does not say which format this is")
    if version > VERSION:
        raise InputError(
            f"a newer hopdiff wrote it (version {version}, not {VERSION}); upgrade hopdiff"
        )
    return version


def migrate(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":  # Replicas may start together.
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0x686F70)))
    version = version_of(connection)
    if not version:
        _tables.create_all(connection)
        connection.execute(ledger.insert().values(version=VERSION, epoch=0))
    elif version < VERSION:
        for step in _MIGRATIONS[version - 1 :]:
            step(connection)
        connection.execute(ledger.update().values(version=VERSION))
    if connection.dialect.name == "postgresql":
        _between_replicas.create_all(connection)


def as_if_migrated(connection: Connection) -> list[str]:
    """Return statements that make a SQLite file which cannot be written read like a new one."""
    inspector, statements = sa.inspect(connection), ["PRAGMA temp_store=MEMORY"]
    for name, table in _tables.tables.items():
        if not inspector.has_table(name):
            statements.append(f"CREATE TEMP TABLE {name} ({', '.join(table.columns.keys())})")
            continue
        present = {column["name"] for column in inspector.get_columns(name)}
        if added := "".join(f", NULL AS {c.name}" for c in table.columns if c.name not in present):
            statements.append(f"CREATE TEMP VIEW {name} AS SELECT *{added} FROM main.{name}")
    return statements
