"""Hold all who write to one ledger to one key. The ledger keeps only the key's fingerprint."""

from sqlalchemy import Connection, select

from ...integrity.errors import InputError, errors_from
from ..config.locations import shown
from .database import as_input_errors, connect
from .reader import open_ledger
from .schema import ledger, migrate


class OtherKey(InputError):
    def __init__(self) -> None:
        super().__init__(
            "it is used with another key, and replicas with two keys give two stand-ins for one"
            " value; set server.key_file to the others' key, or ledger.store to another ledger;"
            " if you changed or lost the key, run `hopdiff rekey --config FILE`"
        )


def claim(connection: Connection, fingerprint: str) -> bool:
    """Say whether this is the ledger's key, which it becomes if the ledger has none."""
    kept = ledger.c.key_fingerprint
    if connection.scalar(select(kept)) is None:
        connection.execute(ledger.update().where(kept.is_(None)).values({kept: fingerprint}))
    return bool(connection.scalar(select(kept)) == fingerprint)


def replace_key(store: str, fingerprint: str) -> bool:
    """Return False if the ledger had this key already."""
    with open_ledger(store):  # A mistyped name must not make a ledger.
        engine = connect(store, writing=True)
    try:
        with errors_from(f"ledger {shown(store)}"), as_input_errors(), engine.begin() as connection:
            migrate(connection)
            before = connection.scalar(select(ledger.c.key_fingerprint))
            connection.execute(ledger.update().values(key_fingerprint=fingerprint))
    finally:
        engine.dispose()
    return bool(before != fingerprint)
