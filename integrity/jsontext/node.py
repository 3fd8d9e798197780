"""Step through a JSON value without losing track of where one is.

A payload may hold anything anywhere, so no step raises: what is not there is a node of null.
"""

from collections.abc import Iterator
from typing import NamedTuple

from .pointers import Path
from .values import Json, as_object


class Node(NamedTuple):
    value: Json
    path: Path = ()

    def field(self, *names: str) -> "Node":
        """The member with the first of these names that is present and not null."""
        members = as_object(self.value)
        for name in names:
            if members.get(name) is not None:
                return Node(members[name], (*self.path, name))
        return Node(None, (*self.path, names[0]))

    def at(self, *steps: str) -> "Node":
        node = self
        for step in steps:
            node = node.field(step)
        return node

    def members(self) -> dict[str, "Node"]:
        return {key: Node(value, (*self.path, key)) for key, value in as_object(self.value).items()}

    def items(self) -> list["Node"]:
        """The items of a list. APIs also take one bare item in place of a list of one."""
        if isinstance(self.value, list):
            return [Node(item, (*self.path, index)) for index, item in enumerate(self.value)]
        return [self] if self.exists else []

    def strings(self) -> Iterator["Node"]:
        """Every string at or below this node, in the order written."""
        if isinstance(self.value, str):
            yield self
        elif isinstance(self.value, dict | list):
            for child in self.members().values() if isinstance(self.value, dict) else self.items():
                yield from child.strings()

    @property
    def exists(self) -> bool:
        return self.value is not None

    @property
    def text(self) -> str:
        """The value if it is a string, and otherwise the empty string."""
        return self.value if isinstance(self.value, str) else ""


ABSENT = Node(None)
