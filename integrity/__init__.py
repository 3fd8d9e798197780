"""Compare, scrub and restore LLM payloads, with no use of sockets, files, databases or clocks.

A dialect says where a payload's strings are and what role each has. The scrubber edits the prose
among them, outside the spans that are code, and the splice check proves that it changed nothing
else. `compare` gives a verdict on what another program, such as a gateway, changed.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .diff.compare import compare
    from .errors import InputError
    from .restoring.restorer import restore
    from .rules.pattern import Pattern
    from .rules.presets import PRESETS
    from .rules.rule import Rule
    from .rules.stand_ins import StandIns
    from .rules.words import Words
    from .scrubbing.dry_run import Blocked, scrub
    from .spans import Span, find_spans
    from .verdicts import Change, Comparison, Verdict
else:

    def __getattr__(name: str) -> object:
        """Import a name at its first use, since every module here would wait for all of them."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(_MODULES[name], __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_MODULES = {
    "Blocked": ".scrubbing.dry_run",
    "Change": ".verdicts",
    "Comparison": ".verdicts",
    "InputError": ".errors",
    "PRESETS": ".rules.presets",
    "Pattern": ".rules.pattern",
    "Rule": ".rules.rule",
    "Span": ".spans",
    "StandIns": ".rules.stand_ins",
    "Verdict": ".verdicts",
    "Words": ".rules.words",
    "compare": ".diff.compare",
    "find_spans": ".spans",
    "restore": ".restoring.restorer",
    "scrub": ".scrubbing.dry_run",
}

__all__ = [
    "PRESETS",
    "Blocked",
    "Change",
    "Comparison",
    "InputError",
    "Pattern",
    "Rule",
    "Span",
    "StandIns",
    "Verdict",
    "Words",
    "compare",
    "find_spans",
    "restore",
    "scrub",
]
