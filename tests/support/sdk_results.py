"""What each official SDK makes of a stream, less the bookkeeping such as ids and times."""

from collections import defaultdict

from benchmarks.providers.sdks import MESSAGES, client_that_gets
from hopdiff.integrity.jsontext.values import parse_if_json


def result_of(api, stream):
    """If the SDK fails, the result is None."""
    client = client_that_gets(api, stream)
    try:
        return _READERS[api](client)
    except Exception:
        return None


def _plain(model, *bookkeeping):
    def without(value):
        if isinstance(value, dict):
            kept = {k: without(v) for k, v in value.items() if k not in bookkeeping}
            kept["arguments"] = parse_if_json(kept.get("arguments"))
            return {key: inner for key, inner in kept.items() if inner not in (None, "", [], {})}
        return [without(item) for item in value] if isinstance(value, list) else value

    return model and without(model.model_dump(warnings=False))


def _counts(usage, *names):
    return [getattr(usage, name, None) for name in names]


def _chat(client):
    with client.chat.completions.stream(model="m", messages=MESSAGES) as events:
        shown = "".join(event.delta for event in events if event.type == "content.delta")
        final = events.current_completion_snapshot
    choices = [_plain(choice) for choice in final.choices]
    return shown, choices, _counts(final.usage, "prompt_tokens", "completion_tokens")


def _responses(client):
    """Most programs read the events themselves, and the SDK's helper fails on llama.cpp's."""
    events = list(client.responses.create(model="m", input="Hi.", stream=True))
    shown = "".join(e.delta for e in events if e.type == "response.output_text.delta")
    acted_on = [_item(e.item) for e in events if e.type == "response.output_item.done"]
    acted_on.sort(key=lambda item: item.get("type"))  # Only the order of the calls matters.
    (closing,) = (event.response for event in events if event.type == "response.completed")
    try:
        with client.responses.stream(model="m", input="Hi.") as stream:
            added_up = list(map(_item, stream.get_final_response().output))
    except Exception:
        added_up = None
    counts = _counts(closing.usage, "input_tokens", "output_tokens")
    return shown, acted_on, list(map(_item, closing.output)), added_up, closing.status, counts


def _item(item):
    return {"status": "completed"} | _plain(item, "id")


def _messages(client):
    with client.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as events:
        shown, final = "".join(events.text_stream), events.get_final_message()
    counts = _counts(final.usage, "input_tokens", "output_tokens")
    return shown, [_plain(block) for block in final.content], final.stop_reason, counts


def _gemini(client):
    """The SDK adds nothing up, so this does what its chats and Gemini CLI do."""
    chunks = list(client.models.generate_content_stream(model="m", contents="Hi."))
    parts = [part for chunk in chunks for part in chunk.parts or ()]
    reasons = [c.finish_reason for chunk in chunks for c in chunk.candidates or ()]
    usage = [chunk.usage_metadata for chunk in chunks if chunk.usage_metadata][-1:]
    return (
        "".join(part.text or "" for part in parts if not part.thought),
        "".join(part.text or "" for part in parts if part.thought),
        [_plain(p, "text") for p in parts if p.function_call or p.thought_signature],
        list(filter(None, reasons))[-1:],
        [_counts(last, "prompt_token_count", "candidates_token_count") for last in usage],
    )


def _interactions(client):
    """The SDK adds nothing up. This keeps each step by its index, and takes it at its stop."""
    shown, steps, stopped, ending = "", {}, {}, None
    for event in client.interactions.create(model="m", input="Hi.", stream=True):
        match getattr(event, "event_type", None):
            case "step.start":
                steps[event.index] = defaultdict(str, _plain(event.step))
            case "step.delta":
                piece = event.delta.model_dump(warnings=False, exclude_none=True)
                shown += piece.get("text", "") if piece["type"] == "text" else ""
                for key, text in piece.get("content", piece).items():
                    steps[event.index][piece["type"], key] += text if key != "type" else ""
            case "step.stop":
                stopped[event.index] = {k: parse_if_json(v) for k, v in steps[event.index].items()}
            case "interaction.completed":
                counts = _counts(
                    event.interaction.usage, "total_input_tokens", "total_output_tokens"
                )
                ending = event.interaction.status, counts
    return shown, [stopped[index] for index in sorted(stopped)], ending


def _ollama(client):
    """The client adds nothing up, so this does what the examples in its docs do."""
    lines = list(client.chat("m", MESSAGES, stream=True))
    return (
        "".join(line.message.content or "" for line in lines),
        "".join(line.message.thinking or "" for line in lines),
        [_plain(call) for line in lines for call in line.message.tool_calls or ()],
        [line.done_reason for line in lines if line.done][:1],
        [_counts(line, "prompt_eval_count", "eval_count") for line in lines if line.done][:1],
    )


def _converse(client):
    """The client adds nothing up. This keeps each block by its index, and takes it at its stop."""
    shown, blocks, stopped, ending = "", defaultdict(lambda: defaultdict(str)), {}, {}
    for event in client.converse_stream(modelId="m")["stream"]:
        for name, data in event.items():
            if not name.startswith("contentBlock"):
                ending |= data
                continue
            block, delta = blocks[data["contentBlockIndex"]], data.get("delta", {})
            shown += delta.get("text", "")
            block |= data.get("start", {}).get("toolUse", {})
            for kind, piece in delta.items():
                for key, text in piece.items() if isinstance(piece, dict) else [("", piece)]:
                    block[kind, key] += text
            if name == "contentBlockStop" and any(block.values()):
                stopped[data["contentBlockIndex"]] = {k: parse_if_json(v) for k, v in block.items()}
    counts = [ending.get("usage", {}).get(name) for name in ("inputTokens", "outputTokens")]
    return shown, [stopped[index] for index in sorted(stopped)], ending["stopReason"], counts


_READERS = {
    "ollama": _ollama,
    "bedrock-converse": _converse,
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic-messages": _messages,
    "gemini": _gemini,
    "gemini-interactions": _interactions,
}
