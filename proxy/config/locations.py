"""Where hopdiff keeps its two files: the ledger, and the key.

Stand-ins and keyed digests are derived from the key, so it is never in the ledger.
"""

import codecs
import hashlib
import hmac
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from ...integrity.errors import InputError

OFF = "off"

KEY_BYTES = 32
_MOST_FILE_BYTES = 65_536


def data_folder() -> Path:
    return user_data_path("hopdiff", appauthor=False)


def default_store() -> str:
    return str(data_folder() / "ledger.db")


def demo_store() -> str:
    """The demo's ledger is kept apart from real traffic."""
    return str(data_folder() / "demo.db")


def is_url(store: str) -> bool:
    return "://" in store


def shown(store: str) -> str:
    """Return the store without a URL's password, which may also be in its query."""
    return re.sub(r"://.*@", "://", store).partition("?")[0] if is_url(store) else store


def create_private(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # Closing any descriptor of a file drops SQLite's locks on it.
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


def kept_key(key_file: Path | None = None) -> bytes:
    """Return the key in `key_file`, or in a file in the data folder that this may make."""
    path = key_file or data_folder() / "digest.key"
    try:
        key = _from_all_of(path) if key_file else _read_or_make(path)
    except OSError as error:
        advice = "" if key_file else "; set server.key_file"
        raise InputError(f"the key in {path}: {error.strerror}{advice}") from None
    if len(key) < KEY_BYTES:
        raise InputError(f"the key in {path} needs {KEY_BYTES} bytes; try `openssl rand -hex 32`")
    return key


def digest_key(key_file: Path | None = None) -> bytes:
    """Digests do not need a key that lasts. If none can be kept, this one is for this process."""
    if key_file:
        return kept_key(key_file)
    with suppress(InputError):
        return kept_key()
    return secrets.token_bytes(KEY_BYTES)


def shared_fingerprint(key_file: Path | None, store: str) -> str | None:
    """Return what `store` may keep to recognise the key, or None if there is nothing to compare.

    The data folder's key is always right for a ledger in that folder, which no replica shares. And
    without a key that lasts, a process makes no stand-ins.
    """
    if key_file:
        return _fingerprint(kept_key(key_file))
    if Path(store).parent != data_folder():
        with suppress(InputError):
            return _fingerprint(kept_key())
    return None


def _fingerprint(key: bytes) -> str:
    return hmac.digest(key, b"\0hopdiff key fingerprint", "sha256").hex()[:32]


def _read(path: Path, size: int = KEY_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _from_all_of(path: Path) -> bytes:
    """A file may open with what anybody can guess, such as a comment or a PEM header.

    Editors add line ends and byte order marks, so those do not count. A copy of the data folder's
    key stays the same key.
    """
    content = _read(path, _MOST_FILE_BYTES)
    if len(content) == KEY_BYTES:
        return content
    content = b"".join(content.removeprefix(codecs.BOM_UTF8).split())
    return hashlib.sha256(content).digest() if len(content) > KEY_BYTES else content


def _read_or_make(path: Path) -> bytes:
    """Servers that start together may each append a key, and all of them then read the first."""
    create_private(path)
    if len(_read(path)) < KEY_BYTES:
        with path.open("ab", buffering=0) as file:
            file.write(secrets.token_bytes(KEY_BYTES))
            file.truncate(KEY_BYTES)
    return _read(path)
