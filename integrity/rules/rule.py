"""A rule says what to find, what to write in its place, and what to do when it sits in code."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from .presets import Preset
from .ranges import Matcher
from .stand_ins import OMITTED_LABEL, StandIns

InCode = Literal["keep", "alert", "block", "omit"]

DEFAULT_REPLACEMENT = "[REDACTED]"


@dataclass(frozen=True)
class Rule:
    name: str
    find: Matcher
    replacement: str = DEFAULT_REPLACEMENT
    in_code: InCode = "keep"
    tool_results: bool = False

    stand_ins: StandIns | None = None
    """With these, each value gets a stand-in in place of `replacement`, and is restored."""

    ignored: frozenset[str] = frozenset()
    """A match that is one of these texts, once its case is folded, is no match."""

    omission_key: bytes | None = field(default=None, repr=False)
    """With this, what a plain rule omits can be restored. One with stand-ins uses their key."""

    @cached_property
    def for_omissions(self) -> StandIns | None:
        key = self.stand_ins.key if self.stand_ins else self.omission_key
        return StandIns(OMITTED_LABEL, key) if key and self.in_code == "omit" else None

    @property
    def labels(self) -> list[str]:
        """Return those of the stand-ins that it gives. A rule with none restores nothing."""
        return [kind.label for kind in (self.stand_ins, self.for_omissions) if kind]

    @property
    def finds_keys(self) -> bool:
        return isinstance(self.find, Preset) and self.find.finds_keys

    @cached_property
    def finds_data(self) -> bool:
        """Its matches are keys, numbers or addresses, whose looks say nothing about their line."""
        return isinstance(self.find, Preset)
