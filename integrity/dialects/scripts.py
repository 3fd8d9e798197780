"""A script is what hopdiff says when it plays a model. Each API gives it a wire form."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..jsontext.values import Json

ScriptedEvent = tuple[str | None, Json]
"""An event is a name, if the API gives it one, and its data."""


class ScriptedCall(NamedTuple):
    name: str
    arguments: dict[str, Json]


@dataclass(frozen=True)
class ReplyScript:
    text: str = ""
    tool_calls: tuple[ScriptedCall, ...] = ()
    model: str = "scripted"
    hit_token_cap: bool = False
    input_tokens: int = 12
    chars_per_delta: int = 8
    id: str = "1"

    def deltas(self, text: str) -> list[str]:
        size = self.chars_per_delta
        return [text[start : start + size] for start in range(0, len(text), size)]

    def ending(self, plain: str, with_tools: str, capped: str) -> str:
        return capped if self.hit_token_cap else with_tools if self.tool_calls else plain


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def without_empty(**fields: Json) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value}


def with_top_level_settings(
    body: dict[str, Json], model: str, sampling: Mapping[str, Json], stream: bool
) -> dict[str, Json]:
    """This serves an API that takes the model, the sampling and `stream` as top-level fields."""
    kept = {key: value for key, value in body.items() if stream or not key.startswith("stream")}
    return kept | {"model": model} | dict(sampling) | ({"stream": True} if stream else {})
