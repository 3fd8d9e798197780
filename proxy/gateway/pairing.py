"""Tell which request in flight a gateway has passed on. What cannot be paired is never guessed.

Gateways drop unknown headers, replace the key, respell the body and retry, so one request may
pair with several attempts, or with none.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.diff.allowances import Allowances
from ...integrity.diff.examination import examine
from ...integrity.diff.similarity import Similarity, Texts
from ..exchange import PairedBy
from .in_flight import Flight

_MARGIN = 2
"""The best candidate must lead by this many tokens and pairs of tokens. One word makes two."""

_MOST_TIES = 64


class Pair(NamedTuple):
    twins: Sequence[Flight]
    by: PairedBy


def pair(
    flights: Sequence[Flight], named: str | None, body: bytes, endpoint: Endpoint
) -> Pair | None:
    """`named` is the exchange id in hopdiff's own header, if the gateway passed that on."""
    if found := [flight for flight in flights if flight.flow.id == named]:
        return Pair(found, "header")
    by_body: dict[bytes, list[Flight]] = {}
    for flight in flights:
        by_body.setdefault(flight.body, []).append(flight)
    if body in by_body:
        return Pair(by_body[body], "bytes")

    similarity = Similarity(Texts(body, endpoint))
    groups = list(by_body.values())
    best = [twins for twins in groups if similarity.is_exact(twins[0].texts)]
    by: PairedBy = "segments" if best else "words"
    if not best and groups:
        distances = [similarity.distance(twins[0].texts) for twins in groups]
        reach = min(distances) + _MARGIN
        best = [twins for twins, far in zip(groups, distances, strict=True) if far < reach]
        best = [
            twins for twins in best[: _MOST_TIES + 1] if similarity.is_plausible(twins[0].texts)
        ]
    if 1 < len(best) <= _MOST_TIES:
        best = _with_fewest_differences(best, body, endpoint)
    return Pair(best[0], by) if len(best) == 1 else None


def _with_fewest_differences(
    groups: list[list[Flight]], body: bytes, endpoint: Endpoint
) -> list[list[Flight]]:
    """Where the texts cannot tell, a seed, a tool or a user id may."""
    counts = [
        len(examine(f.body, body, (f.endpoint, endpoint), "request", Allowances()).differences)
        for f, *_ in groups
    ]
    return [twins for twins, count in zip(groups, counts, strict=True) if count == min(counts)]
