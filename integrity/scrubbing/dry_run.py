"""Show what the rules would make of a text or a request, with the reasons."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..dialects.inference import endpoint_for
from ..dialects.registry import Api
from ..dialects.shape import Role
from ..edits import apply_edits
from ..errors import InputError
from ..jsontext.pointers import pointer
from ..printed.origins import DATA, NO_ORIGIN, Kind, origin_of_file
from ..rules.rule import Rule
from ..rules.stand_ins import StandIn
from .body import Scrubber
from .fields import FieldRules, is_refused
from .text import Decisions, SentOn


class Blocked(InputError):
    """A rule forbids a match that can be neither replaced nor left out. The proxy would refuse."""


class DecidedText(NamedTuple):
    pointer: str
    is_prose: bool
    text: str
    decisions: Decisions

    refused: Sequence[SentOn]
    """For these, the proxy would refuse the request."""


class DryRun(NamedTuple):
    output: str
    texts: Sequence[DecidedText]
    stand_ins: Mapping[str, StandIn]

    @property
    def blocked(self) -> bool:
        return any(text.refused for text in self.texts)


def dry_run(content: str, rules: Sequence[Rule], api: Api | None = None, file: str = "") -> DryRun:
    """With `api`, `content` is a request body. Raises `Unreadable` if that is not JSON.

    If `file` names data or source, the content is read as that file would be once attached.
    """
    if api is None:
        fields, origin = FieldRules(rules), origin_of_file(file)
        is_prose = origin.kinds.isdisjoint({*DATA, Kind.SOURCE}) or not any(
            r.stand_ins for r in rules
        )
        decide = fields.in_prose if is_prose else fields.in_a_file
        decisions = decide(content, lambda: NO_ORIGIN if is_prose else origin)
        refused = [match for match in decisions.sent_on if match.rule.in_code == "block"]
        decided = DecidedText("", is_prose, content, decisions, refused)
        stand_ins = {stand_in.token: stand_in for stand_in in decisions.stand_ins}
        return DryRun(apply_edits(content, decisions.edits), [decided], stand_ins)
    scrubber, endpoint = Scrubber(rules), endpoint_for(content.encode(), api)
    scrubbed, texts = scrubber.scrub(content.encode(), endpoint), []
    for segment, decisions in scrubber.decisions(content.encode(), endpoint):
        refused = [
            m for m in decisions.sent_on if scrubbed.is_foreign or is_refused(m.rule, segment)
        ]
        is_prose = segment.role is Role.PROSE
        texts.append(DecidedText(pointer(segment.path), is_prose, segment.text, decisions, refused))
    return DryRun(scrubbed.body.decode(), texts, scrubbed.stand_ins)


def scrub(content: str, rules: Sequence[Rule], *, api: Api | None = None) -> str:
    """Return the text with each match in prose replaced.

    With `api`, `content` is a request body. Raises `Blocked` where the proxy would refuse it.
    """
    run = dry_run(content, rules, api)
    for text in run.texts:
        for rule, start, _, _ in text.refused:
            line = 1 + text.text.count("\n", 0, start)
            raise Blocked(f'rule "{rule.name}" matched at line {line}, where it cannot be replaced')
    return run.output
