"""Find what a translator may write in a request, and Converse refuses whatever the model."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ...jsontext.node import Node
from ..anthropic_messages.flaws import IMAGE_FORMATS, ill_named, own_calls
from ..streams import Flaw
from ..transcript import Transcript

_CALL_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_TOOL_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_DOCUMENT_NAME = re.compile(r"(?!.*\s\s)[\w\s()\[\]-]{1,200}")


def of_converse(body: Node, request: Transcript) -> Iterator[Flaw]:
    messages = body.field("messages").items()
    for content in (body.field("system"), *(message.field("content") for message in messages)):
        if content.text or any(block.field("type").exists for block in content.items()):
            yield Flaw.misshapen(content, "a message's content")
    if (answer := request.answer_format) and not body.at(*answer.schema.path).text:
        yield Flaw.misshapen(answer.schema, "the answer's schema")
    for node, what in (*_in_messages(body, request), *_in_tools(request)):
        yield Flaw(node.path, f"Converse refuses {what}")


def _in_messages(body: Node, request: Transcript) -> Iterator[tuple[Node, str]]:
    messages = body.field("messages").items()
    for message in messages:
        if not (message.field("role").exists and message.field("content").value):
            yield message, "a message with no role or no content"
    blocks = [block for message in messages for block in message.field("content").items()]
    for block in (*body.field("system").items(), *blocks):
        if block.field("text").value == "":
            yield block, "an empty block of text"
    documents = [(b, b.at("document", "name").text) for b in blocks if b.field("document").exists]
    yield from ((block, "a document's name") for block in ill_named(documents, _DOCUMENT_NAME))
    for node in (media.node for media in request.media()):
        if node.path[-1] == "image" and node.field("format").text not in IMAGE_FORMATS:
            yield node, "an image's format"


def _in_tools(request: Transcript) -> Iterator[tuple[Node, str]]:
    tools = request.functions
    for node in ill_named([(tool.node, tool.name) for tool in tools], _TOOL_NAME):
        yield node, "a tool's name"
    yield from ((t.description, "an empty description") for t in tools if t.description.value == "")
    for turn, following in pairwise(request.turns):
        calls, answered = own_calls(turn), {result.call_id for result in following.results}
        for node in ill_named([(call.node, call.id) for call in calls], _CALL_ID):
            yield node, "a call's id"
        if calls and not (request.tools or request.stored_context):
            yield calls[0].node, "calls in a request that offers no tools"
        for call in (call for call in calls if call.id not in answered):
            yield call.node, "a call whose result is not in the next message"
        for result in (one for one in following.results if one.is_error and not one.content):
            yield result.node, "a failed result with no content"
