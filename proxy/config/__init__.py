"""What a user can set: the TOML file with its routes, rules, faults, addresses and stores.

It reads the files that the settings name, and may use `integrity`. It opens no socket or database.
"""

# `hopdiff.proxy.addon.Addon` takes a `Config`, so programs import these two from here.
from .settings import Config as Config
from .settings import load_config as load_config
