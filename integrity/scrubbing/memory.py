"""Remember, between requests, what a later one may not repeat.

That is the values behind stand-ins, where in each of the model's strings a value was put, and what
each of its calls would print. Values are in memory only, and go only to the client that sent them.
"""

import hashlib
import re
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..cache import Cache
from ..edits import Written
from ..printed.origins import Origin
from ..rules.stand_ins import StandIn

TELLING_LINE = re.compile(r"\S.{10,}\S")
"""A shorter line could be anybody's."""

_BYTES_BESIDE_A_VALUE = 200
_WEIGHT_OF_A_STRING = 3  # With no edits, its entry already takes over 400 bytes.
_MOST_OWNERS = 2_000
_MOST_VARIANTS = 8


class Memory:
    """Values take `byte_limit` bytes at most, and the client that has most gives way first."""

    def __init__(self, byte_limit: int, key: bytes) -> None:
        self._limit, self._key = byte_limit, key[:32]
        self.values = OrderedDict[bytes, OrderedDict[str, StandIn]]()
        self._sizes: dict[bytes, int] = {}
        self._lock = threading.Lock()
        self.strings = Cache[Sequence[Written]](max(byte_limit // _BYTES_BESIDE_A_VALUE, 1_000))
        self.origins = Cache[Origin](10_000)
        """Each is under its call's id. A request beside a stored history has only the results."""

        self.restored_rules = set[str]()
        """The strings that the model wrote have values of these rules only."""

    def digest(self, text: str) -> str:
        data = text.encode(errors="replace")
        return hashlib.blake2b(data, digest_size=10, key=self._key, person=b"written").hexdigest()

    def note(self, strings: Iterable[Written]) -> None:
        for written in strings:
            self.restored_rules.update(edit.rule for edit in written.edits)
            earlier = (w for w in self.strings.get(written.digest) or () if w != written)
            variants = [written, *earlier][:_MOST_VARIANTS]
            weight = sum(_WEIGHT_OF_A_STRING + len(one.edits) for one in variants)
            self.strings.replace(written.digest, variants, weight)

    def keep(self, owner: bytes, stand_ins: Collection[StandIn]) -> None:
        if not stand_ins:
            return
        with self._lock:
            kept = self.values.setdefault(owner, OrderedDict())
            self.values.move_to_end(owner)
            size = self._sizes.get(owner, 0)
            for stand_in in stand_ins:
                if stand_in.token in kept:
                    kept.move_to_end(stand_in.token)
                else:
                    kept[stand_in.token] = stand_in
                    size += _size_of(stand_in)
            has_grown, self._sizes[owner] = size != self._sizes.get(owner), size
            if has_grown:
                self._make_room()

    def _make_room(self) -> None:
        if len(self.values) > _MOST_OWNERS:
            del self._sizes[self.values.popitem(last=False)[0]]
        excess = sum(self._sizes.values()) - self._limit
        while excess > 0:
            largest = max(self._sizes, key=self._sizes.__getitem__)
            kept = self.values[largest]
            for _ in range(1 + len(kept) // 20):
                freed = _size_of(kept.popitem(last=False)[1])
                self._sizes[largest], excess = self._sizes[largest] - freed, excess - freed


def _size_of(stand_in: StandIn) -> int:
    return len(stand_in.value) + _BYTES_BESIDE_A_VALUE


class Recall(NamedTuple):
    """The memory as one client may use it."""

    memory: Memory
    owner: bytes

    @property
    def client(self) -> str:
        return self.memory.digest(self.owner.hex())

    def written(self, text: str, message: bytes) -> Written | None:
        """The model may have written one string in two ways. In doubt, it had stand-ins.

        A client's token may be renewed in a session, so an anchor is enough to show whose it is.
        """
        if not (variants := self.memory.strings.get(self.memory.digest(text))):
            return None
        anchored = [w for w in variants if w.anchor and w.anchor.encode() in message]
        client = self.client
        own = [w for w in anchored or variants if w.client == client] or anchored
        return max(own, key=lambda w: (len(w.edits), w.is_final), default=None)

    def stand_in(self, token: str) -> StandIn | None:
        return kept.get(token) if (kept := self.memory.values.get(self.owner)) else None
