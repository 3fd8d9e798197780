"""Define the tables, and the steps that bring an older ledger up to them."""

from collections.abc import Callable

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    func,
    inspect,
    select,
)

from ...integrity.errors import InputError

_tables = MetaData()
# Only a plain INTEGER key is SQLite's row id.
_SEQUENCE = BigInteger().with_variant(Integer, "sqlite")

ADDED_IN_VERSION_2 = (Column("conversation", Text), Column("quotes", Text), Column("tally", Text))

_OPTIONAL = (
    Column("key_fingerprint", Text),
    Column("keep_days", Double),
    Column("max_bytes", BigInteger),
)
"""A hopdiff that does not know these can still use the ledger, so they need no new version."""

ledger = Table(
    "ledger",
    _tables,
    Column("version", Integer, nullable=False),
    Column("epoch", Integer, nullable=False),
    *_OPTIONAL,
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
    *ADDED_IN_VERSION_2,
)
CONVERSATION = func.coalesce(exchanges.c.conversation, exchanges.c.id)
"""A row of version 1 names no conversation, and counts as one of its own."""

_HAS_QUOTES = exchanges.c.quotes.is_not(None)
_INDEXES_OF_VERSION_2 = (
    Index("exchanges_by_conversation", exchanges.c.conversation),
    Index(
        "exchanges_with_quotes",
        exchanges.c.seq,
        sqlite_where=_HAS_QUOTES,
        postgresql_where=_HAS_QUOTES,
    ),
)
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
    Column("data", LargeBinary, nullable=False),
)
packs = Table(
    "packs",
    _tables,
    Column("series", Text, primary_key=True),
    Column("first", BigInteger, primary_key=True),
    Column("epoch", Integer, nullable=False, index=True),
    Column("contents", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
)


def _add_conversations_and_packs(connection: Connection) -> None:
    packs.create(connection)
    for column in ADDED_IN_VERSION_2:
        connection.exec_driver_sql(f"ALTER TABLE exchanges ADD COLUMN {column.name} TEXT")
    for index in _INDEXES_OF_VERSION_2:
        index.create(connection)


_MIGRATIONS: list[Callable[[Connection], None]] = [_add_conversations_and_packs]
"""The first step makes version 2 of version 1, and so on. A new ledger needs none of them."""

VERSION = len(_MIGRATIONS) + 1


def version_of(connection: Connection) -> int:
    """Return 0 for an empty database. Raises `InputError` for one that this hopdiff cannot use."""
    names = set(inspect(connection).get_table_names())
    if ledger.name not in names:
        if names & _tables.tables.keys() or (names and connection.dialect.name == "sqlite"):
            raise InputError("this database is not a hopdiff ledger")
        return 0
    version = connection.scalar(select(ledger.c.version))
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
        connection.execute(select(func.pg_advisory_xact_lock(0x686F70)))
    version = version_of(connection)
    if not version:
        _tables.create_all(connection)
        connection.execute(ledger.insert().values(version=VERSION, epoch=0))
    elif version < VERSION:
        for step in _MIGRATIONS[version - 1 :]:
            step(connection)
        connection.execute(ledger.update().values(version=VERSION))
    present = {column["name"] for column in inspect(connection).get_columns(ledger.name)}
    for column in _OPTIONAL:
        if column.name not in present:
            kind = column.type.compile(connection.dialect)
            connection.exec_driver_sql(f"ALTER TABLE ledger ADD COLUMN {column.name} {kind}")
