"""Give a recorded conversation the replies that a model behind a corrupting router would give.

The model is taken to copy what it saw. So a line of a reply is damaged only if an earlier message
has it, and the model's own new code keeps the word. This shares no code with the watch.
"""

import json
import random
import re
from typing import Any, NamedTuple

from ..rig.recordings import Conversation, Message

_INLINE_CODE = re.compile(r"(?<=`)[^`\n]+(?=`)")
_SHORTEST_LINE = 8


class Router(NamedTuple):
    word: str
    instead: str = ""

    repairs: float = 0
    """The model puts the word back in this share of the lines."""

    def __str__(self) -> str:
        what = (
            f"replaces `{self.word}` with `{self.instead}`"
            if self.instead
            else f"drops `{self.word}`"
        )
        return what + (f", and the model repairs {self.repairs:.0%}" if self.repairs else "")


class Damage:
    def __init__(self, router: Router, rng: random.Random) -> None:
        self._router, self._rng = router, rng
        edge = r"\b" if router.word.isidentifier() else ""
        self._word = re.compile(edge + re.escape(router.word) + edge)
        self._seen = ""

    def to(self, conversation: Conversation) -> Conversation:
        self._seen, damaged = "", []
        for message in conversation:
            damaged.append(self._reply(message) if message["role"] == "assistant" else message)
            if self._router.word in (damaged[-1]["content"] or ""):
                self._seen += damaged[-1]["content"]
        return damaged

    def _reply(self, message: Message) -> Message:
        reply = message | {"content": self._value(message["content"])}
        for at, call in enumerate(message.get("tool_calls") or ()):
            arguments = json.loads(call["function"]["arguments"])
            if (copied := self._value(arguments)) != arguments:
                changed = call | {"function": call["function"] | {"arguments": json.dumps(copied)}}
                calls = reply["tool_calls"]
                reply["tool_calls"] = [*calls[:at], changed, *calls[at + 1 :]]
        return reply

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(member) for key, member in value.items()}
        if not isinstance(value, str):
            return value
        lines = (self._copied(line) for line in value.split("\n"))
        return _INLINE_CODE.sub(lambda code: self._copied(code[0]), "\n".join(lines))

    def _copied(self, line: str) -> str:
        is_long_enough = len(line) >= _SHORTEST_LINE and self._word.search(line)
        if is_long_enough and line in self._seen and self._rng.random() >= self._router.repairs:
            return self._word.sub(lambda _: self._router.instead, line)
        return line
