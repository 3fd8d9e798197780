"""Compare, scrub and restore LLM payloads, with no use of sockets, files, databases or clocks.

A dialect says where a payload's strings are and what role each has. The scrubber edits the prose
among them, outside the spans that are code, and the splice check proves that it changed nothing
else. `compare` gives a verdict on what another program, such as a gateway, changed.
"""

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
