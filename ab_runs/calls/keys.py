"""Say which values a call sends that must never be shown or saved."""

import os
from collections.abc import Mapping

from ...integrity.dialects.registry import PROVIDERS

_SHORTEST_SECRET = 8


def key_in(variable: str | None) -> str:
    return os.environ.get(variable or "", "").strip()


def secrets_of(key_variable: str | None, headers: Mapping[str, str]) -> list[str]:
    values = key_in(key_variable), *(value.rpartition(" ")[2] for value in headers.values())
    return [value for value in values if len(value) >= _SHORTEST_SECRET]


def key_variable_in_words(variable: str | None) -> str:
    """Only a provider's usual name is shown, because a person may have given the key itself."""
    is_usual = variable in {provider.key_variable for provider in PROVIDERS.values()}
    return str(variable) if is_usual else "the variable that you named"
