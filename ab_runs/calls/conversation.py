"""One conversation, as a request to each API."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from ...integrity.dialects.dialect import Api
from ...integrity.jsontext.values import Json, as_object


class ToolUse(NamedTuple):
    """A call that the assistant made, and its result."""

    name: str
    arguments: Mapping[str, Json]
    result: str


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Conversation:
    turns: Sequence[str | ToolUse]
    """Texts alternate between user and assistant. Tool uses may follow a user's text."""

    system: str = ""
    tools: Sequence[Tool] = ()

    schema: Json = None
    """A JSON schema that the answer must fit."""

    sampling: Mapping[str, Json] = field(default_factory=dict)

    def request(self, api: Api, model: str, stream: bool = False) -> Json:
        return with_settings(_BUILDERS[api](self), api, model, self.sampling, stream)

    def spoken(self, assistant: str = "assistant") -> list[tuple[str, str | ToolUse]]:
        """Each text with its role, and each tool use with an id."""
        spoken, texts = list[tuple[str, str | ToolUse]](), 0
        for index, turn in enumerate(self.turns):
            is_text = isinstance(turn, str)
            spoken.append(
                ((assistant if texts % 2 else "user") if is_text else f"call_{index}", turn)
            )
            texts += is_text
        return spoken


def path_of(api: Api, model: str, stream: bool = False) -> str:
    """Below the base URL that the API's own SDK takes."""
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return {
        "openai-chat": "/chat/completions",
        "openai-responses": "/responses",
        "anthropic-messages": "/v1/messages",
        "gemini": f"/v1beta/models/{quote(model.removeprefix('models/'))}:{method}",
    }[api]


def with_settings(
    body: dict[str, Json], api: Api, model: str, sampling: Mapping[str, Json], stream: bool
) -> Json:
    """`max_tokens`, `top_p` and `top_k` get each API's own name. Other keys go as they are."""
    if api == "gemini":
        names = {"max_tokens": "maxOutputTokens", "top_p": "topP", "top_k": "topK"}
        settings = as_object(body.get("generationConfig")) | {
            names.get(key, key): value for key, value in sampling.items()
        }
        return body | ({"generationConfig": settings} if settings else {})
    names = {"max_tokens": "max_output_tokens"} if api == "openai-responses" else {}
    kept = {key: value for key, value in body.items() if stream or not key.startswith("stream")}
    settings = {names.get(key, key): value for key, value in sampling.items()}
    return kept | {"model": model} | settings | ({"stream": True} if stream else {})


def _given(**fields: Json) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value}


def _chat(talk: Conversation) -> dict[str, Json]:
    messages: list[Json] = [{"role": "system", "content": talk.system}] * bool(talk.system)
    for who, turn in talk.spoken():
        if isinstance(turn, str):
            messages.append({"role": who, "content": turn})
        else:
            function = {"name": turn.name, "arguments": json.dumps(turn.arguments)}
            call = {"id": who, "type": "function", "function": function}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": who, "content": turn.result})
    named = {"name": "answer", "schema": talk.schema}
    return _given(
        messages=messages,
        tools=[{"type": "function", "function": tool._asdict()} for tool in talk.tools],
        response_format=talk.schema and {"type": "json_schema", "json_schema": named},
    )


def _responses(talk: Conversation) -> dict[str, Json]:
    items: list[Json] = []
    for who, turn in talk.spoken():
        if isinstance(turn, str):
            items.append({"role": who, "content": turn})
        else:
            call = {"call_id": who, "name": turn.name, "arguments": json.dumps(turn.arguments)}
            items.append({"type": "function_call", **call})
            items.append({"type": "function_call_output", "call_id": who, "output": turn.result})
    named = {"type": "json_schema", "name": "answer", "schema": talk.schema}
    return _given(
        instructions=talk.system,
        input=items,
        tools=[{"type": "function", **tool._asdict()} for tool in talk.tools],
        text=talk.schema and {"format": named},
    )


def _messages(talk: Conversation) -> dict[str, Json]:
    messages: list[Json] = []
    for who, turn in talk.spoken():
        if isinstance(turn, str):
            messages.append({"role": who, "content": turn})
        else:
            call = {"type": "tool_use", "id": who, "name": turn.name, "input": turn.arguments}
            result = {"type": "tool_result", "tool_use_id": who, "content": turn.result}
            messages.append({"role": "assistant", "content": [call]})
            messages.append({"role": "user", "content": [result]})
    return _given(
        max_tokens=4096,  # This API has no default.
        system=talk.system,
        messages=messages,
        tools=[{"name": n, "description": d, "input_schema": p} for n, d, p in talk.tools],
        output_config=talk.schema and {"format": {"type": "json_schema", "schema": talk.schema}},
    )


def _gemini(talk: Conversation) -> dict[str, Json]:
    contents: list[Json] = []
    for who, turn in talk.spoken("model"):
        if isinstance(turn, str):
            contents.append({"role": who, "parts": [{"text": turn}]})
        else:
            call = {"name": turn.name, "args": turn.arguments}
            result = {"name": turn.name, "response": {"output": turn.result}}
            contents.append({"role": "model", "parts": [{"functionCall": call}]})
            contents.append({"role": "user", "parts": [{"functionResponse": result}]})
    declared = [{"name": n, "description": d, "parametersJsonSchema": p} for n, d, p in talk.tools]
    as_json = {"responseMimeType": "application/json", "responseJsonSchema": talk.schema}
    return _given(
        systemInstruction=talk.system and {"parts": [{"text": talk.system}]},
        contents=contents,
        tools=declared and [{"functionDeclarations": declared}],
        generationConfig=talk.schema and as_json,
    )


_BUILDERS = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic-messages": _messages,
    "gemini": _gemini,
}
