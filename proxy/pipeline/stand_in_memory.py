"""Carry stand-ins over to a request whose history the server keeps.

Such a request does not repeat the values, so they are remembered under the id that it names. They
are in memory only, and only a request with the same route and keys gets them back.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from ...integrity.cache import Cache
from ...integrity.rules.stand_ins import StandIn

_BYTES_BESIDE_A_VALUE = 200


class StandInMemory:
    def __init__(self, byte_limit: int) -> None:
        self._kept = Cache[Mapping[str, StandIn]](byte_limit)

    def recall(self, owner: bytes, ids: Iterable[str]) -> dict[str, StandIn]:
        recalled: dict[str, StandIn] = {}
        for history_id in ids:
            recalled |= self._kept.get((owner, history_id)) or {}
        return recalled

    def keep(self, owner: bytes, history_id: str, stand_ins: Mapping[str, StandIn]) -> None:
        if self._kept.get((owner, history_id)) is not stand_ins:
            size = sum(len(s.value) + _BYTES_BESIDE_A_VALUE for s in stand_ins.values())
            self._kept.replace((owner, history_id), stand_ins, size + len(history_id))


def owner_of(route_name: str, keys: Sequence[str]) -> bytes:
    """It is a digest, so that no key outlives its request."""
    return hashlib.sha256(repr((route_name, sorted(keys))).encode()).digest()
