"""A model that was shown `[NAME]` may hand it to a tool, which writes it to disk."""

from collections.abc import Iterator, Sequence

from ..dialects.segments import segments
from ..dialects.shape import TOOL_CALL, Role, Shape
from ..jsontext.pointers import pointer
from ..jsontext.values import Json, parse_if_json
from ..rules.rule import Rule
from ..spans.finder import delimited_spans


def find_placeholders(
    reply: Json, shape: Shape, rules: Sequence[Rule]
) -> Iterator[tuple[Rule, str]]:
    """Each rule whose replacement is in a tool call or a code block, with the first pointer."""
    unseen = [rule for rule in rules if rule.replacement.strip()]
    for path, role, text in segments(reply, shape, {Role.TOOL_CALL, Role.PROSE}) if unseen else ():
        if role is Role.TOOL_CALL:
            # Arguments are often JSON inside a string, where escapes could hide the replacement.
            inner = segments(parse_if_json(text), TOOL_CALL, {Role.TOOL_CALL})
            texts = [text, *(segment.text for segment in inner)]
        elif any(rule.replacement in text for rule in unseen):
            # Agents such as aider call no tool, and apply the edit blocks in a reply's text.
            texts = [text[start:end] for start, end, _ in delimited_spans(text)]
        else:
            continue
        for rule in [rule for rule in unseen if any(rule.replacement in t for t in texts)]:
            unseen.remove(rule)
            yield rule, pointer(path)
