"""Build request bodies. No two are the same, and their text comes from the standard library."""

import argparse
import json
import random
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from pydoc_data.topics import topics

from ..rig.recordings import CHAT, Conversation, read_conversations, turns

MESSAGES = "/v1/messages"

_SOURCE = Path(argparse.__file__).read_text("utf-8")
_SENTENCES = sorted(
    set(re.findall(r"[A-Z][a-z]+ [a-z ,]{40,120}\.", " ".join(" ".join(topics.values()).split())))
)
_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": f"tool_{number}",
            "description": " ".join(_SENTENCES[number * 3 : number * 3 + 3]),
            "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
        },
    }
    for number in range(8)
]
_rng, _serial = random.Random(1), count()


def _prose(size: int, name: str = "") -> str:
    """The prose has `name` in its first sentence, and paragraphs of about 250 characters."""
    text = f"This is note {next(_serial)}{(f' from {name}' if name else '')}."
    while len(text) < size - 40:
        text += (" " if len(text.rpartition("\n")[2]) < 250 else "\n\n") + _rng.choice(_SENTENCES)
    return text


def _code(size: int) -> str:
    start = _rng.randrange(len(_SOURCE) - size)
    return f"# {next(_serial)}\n{_SOURCE[start : start + size]}"


def _body(messages: list[object], **more: object) -> bytes:
    body = {"model": "gpt-4o", "messages": messages, **more}
    return json.dumps(body, separators=(",", ":")).encode()


def _history(messages: int) -> list[object]:
    """Build an agent's turns. One message in ten is a user's, and a rule matches half of those."""
    history: list[object] = [{"role": "system", "content": _prose(3_000)}]
    for index in range(messages - 1):
        if index % 10 == 0:
            history.append(
                {"role": "user", "content": _prose(500, ("Zephyrine" if index % 20 == 0 else ""))}
            )
        elif index % 10 == 9:
            history.append({"role": "assistant", "content": _prose(500)})
        elif index % 2:
            function = {"name": "tool_1", "arguments": json.dumps({"path": f"src/{index}.py"})}
            call = {"id": f"call_{next(_serial)}", "type": "function", "function": function}
            history.append({"role": "assistant", "content": _prose(150), "tool_calls": [call]})
        else:
            history.append({"role": "tool", "tool_call_id": call["id"], "content": _code(7_350)})
    return history


def chat() -> Iterator[bytes]:
    system = {"role": "system", "content": _prose(1_400)}
    while True:
        yield _body([system, {"role": "user", "content": _prose(500, "Zephyrine")}])


def agent_turn() -> Iterator[bytes]:
    """The new message is by turns a user's that a rule matches, and a tool's result."""
    history = _history(59)
    start, end = _body([*history, "NEW"], tools=_TOOLS).split(b'"NEW"')
    while True:
        result = {"role": "tool", "tool_call_id": "call_0", "content": _code(3_300)}
        for new in ({"role": "user", "content": _prose(500, "Zephyrine")}, result):
            yield start + json.dumps(new).encode() + end


def unseen_turn(messages: int = 60) -> Iterator[bytes]:
    while True:
        yield _body(_history(messages), tools=_TOOLS)


def matching_prose() -> Iterator[bytes]:
    while True:
        text = _prose(190_000).replace(" the ", " the Zephyrine ")
        yield _body([{"role": "user", "content": text}])


def recorded_turns(folder: Path) -> Iterator[tuple[bytes, bytes]]:
    """Yield each request with its reply. Eight conversations are under way at a time."""
    for number, (request, reply) in enumerate(_interleaved(folder, turns)):
        # The upstream finds the reply by this number.
        request = b'{"user":"recorded %d",%b' % (number, request[1:])
        # The recordings have no counts, and without them some checks would have nothing to do.
        usage = {"prompt_tokens": len(request) // 4, "completion_tokens": len(reply) // 4}
        more = json.dumps({"model": "gpt-4o", "usage": usage}).encode()
        yield request, b"%b,%b" % (reply[:-1], more[1:])


def recorded_turns_as_messages(folder: Path) -> Iterator[tuple[bytes, bytes]]:
    for number, (request, content) in enumerate(_interleaved(folder, _turns_as_messages)):
        model = {"model": "claude-sonnet-4-5"}
        head = json.dumps({"metadata": {"user_id": f"recorded {number}"}, **model})
        usage = {"input_tokens": len(request) // 4, "output_tokens": len(content) // 4}
        reply = {"id": f"msg_{number}", "type": "message", "role": "assistant", **model}
        reply |= {"content": json.loads(content), "stop_reason": "end_turn", "usage": usage}
        yield b"%b,%b" % (head.encode()[:-1], request[1:]), json.dumps(reply).encode()


RECORDED = {CHAT: recorded_turns, MESSAGES: recorded_turns_as_messages}


def _interleaved(
    folder: Path, turns_of: Callable[[Conversation], Iterator[tuple[bytes, bytes]]]
) -> Iterator[tuple[bytes, bytes]]:
    conversations = read_conversations(folder)
    random.Random(1).shuffle(conversations)
    waiting = map(turns_of, conversations)
    running = deque(islice(waiting, 8))
    while running:
        if turn := next(running[0], None):
            yield turn
            running.rotate(-1)
        else:
            running.popleft()
            running.extend(islice(waiting, 1))


def _turns_as_messages(conversation: Conversation) -> Iterator[tuple[bytes, bytes]]:
    """Yield each request with the content of its reply."""
    system, spelled = "", list[str]()
    for message in conversation:
        role, text = message["role"], message.get("content") or ""
        blocks: list[object] = [{"type": "text", "text": text}] if text else []
        if role == "system":
            system = text
            continue
        if role == "tool":
            result = {"tool_use_id": message["tool_call_id"], "content": text}
            role, blocks = "user", [{"type": "tool_result", **result}]
        for call in message.get("tool_calls") or ():
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        if role == "assistant":
            head = f'"max_tokens":4096,"system":{json.dumps(system)}'
            yield (
                f'{{{head},"messages":[{",".join(spelled)}]}}'.encode(),
                json.dumps(blocks).encode(),
            )
        spelled += [json.dumps({"role": role, "content": blocks})] if blocks else []


def questions_on_one_document() -> Iterator[bytes]:
    """These share 20 KB in the same message, and differ in one number."""
    document = _prose(20_000)
    for number in count():
        question = f"{document}\n\nPlease continue with section {number} of it."
        yield _body([{"role": "user", "content": question}])


def stream(events: int, gap_ms: int, number: int, name: str = "") -> bytes:
    text = f"Stream {events} events, {gap_ms} ms apart, as {number}{name and f', for {name}'}."
    return _body([{"role": "user", "content": text}], stream=True)


def paced_stream(name: str = "") -> Iterator[bytes]:
    while True:
        yield stream(500, 2, next(_serial), name)
