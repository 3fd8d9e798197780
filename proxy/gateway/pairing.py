"""Tell which request a gateway has passed on. What cannot be paired is never guessed.

Gateways drop unknown headers, replace the key, respell the body and retry, so one request may
pair with several attempts, or with none.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.diff import similarity
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.compare import examine
from ...integrity.diff.similarity import Texts
from ...integrity.jsontext.values import spell
from ...integrity.verdicts import Verdict
from ..http.headers import Headers
from ..vocabulary import PairedBy

Item = TypeVar("Item")

_MARGIN = 2
"""The best candidate must lead by this many tokens and pairs of tokens. One word makes two."""

_MOST_TIES = 64

_MOST_MEASURED = 6
"""Of the candidates that their sketches do not rule out, this many are measured exactly."""


@dataclass(eq=False)
class GatewayRequest:
    """A request that went into a gateway, or one that came out of it."""

    exchange_id: str | None
    """For one that came out, the id in hopdiff's own header, if that was passed on."""

    endpoint: Endpoint
    body: bytes
    path: str = ""
    headers: Headers = field(default_factory=Headers)

    @cached_property
    def texts(self) -> Texts:
        return Texts(self.body, self.endpoint)


Twins = Sequence[GatewayRequest]
"""Requests with the same texts, which nothing but their replies tells apart."""


class Pair(NamedTuple):
    twins: Twins
    by: PairedBy
    distance: int = 0


def pair(requests: Sequence[GatewayRequest], arrival: GatewayRequest) -> Pair | None:
    # To serve a request a gateway may first count its tokens, or put a part of it in a cache.
    requests = [r for r in requests if r.endpoint.is_main == arrival.endpoint.is_main]
    if arrival.exchange_id is not None:
        named = [request for request in requests if request.exchange_id == arrival.exchange_id]
        return Pair(named, "header") if named else None
    if identical := [request for request in requests if request.body == arrival.body]:
        return Pair(identical, "bytes")

    groups = _grouped(requests, lambda request: request.body)
    if same := [g for g in groups if similarity.are_the_same(g[0].texts, arrival.texts)]:
        return _break_tie([Pair(twins, "segments") for twins in same], arrival)
    # Translation changes texts too, so a near twin in the arrival's own API may look the closer.
    by_api = _grouped(groups, lambda twins: twins[0].endpoint.dialect)
    closest = [found for one in by_api for found in _closest_by_words(one, arrival.texts)]
    return _break_tie(closest, arrival)


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _closest_by_words(groups: Sequence[Twins], arrived: Texts) -> list[Pair]:
    with_same_texts: dict[int, list[Twins]] = {}
    for twins in groups:
        with_same_texts.setdefault(twins[0].texts.fingerprint, []).append(twins)
    texts = _shortlist([alike[0][0].texts for alike in with_same_texts.values()], arrived)
    distances = [similarity.distance(sent, arrived) for sent in texts]
    return [
        Pair(twins, "words", distance)
        for sent, distance in zip(texts, distances, strict=True)
        if distance < min(distances) + _MARGIN and similarity.is_plausible(sent, arrived)
        for twins in with_same_texts[sent.fingerprint]
    ]


def _shortlist(candidates: list[Texts], arrived: Texts) -> list[Texts]:
    """Return none if too many are equally close, since the right one could be any of them."""
    if len(candidates) <= 1:
        return candidates
    rough = {sent: similarity.rough_distance(sent, arrived) for sent in candidates}
    closest = sorted(candidates, key=rough.__getitem__)
    least = rough[closest[0]]
    tied = [sent for sent in closest if rough[sent] < least + _MARGIN]
    if len(tied) > _MOST_MEASURED:
        return tied if len(tied) <= _MOST_TIES else []
    # The more two requests differ, the more of their differences cancel by chance.
    reach = least + _MARGIN + least // 50
    return [sent for sent in closest[:_MOST_MEASURED] if rough[sent] <= reach]


class _Fit(NamedTuple):
    pair: Pair
    damage: int
    differences: int


def _break_tie(pairs: list[Pair], arrival: GatewayRequest) -> Pair | None:
    """Where the texts cannot tell, a seed, a tool or a user id may."""
    if not 1 < len(pairs) <= _MOST_TIES:
        return pairs[0] if len(pairs) == 1 else None
    examined = (_fit_of(found, arrival) for found in pairs)
    fits = [
        fit
        for of_one_api in _grouped(examined, lambda fit: fit.pair.twins[0].endpoint.dialect)
        for fit in of_one_api
        if fit.differences == min(other.differences for other in of_one_api)
    ]
    least = min(fit.damage for fit in fits)
    pairs = [fit.pair for fit in fits if fit.damage < least + _MARGIN]
    if len({found.twins[0].texts.fingerprint for found in pairs}) > 1:
        return None
    return pairs[0]._replace(twins=[twin for found in pairs for twin in found.twins])


def _fit_of(found: Pair, arrival: GatewayRequest) -> _Fit:
    endpoints = found.twins[0].endpoint, arrival.endpoint
    examined = examine(found.twins[0].body, arrival.body, endpoints, "request", Allowances())
    damaged = [one for one in examined.differences if one.verdict is Verdict.CORRUPTED]
    before, after = [spell(one.before) for one in damaged], [spell(one.after) for one in damaged]
    damage = _MARGIN * bool(damaged) + similarity.distance_between(before, after)
    return _Fit(found, damage, len(examined.differences))
