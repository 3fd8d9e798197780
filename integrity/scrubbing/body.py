"""Apply rules to a request body: structure first, then text.

The outcome for each piece of a body is remembered by its digest, so a long conversation costs only
its newest message. Of matched text, only stand-ins' values and passwords are remembered.
"""

import hmac
import json
import secrets
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, count, product
from math import inf
from operator import not_
from types import MappingProxyType
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick
from xxhash import xxh3_128

from ..cache import Cache
from ..dialects.endpoint import Endpoint
from ..edits import EditedString
from ..jsontext.node import Path, pointer
from ..jsontext.parser import DEEPEST
from ..jsontext.pieces import Run, key_of, outline, shifted
from ..jsontext.splice import Patch, splice
from ..printed.origins import Origin, Traffic, origins_in, traffic_in
from ..rules.rule import Rule
from ..rules.stand_ins import StandIn
from .fields import KnownKeys
from .masking import Mask, Spellings, retells
from .memory import Recall
from .piece import Notes, PieceOutcome, PieceRules
from .sightings import Sighting

_MATCH_COST = 16
"""Finding spans costs at least this many times as much as finding that nothing matches."""

_NO_KEYS = KnownKeys()
_PASSED = PieceOutcome()
"""A piece that passed the prefilter may still hold a quiet value, which no rule matches alone."""

_FARTHEST_CALL = 200
"""A result's call is looked for among this many pieces before it."""


class Scrubbed(NamedTuple):
    body: bytes
    edited: Sequence[EditedString] = ()

    sent_on: Sequence[Sighting] = ()
    """These matches are still in `body`."""

    runs: Sequence[Run] = ()
    """The outline of `body`."""

    omitted: Sequence[Sighting] = ()

    is_foreign: bool = False
    """The body has text, and none of it where its API keeps a conversation."""

    stand_ins: Mapping[str, StandIn] = MappingProxyType({})
    """Each is under its token."""


class OverBudget(Exception):
    """What was worked out so far is remembered, so a second try goes on from there."""


class _Field(NamedTuple):
    """One top-level value."""

    run: Run

    place: int
    """It digests where the value stands. A number is far quicker to look up than a tuple."""

    outcomes: dict[int, PieceOutcome]
    """Each is under its piece's index. Most pieces pass the prefilter, and have none."""

    def key(self, index: int) -> int:
        return self.place ^ self.run.keys[index]


class Scrubber:
    """With `notes` to fill, as for a dry run, it skips no piece and remembers no outcome."""

    def __init__(
        self,
        rules: Sequence[Rule],
        cache_entries: int = 50_000,
        json_depth: int = DEEPEST,
        notes: Notes | None = None,
        key: bytes | None = None,
    ) -> None:
        self.passed = Cache[bool](cache_entries)
        self.outcomes = Cache[PieceOutcome](cache_entries if notes is None else 0)
        self.traffic = Cache[Traffic](cache_entries)
        self.restores = any(rule.labels for rule in rules)
        key = key or secrets.token_bytes()
        # xxh3 is not collision-resistant. Without the seed, nobody can aim at an entry.
        self.seed = int.from_bytes(hmac.digest(key, b"\0hopdiff seed", "sha256")[:8])
        values_key = hmac.digest(key, b"\0hopdiff values", "sha256")
        self.rules = PieceRules(rules, json_depth, self.seed, values_key, notes)
        self.skips_pieces = notes is None
        self.quiet_rules = {r.name for r in rules if r.finds_keys or r.in_code == "omit"}
        """The prefilter may pass a value of these. Any other rule joins them once it has one."""

    def scrub(
        self, body: bytes, endpoint: Endpoint, budget: float = inf, recall: Recall | None = None
    ) -> Scrubbed:
        """Raises `Unreadable` if the body is not a JSON object.

        Raises `OverBudget` rather than work on more than `budget` new bytes in which rules match.
        """
        return _Scrubbing(self, body, endpoint, budget, recall).run()


@dataclass
class _Scrubbing:
    """The work on one request."""

    scrubber: Scrubber
    body: bytes
    endpoint: Endpoint
    budget: float
    recall: Recall | None

    def run(self) -> Scrubbed:
        fields = [self._field(run) for run in outline(self.body, self.endpoint.request.envelope)]
        is_foreign = self._is_foreign(fields)
        stand_ins = self._mask(fields) if self.scrubber.restores else {}
        return _put_together(self.body, fields, is_foreign, stand_ins)

    def _field(self, run: Run) -> _Field:
        place = key_of(ascii((id(self.endpoint.request), run.path, run.is_list)).encode())
        field, cache = _Field(run, place, {}), self.scrubber.outcomes
        for index in compress(count(), map(not_, self.scrubber.passed.get_all(run.keys))):
            outcome = cache.get(key := field.key(index)) or self._first_look(field, index)
            if outcome is _PASSED:
                continue
            # The same result may answer another call in another conversation.
            origins = None if outcome.origins is None else self._origins(field, index)
            if origins is not None and origins != outcome.origins:
                with_origins = (key, *origins.values())
                outcome = cache.get(with_origins) or self._work_out(field, index, with_origins)
            field.outcomes[index] = outcome
        return field

    def _first_look(self, field: _Field, index: int) -> PieceOutcome:
        # A piece with no path is a body that the outline could not vouch for.
        if field.run.path and self.scrubber.skips_pieces:
            raw = field.run.piece(self.body, index)
            # A bare string may stand in a field for base64.
            if self.scrubber.rules.is_unmatched(b'"data":' + raw if raw[:1] == b'"' else raw):
                self.scrubber.passed.add(field.run.keys[index], True)
                return _PASSED
        return self._work_out(field, index, field.key(index))

    def _origins(self, field: _Field, index: int) -> dict[Path, Origin]:
        def traffic(at: int) -> Traffic:
            if (known := self.scrubber.traffic.get(field.key(at))) is None:
                known = traffic_in(self.endpoint, self.body, field.run, at)
                self.scrubber.traffic.add(field.key(at), known, 1 + len(known.parts))
            return known

        earlier = range(index - 1, max(index - _FARTHEST_CALL, -1), -1)
        remembered = self.recall.memory.origins.get if self.recall else lambda _: None
        return origins_in(traffic(index), map(traffic, earlier), remembered)

    def _is_foreign(self, fields: Sequence[_Field]) -> bool:
        """Pieces that passed are read only until one shows that the body has its API's shape."""
        if any(outcome.has_content for field in fields for outcome in field.outcomes.values()):
            return False
        has_stray_text = False
        for field in sorted(fields, key=lambda field: not field.run.is_list):
            for index in range(len(field.run.keys)):
                known = field.outcomes.get(index) or self.scrubber.outcomes.get(field.key(index))
                outcome = known or self._work_out(field, index, field.key(index))
                if outcome.has_content:
                    return False
                has_stray_text |= outcome.has_stray_text
        return has_stray_text

    def _work_out(
        self,
        field: _Field,
        index: int,
        key: Hashable,
        mask: Mask | None = None,
        known: KnownKeys = _NO_KEYS,
    ) -> PieceOutcome:
        run = field.run
        if (size := run.byte_ends[index] - run.byte_starts[index]) > self.budget:
            raise OverBudget
        raw, path = run.piece(self.body, index), run.path_of(index)
        origins = partial(self._origins, field, index)
        has_passed = bool(self.scrubber.passed.get(run.keys[index]))
        rules = self.scrubber.rules
        outcome = rules.outcome(raw, self.endpoint, path, origins, mask, known, has_passed)
        self.scrubber.outcomes.replace(key, outcome, outcome.weight)
        self.scrubber.quiet_rules |= outcome.quiet_rules
        self.budget -= size / (1 if outcome.matched else _MATCH_COST)
        return outcome

    def _mask(self, fields: Sequence[_Field]) -> dict[str, StandIn]:
        """Read again each piece that depends on the turns before it, and return all stand-ins.

        A piece depends on nothing that comes after it, so a new turn never changes an old one. A
        system prompt comes before the conversation, wherever the body has it.
        """
        history = self.endpoint.dialect.history_path
        pieces = list(self._in_play(sorted(fields, key=lambda field: field.run.path == history)))
        stand_ins, earlier = dict[str, StandIn](), xxh3_128(seed=self.scrubber.seed)
        known_so_far, so_far = [], (0, 0)
        for _, _, first, _ in pieces:
            if first.stand_ins:
                _gather(stand_ins, first.stand_ins)
                earlier.update("".join([one.token for one in first.stand_ins]).encode())
                so_far = len(stand_ins), earlier.intdigest()
            known_so_far.append(so_far)
        spellings = Spellings(list(stand_ins.values()))
        made_up, passwords = frozenset[str](), _Passwords()
        owner = self.recall.owner if self.recall else None
        for (field, index, first, may_be_models), so_far in zip(pieces, known_so_far, strict=True):
            if first.keys.passwords:
                passwords.add(first.keys.passwords)
            recall = self.recall if first.may_be_retold else None
            needs_reading = may_be_models or (made_up and first.has_keys)
            if not (needs_reading or recall or passwords):
                continue
            key = (field.key(index), so_far, owner, made_up, *(first.origins or {}).values())
            outcome = self.scrubber.outcomes.get(key)
            if outcome is None:
                raw = field.run.piece(self.body, index)
                bare = passwords.bare_in(raw, first.keys.passwords)
                if needs_reading or bare or (recall and retells(raw, recall)):
                    known = KnownKeys(frozenset() if first.has_models_words else made_up, bare)
                    mask = Mask(spellings, so_far[0], self.recall, raw)
                    outcome = self._work_out(field, index, key, mask, known)
                else:
                    self.scrubber.outcomes.replace(key, outcome := first, first.weight)
            made_up = made_up | outcome.keys.made_up if outcome.keys.made_up else made_up
            if outcome.matched or first.matched:
                field.outcomes[index] = outcome
                _gather(stand_ins, outcome.stand_ins if outcome is not first else ())
        return stand_ins

    def _in_play(
        self, fields: Sequence[_Field]
    ) -> Iterator[tuple[_Field, int, PieceOutcome, bool]]:
        """Yield the pieces that a value may be in, and whether the model may have put it there.

        Only a quiet value can be in a piece that passed the prefilter.
        """
        restored = self.recall.memory.restored_rules if self.recall else set()
        has_quiet, has_passwords = bool(restored & self.scrubber.quiet_rules), False
        read = (outcome for field in fields for outcome in field.outcomes.values())
        takes_all = has_quiet or any(one.quiet_rules or one.keys.passwords for one in read)
        for field in fields:
            for index in range(len(field.run.keys)) if takes_all else field.outcomes:
                if (first := field.outcomes.get(index)) is not None:
                    has_quiet = has_quiet or bool(first.quiet_rules)
                    has_passwords = has_passwords or bool(first.keys.passwords)
                    yield field, index, first, first.has_models_words
                elif has_quiet or has_passwords:
                    yield field, index, _PASSED, has_quiet


class _Passwords:
    """The passwords of a request so far."""

    def __init__(self) -> None:
        self._by_spelling: dict[bytes, str] = {}
        self._search: BytesAhoCorasick | None = None

    def __bool__(self) -> bool:
        return bool(self._by_spelling)

    def add(self, passwords: frozenset[str]) -> None:
        for password, is_ascii in product(passwords, (False, True)):
            self._by_spelling[json.dumps(password, ensure_ascii=is_ascii)[1:-1].encode()] = password
            self._search = None

    def bare_in(self, raw: bytes, named: frozenset[str]) -> frozenset[str]:
        """A piece has each of the `named` once beside its name."""
        if not self:
            return frozenset()
        self._search = self._search or BytesAhoCorasick(list(self._by_spelling))
        places = self._search.find_matches_as_indexes(raw, overlapping=True)
        counts = Counter(self._by_spelling[raw[start:end]] for _, start, end in places)
        return frozenset(found for found, count in counts.items() if count > (found in named))


def _gather(stand_ins: dict[str, StandIn], more: Sequence[StandIn]) -> None:
    for stand_in in more:
        if stand_ins.setdefault(stand_in.token, stand_in).value != stand_in.value:
            raise ValueError("two values have one stand-in")


def _put_together(
    body: bytes, fields: Sequence[_Field], is_foreign: bool, stand_ins: dict[str, StandIn]
) -> Scrubbed:
    patches, edited, growths = list[Patch](), list[EditedString](), []
    sent_on, omitted = list[Sighting](), list[Sighting]()
    for run, _, outcomes in fields:
        field_pointer = pointer(run.path) if outcomes else ""
        for index in sorted(outcomes):
            if matched := outcomes[index].matched:
                at = run.byte_starts[index]
                base = f"{field_pointer}/{index}" if run.is_list else field_pointer
                patches += [(at + a, at + b, text) for a, b, text in matched.patches]
                edited += [EditedString(base + p, at + a, e) for p, a, e in matched.edited]
                if matched.sent_on or matched.omitted:
                    sent_on += [s._replace(pointer=base + s.pointer) for s in matched.sent_on]
                    omitted += [s._replace(pointer=base + s.pointer) for s in matched.omitted]
                growths.append((at, matched.growth))
    runs = [field.run for field in fields]
    if patches:
        body = splice(body, patches)
        runs = shifted(runs, growths, body)
    return Scrubbed(body, edited, sent_on, runs, omitted, is_foreign, stand_ins)
