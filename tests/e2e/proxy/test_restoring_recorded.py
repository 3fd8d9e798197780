"""Replay recorded runs of an airline's agent, in which names flow from prose into tool calls."""

import json
import lzma
import os
import re
from pathlib import Path

import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity import StandIns
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.dialects.transcript import ToolCall
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.proxy.config.locations import kept_key
from support.stand_ins import tokens_in

RULES = """
[[rule]]
name = "names"
words = {names}
in_code = "keep"

[[rule]]
name = "users"
pattern = '[a-z]+_[a-z]+_\\d{{4}}'
in_code = "keep"
"""


def said_in(message):
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    return message["content"] or "", [(c["name"], json.loads(c["arguments"])) for c in calls]


def as_the_model_saw_it(message, values, request):
    """The model can only write the stand-in of a value that it was given as one."""
    given, spelled = set(tokens_in(request)), json.dumps(said_in(message))
    for value, token in values.items():
        spelled = re.sub(rf"\b{value}\b", token, spelled) if token in given else spelled
    text, calls = json.loads(spelled)
    return ScriptedReply(text, tuple(ScriptedCall(*call) for call in calls), chars_per_delta=5)


async def test_every_reply_is_delivered_as_it_was_recorded(proxy, upstream):
    if not (folder := os.environ.get("HOPDIFF_CONVERSATIONS")):
        pytest.skip("HOPDIFF_CONVERSATIONS names no folder of .jsonl.xz conversations")
    recorded = lzma.decompress(Path(folder, "airline-agent.jsonl.xz").read_bytes()).decode()
    names = sorted(set(re.findall(r'_name\\": ?\\"(\w+)', recorded)))
    running = await proxy(RULES.format(names=json.dumps(names)))
    for line in recorded.splitlines():
        found = {
            "names": [name for name in names if name in line],
            "users": re.findall(r"[a-z]+_[a-z]+_\d{4}", line),
        }
        values = {v: StandIns(k, kept_key()).token_for(v) for k in found for v in found[k]}
        messages, earlier = json.loads(line)["messages"], []
        for at, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            upstream.reply = lambda sent: as_the_model_saw_it(message, values, sent.body)  # noqa: B023
            reply = await running.post({"messages": messages[:at], "stream": at % 4 == 0})
            delivered = MAIN_ENDPOINTS["openai-chat"].read(reply.data, "response")
            calls = [part for _, part in delivered.parts() if isinstance(part, ToolCall)]
            arguments = [(call.name.text, json.loads(call.arguments.text)) for call in calls]
            assert (delivered.text, arguments) == said_in(message)
            # The history is the same on every turn, or the prompt cache would miss.
            assert upstream.last.json["messages"][: len(earlier)] == earlier
            earlier = upstream.last.json["messages"]
    restored = [sum(exchange.restored.values()) for exchange in running.exchanges]
    print(f"{len(restored)} replies, {sum(map(bool, restored))} with {sum(restored)} stand-ins")
    assert sum(restored) > 100
    assert [event for event in running.events() if event["level"] != "info"] == []
