"""Keep files in a private folder: each is written atomically, by one command at a time."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock, Timeout

from ..integrity.errors import InputError

Saved = TypeVar("Saved")


class Unwritable(InputError):
    """A folder is read-only, or another command is writing there."""


class _Versioned(msgspec.Struct):
    version: int


def make_private_folder(path: Path, own_files: Collection[str] = ()) -> None:
    """One that exists is closed too, if it holds nothing but `own_files`.

    Any other, such as `.`, has more uses than this one, and only the new files in it are private.
    """
    if not path.parent.exists():
        make_private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    if all(entry.name in own_files for entry in path.iterdir()):
        with suppress(PermissionError):  # It may be another user's, such as a mounted volume.
            path.chmod(0o700)


def is_read_only(folder: Path) -> bool:
    return folder.is_dir() and not os.access(folder, os.W_OK)


@contextmanager
def sole_use_of(folder: Path, own_files: Collection[str], user: str) -> Iterator[None]:
    """Two writers would undo each other. The lock ends with the process, however that ends."""
    if is_read_only(folder):
        raise Unwritable(f"{folder}: it is read-only")
    make_private_folder(folder, [".lock", *own_files])
    try:
        lock = FileLock(folder / ".lock", mode=0o600).acquire(blocking=False)
    except Timeout:
        raise Unwritable(f"{folder}: another {user} is using it; wait, or change --out") from None
    with lock:
        with suppress(PermissionError):
            (folder / ".lock").chmod(0o600)  # One that was there keeps its mode.
        yield


def indented_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def save_bytes(path: Path, content: bytes) -> None:
    """Ctrl-C leaves the old content or the new, and never half."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
        draft.chmod(0o600)  # A umask may have taken the owner's own rights away.
        file.write(content)
    draft.replace(path)


def load_versioned(content: bytes, kind: type[Saved], known: int, place: object) -> Saved:
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).version) > known:
            raise InputError(
                f"{place}: a newer hopdiff wrote it (version {version}); upgrade hopdiff"
            )
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{place}: damaged: {error}") from None
