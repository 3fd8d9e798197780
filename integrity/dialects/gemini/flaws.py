"""What a translator may leave in a payload, and Gemini refuses with a 400."""

import re
from collections.abc import Iterator

from ...jsontext.node import Node
from ...jsontext.values import as_object
from ...verdicts import Verdict
from .. import reading
from ..streams import Flaw
from ..transcript import Speaker, ToolKind, Transcript
from . import protobuf as pb

_ROLES = ("user", "model", "function", "tool")
_HISTORY = frozenset({"contents", "candidates"})
_FUNCTION_NAME = re.compile(r"[A-Za-z_][\w.:-]{0,127}", re.ASCII)

_FOREIGN_SETTINGS = """stream stream_options messages system metadata user max_tokens temperature
    top_p stop tool_choice""".split()
_FOREIGN_MARKS = ("type", "cache_control", "strict", "input_schema")
"""Protobuf takes no field that it does not know. Google adds fields, so these are other APIs'."""

_KEYWORDS = frozenset(
    """type format title description nullable default example enum pattern items properties required
    propertyOrdering anyOf oneOf allOf not minimum maximum minItems maxItems minLength maxLength
    minProperties maxProperties""".split()
)
_ONLY_ON_VERTEX = frozenset({"additionalProperties", "ref", "defs"})
"""A body does not say which host it is for."""


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    # The role of the system instruction is ignored.
    roles = reading.foreign_roles(body, transcript, _ROLES)
    yield from (flaw for flaw in roles if not _HISTORY.isdisjoint(flaw.path))
    yield from reading.misplaced_values(transcript)
    if body.field("contents", "request").exists:
        yield from _in_tools(transcript)
        yield from _in_history(body, transcript)
        yield from _foreign_fields(body, transcript)


def _in_tools(transcript: Transcript) -> Iterator[Flaw]:
    yield from ill_named_functions(transcript)
    for tool in filter(None, [*transcript.tools, transcript.answer_format]):
        for schema in pb.schemas_in(tool.schema) if tool.keywords else ():
            yield from _in_schema(schema)


def _in_schema(schema: Node) -> Iterator[Flaw]:
    if not isinstance(schema.value, dict):
        yield Flaw(schema.path, "a schema is not an object")
    for key, member in schema.members().items():
        if (keyword := pb.camel_case(key)) in _ONLY_ON_VERTEX:
            what = "a schema has a keyword that Gemini takes only on Vertex AI"
            yield Flaw(member.path, what, Verdict.ALTERED)
        elif keyword not in _KEYWORDS:
            yield Flaw(member.path, "a schema has a keyword that Gemini refuses")
    if isinstance((kind := schema.field("type")).value, list):
        yield Flaw(kind.path, "a schema has a list of types")
    elif pb.schema_type(kind.value) == "ARRAY" and not schema.field("items").exists:
        yield Flaw(schema.path, "the schema of an array has no items")
    for choice in schema.field("enum").items():
        if choice.exists and not isinstance(choice.value, str):
            yield Flaw(choice.path, "an enum has a value that is not a string")
    for name in schema.field("required").items():
        if name.text not in as_object(schema.field("properties").value):
            yield Flaw(name.path, "a schema requires a property that it does not have")


def _in_history(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    """Several of the model's turns in a row count as one."""
    calls = 0
    for turn in transcript.turns:
        if body.at(*turn.path, "parts").value == []:
            yield Flaw(turn.path, "a message has no parts")
        for response in (result.node.field("response") for result in turn.results):
            if response.exists and not isinstance(response.value, dict):
                yield Flaw.misshapen(response, "a result")
        if turn.speaker is Speaker.USER:
            if calls and len(turn.results) not in (0, calls):
                yield Flaw(turn.path, "the results of one turn's calls are not in one turn")
            calls = 0
        calls += sum(call.kind is ToolKind.FUNCTION for call in turn.calls)


def _foreign_fields(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    parts = (part for turn in transcript.turns for part in body.at(*turn.path, "parts").items())
    functions = (tool.node for tool in transcript.functions)
    marks = (holder.field(*_FOREIGN_MARKS) for holder in (*parts, *functions))
    for node in (body.field(*_FOREIGN_SETTINGS), *marks):
        if node.exists:
            yield Flaw(node.path, "a field is another API's")


def ill_named_functions(transcript: Transcript) -> Iterator[Flaw]:
    for tool in transcript.functions:
        if not _FUNCTION_NAME.fullmatch(tool.name):
            yield Flaw(tool.node.path, "a function has a name that Gemini refuses")
