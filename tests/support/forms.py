"""Ollama, Bedrock, Interactions and Code Assist, each through its official client if it has one."""

import asyncio
import json
from itertools import cycle
from typing import NamedTuple

import anthropic
import boto3
import botocore
import httpx
import ollama
from botocore.config import Config
from google import genai

from .bodies import ask

CLAUDE = "us.anthropic.claude-sonnet-4-5-v1:0"
KEY = "dummy-bearer-key"


class Said(NamedTuple):
    """What a client made of a reply."""

    text: str
    arguments: list


def _messages(texts):
    return ask(*texts)["messages"]


def converse_messages(texts):
    return [message | {"content": [{"text": message["content"]}]} for message in _messages(texts)]


def bedrock_client(url, signature=botocore.UNSIGNED, verify=None, attempts=1, **config):
    """Its keys are explicit, so it never looks for any."""
    retries = {"total_max_attempts": attempts, "mode": "standard"}
    return boto3.Session("AKIDDUMMY", "dummy-secret", region_name="us-east-1").client(
        "bedrock-runtime",
        endpoint_url=url,
        verify=verify,
        config=Config(signature_version=signature, retries=retries, **config),
    )


def _ollama_chat(url, texts, stream):
    with ollama.Client(url, headers={"Authorization": f"Bearer {KEY}"}) as client:
        reply = client.chat("m", _messages(texts), stream=stream)
        pieces = [line.message for line in (reply if stream else [reply])]
    calls = [call.function.arguments for piece in pieces for call in piece.tool_calls or ()]
    return Said("".join(piece.content for piece in pieces), calls)


def _ollama_generate(url, texts, stream):
    with ollama.Client(url) as client:
        reply = client.generate("m", texts[-1], stream=stream)
        return Said("".join(line.response for line in (reply if stream else [reply])), [])


def converse(client, texts, stream):
    request = {"modelId": CLAUDE, "messages": converse_messages(texts)}
    if not stream:
        blocks = client.converse(**request)["output"]["message"]["content"]
        calls = [block["toolUse"]["input"] for block in blocks if "toolUse" in block]
        return Said("".join(block.get("text", "") for block in blocks), calls)
    events = client.converse_stream(**request)["stream"]
    deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]
    spelled = "".join(delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta)
    calls = [json.loads(spelled)] if spelled else []
    return Said("".join(delta.get("text", "") for delta in deltas), calls)


def invoke(client, texts, stream):
    request = {"model": CLAUDE, "max_tokens": 9, "messages": _messages(texts)}
    if stream:
        with client.messages.stream(**request) as events:
            blocks = events.get_final_message().content
    else:
        blocks = client.messages.create(**request).content
    calls = [block.input for block in blocks if block.type == "tool_use"]
    return Said("".join(block.text for block in blocks if block.type == "text"), calls)


def _invoke(url, texts, stream):
    with anthropic.AnthropicBedrock(api_key=KEY, aws_region="us-east-1", base_url=url) as client:
        return invoke(client, texts, stream)


def interactions_client(url, **options):
    return genai.Client(api_key=KEY, http_options={"base_url": url}, **options)


def _interactions(url, texts, stream):
    kinds = cycle(["user_input", "model_output"])
    given = [{"type": next(kinds), "content": [{"type": "text", "text": text}]} for text in texts]
    with interactions_client(url) as client:
        reply = client.interactions.create(model="m", input=given, stream=stream)
        if not stream:
            calls = [step.arguments for step in reply.steps if step.type == "function_call"]
            return Said(reply.steps[0].content[0].text, calls)
        deltas = [event.delta for event in reply if event.event_type == "step.delta"]
    spelled = "".join(delta.arguments for delta in deltas if delta.type == "arguments_delta")
    calls = [json.loads(spelled)] if spelled else []
    return Said("".join(delta.text for delta in deltas if delta.type == "text"), calls)


def in_envelope(request):
    return {"model": "m", "project": "p", "user_prompt_id": "u", "request": request}


def _code_assist(url, texts, stream):
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    body = in_envelope(ask(*texts, api="gemini", session_id="s"))
    reply = httpx.post(f"{url}/v1internal:{method}", json=body, timeout=300)
    if reply.is_error:
        raise ValueError(reply.json()["error"]["message"])
    events = [line[6:] for line in reply.text.split("\n") if line] if stream else [reply.text]
    candidates = (json.loads(event)["response"]["candidates"][0] for event in events)
    parts = [part for candidate in candidates for part in candidate["content"]["parts"]]
    calls = [part["functionCall"]["args"] for part in parts if "functionCall" in part]
    return Said("".join(part.get("text", "") for part in parts), calls)


FORMS = {
    "ollama chat": _ollama_chat,
    "ollama generate": _ollama_generate,
    "converse": lambda url, texts, stream: converse(bedrock_client(url, attempts=3), texts, stream),
    "invoke": _invoke,
    "code assist": _code_assist,
    "interactions": _interactions,
}
API_OF = {
    "converse": "bedrock-converse",
    "invoke": "anthropic-messages",
    "code assist": "gemini",
    "interactions": "gemini-interactions",
}


async def call(form, url, *texts, stream=False):
    return await asyncio.to_thread(FORMS[form], url, texts, stream)
