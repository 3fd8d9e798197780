"""Apply the rules with no proxy: to a text or a request, with the reasons, or to a quote."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from ..dialects.registry import Api, endpoint_for
from ..dialects.shape import Role
from ..edits import apply_edits
from ..errors import InputError
from ..jsontext.node import pointer
from ..jsontext.values import well_formed
from ..printed.origins import DATA, NO_ORIGIN, Kind, origin_of_file
from ..rules.rule import Rule
from ..rules.stand_ins import StandIn
from .body import Scrubber
from .decisions import Decisions, SentOn, find_matches, merged, replaced
from .fields import FieldRules, is_refused
from .piece import Notes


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
        is_a_file = any(rule.stand_ins for rule in rules) and origin.kinds & {*DATA, Kind.SOURCE}
        decide = fields.in_a_file if is_a_file else fields.in_prose
        decisions = decide(content, lambda: origin if is_a_file else NO_ORIGIN)
        refused = [match for match in decisions.sent_on if match.rule.in_code == "block"]
        decided = DecidedText("", not is_a_file, content, decisions, refused)
        stand_ins = {stand_in.token: stand_in for stand_in in decisions.stand_ins}
        return DryRun(apply_edits(content, decisions.edits), [decided], stand_ins)
    body, notes, texts = content.encode(), Notes(), []
    scrubbed = Scrubber(rules, notes=notes).scrub(body, endpoint_for(body, api))
    for segment, decisions in chain.from_iterable(notes.values()):
        sent_on = decisions.sent_on
        refused = [m for m in sent_on if scrubbed.is_foreign or is_refused(m.rule, segment)]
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


def spellings_of(quote: str, rules: Sequence[Rule]) -> list[str]:
    """A stored body has stand-ins in its prose, and values in the code that was sent on."""
    return list(dict.fromkeys([with_stand_ins(quote, rules), quote]))


def with_stand_ins(quote: str, rules: Sequence[Rule]) -> str:
    """Give every match its stand-in. In a short quote nothing tells code from prose."""
    matches = merged(find_matches(quote := well_formed(quote), rules))
    return apply_edits(quote, replaced(quote, (m for m in matches if m.rule.stand_ins)).edits)
