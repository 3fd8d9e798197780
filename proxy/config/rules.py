"""Turn a `[[rule]]` table into the rule that it describes."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from ...integrity.errors import InputError, errors_from
from ...integrity.rules.pattern import Pattern
from ...integrity.rules.presets import PRESETS, phones_of
from ...integrity.rules.ranges import Matcher
from ...integrity.rules.rule import DEFAULT_REPLACEMENT, InCode, Rule
from ...integrity.rules.stand_ins import PLAIN_LABEL, StandIns
from ...integrity.rules.words import Words
from ..text_files import read_text
from .keys import kept_key
from .toml_file import Section

Preset = Literal["email", "phone", "credit-card", "iban", "ip-address", "secret"]
_KINDS = {"ip-address": "ip"}


class RuleSettings(Section, frozen=True, kw_only=True):
    name: str | None = None
    words: tuple[str, ...] | None = None
    words_file: Path | None = None
    pattern: str | None = None
    preset: Preset | None = None
    regions: tuple[str, ...] | None = None
    replace: str | None = None
    in_code: InCode | None = None
    tool_results: bool = False
    restore: bool = False
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        has_words = self.words is not None or self.words_file is not None
        if has_words + (self.pattern is not None) + (self.preset is not None) != 1:
            raise InputError("give exactly one of words (or words_file), pattern and preset")
        if not self.name and not self.preset:
            raise InputError("name is missing")
        if self.regions is not None and self.preset != "phone":
            raise InputError('regions only goes with preset = "phone"')

    @property
    def label(self) -> str:
        return str(self.name or self.preset)

    def rule(self, key: Callable[[], bytes] = kept_key) -> Rule:
        """`key` is called only if the rule gives stand-ins."""
        placeholder = f"[{self.preset.upper()}]" if self.preset else DEFAULT_REPLACEMENT
        with errors_from(f'rule "{self.label}"'):
            matcher = self._matcher()
        return Rule(
            self.label,
            matcher,
            replacement=placeholder if self.replace is None else self.replace,
            in_code=self.in_code or ("alert" if self.preset == "secret" else "keep"),
            tool_results=self.tool_results,
            stand_ins=StandIns(self._kind(matcher), key()) if self.restore else None,
            ignored=frozenset(text.strip().casefold() for text in self.ignore),
        )

    def _kind(self, matcher: Matcher) -> str:
        """The model reads this, so a rule that is named after what it hides goes by no name."""
        kind = self.replace or _KINDS.get(self.preset or "", self.preset) or self.label
        return PLAIN_LABEL if any(True for _ in matcher(kind)) else kind

    def _matcher(self) -> Matcher:
        if self.regions:
            return phones_of(self.regions)
        if self.preset:
            return PRESETS[self.preset]
        if self.pattern is not None:
            return Pattern(self.pattern)
        lines = read_text(self.words_file).splitlines() if self.words_file else []
        listed = [line for line in lines if not line.lstrip().startswith("# ")]
        return Words([*(self.words or ()), *listed])
