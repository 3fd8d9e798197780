"""An alert is raised without knowing where its reader will find the ledger."""

from ...proxy.vocabulary import LogEvent
from .records import command


def with_ledger(store: str | None, alert: LogEvent) -> LogEvent:
    """Return the alert with a command that reads this ledger, if its command reads one."""
    _, *words = str(alert.get("command") or "hopdiff").split()
    if not words or "--base-url" in words:
        return alert
    return alert | {"command": command(store, *words)}
