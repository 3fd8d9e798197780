"""Write files atomically, and read back those that carry the version of their format."""

from pathlib import Path
from typing import TypeVar

import msgspec

from ..integrity.errors import InputError

Saved = TypeVar("Saved")


class _Versioned(msgspec.Struct):
    version: int


def save_json(path: Path, value: object) -> None:
    """Ctrl-C leaves the old content or the new, and never half."""
    save_bytes(path, msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")


def save_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(content)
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
