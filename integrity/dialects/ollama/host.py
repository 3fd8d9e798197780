"""Read OLLAMA_HOST, which is often no URL. The server reads it too, for where to listen."""

import re

_PARTS = re.compile(r"(?P<host>\[.*\]|[^:/]*)(?::(?P<port>\d+))?(?P<path>.*)", re.DOTALL)
_EVERY_INTERFACE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


def as_url(value: str) -> str:
    """A value with no scheme gets Ollama's port, and one with a scheme keeps that scheme's."""
    scheme, _, rest = value.strip().strip("\"'").rpartition("://")
    parts = _PARTS.fullmatch(rest)
    assert parts
    host, port = _EVERY_INTERFACE.get(parts["host"], parts["host"]), parts["port"]
    port = port or ("" if scheme else "11434")
    return f"{scheme or 'http'}://{host}{port and f':{port}'}{parts['path']}"
