"""Say which of a changed file's settings a running proxy can take up."""

from operator import attrgetter

from msgspec.structs import replace

from .settings import Config, LedgerSettings, Limits, OutboundSettings

_LIMITS_OF_ONE_EXCHANGE = ("body_bytes", "json_depth", "reply_copy_bytes")
_NEED_A_RESTART = {
    "server": ["listen", "key_file"],
    "log": ["format"],
    "ledger": LedgerSettings.__struct_fields__,
    "outbound": OutboundSettings.__struct_fields__,
    "limits": [name for name in Limits.__struct_fields__ if name not in _LIMITS_OF_ONE_EXCHANGE],
}


def without_restart(running: Config, wanted: Config) -> tuple[Config, list[str]]:
    """Return what can be put in force, and the names of the changed settings that cannot."""
    fixed = [(table, name) for table, names in _NEED_A_RESTART.items() for name in names]
    if bool(running.server.tls_cert) != bool(wanted.server.tls_cert):
        fixed += [("server", "tls_cert"), ("server", "tls_key")]
    kept: dict[str, dict[str, object]] = {}
    for table, name in fixed:
        value_in = attrgetter(f"{table}.{name}")
        if value_in(running) != value_in(wanted):
            kept.setdefault(table, {})[name] = value_in(running)
    tables = {table: replace(getattr(wanted, table), **values) for table, values in kept.items()}
    return replace(wanted, **tables), [f"{table}.{name}" for table in kept for name in kept[table]]
