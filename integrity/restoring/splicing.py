"""Write values into the JSON of one event, or of one whole reply."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..dialects.deltas import Channel
from ..dialects.segments import Form, Segment, all_segments
from ..dialects.shape import ARGUMENTS, Role, Shape
from ..edits import Edit
from ..jsontext.parser import offset_of, parse_located
from ..jsontext.splice import StringEdits, escape, patches_and_declaration, splice
from ..scrubbing.splice_check import differs_only_by
from .held_events import HeldEvent
from .tokens import Tokens


class FailedCheck(Exception):
    """What was about to be delivered differs from the reply by more than the declared edits."""


class _Lead(NamedTuple):
    """This came before the opening quote of an event's only delta. A stream seldom changes it."""

    channels: Sequence[Channel]
    text: str
    holds_json: bool


class Splicer:
    def __init__(self, tokens: Tokens, shape: Shape, answers_in_json: bool) -> None:
        self._tokens, self._shape, self._answers_in_json = tokens, shape, answers_in_json
        self._lead: _Lead | None = None

        self.restored = Counter[str]()
        """It counts, by rule, the stand-ins in strings that came whole."""

    def with_values(self, held: HeldEvent) -> str:
        """A delta gets the edits that were noted for it. Any other string is searched whole."""
        source = held.event.data
        needs_search = self._tokens.may_be_in(source)
        if not needs_search and not any(held.edits.values()):
            return source
        changes = None if needs_search else self._after_the_same_lead(held)
        patches, declared = patches_and_declaration(source, changes or self._by_parsing(held))
        given = source.encode()
        restored = splice(given, patches)
        if not differs_only_by(given, restored, declared):
            raise FailedCheck
        return restored.decode()

    def _after_the_same_lead(self, held: HeldEvent) -> list[StringEdits] | None:
        """The same JSON leads to the same place, so such an event need not be parsed."""
        lead = self._lead
        if lead and lead.channels == held.channels and held.event.data.startswith(f'{lead.text}"'):
            return [_change(len(lead.text), e, lead.holds_json) for e in held.edits.values()]
        return None

    def _by_parsing(self, held: HeldEvent) -> list[StringEdits]:
        source, changes = held.event.data, []
        for segment in all_segments(parse_located(source), self._shape):
            if segment.form is Form.NUMBER or segment.declared not in (Role.PROSE, Role.TOOL_CALL):
                continue
            offset, holds_json = offset_of(segment.text), self._holds_json(segment)
            edits = held.edits.get(segment.path) if segment.form is Form.STRING else None
            if edits is None:
                edits = self._tokens.edits_in(segment.text)
                self.restored.update(edit.rule for edit in edits)
            elif len(held.channels) == 1:
                self._lead = _Lead(held.channels, source[:offset], holds_json)
            if edits:
                changes.append(_change(offset, edits, holds_json))
        return changes

    def _holds_json(self, segment: Segment) -> bool:
        is_an_answer = segment.declared is Role.PROSE and not segment.noun
        holds_json = segment.noun == ARGUMENTS.noun or (is_an_answer and self._answers_in_json)
        return segment.form is Form.STRING and holds_json


def _change(offset: int, edits: Sequence[Edit], holds_json: bool) -> StringEdits:
    if holds_json:
        edits = [edit._replace(replacement=escape(edit.replacement)) for edit in edits]
    return StringEdits("", offset, edits)
