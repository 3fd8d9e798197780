"""Write values into the JSON of one event, or of one whole reply."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ..dialects.segments import Form, Segment, all_segments
from ..dialects.shape import ARGUMENTS, Role, Shape
from ..edits import Edit
from ..jsontext.parser import offset_of, parse_located
from ..jsontext.pointers import Path
from ..jsontext.splice import StringEdits, escape, patches_and_declaration, splice
from ..scrubbing.splice_check import differs_only_by
from .tokens import Tokens


class FailedCheck(Exception):
    """What was about to be delivered differs from the reply by more than the declared edits."""


class Splicer:
    def __init__(self, tokens: Tokens, shape: Shape, answers_in_json: bool) -> None:
        self._tokens, self._shape, self._answers_in_json = tokens, shape, answers_in_json

        self.restored = Counter[str]()
        """It counts, by rule, the stand-ins in strings that came whole."""

    def with_values(self, source: str, of_deltas: Mapping[Path, Sequence[Edit]]) -> str:
        """A delta gets the edits that are given for it. Any other string is searched whole."""
        if not any(of_deltas.values()) and not self._tokens.may_be_in(source):
            return source
        changes = []
        for segment in all_segments(parse_located(source), self._shape):
            if segment.form is Form.NUMBER or segment.declared not in (Role.PROSE, Role.TOOL_CALL):
                continue
            edits = of_deltas.get(segment.path) if segment.form is Form.STRING else None
            if edits is None:
                edits = self._tokens.edits_in(segment.text)
                self.restored.update(edit.rule for edit in edits)
            if self._holds_json(segment):
                edits = [edit._replace(replacement=escape(edit.replacement)) for edit in edits]
            if edits:
                changes.append(StringEdits("", offset_of(segment.text), edits))
        patches, declared = patches_and_declaration(source, changes)
        given = source.encode()
        restored = splice(given, patches)
        if not differs_only_by(given, restored, declared):
            raise FailedCheck
        return restored.decode()

    def _holds_json(self, segment: Segment) -> bool:
        is_an_answer = segment.declared is Role.PROSE and not segment.noun
        holds_json = segment.noun == ARGUMENTS.noun or (is_an_answer and self._answers_in_json)
        return segment.form is Form.STRING and holds_json
