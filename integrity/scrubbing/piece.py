"""Apply rules to one piece of a body. The outcome holds wherever that piece is sent again."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick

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
from ..rules.stand_ins import NOTE_OPENING, StandIn
from .fields import Decided, FieldRules, KnownKeys, is_binary
from .masking import Mask, is_models_own, may_be_retold
from .sightings import Sighting, sightings_of

Notes = dict[Path, list[Decided]]
"""What the rules made of each piece, string by string."""

_PASSWORD_LENGTHS = range(8, 128)
_secrets_in = PRESETS["secret"]
_CONTENT_ROLES = {Role.PROSE, Role.DOCUMENT, *TOOL_TRAFFIC}

_MAY_SPELL_A_LETTER = re.compile(rb"\\(?:[ux]|033)|%[0-7c-f][0-9a-f]|&(?:#|[a-z]{3,8};)").match
_openings_of_escapes = BytesAhoCorasick(
    [b"\\u", b"\\x", b"\\033", b"&", *(b"%%%c" % digit for digit in b"01234567cdef")]
).find_matches_as_indexes
_names_of_base64 = BytesAhoCorasick([b";base64,", b'data"', b'bytes"']).find_matches_as_indexes
_brackets_in = BytesAhoCorasick([b"[", b"{"]).find_matches_as_indexes

_LARGEST_SCREENED = 1024 * 1024
"""Every match is listed, which could take much memory for a larger one."""


class Matched(NamedTuple):
    """Its pointers and offsets start from its piece."""

    patches: Sequence[Patch]
    edited: Sequence[EditedString]
    sent_on: Sequence[Sighting]
    omitted: Sequence[Sighting]
    stand_ins: Sequence[StandIn]

    growth: int
    """The patches add this many bytes."""


class PieceOutcome(NamedTuple):
    has_content: bool = False
    has_stray_text: bool = False
    has_models_words: bool = False
    matched: Matched | None = None

    origins: Mapping[Path, Origin] | None = None
    """If it rests on where its results came from, it holds only for these."""

    may_be_retold: bool = False
    has_keys: bool = False
    keys: KnownKeys = KnownKeys()

    @property
    def weight(self) -> int:
        return 1 + sum(map(len, self.matched[:-1])) if self.matched else 1


class PieceRules:
    def __init__(
        self, rules: Sequence[Rule], json_depth: int, seed: int, notes: Notes | None
    ) -> None:
        self._fields, self._json_depth, self._seed = FieldRules(tuple(rules)), json_depth, seed
        self._of_keys, self._notes = {rule.name for rule in rules if rule.finds_keys}, notes

    def outcome(
        self,
        raw: bytes,
        endpoint: Endpoint,
        path: Path,
        find_origins: Callable[[], Mapping[Path, Origin]],
        mask: Mask | None,
        keys: KnownKeys,
    ) -> PieceOutcome:
        """`raw` is the request's piece at `path`."""
        source, origins, depth = decode_text(raw), cache(find_origins), len(path)
        value = parse_located(source, self._json_depth - depth)
        if not path and not isinstance(value, dict):
            raise Unreadable("not a JSON object")
        segments = all_segments(value, endpoint.request, path)
        fields = self._fields.knowing(keys) if any(keys) else self._fields
        try:
            decided = fields.decide(segments, lambda at: origin_at(origins(), at[depth:]), mask)
        except RecursionError:  # A string may hold JSON whose strings do too, without end.
            raise TooDeep from None
        if self._notes is not None:
            self._notes[path] = decided
        changed = [pair for pair in decided if any(pair.decisions)]
        matched = self._matched(source, changed, depth) if changed else None
        found = (*matched.sent_on, *matched.omitted) if matched else ()
        rules = {s.rule.name for s in found} | {e.rule for _, d in changed for e in d.edits}
        passwords = frozenset(self._passwords_in(changed))
        return PieceOutcome(
            has_content=any(s.role in _CONTENT_ROLES or is_binary(s) for s in segments),
            has_stray_text=any(_is_stray_text(segment) for segment, _ in decided),
            has_models_words=any(map(is_models_own, segments)),
            matched=matched,
            origins=origins() if origins.cache_info().currsize else None,
            may_be_retold=any(may_be_retold(decisions) for _, decisions in changed),
            has_keys=not self._of_keys.isdisjoint(rules),
            keys=KnownKeys(frozenset(mask.made_up if mask else ()), passwords),
        )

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
        changes, sent_on, omitted, stand_ins = [], [], [], list[StandIn]()
        for segment, decisions in decided:
            place = pointer(_without_keys(segment.path, keys)[depth:])
            if decisions.edits:
                changes.append(StringEdits(place, offset_of(segment.text), decisions.edits))
            sent_on += sightings_of(segment, place, decisions.sent_on, self._seed)
            omitted += sightings_of(segment, place, decisions.omitted, self._seed)
            stand_ins += decisions.stand_ins
        patches, edited = patches_and_declaration(source, changes)
        growth = sum([len(text) - (end - start) for start, end, text in patches])
        return Matched(patches, edited, sent_on, omitted, stand_ins, growth)


def _is_stray_text(segment: Segment) -> bool:
    """A setting that hopdiff does not know is one word in lower case, and text is anything else."""
    is_a_setting = segment.text.isascii() and segment.text.islower() and " " not in segment.text
    return segment.form is JsonKind.STRING and segment.within.is_unnamed and not is_a_setting


def _without_keys(path: Path, matched: set[Path]) -> Path:
    """A pointer is logged, so it must not spell a key that a rule matched."""
    if not matched:
        return path
    return tuple("*" if path[: at + 1] in matched else step for at, step in enumerate(path))


def prefilter_for(rules: Sequence[Rule], depth: int) -> Callable[[bytes], bool] | None:
    """Return a test of raw bytes that says yes only where no rule can match, if there is one.

    A rule reads a text in several ways: as it is, with its JSON and other escapes undone, without
    colour codes, and in a plain spelling. In a piece that is ASCII, and has no escape that could
    spell a letter or join two, and no base64, every reading has the same runs of letters and digits
    as the bytes do. Each matcher can then answer for itself from those.

    The piece must be valid JSON. One that might be nested more than `depth` deep is never passed.
    """
    screens = [screen for rule in rules if (screen := getattr(rule.find, "may_match", None))]
    if len(screens) < len(rules):
        return None

    def is_unmatched(raw: bytes) -> bool:
        if len(raw) > _LARGEST_SCREENED or not raw.isascii():
            return False
        lowered = raw.lower()
        if _names_of_base64(lowered):
            return False
        for may_match in screens:
            if may_match(lowered):
                return False
        for _, start, _ in _openings_of_escapes(lowered):
            if _MAY_SPELL_A_LETTER(lowered, start):
                return False
        return _is_shallow(raw, depth)

    return is_unmatched


def _is_shallow(raw: bytes, depth: int) -> bool:
    """Its depth is at most the number of its brackets, most of which are inside strings."""
    if len(raw) <= 2 * depth or len(_brackets_in(raw)) <= depth:
        return True
    outside = b"".join(raw.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    return len(_brackets_in(outside)) <= depth
