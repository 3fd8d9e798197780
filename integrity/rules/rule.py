"""A rule says what to find, what to write in its place, and what to do when it sits in code."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from .presets import Preset
from .ranges import Matcher
from .stand_ins import StandIns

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

    @property
    def forbids(self) -> bool:
        """A request is refused rather than sent with a match of this rule in it."""
        return self.in_code in ("block", "omit")

    @property
    def may_be_named(self) -> bool:
        """The model may be told its name, unless it is named after something that it hides."""
        return not any(True for _ in self.find(self.name))

    @cached_property
    def finds_data(self) -> bool:
        """Its matches are keys, numbers or addresses, whose looks say nothing about their line."""
        return isinstance(self.find, Preset)
