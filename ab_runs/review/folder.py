"""Keep a review in its folder. One run at a time may write there, or one would undo the other."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from ...integrity.errors import InputError
from ..atomic_files import indented_json, load_versioned, make_private_folder, save_bytes
from ..source_tree import Sweep
from .hiding import SavedStandIns
from .job import Job
from .report import write_reports
from .state import VERSION, Review

_FILES = (".lock", "review.json", "review.v1.json", "review.md", "review.sarif", "golden")


class ReviewFolder:
    def __init__(self, path: Path, job: Job, sweeps: Sequence[Sweep]) -> None:
        self.path, self._sweeps, self._hider = path, sweeps, SavedStandIns(job)
        self._state, self._original = path / "review.json", path / "review.v1.json"
        saved = _load(self._state) or Review(fingerprint="", findings=[], dropped=[], failures=[])
        if saved.has_rules and not job.shield.rules:
            raise InputError(
                f"{path}: this review was run with rules; give --config, or change --out"
            )
        self.review = self._hider.restored(saved)
        self.review.has_rules = bool(job.shield.rules)
        if self.review.version < VERSION:
            # Keep the format 1 file. Its answers can be reused only by a run with the same
            # settings, and that may be a later run than this one.
            save_bytes(self._original, self._state.read_bytes())
            self.review.version = VERSION

    @property
    def format_one(self) -> Review | None:
        return _load(self._original)

    def save(self) -> None:
        save_bytes(self._state, indented_json(self._hider.hidden(self.review)))

    def publish(self) -> None:
        self.save()
        write_reports(self._hider.hidden(self.review), self._sweeps, self.path)


@contextmanager
def open_folder(path: Path, job: Job, sweeps: Sequence[Sweep] = ()) -> Iterator[ReviewFolder]:
    """SQLite's lock works on every system, and ends with the process however that ends."""
    make_private_folder(path, _FILES)
    (path / ".lock").touch(mode=0o600)
    with closing(sqlite3.connect(path / ".lock", timeout=0)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error:
            raise InputError(f"{path}: another review is using it; wait, or change --out") from None
        yield ReviewFolder(path, job, sweeps)


def _load(path: Path) -> Review | None:
    return load_versioned(path.read_bytes(), Review, VERSION, path) if path.exists() else None
