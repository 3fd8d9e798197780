"""Say which values a call sends that must never be shown or saved."""

import os
from collections.abc import Mapping

_SHORTEST_SECRET = 8


def key_in(variable: str | None) -> str:
    return os.environ.get(variable or "", "").strip()


def secrets_of(key_variable: str | None, headers: Mapping[str, str]) -> list[str]:
    values = key_in(key_variable), *(value.rpartition(" ")[2] for value in headers.values())
    return [value for value in values if len(value) >= _SHORTEST_SECRET]
