"""Measure how alike two requests are, for telling which one a gateway has passed on.

The distance between two requests counts the tokens, and the pairs of tokens, that only one has.
Working it out means tokenising both, so many candidates are first narrowed down by their sketches.

A sketch is a large number in which each token and each pair flips one bit. What two requests share
cancels in the XOR of their sketches, however much that is, and the bits that are left count the
rest. So a candidate costs microseconds, and not the length of its text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from itertools import chain, pairwise
from operator import xor

from ..cache import Cache
from ..dialects.endpoint import Endpoint
from ..dialects.transcript import Aside, Part, ToolCall
from ..errors import Unreadable
from ..jsontext.values import Json, spell

_TOKEN = re.compile(r"[A-Za-z0-9_]+|\S")
_WORD = re.compile(r"[a-z0-9][a-z0-9_]*|[^\W_]")
_LEAST_OVERLAP = 0.6
_SKETCH_BYTES = 8_192

_LEAST_CACHED_CHARS = 500
_sketches = Cache[int](2_000)
"""A conversation is resent on every turn, so the sketches of its long texts are kept."""


class Texts:
    """The texts of one request are read when they are first needed."""

    def __init__(self, body: bytes, endpoint: Endpoint) -> None:
        self._body, self._endpoint = body, endpoint

    @cached_property
    def in_order(self) -> list[str]:
        """The newest text comes last."""
        try:
            parts = self._endpoint.read(self._body, "request").parts()
            return texts_of(part for _, part in parts if not isinstance(part, Aside))
        except Unreadable:
            return [re.sub(r"\\[nrt]", " ", self._body.decode(errors="replace"))]

    @cached_property
    def counted(self) -> Counter[str]:
        return Counter(self.in_order)

    @cached_property
    def fingerprint(self) -> int:
        """It is the same for two requests with the same texts, in whatever order."""
        return hash(frozenset(self.counted.items()))

    @cached_property
    def sketch(self) -> int:
        return reduce(xor, map(_sketch_of, self.in_order), 0)


def texts_of(parts: Iterable[Part]) -> list[str]:
    """One API has a call's arguments as an object, and another as JSON in a string."""
    nodes = (part.inputs() if isinstance(part, ToolCall) else part.said() for part in parts)
    return [text for node in chain.from_iterable(nodes) for text in _scalars_in(node.value) if text]


def _scalars_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _scalars_in(member)
    elif value is not None:
        yield value if isinstance(value, str) else spell(value)


def are_the_same(sent: Texts, received: Texts) -> bool:
    return bool(sent.in_order) and sent.fingerprint == received.fingerprint


def rough_distance(sent: Texts, received: Texts) -> int:
    """Two differences that flip the same bit cancel, so this errs low, and more so for many."""
    return (sent.sketch ^ received.sketch).bit_count()


def distance(sent: Texts, received: Texts) -> int:
    return distance_between(*_unshared(sent, received))


def distance_between(before: Iterable[str], after: Iterable[str]) -> int:
    lost, gained = Counter(_features(before)), Counter(_features(after))
    # Only the counts that differ are looked at one by one.
    differing = {feature for feature, _ in lost.items() ^ gained.items()}
    return sum(abs(lost[feature] - gained[feature]) for feature in differing)


def is_plausible(sent: Texts, received: Texts) -> bool:
    """The newest turn of one must be found in the other, and so must most of the shorter."""
    if not sent.in_order or not received.in_order:
        return False
    lost, gained = map(_words, _unshared(sent, received))
    newest_survives = any(
        one.in_order[-1] in other.counted or _mostly_in(_words(one.in_order[-1:]), rest)
        for one, other, rest in [(sent, received, gained), (received, sent, lost)]
    )
    shared = sum(len(text.split()) for text in (sent.counted & received.counted).elements())
    in_both, in_shorter = (lost & gained).total(), min(lost.total(), gained.total())
    return newest_survives and shared + in_both >= _LEAST_OVERLAP * (shared + in_shorter) > 0


def are_alike(one: Iterable[str], other: Iterable[str]) -> bool:
    """Say whether most words of the shorter of two replies are in the longer."""
    return _mostly_in(*sorted(map(_words, (one, other)), key=Counter.total))


def words_lost(before: Iterable[str], after: Iterable[str]) -> set[str]:
    return set(_words(before) - _words(after))


def _unshared(sent: Texts, received: Texts) -> list[list[str]]:
    a, b = sent.counted, received.counted
    return [list((a - b).elements()), list((b - a).elements())]


def _features(texts: Iterable[str]) -> Iterable[object]:
    return chain.from_iterable(chain(t, pairwise(t)) for t in map(_TOKEN.findall, texts))


def _sketch_of(text: str) -> int:
    if (known := _sketches.get(key := (hash(text), len(text)))) is not None:
        return known
    bits = bytearray(_SKETCH_BYTES)
    for feature, count in Counter(_features([text])).items():
        # Each repeat has a bit of its own, or two of them would cancel.
        for repeat in range(count):
            bit = hash((feature, repeat))
            bits[(bit >> 3) % _SKETCH_BYTES] ^= 1 << (bit & 7)
    sketch = int.from_bytes(bits)
    if len(text) >= _LEAST_CACHED_CHARS:
        _sketches.add(key, sketch)
    return sketch


def _words(texts: Iterable[str]) -> Counter[str]:
    return Counter(_WORD.findall("\n".join(texts).lower()))


def _mostly_in(part: Counter[str], whole: Counter[str]) -> bool:
    return bool(part) and (part & whole).total() >= _LEAST_OVERLAP * part.total()
