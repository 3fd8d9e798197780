"""A model that was shown `[NAME]` may hand it to a tool, which writes it to disk."""

from collections.abc import Iterator, Sequence

from ..dialects.transcript import Part, Text, ToolCall, Transcript
from ..jsontext.node import Node
from ..jsontext.pointers import pointer
from ..jsontext.values import parse_if_json
from ..rules.rule import Rule
from ..spans.finder import delimited_spans


def find_placeholders(reply: Transcript, rules: Sequence[Rule]) -> Iterator[tuple[Rule, str]]:
    """Yield each rule whose replacement is in a tool call or code block, with its first pointer."""
    unseen = [rule for rule in rules if rule.replacement.strip()]
    for _, part in reply.parts() if unseen else ():
        for string in part.said() if isinstance(part, ToolCall | Text) else ():
            texts = _acted_on(part, string.text, unseen)
            for rule in [rule for rule in unseen if any(rule.replacement in t for t in texts)]:
                unseen.remove(rule)
                yield rule, pointer(string.path)


def _acted_on(part: Part, text: str, rules: Sequence[Rule]) -> list[str]:
    if isinstance(part, ToolCall):
        # Arguments are often JSON inside a string, where escapes could hide the replacement.
        return [text, *(inner.text for inner in Node(parse_if_json(text)).strings())]
    if any(rule.replacement in text for rule in rules):
        # Agents such as aider call no tool, and apply the edit blocks in a reply's text.
        return [text[start:end] for start, end, _ in delimited_spans(text)]
    return []
