"""Take whatever the rules match out of what a run saves.

Each value gets a number from its place in the case's sources. So a saved reply can still be graded
against the saved sources, and the number says nothing of the value.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from ...integrity.edits import Edit, apply_edits
from ...integrity.rules.rule import Rule
from .run_folder import Graded, PlannedCase, Trial

_HIDDEN = re.compile(r"HIDDEN\d")
_ESCAPE = re.compile(r"\\\\|\\[bfnrt]")


class Placeholders:
    def __init__(self, rules: Sequence[Rule], sources: Iterable[str]) -> None:
        self._rules = rules
        self._spelled: list[str] = []  # `_matches` reads this before it can be filled.
        values = [text[start:end] for text in sources for start, end in self._matches(text)]
        numbers = {value: n for n, value in enumerate(dict.fromkeys(values), start=1)}
        self._numbers = {s: n for value, n in numbers.items() for s in _in_json(value)} | numbers
        self._spelled = [spelling for spelling in self._numbers if spelling not in numbers]

    def text(self, text: str) -> str:
        numbered = ((a, b, self._numbers.get(text[a:b], 0)) for a, b in self._matches(text))
        return apply_edits(text, (Edit("", a, b, f"HIDDEN{number}") for a, b, number in numbered))

    def case(self, case: PlannedCase) -> PlannedCase:
        sources = case.sources and {self.text(n): self.text(t) for n, t in case.sources.items()}
        hidden = self._fields(case, "quote", "fabricated_if")
        if case.expected not in ("keep", "drop", "pass", "block", "none"):
            hidden |= self._fields(case, "expected")
        return replace(case, sources=sources, **hidden)

    def trial(self, trial: Trial) -> Trial:
        findings = [
            Graded(
                replace(finding, **self._fields(finding, *finding.__struct_fields__)),
                replace(ruling, **self._fields(ruling, "reason", "file", "source_line")),
                cause,
            )
            for finding, ruling, cause in map(msgspec.structs.astuple, trial.findings)
        ]
        return replace(trial, findings=findings, **self._fields(trial, "reply", "problem"))

    def _fields(self, value: object, *names: str) -> dict[str, str]:
        held = {name: getattr(value, name) for name in names}
        return {name: self.text(text) for name, text in held.items() if isinstance(text, str)}

    def _matches(self, text: str) -> Iterator[tuple[int, int]]:
        covered = 0
        # In JSON or a pattern, the letter of an escape seems to be part of the word after it.
        readings = {text, _ESCAPE.sub("  ", text)}
        found = [match for rule in self._rules for read in readings for match in rule.find(read)]
        for spelling in (spelling for spelling in self._spelled if spelling in text):
            found += (match.span() for match in re.finditer(re.escape(spelling), text))
        for start, end in sorted(found, key=lambda match: (match[0], -match[1])):
            if end > covered:
                yield max(start, covered), end
                covered = end


def has_a_hidden_value(text: str) -> bool:
    return _HIDDEN.search(text) is not None


def _in_json(value: str) -> list[str]:
    return [json.dumps(value, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)]
