"""Say where the ledger lives."""

import os
import re
from pathlib import Path

from platformdirs import user_data_path

OFF = "off"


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
