"""Small request bodies, and the sample files."""

import json
from pathlib import Path

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "cases"
APIS = ["openai-chat", "openai-responses", "anthropic-messages", "gemini"]
ALL_APIS = [*APIS, "ollama", "bedrock-converse", "gemini-interactions"]
PATHS = {
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic-messages": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}
LOOP = "for (const x of xs) {\n  if (x.skip) continue;\n  use(x);\n}"
FENCED = f"Please check this:\n```js\n{LOOP}\n```"


def ask(*texts, api="openai-chat", **settings):
    """A conversation in which the user and the assistant take turns."""
    other = "model" if api == "gemini" else "assistant"
    turns = [(other if index % 2 else "user", text) for index, text in enumerate(texts)]
    if api == "gemini":
        return {"contents": [{"role": r, "parts": [{"text": t}]} for r, t in turns], **settings}
    key = "input" if api == "openai-responses" else "messages"
    return {"model": "m", key: [{"role": r, "content": t} for r, t in turns], **settings}


def with_tool_result(result, arguments='{"path": "a.js"}'):
    call = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": arguments}}
    messages = [
        {"role": "user", "content": "Read it."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
    ]
    return {"model": "m", "messages": messages}


def encode(value):
    return json.dumps(value).encode()


def as_bytes(body):
    return body if isinstance(body, bytes) else encode(body)


def json_lines(name):
    return [json.loads(line) for line in (CASES / name).read_bytes().splitlines()]
