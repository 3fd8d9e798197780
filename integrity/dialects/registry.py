"""These are the APIs that hopdiff knows. To add one, list its folder and its name here."""

import re
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

from . import anthropic_messages, gemini, openai_chat, openai_responses
from .dialect import Dialect
from .endpoint import Endpoint

Api = Literal["openai-chat", "openai-responses", "anthropic-messages", "gemini"]

DIALECTS: dict[str, Dialect] = {
    folder.DIALECT.name: folder.DIALECT
    for folder in (openai_chat, openai_responses, anthropic_messages, gemini)
}
"""Where a body fits several APIs equally well, the earlier one is taken."""

DEFAULT_API: Api = "openai-chat"

PROVIDERS = {dialect.provider.name: dialect.provider for dialect in DIALECTS.values()}

MAIN_ENDPOINTS = {name: Endpoint.main(dialect) for name, dialect in DIALECTS.items()}


def _at_the_end(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern})$", re.IGNORECASE)


_ENDPOINTS = [(_at_the_end(e.dialect.main_path), e) for e in MAIN_ENDPOINTS.values()] + [
    (_at_the_end(path.pattern), Endpoint.beside(dialect, path))
    for dialect in DIALECTS.values()
    for path in dialect.side_paths
]
_LOOKALIKES = [_at_the_end(d.lookalike_path) for d in DIALECTS.values() if d.lookalike_path]
_MODELS = [re.compile(d.model_in_path) for d in DIALECTS.values() if d.model_in_path]


@lru_cache(maxsize=256)
def find_endpoint(raw_path: str) -> Endpoint | None:
    """Go by the end of the path, because hosts put these APIs under many prefixes.

    Any spelling that some server would accept is accepted, or it would get past the rules.
    """
    path = re.sub(r"/+(\./+)*", "/", unquote(raw_path)).rstrip("/")
    if any(pattern.search(path) for pattern in _LOOKALIKES):
        return None
    return next((endpoint for pattern, endpoint in _ENDPOINTS if pattern.search(path)), None)


def history_in_path(raw_path: str) -> tuple[Endpoint, str] | None:
    """Return the API and the id of a stored reply or conversation, if the path names one."""
    for endpoint in MAIN_ENDPOINTS.values():
        pattern = endpoint.dialect.history_in_path
        if pattern and (found := re.search(pattern, unquote(raw_path))):
            return endpoint, found[1]
    return None


def model_in_path(raw_path: str) -> str | None:
    """Some APIs name the model there, and not in the body."""
    found = (pattern.search(unquote(raw_path)) for pattern in _MODELS)
    return next((model[1] for model in found if model), None)
