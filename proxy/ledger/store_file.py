"""Look after a SQLite ledger's file, and those beside it.

It may be deleted, moved or cut short under its writer. SQLite itself would go on writing to a file
that no longer has a name, and report nothing.
"""

import glob
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from ...integrity.errors import InputError
from ..config.locations import create_private

_BESIDE_IT = ("-wal", "-shm")
_MOST_BYTES_TO_REBUILD = 64 * 1024 * 1024
"""A larger file would keep other writers waiting for too long."""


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
