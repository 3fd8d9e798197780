"""Show what the rules would make of a text or a request, with the reasons."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..dialects.inference import endpoint_for
from ..dialects.registry import Api
from ..dialects.shape import Role
from ..edits import apply_edits
from ..jsontext.pointers import pointer
from ..rules.rule import Rule
from ..rules.stand_ins import StandIn
from .body import Scrubber
from .omission import omit_spans
from .text import Decisions, decide


class DecidedText(NamedTuple):
    pointer: str
    is_prose: bool
    text: str
    decisions: Decisions


class DryRun(NamedTuple):
    output: str
    texts: Sequence[DecidedText]
    stand_ins: Mapping[str, StandIn]

    @property
    def blocked(self) -> bool:
        matches = (match for text in self.texts for match in text.decisions.sent_on)
        return any(match.rule.forbids for match in matches)


def dry_run(content: str, rules: Sequence[Rule], api: Api | None = None) -> DryRun:
    """With `api`, `content` is a request body. Raises `Unreadable` if that is not JSON."""
    if api is None:
        decisions = omit_spans(content, decide(content, rules), rules)
        decided = DecidedText("", True, content, decisions)
        stand_ins = {stand_in.token: stand_in for stand_in in decisions.stand_ins}
        return DryRun(apply_edits(content, decisions.edits), [decided], stand_ins)
    scrubber, shape = Scrubber(rules), endpoint_for(content.encode(), api).request
    scrubbed = scrubber.scrub(content.encode(), shape)
    texts = [
        DecidedText(pointer(segment.path), segment.role is Role.PROSE, segment.text, decisions)
        for segment, decisions in scrubber.decisions(content.encode(), shape)
    ]
    return DryRun(scrubbed.body.decode(), texts, scrubbed.stand_ins)


def scrub(content: str, rules: Sequence[Rule], *, api: Api | None = None) -> str:
    """Return the text with each match in prose replaced.

    With `api`, `content` is a request body.
    """
    return dry_run(content, rules, api).output
