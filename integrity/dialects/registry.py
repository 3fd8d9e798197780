"""The wire formats: for each API, where its prose, tool traffic and settings are."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from . import anthropic_messages, gemini, openai_chat, openai_responses
from .dialect import Api, Dialect
from .shape import OPAQUE, Shape, extend

DIALECTS: dict[Api, Dialect] = {
    module.DIALECT.name: module.DIALECT
    for module in (openai_chat, openai_responses, anthropic_messages, gemini)
}


class Endpoint(NamedTuple):
    """A path whose requests carry prompt text."""

    dialect: Dialect
    request: Shape

    generates: bool
    """Whether it answers with the dialect's reply, not with token counts or embeddings."""

    @property
    def reply(self) -> Shape:
        return self.dialect.reply if self.generates else _OTHER_REPLY


_OTHER_REPLY = extend(
    DIALECTS["openai-chat"].reply,
    **dict.fromkeys(["data", "embedding", "embeddings", "results", "output", "completion"], OPAQUE),
)


def generating(api: Api) -> Endpoint:
    return Endpoint(DIALECTS[api], DIALECTS[api].request, generates=True)


_ENDPOINTS = [
    (re.compile(f"(?:{path})$", re.IGNORECASE), Endpoint(dialect, shape, generates))
    for dialect in DIALECTS.values()
    for paths, generates in [
        ({dialect.generate_path: dialect.request}, True),
        (dialect.other_paths, False),
    ]
    for path, shape in paths.items()
]
# OpenAI's Assistants API has a /messages of its own, which is not Anthropic's.
_LOOKALIKE = re.compile(r"/threads/[^/]+/messages$")


@lru_cache(maxsize=256)
def find_endpoint(raw_path: str) -> Endpoint | None:
    """By the end of the path, as hosts put these APIs under many prefixes.

    Spellings that some server would accept are accepted, or they would get past the rules.
    """
    path = re.sub(r"/+(\./+)*", "/", unquote(raw_path)).rstrip("/")
    if _LOOKALIKE.search(path):
        return None
    return next((endpoint for pattern, endpoint in _ENDPOINTS if pattern.search(path)), None)


def model_in_path(raw_path: str) -> str | None:
    """Gemini names the model there, and not in the body."""
    found = re.search(r"/models/([^/]+):\w+$", unquote(raw_path))
    return found[1] if found else None
