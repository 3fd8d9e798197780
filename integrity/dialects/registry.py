"""The APIs that hopdiff knows, and which of them a path or a saved body belongs to.

To add an API, list its folder and its name here.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import unquote

from ..errors import TooDeep, Unreadable
from ..jsontext.values import Json, as_object, decode_text, parse
from ..verdicts import Direction
from . import (
    anthropic_messages,
    bedrock,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_responses,
)
from .dialect import Certainty, Dialect, SidePath, Sign
from .endpoint import Endpoint, decode_events
from .framing import Framer, LenientServerSentEvents
from .shape import OPAQUE, extend

Api = Literal[
    "openai-chat",
    "openai-responses",
    "anthropic-messages",
    "gemini",
    "ollama",
    "bedrock-converse",
    "gemini-interactions",
]

_FOLDERS = (
    openai_chat,
    openai_responses,
    anthropic_messages,
    gemini,
    ollama,
    bedrock,
    gemini_interactions,
)

DIALECTS: dict[str, Dialect] = {folder.DIALECT.name: folder.DIALECT for folder in _FOLDERS}
"""The APIs' usual forms. Where a body fits several equally well, the earlier is taken."""

FORMS = (*DIALECTS.values(), *(form for f in _FOLDERS for form in getattr(f, "OTHER_FORMS", ())))

DEFAULT_API: Api = "openai-chat"

PROVIDERS = {p.name: p for form in FORMS for p in (form.provider, *form.other_providers)}

ENDPOINTS_OF_FORMS = {form: Endpoint.main(form) for form in FORMS}
MAIN_ENDPOINTS = {name: ENDPOINTS_OF_FORMS[dialect] for name, dialect in DIALECTS.items()}


def _at_the_end(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern})$", re.IGNORECASE)


def _beside(form: Dialect, path: SidePath) -> Endpoint:
    reply = extend(form.reply, **dict.fromkeys(form.side_results, OPAQUE))
    is_restored = path.has_ending or path.holds_history
    return Endpoint(form, path.request, reply, False, path.has_ending, is_restored, path.packed_at)


_ENDPOINTS = [
    *((_at_the_end(s.pattern), _beside(form, s)) for form in FORMS for s in form.side_paths),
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


@lru_cache(maxsize=256)
def model_in_path(raw_path: str) -> str | None:
    """Some APIs name the model there, and not in the body."""
    found = (pattern.search(unquote(raw_path)) for pattern in _MODELS)
    return next((model[1] for model in found if model), None)


_FRAMINGS = dict.fromkeys(
    [LenientServerSentEvents, *(f for form in FORMS for f in form.framings if f.content_types)]
)


class Guess(NamedTuple):
    apis: Sequence[str] = ()
    """The body could belong to these APIs, likeliest first. It is empty if nothing tells."""

    direction: Direction | None = None

    endpoints: Mapping[str, Endpoint] = {}

    is_mixed: bool = False
    """True if the body has equally strong signs of each of `apis`."""

    model: Json = None

    not_ruled_out: Sequence[str] = ()
    """The body has no sign of these APIs, but is taken for one if the sent body was in it."""

    def taken_for(self, api: str) -> "Guess":
        return self._replace(apis=[api])


def guess(body: bytes) -> Guess:
    framings = [framing for framing in _FRAMINGS if framing.opens(body)]
    for framing in framings:
        if forms := _forms_of_a_stream(body, framing()):
            endpoints = {form.name: ENDPOINTS_OF_FORMS[form] for form in reversed(forms)}
            return Guess(list(dict.fromkeys(form.name for form in forms)), "response", endpoints)
    if framings:
        return Guess((), "response")
    try:
        value = parse(decode_text(body))
    except Unreadable:
        return Guess()
    return _guess_object(as_object(value[0] if isinstance(value, list) and value else value))


def endpoint_for(request: bytes, api: str) -> Endpoint:
    """Return the endpoint of that API, in whichever of its forms, that a request was meant for."""
    return guess(request).endpoints.get(api, MAIN_ENDPOINTS[api])


def _forms_of_a_stream(body: bytes, framer: Framer) -> list[Dialect]:
    """The forms whose clients read this framing come first."""
    with suppress(TooDeep):
        for event in [*framer.feed(body), *framer.close()]:
            for payload in decode_events([event]).payloads:
                if forms := [form for form in FORMS if form.owns_event(payload)]:
                    return sorted(forms, key=lambda form: not isinstance(framer, form.framings))
    return []


def _guess_object(body: dict[str, Json]) -> Guess:
    # A reply may repeat its request's fields, so any sign of a reply outweighs those of a request.
    ranked = sorted(
        ((form, sign) for form in FORMS if (sign := form.recognise(body))),
        key=lambda pair: (pair[1].direction == "request", -pair[1].certainty),
    )
    signs, endpoints = dict[str, Sign](), dict[str, Endpoint]()
    for form, sign in ranked:
        signs.setdefault(form.name, sign)
        side = find_endpoint(sign.side_path) if sign.side_path else None
        endpoints.setdefault(form.name, side or ENDPOINTS_OF_FORMS[form])
    faint = [api for api, sign in signs.items() if sign.certainty is Certainty.NOT_RULED_OUT]
    apis = [api for api in signs if api not in faint]
    if not apis:
        return Guess((), "response" if "error" in body else None, endpoints, not_ruled_out=faint)
    direction, certainty, _ = signs[apis[0]]
    if certainty >= Certainty.OWN_FIELD:
        apis = [api for api in apis if signs[api][:2] == (direction, certainty)]
    is_mixed = certainty >= Certainty.OWN_FIELD and len(apis) > 1
    return Guess(apis, direction, endpoints, is_mixed, body.get("model"), faint)


def choose_endpoints(sent: Guess, received: Guess) -> tuple[Endpoint, Endpoint]:
    """Both sides get the same API whenever both allow it."""
    first = sent.apis or received.apis or [DEFAULT_API]
    common = [api for api in first if api in (received.apis or first)]
    apis = (common[0], common[0]) if common else (first[0], received.apis[0])
    before, after = sent.endpoints.get(apis[0]), received.endpoints.get(apis[1])
    if not common:
        return _main_one(before, apis[0]), _main_one(after, apis[1])
    before = before or _main_one(after, apis[0])
    return before, after if after and after.dialect is not before.dialect else before


def _main_one(endpoint: Endpoint | None, api: str) -> Endpoint:
    return ENDPOINTS_OF_FORMS[endpoint.dialect] if endpoint else MAIN_ENDPOINTS[api]
