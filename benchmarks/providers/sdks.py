"""Give a recorded reply to its API's official SDK, and return what a program would take from it."""

import functools
import io
import json
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import anthropic
import boto3
import botocore
import httpx
import ollama
import openai
import urllib3
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from google import genai

MESSAGES = [{"role": "user", "content": "Hi."}]
_BASE_URL = "http://127.0.0.1:9"
_served = {"body": b"", "type": ""}


def client_that_gets(api: str, body: bytes, content_type: str = "text/event-stream") -> Any:
    """Return the SDK's client. It opens no socket, and takes `body` for the reply to any call."""
    _served.update(body=body, type=content_type)
    return _client(api)


@functools.cache
def _client(api: str) -> Any:
    def transport(library: Any) -> Any:
        def answer(_: object) -> Any:
            headers = {"Content-Type": _served["type"]}
            return library.Response(200, headers=headers, content=iter([_served["body"]]))

        return library.MockTransport(answer)

    def answer_as_aws(request: Any, **_: object) -> AWSResponse:
        body = urllib3.HTTPResponse(io.BytesIO(_served["body"]), preload_content=False)
        return AWSResponse(request.url, 200, {}, body)

    if api == "bedrock-converse":
        session = boto3.Session("AKIDDUMMY", "dummy-secret", region_name="us-east-1")
        config = Config(signature_version=botocore.UNSIGNED, retries={"total_max_attempts": 1})
        client = session.client("bedrock-runtime", endpoint_url=_BASE_URL, config=config)
        client.meta.events.register("before-send", answer_as_aws)
        return client
    if api == "ollama":
        return ollama.Client(_BASE_URL, transport=transport(httpx))
    if api.startswith("gemini"):
        options = {"base_url": _BASE_URL, "httpx_client": httpx.Client(transport=transport(httpx))}
        return genai.Client(api_key="dummy", http_options=options)
    sdk = anthropic if api == "anthropic-messages" else openai
    # These SDKs moved from httpx to httpx2, and their own client says which they are built on.
    bases = (base.__module__.partition(".")[0] for base in sdk.DefaultHttpxClient.__mro__)
    library = sys.modules[next(name for name in bases if name.startswith("httpx"))]
    http = library.Client(transport=transport(library))
    return sdk.Client(api_key="dummy", base_url=_BASE_URL, http_client=http, max_retries=0)


class Reading(NamedTuple):
    text: str

    calls: list[tuple[str, Any]]
    """The name and the arguments of each call that the client has to run."""

    usage: dict[str, int | None]
    """By the names of hopdiff's `Usage`, with `total` for input and output together."""


def read(api: str, body: bytes, content_type: str, is_stream: bool) -> Reading:
    """Raises whatever the SDK raises."""
    return READERS[api](client_that_gets(api, body, content_type), is_stream)


def arguments_in(value: Any) -> Any:
    try:
        return json.loads(value or "{}") if isinstance(value, str) else value or {}
    except ValueError:
        return value


def _plain(models: Iterable[Any]) -> list[dict[str, Any]]:
    return [model.model_dump(warnings=False, exclude_none=True) for model in models]


def _chat(client: Any, is_stream: bool) -> Reading:
    """Add up the chunks as the providers' guides do, since the SDK's helper fails on many."""
    reply = client.chat.completions.create(model="m", messages=MESSAGES, stream=is_stream)
    texts, calls, usage = dict[int, str](), dict[Any, list[str]](), {}
    for chunk in _plain(reply if is_stream else [reply]):
        usage = chunk.get("usage") or chunk.get("x_groq", {}).get("usage") or usage
        for choice in chunk.get("choices", ()):
            at, message = (
                choice.get("index", 0),
                choice.get("delta" if is_stream else "message", {}),
            )
            content = message.get("content", "")
            blocks = content if isinstance(content, list) else [{"text": content}]
            said = "".join(block.get("text", "") for block in blocks) + message.get("refusal", "")
            texts[at] = texts.get(at, "") + said
            legacy = {"function": message.get("function_call", {})}
            for number, piece in enumerate([*message.get("tool_calls", ()), legacy]):
                function = piece.get("function") or piece.get("custom") or {}
                key = at, piece.get("index", number) if is_stream else number
                call = calls.setdefault(key, ["", ""])
                call[0] = function.get("name") or call[0]
                call[1] += function.get("arguments") or function.get("input") or ""
    details = usage.get("prompt_tokens_details", {})
    return Reading(
        "".join(texts[at] for at in sorted(texts)),
        [(name, arguments_in(spelled)) for name, spelled in calls.values() if name],
        {
            "prompt_tokens": usage.get("prompt_tokens"),
            "total": usage.get("total_tokens"),
            "cached_tokens": details.get("cached_tokens"),
            "cache_write_tokens": details.get("cache_write_tokens"),
            "reasoning_tokens": usage.get("completion_tokens_details", {}).get("reasoning_tokens"),
        },
    )


def _responses(client: Any, is_stream: bool) -> Reading:
    reply = client.responses.create(model="m", input="Hi.", stream=is_stream)
    if is_stream:
        events = list(reply)
        reply = [event.response for event in events if hasattr(event, "response")][-1]
        reply.output = reply.output or [e.item for e in events if e.type.endswith("item.done")]
    items, (usage,) = _plain(reply.output), _plain(filter(None, [reply.usage])) or [{}]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    calls = [item for item in items if item["type"] in ("function_call", "custom_tool_call")]
    details = usage.get("input_tokens_details", {})
    return Reading(
        "".join(part.get("text") or part.get("refusal", "") for part in parts),
        [(c["name"], arguments_in(c.get("arguments") or c.get("input"))) for c in calls],
        {
            "prompt_tokens": usage.get("input_tokens"),
            "total": usage.get("total_tokens"),
            "cached_tokens": details.get("cached_tokens"),
            "cache_write_tokens": details.get("cache_write_tokens"),
            "reasoning_tokens": usage.get("output_tokens_details", {}).get("reasoning_tokens"),
        },
    )


def _messages(client: Any, is_stream: bool) -> Reading:
    request = {"model": "m", "max_tokens": 9, "messages": MESSAGES}
    if is_stream:
        with client.beta.messages.stream(**request) as events:
            message = events.get_final_message()
    else:
        message = client.beta.messages.create(**request)
    blocks, (usage,) = _plain(message.content), _plain([message.usage])
    passes = usage.get("iterations") or [usage]

    def summed(*names: str) -> int:
        return sum(one.get(name) or 0 for one in passes for name in names)

    cache = "cache_read_input_tokens", "cache_creation_input_tokens"
    return Reading(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"],
        {
            "input_tokens": summed("input_tokens", *cache),
            "output_tokens": summed("output_tokens"),
            "cached_tokens": summed(cache[0]),
            "cache_write_tokens": summed(cache[1]),
            "reasoning_tokens": usage.get("output_tokens_details", {}).get("thinking_tokens"),
        },
    )


def _gemini(client: Any, is_stream: bool) -> Reading:
    ask = client.models.generate_content_stream if is_stream else client.models.generate_content
    reply = ask(model="m", contents="Hi.")
    chunks = _plain(reply if is_stream else [reply])
    candidates = [candidate for chunk in chunks for candidate in chunk.get("candidates", ())]
    candidates.sort(key=lambda candidate: candidate.get("index", 0))
    parts = [part for one in candidates for part in one.get("content", {}).get("parts", ())]
    calls = [part["function_call"] for part in parts if "function_call" in part]
    if any("partial_args" in call or call.get("will_continue") for call in calls):
        raise NotImplementedError("the SDK leaves a call's pieces to its caller")
    usage = [{}, *(chunk["usage_metadata"] for chunk in chunks if "usage_metadata" in chunk)][-1]
    return Reading(
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        [(call.get("name"), call.get("args", {})) for call in calls],
        {
            "prompt_tokens": usage.get("prompt_token_count"),
            "total": usage.get("total_token_count"),
            "cached_tokens": usage.get("cached_content_token_count"),
            "reasoning_tokens": usage.get("thoughts_token_count"),
        },
    )


def _interactions(client: Any, is_stream: bool) -> Reading:
    reply = client.interactions.create(model="m", input="Hi.", stream=is_stream)
    whole, steps = {}, dict[int, Any]()
    for event in _plain(reply) if is_stream else [{"interaction": _plain([reply])[0]}]:
        whole |= event.get("interaction", {})
        if "step" in event:
            steps[event["index"]] = event["step"]
        elif (delta := event.get("delta", {})).get("type") == "text":
            steps[event["index"]].setdefault("content", []).append(delta)
        elif delta.get("type") == "arguments_delta":
            step = steps[event["index"]]
            step["arguments"] = (step.get("arguments") or "") + delta.get("arguments", "")
    every, usage = list(steps.values()) or whole.get("steps", []), whole.get("usage", {})
    blocks = [
        b for step in every if step["type"] == "model_output" for b in step.get("content", ())
    ]
    return Reading(
        "".join(block.get("text", "") for block in blocks),
        [(s["name"], arguments_in(s["arguments"])) for s in every if s["type"] == "function_call"],
        {
            "prompt_tokens": usage.get("total_input_tokens"),
            "total": usage.get("total_tokens"),
            "cached_tokens": usage.get("total_cached_tokens"),
            "reasoning_tokens": usage.get("total_thought_tokens"),
        },
    )


def _ollama(client: Any, is_stream: bool) -> Reading:
    is_chat = b'"message"' in _served["body"]
    ask = client.chat if is_chat else client.generate
    reply = ask("m", MESSAGES if is_chat else "Hi.", stream=is_stream)
    lines = _plain(reply if is_stream else [reply])
    said = [line.get("message") or {"content": line.get("response", "")} for line in lines]
    calls = [call["function"] for message in said for call in message.get("tool_calls", ())]
    return Reading(
        "".join(message.get("content", "") for message in said),
        [(call["name"], call["arguments"]) for call in calls],
        {
            "prompt_tokens": lines[-1].get("prompt_eval_count"),
            "output_tokens": lines[-1].get("eval_count"),
        },
    )


def _converse(client: Any, is_stream: bool) -> Reading:
    if is_stream:
        by_index, reply = dict[int, Any](), {}
        for event in client.converse_stream(modelId="m")["stream"]:
            (data,) = event.values()
            reply |= data
            block = by_index.setdefault(data.get("contentBlockIndex", -1), {"text": ""})
            block |= data.get("start", {})
            block["text"] += data.get("delta", {}).get("text", "")
            if piece := data.get("delta", {}).get("toolUse"):
                block["toolUse"]["input"] = block["toolUse"].get("input", "") + piece["input"]
        blocks = list(by_index.values())
    else:
        reply = client.converse(modelId="m")
        blocks = reply["output"]["message"]["content"]
    said = [inner for b in blocks for inner in b.get("citationsContent", {}).get("content", [b])]
    calls, usage = [b["toolUse"] for b in blocks if "toolUse" in b], reply.get("usage", {})
    return Reading(
        "".join(block.get("text", "") for block in said),
        [
            (call["name"], arguments_in(call.get("input")))
            for call in calls
            if call.get("type") != "server_tool_use"
        ],
        {
            "total": usage.get("totalTokens"),
            "output_tokens": usage.get("outputTokens"),
            "cached_tokens": usage.get("cacheReadInputTokens"),
            "cache_write_tokens": usage.get("cacheWriteInputTokens"),
        },
    )


READERS = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic-messages": _messages,
    "gemini": _gemini,
    "gemini-interactions": _interactions,
    "ollama": _ollama,
    "bedrock-converse": _converse,
}
