"""Accept, within one API too, a system message that became a labelled user message.

Many models take system text only at the start, so a gateway does this even if it keeps the API.
"""

from collections.abc import Iterable
from itertools import dropwhile

from ...dialects.transcript import Speaker, Text, content_strings
from ...jsontext.node import Node
from ...jsontext.values import Json
from ...verdicts import Verdict
from ..differences import Difference
from . import labels
from .side import Side

_ROLE_CHANGES = [("system", "user"), ("developer", "user")]


def with_demotions_accepted(
    found: list[Difference], sent: Side, received: Side
) -> list[Difference]:
    if sent.is_reply or not any(d.verdict is Verdict.CORRUPTED for d in found):
        return found
    later = dropwhile(lambda turn: turn.speaker is Speaker.SYSTEM, sent.transcript.turns)
    turns = [turn for turn in later if turn.speaker is Speaker.SYSTEM]
    if not turns:
        return found
    said = [p.node.text for who, p in received.transcript.parts() if who is Speaker.USER]
    texts = [part.node.text for turn in turns for part in turn.parts if isinstance(part, Text)]
    demoted = [text for text in texts if any(text in users for users in said)]
    roles = {(*turn.path, "role") for turn in turns}

    def is_explained(d: Difference) -> bool:
        is_the_role = d.path in roles and (d.before, d.after) in _ROLE_CHANGES
        return is_the_role or bool(demoted and _is_only(demoted, d.before, d.after))

    return [d._replace(verdict=Verdict.ALTERED) if is_explained(d) else d for d in found]


def _is_only(demoted: list[str], before: Json, after: Json) -> bool:
    """Say whether two values differ in nothing but those texts and their labels."""
    old, new = (_lines(value, demoted) for value in (before, after))
    known = set(old)
    unlabelled = [line for line in new if line in known or not labels.is_label(line, labels.SYSTEM)]
    return old == unlabelled and _lines(before, ()) != _lines(after, ())


def _lines(value: Json, without: Iterable[str]) -> list[str]:
    text = "\n".join(string.text for string in content_strings(Node(value)))
    for demoted in without:
        text = text.replace(demoted, "\n")
    return [line for line in text.split("\n") if line.strip()]
