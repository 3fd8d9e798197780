"""Step through a JSON value without losing track of the place, and spell that as RFC 6901 does.

A payload may hold anything anywhere, so no step raises: what is not there is `ABSENT`.
"""

from collections.abc import Iterable, Iterator

import msgspec

from .values import Json, as_object, well_formed

Path = tuple[str | int, ...]


def pointer(path: Path) -> str:
    steps = [str(step).replace("~", "~0").replace("/", "~1") for step in path]
    return well_formed("/".join(["", *steps]))


def steps_of(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


class Node(msgspec.Struct, frozen=True):
    value: Json
    path: Path = ()

    def field(self, *names: str) -> "Node":
        """Return the member with the first of these names that is present and not null."""
        if isinstance(members := self.value, dict):
            for name in names:
                if name in members and members[name] is not None:
                    return Node(members[name], (*self.path, name))
        return ABSENT

    def at(self, *steps: str | int) -> "Node":
        node = self
        for step in steps:
            if (node := node.field(step) if isinstance(step, str) else node.item(step)) is ABSENT:
                break
        return node

    def item(self, index: int) -> "Node":
        is_there = isinstance(self.value, list) and index < len(self.value)
        return Node(self.value[index], (*self.path, index)) if is_there else ABSENT

    def members(self) -> dict[str, "Node"]:
        return {key: Node(value, (*self.path, key)) for key, value in as_object(self.value).items()}

    def items(self) -> list["Node"]:
        """Return the items of a list. APIs also take one bare item in place of a list of one."""
        if isinstance(self.value, list):
            return [Node(item, (*self.path, index)) for index, item in enumerate(self.value)]
        return [] if self.value is None else [self]

    def children(self) -> Iterable["Node"]:
        return self.items() if isinstance(self.value, list) else self.members().values()

    def strings(self) -> Iterator["Node"]:
        """Yield every string at or below this node, in the order written."""
        if isinstance(self.value, str):
            yield self
        else:
            for child in self.children():
                yield from child.strings()

    def meaning(self, value: Json) -> "Node":
        """Return this place with another form of its value, if it has one."""
        return Node(value, self.path) if self.exists else ABSENT

    @property
    def exists(self) -> bool:
        return self.value is not None

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""


ABSENT = Node(None)
