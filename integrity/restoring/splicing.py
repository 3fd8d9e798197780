"""Write values into the JSON of one event, or of one whole reply."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..dialects.deltas import Channel
from ..dialects.segments import Form, all_segments
from ..dialects.shape import Role, Shape
from ..jsontext.parser import offset_of, parse_located
from ..jsontext.splice import StringEdits, patches_and_declaration, splice
from ..scrubbing.splice_check import differs_only_by
from .held_events import HeldEvent
from .tokens import Tokens


class FailedCheck(Exception):
    """What was about to be delivered differs from the reply by more than the declared edits."""


class Unrestorable(Exception):
    """A tool call holds a stand-in whose value is not known. Its argument is that stand-in."""


class _Lead(NamedTuple):
    """This came before the opening quote of an event's only delta. A stream seldom changes it."""

    channels: Sequence[Channel]
    text: str


class Splicer:
    def __init__(self, tokens: Tokens, shape: Shape) -> None:
        self._tokens, self._shape = tokens, shape
        self._lead: _Lead | None = None

        self.restored = Counter[str]()
        """It counts, by rule, the stand-ins in strings that came whole."""

    def with_values(self, held: HeldEvent) -> str:
        """A delta gets the edits that were noted for it. Any other string is searched whole."""
        source = held.event.data
        needs_search = self._tokens.may_be_in(source) or bool(held.unknown)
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
            return [StringEdits("", len(lead.text), edits) for edits in held.edits.values()]
        return None

    def _by_parsing(self, held: HeldEvent) -> list[StringEdits]:
        source, changes = held.event.data, []
        for segment in all_segments(parse_located(source), self._shape):
            if segment.form is Form.NUMBER or segment.declared not in (Role.PROSE, Role.TOOL_CALL):
                continue
            offset, unknown = offset_of(segment.text), held.unknown.get(segment.path)
            edits = held.edits.get(segment.path) if segment.form is Form.STRING else None
            if edits is None:
                edits, unknown = self._tokens.read(segment.text)
                self.restored.update(edit.rule for edit in edits)
            elif len(held.channels) == 1:
                self._lead = _Lead(held.channels, source[:offset])
            if unknown and segment.declared is Role.TOOL_CALL:
                raise Unrestorable(unknown)
            if edits:
                changes.append(StringEdits("", offset, edits))
        return changes
