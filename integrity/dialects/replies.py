"""What a reply says, in the same terms for every API."""

from typing import NamedTuple

from ..jsontext.values import Json, Number, as_object, objects
from .dialect import Dialect
from .segments import segments
from .shape import Role

_TOKEN_CAP = (
    "length",
    "max_tokens",
    "MAX_TOKENS",
    "max_output_tokens",
    "model_context_window_exceeded",
)
_FILTERED = ("content_filter", "refusal", "SAFETY", "RECITATION", "PROHIBITED_CONTENT", "BLOCKLIST")
# Anthropic counts cached input apart from the rest. The others include it.
_INPUT = (
    "prompt_tokens",
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "promptTokenCount",
)
_OUTPUT = ("completion_tokens", "output_tokens", "candidatesTokenCount", "thoughtsTokenCount")


class Usage(NamedTuple):
    input_tokens: int | None
    output_tokens: int | None


def reply_text(reply: Json, dialect: Dialect) -> str:
    return "".join(segment.text for segment in segments(reply, dialect.reply, {Role.PROSE}))


def hit_token_cap(reply: Json) -> bool:
    return any(ending in _TOKEN_CAP for ending in _endings(reply))


def was_stopped_early(reply: Json) -> bool:
    return any(ending in _TOKEN_CAP + _FILTERED for ending in _endings(reply))


def _endings(reply: Json) -> list[Json]:
    reply = as_object(reply)
    return [
        reply.get("stop_reason"),
        as_object(reply.get("incomplete_details")).get("reason"),
        *(choice.get("finish_reason") for choice in objects(reply.get("choices"))),
        *(candidate.get("finishReason") for candidate in objects(reply.get("candidates"))),
    ]


def model_of(reply: Json) -> str | None:
    model = as_object(reply).get("model") or as_object(reply).get("modelVersion")
    return model if isinstance(model, str) else None


def usage_of(reply: Json) -> Usage:
    usage = as_object(as_object(reply).get("usage") or as_object(reply).get("usageMetadata"))
    return Usage(_total(usage, _INPUT), _total(usage, _OUTPUT))


def _total(usage: dict[str, Json], fields: tuple[str, ...]) -> int | None:
    numbers = (usage.get(field) for field in fields)
    counts = [int(n) for n in numbers if isinstance(n, Number) and n.is_finite() and 0 <= n < 2**30]
    return sum(counts) if counts else None
