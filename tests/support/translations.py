"""Small bodies in several APIs, and what hopdiff finds between two of them."""

from hopdiff.integrity.diff.compare import compare

from .bodies import encode

CHAT, RESPONSES = "openai-chat", "openai-responses"
MESSAGES, GEMINI = "anthropic-messages", "gemini"


def compared(sent, received, apis=(MESSAGES, CHAT), direction="request", **options):
    told = {"api": apis[0], "received_api": apis[1], "direction": direction}
    # The space keeps two equal bodies from being merely identical.
    return compare(encode(sent), encode(received) + b" ", **told, **options)


def found(*arguments, **options):
    """Each change as its verdict, its kind and its pointer."""
    changes = compared(*arguments, **options).changes
    return [f"{c.verdict}: {c.kind} at {c.pointer}" for c in changes if c.verdict != "equivalent"]


def turns(*said, **more):
    """A request of Chat or Messages. A turn is a role and its content, or a whole message."""
    messages = [t if isinstance(t, dict) else {"role": t[0], "content": t[1]} for t in said]
    return {"messages": messages, **more}


def contents(*said, **more):
    """A request of Gemini."""
    return {"contents": [{"role": role, "parts": parts} for role, parts in said], **more}


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def tool_use(call_id, name="read", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def tool_result(call_id, content, **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def chat_call(call_id, name="read", **arguments):
    function = {"name": name, "arguments": encode(arguments).decode()}
    return {"id": call_id, "type": "function", "function": function}


def chat_calls(*calls, **more):
    return {"role": "assistant", "tool_calls": list(calls), **more}


def chat_result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def image(data="AAAA", media_type="image/png"):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def chat_image(url="data:image/png;base64,AAAA"):
    return {"type": "image_url", "image_url": {"url": url}}


def message(*content, stop="end_turn", **more):
    """A reply of Messages."""
    return {"role": "assistant", "content": list(content), "stop_reason": stop, **more}


def completion(finish="stop", usage=None, **fields):
    choice = {"message": {"role": "assistant", **fields}, "finish_reason": finish}
    return {"choices": [choice], "usage": usage}
