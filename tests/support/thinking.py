"""A scripted reply as a stream that opens with signed thinking, in each API's own way."""

import base64
import json

from hopdiff.integrity.dialects.registry import DIALECTS

from .aws_frames import event_frame


def thinking_events(api, reply, thought):
    """Each event as its name and its data."""
    signature = base64.b64encode(f"signed: {thought}".encode()).decode()
    events = json.loads(json.dumps(list(DIALECTS[api].writer.events(reply))))
    return _ADDERS[api](events, reply.deltas(thought), signature)


def framed(events, api="openai-chat"):
    if api == "ollama":
        return [f"{json.dumps(data)}\n".encode() for _, data in events]
    if api == "bedrock-converse":
        return [event_frame(name, **data) for name, data in events]
    return [
        (f"event: {name}\n" if name else "").encode()
        + f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
        for name, data in events
    ]


def _in_chat(events, pieces, signature):
    opening, *rest = events
    choices = ([{"index": 0, "delta": {"reasoning_content": piece}}] for piece in pieces)
    return [opening, *((None, opening[1] | {"choices": c}) for c in choices), *rest]


def _in_messages(events, pieces, signature):
    def event(name, **fields):
        return name, {"type": name, "index": 0, **fields}

    opening, *rest = events
    deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces]
    deltas.append({"type": "signature_delta", "signature": signature})
    empty = {"type": "thinking", "thinking": "", "signature": ""}
    return [
        opening,
        event("content_block_start", content_block=empty),
        *(event("content_block_delta", delta=delta) for delta in deltas),
        event("content_block_stop"),
        *_shifted(rest, "index"),
    ]


def _in_responses(events, pieces, signature):
    def event(name, **fields):
        return f"response.{name}", {"type": f"response.{name}", "output_index": 0, **fields}

    opening, *rest = events
    at, part = {"item_id": "rs_1", "summary_index": 0}, {"type": "summary_text", "text": ""}
    whole = part | {"text": "".join(pieces)}
    empty = {"type": "reasoning", "id": "rs_1", "summary": []}
    item = empty | {"summary": [whole], "encrypted_content": signature}
    rest[-1][1]["response"]["output"].insert(0, item)
    return [
        opening,
        event("output_item.added", item=empty),
        event("reasoning_summary_part.added", **at, part=part),
        *(event("reasoning_summary_text.delta", **at, delta=piece) for piece in pieces),
        event("reasoning_summary_text.done", **at, text=whole["text"]),
        event("reasoning_summary_part.done", **at, part=whole),
        event("output_item.done", item=item),
        *_shifted(rest, "output_index"),
    ]


def _in_gemini(events, pieces, signature):
    """The signature goes on the first call, or else on the last part."""
    parts = [data["candidates"][0]["content"]["parts"][0] for _, data in events]
    next((p for p in parts if "functionCall" in p), parts[-1])["thoughtSignature"] = signature
    contents = ({"role": "model", "parts": [{"text": p, "thought": True}]} for p in pieces)
    model = {"modelVersion": events[0][1]["modelVersion"]}
    return [
        *((None, {"candidates": [{"index": 0, "content": c}]} | model) for c in contents),
        *events,
    ]


def _in_interactions(events, pieces, signature):
    def event(name, **fields):
        return name, {"index": 0, **fields, "event_type": name}

    opening, *rest = events
    deltas = [{"type": "thought_summary", "content": {"type": "text", "text": p}} for p in pieces]
    deltas.append({"type": "thought_signature", "signature": signature})
    return [
        opening,
        event("step.start", step={"type": "thought"}),
        *(event("step.delta", delta=delta) for delta in deltas),
        event("step.stop"),
        *_shifted(rest, "index"),
    ]


def _in_converse(events, pieces, signature):
    opening, *rest = events
    thoughts = [*({"text": piece} for piece in pieces), {"signature": signature}]
    at = {"contentBlockIndex": 0}
    return [
        opening,
        *(("contentBlockDelta", at | {"delta": {"reasoningContent": t}}) for t in thoughts),
        ("contentBlockStop", at),
        *_shifted(rest, "contentBlockIndex"),
    ]


def _in_ollama(events, pieces, signature):
    first = events[0][1] | {"done": False}
    said = ({"role": "assistant", "content": "", "thinking": piece} for piece in pieces)
    return [*((None, first | {"message": message}) for message in said), *events]


def _shifted(events, key):
    return [(name, data | {key: data[key] + 1} if key in data else data) for name, data in events]


_ADDERS = {
    "openai-chat": _in_chat,
    "anthropic-messages": _in_messages,
    "openai-responses": _in_responses,
    "gemini": _in_gemini,
    "gemini-interactions": _in_interactions,
    "bedrock-converse": _in_converse,
    "ollama": _in_ollama,
}
