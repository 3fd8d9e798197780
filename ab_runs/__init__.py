"""Run experiments, which send the same cases down several paths and check the quotes in replies."""

from ..integrity.evidence.findings import Finding
from ..integrity.evidence.gate import Ruling
from .experiment.runner import run_experiment
from .experiment.summary import Summary
from .source_tree import gate

__all__ = ["Finding", "Ruling", "Summary", "gate", "run_experiment"]
