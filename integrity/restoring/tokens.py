"""Find the stand-ins of one conversation in a text, whole or begun."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from functools import lru_cache

from ..edits import Edit
from ..rules.stand_ins import CODE, CODE_CHARS, LONGEST_LABEL, StandIn


class Tokens:
    def __init__(self, by_token: Mapping[str, StandIn]) -> None:
        self._by_token, self._sorted = by_token, sorted(by_token)
        labels = frozenset(token[:-CODE_CHARS] for token in by_token)
        self._whole, self._opening, self._begun = _patterns(labels)

    def may_be_in(self, spelled: str) -> bool:
        """Take a quick look at JSON as it is spelled, in which an escape could hide a letter."""
        return self._whole.search(spelled) is not None or "\\u00" in spelled

    def may_begin_in(self, spelled: str) -> bool:
        """Say whether JSON may hold a stand-in, or a string that ends in the start of one."""
        return self._begun.search(spelled) is not None or "\\u00" in spelled

    def edits_in(self, text: str) -> list[Edit]:
        """Each edit's replacement is a real value, so the edits must never be logged or stored."""
        edits, cursor = list[Edit](), 0
        while found := self._whole.search(text, cursor):
            stand_in = self._by_token.get(found[0])
            # One label may end in another, so the search goes on inside an unknown token.
            cursor = found.end() if stand_in else found.start() + 1
            if stand_in:
                edits.append(Edit(stand_in.rule, *found.span(), stand_in.value))
        return edits

    def unfinished_at(self, text: str, cursor: int) -> int:
        """Return where an ending begins that may become a stand-in, or else the text's length."""
        earliest = max(cursor, len(text) - LONGEST_LABEL - CODE_CHARS + 1)
        for found in self._opening.finditer(text, earliest):
            begun = text[found.start() :]
            at = bisect_left(self._sorted, begun)
            if at < len(self._sorted) and self._sorted[at].startswith(begun):
                return found.start()
        return len(text)


@lru_cache(maxsize=64)
def _patterns(labels: frozenset[str]) -> tuple[re.Pattern[str], ...]:
    whole = f"(?:{'|'.join(sorted(labels))}){CODE}"
    opening = "|".join(sorted({label[0] for label in labels}))
    stumps = {f'{label[:size]}"' for label in labels for size in range(1, len(label) + 1)}
    begun = "|".join(sorted(stumps | {rf"{label}\d" for label in labels}))
    return re.compile(whole), re.compile(opening), re.compile(begun)
