"""These are the APIs that hopdiff knows. To add one, list its folder and its name here."""

import re
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

from . import anthropic_messages, bedrock, gemini, ollama, openai_chat, openai_responses
from .dialect import Dialect
from .endpoint import Endpoint

Api = Literal[
    "openai-chat", "openai-responses", "anthropic-messages", "gemini", "ollama", "bedrock-converse"
]

_FOLDERS = (openai_chat, openai_responses, anthropic_messages, gemini, ollama, bedrock)

DIALECTS: dict[str, Dialect] = {folder.DIALECT.name: folder.DIALECT for folder in _FOLDERS}
"""These are the APIs' usual forms. Where a body fits several equally well, the earlier is taken."""

FORMS = (*DIALECTS.values(), *(form for f in _FOLDERS for form in getattr(f, "OTHER_FORMS", ())))

DEFAULT_API: Api = "openai-chat"

PROVIDERS = {p.name: p for form in FORMS for p in (form.provider, *form.other_providers)}

ENDPOINTS_OF_FORMS = {form: Endpoint.main(form) for form in FORMS}
MAIN_ENDPOINTS = {name: ENDPOINTS_OF_FORMS[dialect] for name, dialect in DIALECTS.items()}


def _at_the_end(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern})$", re.IGNORECASE)


_ENDPOINTS = [
    *(
        (_at_the_end(s.pattern), Endpoint.beside(form, s))
        for form in FORMS
        for s in form.side_paths
    ),
    *((_at_the_end(form.main_path), endpoint) for form, endpoint in ENDPOINTS_OF_FORMS.items()),
]
_LOOKALIKES = [_at_the_end(form.lookalike_path) for form in FORMS if form.lookalike_path]
_BINARY_FRAMINGS = {framing for form in FORMS for framing in form.framings if not framing.is_text}
_MODELS = [re.compile(form.model_in_path) for form in FORMS if form.model_in_path]


@lru_cache(maxsize=256)
def find_endpoint(raw_path: str) -> Endpoint | None:
    """Go by the end of the path, because hosts put these APIs under many prefixes.

    Any spelling that some server would accept is accepted, or it would get past the rules. Of two
    patterns that fit, the one that covers more of the path is taken.
    """
    path = re.sub(r"/+(\./+)*", "/", unquote(raw_path)).rstrip("/")
    if any(pattern.search(path) for pattern in _LOOKALIKES):
        return None
    starts = {end: found.start() for pattern, end in _ENDPOINTS if (found := pattern.search(path))}
    return min(starts, key=starts.__getitem__, default=None)


def is_a_binary_stream(body: bytes) -> bool:
    return any(framing.opens(body) for framing in _BINARY_FRAMINGS)


def endpoint_of_history(raw_path: str) -> Endpoint | None:
    """Return the API of a stored reply or conversation, if the path names one."""
    for endpoint in MAIN_ENDPOINTS.values():
        pattern = endpoint.dialect.history_in_path
        if pattern and re.search(pattern, unquote(raw_path)):
            return endpoint
    return None


def model_in_path(raw_path: str) -> str | None:
    """Some APIs name the model there, and not in the body."""
    found = (pattern.search(unquote(raw_path)) for pattern in _MODELS)
    return next((model[1] for model in found if model), None)
