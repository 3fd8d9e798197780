"""The moving parts: settings, listeners, the upstream client, alerts and the ledger.

`pipeline` holds every decision and does no I/O. The taps feed it from sockets.
"""

from .launch.embedded import RunningProxy, start_proxy

__all__ = ["RunningProxy", "start_proxy"]
