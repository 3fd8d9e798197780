"""Apply rules to one piece of a body. The outcome holds wherever that piece is sent again."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from ..dialects.endpoint import Endpoint
from ..dialects.shape import TOOL_TRAFFIC, JsonKind, Role, Segment, all_segments
from ..edits import EditedString
from ..errors import TooDeep, Unreadable
from ..jsontext.node import Path, pointer
from ..jsontext.parser import offset_of, parse_located
from ..jsontext.splice import Patch, StringEdits, patches_and_declaration
from ..jsontext.values import decode_text, well_formed
from ..printed.origins import Origin, origin_at
from ..rules.presets import PRESETS
from ..rules.rule import Rule
from ..rules.stand_ins import NOTE_OPENING, OMITTED_LABEL, StandIn
from .fields import Decided, FieldRules, KnownKeys, is_binary
from .masking import Mask, is_models_own, may_be_retold
from .prefilter import prefilter_for
from .sightings import Sighting, sightings_of

Notes = dict[Path, list[Decided]]
"""What the rules made of each piece, string by string."""

_DEEPEST_PIECE = 3
_PASSWORD_LENGTHS = range(8, 128)
_SHORT_TEXT_CHARS = 200
_as_json = json.JSONEncoder(ensure_ascii=False).encode
_secrets_in = PRESETS["secret"]
_CONTENT_ROLES = {Role.PROSE, Role.DOCUMENT, *TOOL_TRAFFIC}


class Matched(NamedTuple):
    """Its pointers and offsets start from its piece."""

    patches: Sequence[Patch]
    edited: Sequence[EditedString]
    sent_on: Sequence[Sighting]
    omitted: Sequence[Sighting]

    growth: int
    """The patches add this many bytes."""


class PieceOutcome(NamedTuple):
    has_content: bool = False
    has_stray_text: bool = False
    has_models_words: bool = False
    matched: Matched | None = None
    stand_ins: Sequence[StandIn] = ()

    origins: Mapping[Path, Origin] | None = None
    """If it rests on where its results came from, it holds only for these."""

    may_be_retold: bool = False
    has_keys: bool = False
    keys: KnownKeys = KnownKeys()

    quiet_rules: frozenset[str] = frozenset()
    """These gave a stand-in to a value that the prefilter passes, such as a password or a part."""

    @property
    def weight(self) -> int:
        return 1 + len(self.stand_ins) + sum(map(len, self.matched[:-1])) if self.matched else 1


class PieceRules:
    def __init__(
        self, rules: Sequence[Rule], json_depth: int, seed: int, key: bytes, notes: Notes | None
    ) -> None:
        self._fields, self._json_depth = FieldRules(tuple(rules)), json_depth
        self._sightings_of = partial(sightings_of, seed=seed, key=key)
        self._of_keys, self._notes = {rule.name for rule in rules if rule.finds_keys}, notes
        self.is_unmatched = prefilter_for(rules, json_depth - _DEEPEST_PIECE)

    def outcome(
        self,
        raw: bytes,
        endpoint: Endpoint,
        path: Path,
        find_origins: Callable[[], Mapping[Path, Origin]],
        mask: Mask | None,
        keys: KnownKeys,
        has_passed: bool,
    ) -> PieceOutcome:
        """`raw` is the request's piece at `path`, which may have passed the prefilter."""
        source, origins, depth = decode_text(raw), cache(find_origins), len(path)
        value = parse_located(source, self._json_depth - depth)
        if not path and not isinstance(value, dict):
            raise Unreadable("not a JSON object")
        segments = all_segments(value, endpoint.request, path)
        fields = self._fields.knowing(keys) if any(keys) else self._fields

        def is_unmatched(text: str) -> bool:
            if keys.passwords or has_passed:
                return not keys.passwords
            # Most of a piece that has not passed is unlikely to, and may be long.
            is_worth_a_test = len(text) < max(len(source) / 2, _SHORT_TEXT_CHARS)
            return is_worth_a_test and self.is_unmatched(_as_json(well_formed(text)).encode())

        try:
            decided = fields.decide(
                segments, lambda at: origin_at(origins(), at[depth:]), mask, is_unmatched
            )
        except RecursionError:  # A string may hold JSON whose strings do too, without end.
            raise TooDeep from None
        if self._notes is not None:
            self._notes[path] = decided
        changed = [pair for pair in decided if any(pair.decisions)]
        matched = self._matched(source, changed, depth) if changed else None
        found = (*matched.sent_on, *matched.omitted) if matched else ()
        rules = {s.rule.name for s in found} | {e.rule for _, d in changed for e in d.edits}
        stand_ins = tuple(dict.fromkeys(one for _, d in changed for one in d.stand_ins))
        passwords = frozenset(self._passwords_in(changed))
        return PieceOutcome(
            has_content=any(s.role in _CONTENT_ROLES or is_binary(s) for s in segments),
            has_stray_text=any(_is_stray_text(segment) for segment, _ in decided),
            has_models_words=any(map(is_models_own, segments)),
            matched=matched,
            stand_ins=stand_ins,
            origins=origins() if origins.cache_info().currsize else None,
            may_be_retold=any(may_be_retold(decisions) for _, decisions in changed),
            has_keys=not self._of_keys.isdisjoint(rules),
            keys=KnownKeys(frozenset(mask.made_up if mask else ()), passwords),
            quiet_rules=frozenset(one.rule for one in stand_ins if self._is_quiet(one)),
        )

    def _is_quiet(self, stand_in: StandIn) -> bool:
        is_masked = not stand_in.token.startswith(OMITTED_LABEL)
        return is_masked and self.is_unmatched(stand_in.value.encode())

    def _passwords_in(self, decided: Sequence[Decided]) -> Iterator[str]:
        """A word or a number would be found in much that is no password."""
        for segment, (edits, _, omitted, _) in decided:
            of_keys = (edit for edit in edits if edit.rule in self._of_keys)
            hidden = [edit[1:3] for edit in of_keys if NOTE_OPENING not in edit.replacement]
            for start, end in hidden + [match[1:3] for match in omitted if match.rule.finds_keys]:
                value = well_formed(segment.text[start:end])
                is_plain = value.isdigit() or (value.isalpha() and len(value) < 16)
                if len(value) in _PASSWORD_LENGTHS and not is_plain and not any(_secrets_in(value)):
                    yield value

    def _matched(self, source: str, decided: Sequence[Decided], depth: int) -> Matched:
        """`depth` is the length of the piece's own path."""
        keys = {segment.path for segment, _ in decided if segment.form is JsonKind.KEY}
        changes, sent_on, omitted = [], list[Sighting](), list[Sighting]()
        for segment, decisions in decided:
            place = pointer(_without_keys(segment.path, keys)[depth:])
            if decisions.edits:
                changes.append(StringEdits(place, offset_of(segment.text), decisions.edits))
            sent_on += self._sightings_of(segment, place, decisions.sent_on, decisions.edits)
            omitted += self._sightings_of(segment, place, decisions.omitted, decisions.edits)
        patches, edited = patches_and_declaration(source, changes)
        growth = sum([len(text) - (end - start) for start, end, text in patches])
        return Matched(patches, edited, sent_on, omitted, growth)


def _is_stray_text(segment: Segment) -> bool:
    """A setting that hopdiff does not know is one word in lower case, and text is anything else."""
    is_a_setting = segment.text.isascii() and segment.text.islower() and " " not in segment.text
    return segment.form is JsonKind.STRING and segment.within.is_unnamed and not is_a_setting


def _without_keys(path: Path, matched: set[Path]) -> Path:
    """A pointer is logged, so it must not spell a key that a rule matched."""
    if not matched:
        return path
    return tuple("*" if path[: at + 1] in matched else step for at, step in enumerate(path))
