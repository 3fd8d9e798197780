"""Find what a translator may write in Chat, and a server refuses or a client misreads.

Many servers speak Chat, and most take more than OpenAI does. So what only OpenAI is known to refuse
is `altered`.
"""

import re
from collections.abc import Iterator

from ...jsontext.node import Node
from ...verdicts import Verdict
from .. import reading
from ..streams import Flaw
from ..transcript import Setting, Transcript

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
ENDINGS = ("stop", "length", "tool_calls", "function_call", "content_filter")
_TOOL_NAME = re.compile("[a-zA-Z0-9_-]{1,64}")
_MOST_STOPS = 4


def flaws_in(body: Node, transcript: Transcript) -> Iterator[Flaw]:
    yield from reading.foreign_forms(body, transcript, _ROLES, ENDINGS, in_strings=True)
    yield from reading.late_results(transcript, by_any_turn=True)
    for node in [*body.field("tools").items(), body.field("tool_choice")]:
        if node.field("name").exists and not node.field("function", "custom").exists:
            yield Flaw.misshapen(node, "a tool or the choice of one")
    yield from tools_beyond_openai(transcript)
    if (stops := transcript.settings.get(Setting.STOP)) and len(stops.value) > _MOST_STOPS:
        yield Flaw(stops.path, f"there are more than {_MOST_STOPS} stops", Verdict.ALTERED)


def tools_beyond_openai(transcript: Transcript) -> Iterator[Flaw]:
    for tool in transcript.functions:
        if not _TOOL_NAME.fullmatch(tool.name):
            yield Flaw(tool.node.path, "a tool has a name that OpenAI refuses", Verdict.ALTERED)
        for member in tool.schema.field("properties").children():
            if member.field("type").text == "array" and not member.field("items").exists:
                yield Flaw(member.path, "an array's schema has no items", Verdict.ALTERED)
