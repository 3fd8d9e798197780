"""Say what each stand-in in one reply stands for, and remember how the model wrote that reply.

Most are the request's own. Once a history has been shortened, summarised or left with the provider,
the model may know others, whose values are remembered or can be worked out again from the rules.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from ..dialects import transcript
from ..dialects.endpoint import Endpoint
from ..dialects.transcript import Part, Speaker, Text, Thinking, ToolCall, Transcript
from ..edits import Edit, Written, apply_edits
from ..jsontext.node import ABSENT
from ..jsontext.pieces import small_values
from ..jsontext.values import Json, well_formed
from ..printed.origins import origin_of_call
from ..rules.rule import Rule
from ..rules.stand_ins import StandIn
from ..rules.words import Words
from ..scrubbing.body import Scrubbed
from ..scrubbing.memory import TELLING_LINE, Recall
from .tokens import Tokens


class Restorable:
    """What the rules alone say about stand-ins."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self.labels = frozenset(label for rule in rules for label in rule.labels)

    @cached_property
    def listed(self) -> dict[str, StandIn]:
        """Return the stand-ins of the listed words, in their usual spellings."""
        return {
            stand_in.token: stand_in
            for rule in self._rules
            if isinstance(rule.find, Words)
            for kind in filter(None, [rule.stand_ins, rule.for_omissions])
            for spelling in rule.find.usual_spellings()
            for stand_in in kind.spell(rule.name, spelling)[1]
        }


class Scope:
    def __init__(
        self,
        restorable: Restorable,
        endpoint: Endpoint,
        request: Scrubbed,
        recall: Recall | None = None,
    ) -> None:
        self.endpoint, self._request = endpoint, request
        self._restorable, self._recall = restorable, recall
        self.tokens = Tokens(restorable.labels, self._look_up)
        self._unknown: set[str] = set()

        self.stand_ins = dict(request.stand_ins)
        """Those that are looked up elsewhere are added."""

    @cached_property
    def settings(self) -> dict[str, Json]:
        return small_values(self._request.body, self._request.runs)

    def remember(self, reply: Transcript) -> list[Written]:
        """`reply` is as it came, with its stand-ins."""
        if self._recall is None:
            return []
        memory, parts = self._recall.memory, [part for _, part in reply.parts()]
        calls = [part for part in parts if isinstance(part, ToolCall)]
        thinking = self.endpoint.transcript(self.settings, "request").settings.get(
            transcript.Setting.THINKING
        )
        signatures = [p.signature for p in parts if isinstance(p, Thinking) and p.signature]
        anchors = [*(call.id for call in calls), *(signature[-24:] for signature in signatures), ""]
        client = self._recall.client
        is_final = bool(signatures) or (thinking or ABSENT).value not in (None, "off")

        def written(text: str, anchor: str) -> Written:
            edits = self.tokens.edits_in(text)
            digest = memory.digest(apply_edits(text, edits))
            return Written(digest, _undoing(text, edits), is_final, anchor, client)

        strings = list[Written]()
        for part in parts:
            anchor = part.id if isinstance(part, ToolCall) else anchors[0]
            for text in _strings_of(part):
                strings.append(written(text, anchor[:100]))
                # A client that summarises a history keeps the model's lines, but not all of them.
                if isinstance(part, Text) and strings[-1].edits and "\n" in text:
                    lines = (written(line, "") for line in TELLING_LINE.findall(text))
                    strings += (line for line in lines if line.edits)
        memory.note(strings)
        for call in calls if self.endpoint.dialect.keeps_history else ():
            memory.origins.replace(call.id, origin_of_call(call))
        return strings

    def _look_up(self, token: str) -> StandIn | None:
        if token not in self.stand_ins and token not in self._unknown:
            if found := self._from_elsewhere(token):
                self.stand_ins[token] = found
            else:
                self._unknown.add(token)
        return self.stand_ins.get(token)

    def _from_elsewhere(self, token: str) -> StandIn | None:
        """A client that only pastes a token learns no listed word, and no other client's value."""
        holders = [(speaker, part) for speaker, part, text in self._texts if token in text]
        if any(
            isinstance(part, transcript.ToolResult | transcript.Document) for _, part in holders
        ):
            return StandIn("", token, token)
        may_be_listed = self._hides_history or any(
            speaker is Speaker.ASSISTANT or not isinstance(part, Text) for speaker, part in holders
        )
        remembered = self._recall.stand_in(token) if self._recall else None
        if remembered and (holders or may_be_listed):
            return remembered
        return self._restorable.listed.get(token) if may_be_listed else None

    @cached_property
    def _transcript(self) -> Transcript:
        body = self._request.body
        return self.endpoint.read(body, "request") if body else Transcript()

    @cached_property
    def _texts(self) -> list[tuple[Speaker, Part, str]]:
        return [
            (speaker, part, "\n".join(string.text for string in part.strings()))
            for speaker, part in self._transcript.parts()
        ]

    @cached_property
    def _hides_history(self) -> bool:
        """The model may read what the server keeps, and what is encrypted."""
        request = self._transcript
        is_stored = request.previous_reply or request.stored_conversation or request.stored_context
        is_sealed = any(
            isinstance(part, Thinking | transcript.Other) for _, part in request.parts()
        )
        return bool(is_stored or is_sealed or not self._request.body)


def _strings_of(part: Part) -> Iterator[str]:
    """A client may spell a call's arguments anew, so each of their strings counts by itself."""
    if isinstance(part, Text):
        yield well_formed(part.node.text)
    elif isinstance(part, ToolCall):
        for holder in part.inputs():
            yield from (well_formed(string.text) for string in holder.strings())


def _undoing(text: str, edits: Sequence[Edit]) -> tuple[Edit, ...]:
    undoing, shift = [], 0
    for rule, start, end, value in edits:
        undoing.append(Edit(rule, start + shift, start + shift + len(value), text[start:end]))
        shift += len(value) - (end - start)
    return tuple(undoing)
