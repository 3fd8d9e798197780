"""Notice that a SQLite ledger was deleted, moved or cut short under its writer.

SQLite itself would go on writing to a file that no longer has a name, and report nothing.
"""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from ...integrity.errors import InputError
from ..config.locations import create_private

_BESIDE_IT = ("-wal", "-shm")


class StoreFile:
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
        # Another writer's pruning makes the file smaller too.
        if (is_suspect or found.st_size < self._size) and not (found.st_size and self._is_sound()):
            aside = self._path.with_name(f"{self._path.name}.damaged-{int(time.time())}")
            self._path.rename(aside) if found.st_size else self._path.unlink()
            self._let_go()
            kept = f", and what is left of it is {aside.name}" if found.st_size else ""
            return f"the ledger's file was cut short or damaged{kept}"
        return None

    def _is_sound(self) -> bool:
        """A new connection is needed, because the writer's has the old pages in its cache."""
        try:
            with closing(sqlite3.connect(self._path)) as fresh:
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
