"""A ledger as somebody with the file would see it."""

import sqlite3
from contextlib import closing

from hopdiff.integrity import content_encoding
from hopdiff.proxy.config.locations import default_store
from hopdiff.proxy.config.settings import Config
from hopdiff.proxy.ledger.appender import Appender
from hopdiff.proxy.ledger.database import connect
from hopdiff.proxy.ledger.reader import Filters, open_ledger
from hopdiff.proxy.ledger.schema import migrate
from hopdiff.proxy.ledger.verify import verify


def sql(statement, *values, store=None):
    with closing(sqlite3.connect(store or default_store(), timeout=10)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def records(store=None):
    """Oldest first."""
    with open_ledger(store) as reader:
        return [record for page in reader.pages(Filters()) for record in page.records][::-1]


def verified(store=None, kept=()):
    with open_ledger(store) as reader:
        return verify(reader, kept)


def write(exchanges, store, batch=50, **settings):
    """Write finished exchanges as a server would."""
    engine = connect(str(store), writing=True)
    with engine.begin() as connection:
        migrate(connection)
    appender = Appender(engine, Config(**settings))
    for start in range(0, len(exchanges), batch):
        appender.append(exchanges[start : start + batch], None)
    engine.dispose()
    return str(store)


def stored_body(record, tap, direction="request"):
    with open_ledger(None) as reader:
        return reader.body_at(record, tap, direction)


def everything_stored(store=None):
    with open_ledger(store) as reader:
        run = reader.snapshot.rows
        frames = run("SELECT data FROM blobs UNION ALL SELECT data FROM packs")
        blobs = b"".join(content_encoding.decode(data, "zstd", 2**30) for (data,) in frames)
        rows = [tuple(row) for row in run("SELECT * FROM exchanges")]
    return repr(rows) + blobs.decode(errors="replace")
