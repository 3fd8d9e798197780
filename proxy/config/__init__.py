"""What a user can set: the TOML file with its routes, rules, faults, addresses and stores.

It reads the files that the settings name, and may use `integrity`. It opens no socket or database.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# `hopdiff.proxy.addon.Addon` takes a `Config`, so programs import these two from here.
if TYPE_CHECKING:
    from .settings import Config as Config
    from .settings import load_config as load_config
else:

    def __getattr__(name: str) -> object:
        """A command that only looks for the ledger should not wait for the rules' imports."""
        if name not in ("Config", "load_config"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".settings", __name__), name)
