"""This package holds the moving parts: settings, the pipeline, listeners, alerts and the ledger.

`pipeline` makes every decision about an exchange and does no I/O. `server` and `addon` feed it
from sockets, and `reporting` and `ledger` observe the frozen `exchange` that it ends with.
"""

from .launch.embedded import RunningProxy, start_proxy

__all__ = ["RunningProxy", "start_proxy"]
