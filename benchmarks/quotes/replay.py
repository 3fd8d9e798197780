"""Replay recorded conversations through a pipeline and the quote watch, with no sockets."""

import json
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from multidict import CIMultiDict

from hopdiff.proxy.alerts import Alerts
from hopdiff.proxy.checks.seen import Remembered
from hopdiff.proxy.checks.worker import checked
from hopdiff.proxy.config.settings import Config, RouteSettings
from hopdiff.proxy.exchange import Ending, Exchange
from hopdiff.proxy.pipeline.pipeline import Pipeline
from hopdiff.proxy.routes import Route

PATH = "/v1/chat/completions"

Message = dict[str, Any]
Conversation = list[Message]


def read_conversations(folder: Path) -> list[Conversation]:
    """Each line of a `.jsonl` or `.jsonl.xz` file has Chat messages under "messages"."""
    conversations = []
    for path in sorted([*folder.glob("*.jsonl"), *folder.glob("*.jsonl.xz")]):
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        conversations += [json.loads(line)["messages"] for line in content.splitlines() if line]
    return conversations


def turns(conversation: Conversation) -> Iterator[tuple[bytes, bytes]]:
    """Yield each request with its reply."""
    spelled = [json.dumps(message) for message in conversation]
    for at, message in enumerate(conversation):
        if message["role"] == "assistant":
            choice = f'{{"index":0,"message":{spelled[at]},"finish_reason":"stop"}}'
            yield (
                f'{{"model":"gpt-4o","messages":[{",".join(spelled[:at])}]}}'.encode(),
                f'{{"id":"r{at}","object":"chat.completion","choices":[{choice}]}}'.encode(),
            )


class Replay:
    def __init__(self) -> None:
        config = Config(routes=(RouteSettings(upstream="http://127.0.0.1:9"),))
        self._route, self._remembered = Route(config.routes[0]), Remembered([], config.limits)
        self._alerts = Alerts(config, [], lambda event: None)
        self._pipeline = Pipeline(config, [], bytes(32), self._alerts, lambda exchange: None)

    def exchanges(self, conversation: Conversation) -> Iterator[Exchange]:
        for request, reply in turns(conversation):
            flow = self._pipeline.begin(self._route, "POST", PATH, "", CIMultiDict())
            flow.request_body(request)
            flow.reply_headers(200, CIMultiDict({"Content-Type": "application/json"}))
            flow.reply_data(reply)
            flow.reply_end(Ending.COMPLETE)
            yield checked(flow.finish(), self._remembered, self._alerts)
