"""Find what a translator may write into a Responses payload, and the API does not take."""

from collections.abc import Iterator

from ...jsontext.node import Node
from ...verdicts import Verdict
from .. import reading
from ..openai_chat.flaws import tools_beyond_openai
from ..streams import Flaw
from ..transcript import Transcript

_ROLES = ("system", "developer", "user", "assistant")
_FOREIGN_BLOCKS = ("text", "image", "image_url", "file", "document", "tool_use", "tool_result")
_FOREIGN_FIELDS = """messages system max_tokens max_completion_tokens response_format stop n seed
    reasoning_effort logit_bias logprobs functions stop_sequences thinking top_k"""
_REQUIRED = {
    "function_call": ("call_id", "name", "arguments"),
    "function_call_output": ("output",),
    "reasoning": ("summary",),
}
_LONGEST_CALL_ID = 64


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from reading.foreign_forms(body, transcript, _ROLES, in_strings=True)
    for node in [*body.field("tools").items(), body.field("tool_choice")]:
        if node.field("function").exists and not node.field("name").exists:
            yield Flaw.misshapen(node, "a tool or the choice of one")
    output_format = body.at("text", "format")
    if output_format.field("json_schema").exists:
        yield Flaw.misshapen(output_format, "the output schema")
    for item in body.field("input").items():
        yield from _flaws_in_item(item)
    if body.field("input").exists:
        # OpenAI refuses these, and other servers may not, so the content may yet arrive whole.
        for node, what in _beyond_openai(body):
            yield Flaw(node.path, what, Verdict.ALTERED)
        yield from tools_beyond_openai(transcript)


def _flaws_in_item(item: Node) -> Iterator[Flaw]:
    kind, output = item.field("type").text, item.field("output")
    for key in _REQUIRED.get(kind, ()):
        if not item.field(key).exists:
            yield Flaw(item.path, f"an item of the type {kind} has no {key}")
    if item.field("tool_calls").exists:
        yield Flaw.misshapen(item, "a call")
    if kind == "function_call_output" and not isinstance(output.value, str | list | None):
        yield Flaw(output.path, "a tool's result is neither a string nor a list")
    for block in _blocks(item):
        if isinstance(block.field("image_url").value, dict):
            yield Flaw.misshapen(block, "an image")


def _beyond_openai(body: Node) -> Iterator[tuple[Node, str]]:
    for key in _FOREIGN_FIELDS.split():
        if body.field(key).exists:
            yield body.field(key), f"{key} is not a field of this API"
    output_format = body.at("text", "format")
    if output_format.field("schema").exists and not output_format.field("name").text:
        yield output_format, "the output schema has no name"
    for item in body.field("input").items():
        if len(item.field("call_id").text) > _LONGEST_CALL_ID:
            yield item, f"a call's id is longer than {_LONGEST_CALL_ID} characters"
        own_id = item.field("id")
        if item.field("type").text == "function_call" and own_id.exists and own_id.text[:2] != "fc":
            yield own_id, "a call's item has an id that does not begin with fc"
        others = "input_text" if item.field("role").text == "assistant" else "output_text"
        for block in _blocks(item):
            if block.field("type").text in (others, *_FOREIGN_BLOCKS):
                yield block, "a block has a type that its item does not take"


def _blocks(item: Node) -> list[Node]:
    is_thinking = item.field("type").text == "reasoning"
    return [] if is_thinking else item.field("content", "output").items()
