"""A hosted router with a scripted model, in any API. Each field is a fault or an honest trait."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.transcript import Setting, Speaker, joined_text
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.jsontext.node import Node

TOKENIZERS = {
    "words": lambda text: len(text.split()),
    "quarters": lambda text: len(text) // 4,
    "thirds": lambda text: len(text) // 3,
    "pieces": lambda text: len(re.findall(r"[A-Za-z]{1,6}|\S", text)),
}
MODEL = "claude-sonnet-4-5"
THINKING = {"low": 60, "medium": 300, "high": 900}


@dataclass
class MockRouter:
    """Set it as a FakeUpstream's `reply`."""

    skill: str = "good"  # Or weak, or mute.
    tokenizer: str = "pieces"
    has_usage: bool = True
    has_vision: bool = True
    has_tools: bool = True
    has_thinking: bool = True
    has_cache: bool = True
    refuses_above: int = 10**9
    preamble: int = 0

    cuts: str = ""  # The start, the middle or the end.
    cuts_messages: bool = False
    window_characters: int = 12_000
    inflation: float = 1
    drops_tools: bool = False
    drops_images: bool = False
    effort: Callable = lambda asked: asked
    breaks_cache: bool = False
    rewrites: tuple = ("", "")
    rewrites_when_streamed: tuple = (False, True)
    model: str = f"{MODEL}-20250929"

    tokens_sent: int = 0
    prefixes: set = field(default_factory=set)

    def __call__(self, received):
        request, count = received.dialect.read_request(Node(received.json)), self.count
        system = joined_text(part for who, part in request.parts() if who is Speaker.SYSTEM)
        texts = [joined_text(t.parts) for t in request.turns if t.speaker is not Speaker.SYSTEM]
        tools, images = request.tools, len(list(request.media()))
        self.tokens_sent += count(system, texts, tools, images)
        if count(system, texts, tools, images) > self.refuses_above:
            return refusal(received, "The prompt is too long.")
        if images and not self.has_vision:
            return refusal(received, "This model takes no images.")
        if not (self.drops_tools or all(tool.name for tool in tools)):
            return refusal(received, "A tool has no name.")
        texts, tools = self.cut(texts), tools if self.has_tools and not self.drops_tools else ()
        images = 0 if self.drops_images else images
        tokens = round((self.preamble + count(system, texts, tools, images)) * self.inflation)
        text, calls = self.answer(system, texts, tools, images, received.wants_stream)
        for stop in request.settings.get(Setting.STOP, Node([])).value:
            text = text.partition(stop)[0]
        reply = ScriptedReply(text, calls, self.model, input_tokens=tokens)
        if received.wants_stream:
            return reply
        body = json.loads(reply.body(received.dialect))
        asked = request.settings.get(Setting.EFFORT)
        thought = THINKING[self.effort(asked.value)] if asked and self.has_thinking else 0
        add_usage(body, received.api, thought, *self.cache(system))
        if not self.has_usage:
            body = {k: v for k, v in body.items() if not re.match("usage|.*eval_count", k)}
        return web.json_response(body)

    def count(self, system, texts, tools=(), images=0):
        described = [json.dumps(tool.node.value) for tool in tools]
        pieces = [system, *texts, *described]
        return sum(TOKENIZERS[self.tokenizer](piece) + 4 for piece in pieces) + 85 * images

    def cut(self, texts):
        room, whole = self.window_characters, "\0".join(texts)
        if not self.cuts or len(whole) <= room:
            return texts
        if self.cuts_messages:
            place = {"start": 0, "middle": len(texts) // 2, "end": -1}[self.cuts]
            return self.cut([t for t in texts if t is not texts[place]]) if texts[1:] else texts
        head = {"start": 0, "middle": room // 2, "end": room}[self.cuts]
        return (whole[:head] + whole[len(whole) - room + head :]).split("\0")

    def cache(self, system):
        """Return the tokens that are read and written."""
        size = self.count(system, [])
        if not self.has_cache or size < 1024:
            return 0, 0
        is_known = system in self.prefixes and not self.breaks_cache
        self.prefixes.add(system)
        return (size, 0) if is_known else (0, size)

    def answer(self, system, texts, tools, images, is_streamed):
        said = texts[-1]
        if self.skill == "mute":
            return "", ()
        if self.skill == "weak":
            said = " ".join(word for word in said.split()[:-1] if len(word) < 9)
        if tools:
            said = (
                said.replace(*self.rewrites) if is_streamed in self.rewrites_when_streamed else said
            )
            (name,) = tools[0].schema.value["properties"]
            return "", (ScriptedCall(tools[0].name, {name: said}),)
        if self.skill == "weak" or system.startswith("Repeat"):
            return said[:200], ()
        recalled = re.findall(r"code word is (\w+)", " ".join(texts))
        return "Purple" if images else " ".join(recalled) or "OK", ()


def refusal(received, message):
    return web.json_response(received.dialect.writer.error(400, "invalid", message), status=400)


def add_usage(body, api, thought, read, written):
    usage = body.get("usage") or body.get("usageMetadata")
    cached = {"cached_tokens": read, "cache_write_tokens": written}
    match api:
        case "openai-chat":
            usage["prompt_tokens_details"] = cached
            usage["completion_tokens_details"] = {"reasoning_tokens": thought}
        case "openai-responses":
            usage["input_tokens_details"] = cached
            usage["output_tokens_details"] = {"reasoning_tokens": thought}
        case "anthropic-messages":
            usage["input_tokens"] -= read + written
            usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
            usage["output_tokens_details"] = {"thinking_tokens": thought}
        case "gemini":
            usage |= {"cachedContentTokenCount": read, "thoughtsTokenCount": thought}
        case "gemini-interactions":
            usage |= {"total_cached_tokens": read, "total_thought_tokens": thought}
        case "bedrock-converse":
            usage["inputTokens"] -= read + written
            usage |= {"cacheReadInputTokens": read, "cacheWriteInputTokens": written}
            block = {"reasoningContent": {"reasoningText": {"text": "hmm " * thought}}}
            body["output"]["message"]["content"][:0] = [block] if thought else []
        case "ollama":
            body["message"]["thinking"] = "hmm " * thought
