"""Run experiments, which send the same cases down several paths and check the quotes in replies."""

from importlib import import_module
from typing import TYPE_CHECKING

from ..integrity.evidence.findings import Finding
from ..integrity.evidence.gate import Ruling
from .source_tree import gate

__all__ = ["Finding", "Ruling", "Summary", "gate", "run_experiment"]

if TYPE_CHECKING:
    from .experiment.runner import run_experiment
    from .experiment.summary import Summary
else:
    _HOMES = {"run_experiment": ".experiment.runner", "Summary": ".experiment.summary"}

    def __getattr__(name: str) -> object:
        """`gate` should not wait for the imports of a client and a proxy."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)
