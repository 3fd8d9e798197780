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
_NOBODYS_ADDRESSES = ("noreply@anthropic.com",)
"""Claude Code has this in every request, so it would open each conversation with a warning."""


class RuleSettings(Section, frozen=True, kw_only=True):
    name: str | None = None
    words: tuple[str, ...] | None = None
    words_file: Path | None = None
    pattern: str | None = None
    preset: Preset | None = None
    regions: tuple[str, ...] | None = None
    replace: str | None = None
    in_code: InCode | None = None
    tool_results: bool | None = None
    restore: bool | None = None
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        has_words = self.words is not None or self.words_file is not None
        if has_words + (self.pattern is not None) + (self.preset is not None) != 1:
            raise InputError("give exactly one of words (or words_file), pattern and preset")
        if self.regions is not None and self.preset != "phone":
            raise InputError('regions only goes with preset = "phone"')

    @property
    def label(self) -> str:
        return self.name or self.preset or ("words" if self.pattern is None else "pattern")

    def rule(self, key: Callable[[], bytes] = kept_key, name: str = "") -> Rule:
        """`key` is called only if the rule gives stand-ins."""
        name = name or self.label
        restores = self.replace is None if self.restore is None else self.restore
        placeholder = f"[{self.preset.upper()}]" if self.preset else DEFAULT_REPLACEMENT
        with errors_from(f'rule "{name}"'):
            matcher = self._matcher()
        nobodys = _NOBODYS_ADDRESSES if (self.preset, self.replace) == ("email", None) else ()
        in_code = self.in_code or self._usual_in_code(restores)
        return Rule(
            name,
            matcher,
            replacement=placeholder if self.replace is None else self.replace,
            in_code=in_code,
            tool_results=restores if self.tool_results is None else self.tool_results,
            stand_ins=StandIns(self._kind(matcher), key()) if restores else None,
            ignored=frozenset(text.strip().casefold() for text in (*self.ignore, *nobodys)),
            omission_key=key() if in_code == "omit" else None,
        )

    def _usual_in_code(self, restores: bool) -> InCode:
        if self.preset == "secret":
            return "omit" if restores or self.replace is None else "alert"
        return "alert" if self.replace is None else "keep"

    def _kind(self, matcher: Matcher) -> str:
        """The model reads this, so a rule that is named after what it hides goes by no name."""
        kind = self.replace or _KINDS.get(self.preset or "", self.preset) or self.name
        kind = kind or ("name" if self.pattern is None else PLAIN_LABEL)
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
        return Words([*(self.words or ()), *listed], in_identifiers=self.replace is None)
