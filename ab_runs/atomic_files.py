"""Write files atomically and for their user alone, and read back those that carry a version."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from ..integrity.errors import InputError

Saved = TypeVar("Saved")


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
