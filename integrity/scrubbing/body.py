"""Apply rules to a request body: structure first, then text.

The outcome for each piece of a body is remembered by its digest, so a long conversation costs only
its newest message. Of matched text, only the values behind stand-ins are remembered.
"""

import secrets
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from xxhash import xxh3_128, xxh3_128_intdigest

from ..cache import Cache
from ..dialects.shape import Shape
from ..edits import EditedString
from ..jsontext.parser import DEEPEST
from ..jsontext.pieces import Run, outline, shifted
from ..jsontext.pointers import pointer
from ..jsontext.splice import Patch, splice
from ..rules.rule import Rule
from ..rules.stand_ins import StandIn
from .fields import Decided, Mask
from .masking import Spellings
from .piece import Outcome, PieceRules
from .prefilter import prefilter_for
from .sightings import Sighting

_MATCH_COST = 16
"""Finding spans costs at least this many times as much as finding that nothing matches."""

_DEEPEST_PIECE = 3
_UNREAD = Outcome(has_content=False, has_stray_text=False, has_models_words=False, matched=None)
"""No rule matches such a piece, so it holds no stand-in's value either, and needs no mask."""


class Scrubbed(NamedTuple):
    body: bytes
    edited: Sequence[EditedString] = ()

    sent_on: Sequence[Sighting] = ()
    """These matches are still in `body`."""

    runs: Sequence[Run] = ()
    """This is the outline of `body`."""

    omitted: Sequence[Sighting] = ()

    is_foreign: bool = False
    """This is true if the body has text, and none of it where its API keeps a conversation."""

    stand_ins: Mapping[str, StandIn] = MappingProxyType({})
    """Each is under its token."""


class OverBudget(Exception):
    """What was worked out so far is remembered, so a second try goes on from there."""


@dataclass
class _Request:
    body: bytes
    shape: Shape
    budget: float = float("inf")

    def piece(self, run: Run, index: int) -> bytes:
        return self.body[run.byte_starts[index] : run.byte_ends[index]]


class _Field(NamedTuple):
    """This is one top-level value, with the key and the outcome of each of its pieces."""

    run: Run
    keys: Sequence[Hashable]
    outcomes: list[Outcome]


class _ToMask(NamedTuple):
    field: _Field
    piece_index: int
    mask: Mask

    earlier: int
    """This is a digest of the stand-ins that the mask applies."""


class Scrubber:
    def __init__(
        self, rules: Sequence[Rule], cache_entries: int = 50_000, json_depth: int = DEEPEST
    ) -> None:
        self._outcomes = Cache[Outcome](cache_entries)
        self._restores = any(rule.stand_ins for rule in rules)
        # xxh3 is not collision-resistant. Without the seed, nobody can aim at an entry.
        self._seed = secrets.randbits(64)
        self._rules = PieceRules(rules, json_depth, self._seed)
        self._is_unmatched = prefilter_for(rules, json_depth - _DEEPEST_PIECE)

    def scrub(self, body: bytes, shape: Shape, budget: float = float("inf")) -> Scrubbed:
        """Raises `Unreadable` if the body is not a JSON object.

        Raises `OverBudget` rather than work on more than `budget` new bytes in which rules match.
        """
        request = _Request(body, shape, budget)
        fields = [self._field(request, run) for run in outline(body, shape.envelope)]
        is_foreign = self._is_foreign(request, fields)
        stand_ins, to_mask = self._stand_ins_in(fields) if self._restores else ({}, [])
        for (run, keys, outcomes), index, mask, earlier in to_mask:
            key = (keys[index], earlier)
            known = self._outcomes.get(key)
            outcomes[index] = known or self._work_out(request, run, index, key, mask)
        return _put_together(body, fields, is_foreign, stand_ins)

    def decisions(self, body: bytes, shape: Shape) -> Iterator[Decided]:
        """Yield what the rules make of each segment that they look at."""
        request = _Request(body, shape)
        fields = [self._field(request, run) for run in outline(body, shape.envelope)]
        masks = {f.run.path_of(index): mask for f, index, mask, _ in self._stand_ins_in(fields)[1]}
        for run, keys, _ in fields:
            for index in range(len(keys)):
                raw, path = request.piece(run, index), run.path_of(index)
                yield from self._rules.decisions(raw, shape, path, masks.get(path))

    def _field(self, request: _Request, run: Run) -> _Field:
        view, place = memoryview(request.body), (request.shape, run.path, run.is_list)
        keys = [
            (place, xxh3_128_intdigest(view[start:end], self._seed))
            for start, end in zip(run.byte_starts, run.byte_ends, strict=True)
        ]
        outcomes = [
            known or self._outcomes.get(keys[at]) or self._first_look(request, run, at, keys[at])
            for at, known in enumerate(self._outcomes.get_all(keys))
        ]
        return _Field(run, keys, outcomes)

    def _first_look(self, request: _Request, run: Run, index: int, key: Hashable) -> Outcome:
        # A piece with no path is a body that the outline could not vouch for.
        if not (self._is_unmatched and run.path and self._is_unmatched(request.piece(run, index))):
            return self._work_out(request, run, index, key)
        self._outcomes.add(key, _UNREAD)
        return _UNREAD

    def _is_foreign(self, request: _Request, fields: Sequence[_Field]) -> bool:
        """Unread pieces are read only until one shows that the body has its API's shape."""
        if any(outcome.has_content for field in fields for outcome in field.outcomes):
            return False
        for run, keys, outcomes in sorted(fields, key=lambda field: not field.run.is_list):
            for index in (at for at, outcome in enumerate(outcomes) if outcome is _UNREAD):
                outcomes[index] = self._work_out(request, run, index, keys[index])
                if outcomes[index].has_content:
                    return False
        return any(outcome.has_stray_text for field in fields for outcome in field.outcomes)

    def _work_out(
        self, request: _Request, run: Run, index: int, key: Hashable, mask: Mask | None = None
    ) -> Outcome:
        if (size := run.byte_ends[index] - run.byte_starts[index]) > request.budget:
            raise OverBudget
        raw, path = request.piece(run, index), run.path_of(index)
        outcome = self._rules.outcome(raw, request.shape, path, mask)
        self._outcomes.replace(key, outcome, _weight_of(outcome))
        request.budget -= size / (1 if outcome.matched else _MATCH_COST)
        return outcome

    def _stand_ins_in(self, fields: Sequence[_Field]) -> tuple[dict[str, StandIn], list[_ToMask]]:
        """A model's turn is masked by what came before it, so a new turn never changes an old one.

        A system prompt comes before the conversation, wherever the body has it.
        """
        stand_ins, earlier, turns = dict[str, StandIn](), xxh3_128(seed=self._seed), []
        for field in sorted(fields, key=_has_models_words):
            for index, outcome in enumerate(field.outcomes):
                for stand_in in outcome.matched.stand_ins if outcome.matched else ():
                    if stand_ins.setdefault(stand_in.token, stand_in).value != stand_in.value:
                        raise ValueError("two values have one stand-in")
                    earlier.update(stand_in.token.encode())
                if stand_ins and outcome.has_models_words:
                    turns.append((field, index, len(stand_ins), earlier.intdigest()))
        masked = Spellings(list(stand_ins.values())).masked
        return stand_ins, [
            _ToMask(field, index, partial(masked, count=count), digest)
            for field, index, count, digest in turns
        ]


def _weight_of(outcome: Outcome) -> int:
    return 1 + sum(map(len, outcome.matched[:-1])) if outcome.matched else 1


def _has_models_words(field: _Field) -> bool:
    return any(outcome.has_models_words for outcome in field.outcomes)


def _put_together(
    body: bytes, fields: Sequence[_Field], is_foreign: bool, stand_ins: Mapping[str, StandIn]
) -> Scrubbed:
    patches, edited, growths = list[Patch](), list[EditedString](), []
    sent_on, omitted = list[Sighting](), list[Sighting]()
    for run, _, outcomes in fields:
        for index, (_, _, _, matched) in enumerate(outcomes):
            if matched:
                at, base = run.byte_starts[index], pointer(run.path_of(index))
                patches += [(at + a, at + b, text) for a, b, text in matched.patches]
                edited += [EditedString(base + p, at + a, e) for p, a, e in matched.edited]
                if matched.sent_on or matched.omitted:
                    sent_on += [s._replace(pointer=base + s.pointer) for s in matched.sent_on]
                    omitted += [s._replace(pointer=base + s.pointer) for s in matched.omitted]
                growths.append((at, matched.growth))
    runs = [field.run for field in fields]
    if patches:
        body, runs = splice(body, patches), shifted(runs, growths)
    return Scrubbed(body, edited, sent_on, runs, omitted, is_foreign, stand_ins)
