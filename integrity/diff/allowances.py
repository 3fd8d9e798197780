"""An allowance is a change that the user expects, named by its pointer."""

import re
from collections.abc import Iterable

from ..dialects.dialect import Direction
from ..errors import InputError
from ..jsontext.pointers import Path, pointer


class Allowances:
    """Each entry, such as `request:/messages/*/name`, covers what lies below its pointer too."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self._patterns: list[tuple[str, re.Pattern[str]]] = []
        for entry in entries:
            direction, _, place = entry.partition(":")
            if direction not in ("request", "response") or not place.startswith(("/", "*")):
                raise InputError(
                    f'allow: write {entry!r} like "request:/model" or "response:/model"'
                )
            steps = re.escape("/" + place.strip("/")).replace(r"\*", "[^/]*")
            self._patterns.append((direction, re.compile(steps + "(/|$)")))

    def cover(self, direction: Direction, path: Path) -> bool:
        return any(side == direction and p.match(pointer(path)) for side, p in self._patterns)
