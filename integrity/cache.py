"""Keep a bounded memory of what was seen lately."""

import threading
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Cache(Generic[Value]):
    """The cache has two generations, each of about half the `capacity` by weight.

    When the young one is full it becomes the old one, and the previous old one is dropped. A hit in
    the young one is one dictionary lookup and takes no lock. A hit in the old one copies the entry
    to the young one, so what is still in use is kept.
    """

    def __init__(self, capacity: int) -> None:
        self._half = self._room = capacity / 2
        self._young: dict[Hashable, tuple[Value, int]] = {}
        self._old: dict[Hashable, tuple[Value, int]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        if (entry := self._young.get(key)) is None and (entry := self._old.get(key)):
            self.add(key, *entry)
        return entry[0] if entry else None

    def get_all(self, keys: Iterable[Hashable]) -> list[Value | None]:
        young = self._young.get
        return [entry[0] if (entry := young(key)) else self.get(key) for key in keys]

    def replace(self, key: Hashable, value: Value, weight: int = 1) -> None:
        with self._lock:
            self._old.pop(key, None)
            if key in self._young:
                self._room += self._young.pop(key)[1]
            self._put(key, (value, weight), weight)

    def add(self, key: Hashable, value: Value, weight: int = 1) -> bool:
        """Return whether the key is new. A known key keeps its value."""
        with self._lock:
            if key in self._young:
                return False
            known = self._old.get(key)
            self._put(key, known or (value, weight), weight)
            return known is None

    def _put(self, key: Hashable, entry: tuple[Value, int], weight: int) -> None:
        if self._room < weight:
            self._old, self._young, self._room = self._young, {}, self._half
        if weight <= 2 * self._half:
            self._young[key] = entry
            self._room -= weight
