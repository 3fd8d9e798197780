"""In a run's folder, run.json says what was planned, and trials.jsonl gains a line for each trial.

Neither holds a key, a header's value, a prompt or a rule's words.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from ...integrity.errors import InputError
from ...integrity.evidence.causes import Cause
from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import Ruling, Strictness
from ...integrity.verdicts import Verdict
from ..atomic_files import load_versioned, save_bytes, save_json
from .spec import Decision, Task

VERSION = 1
Outcome = Literal["clean", "fabricated", "unscored", "error"]


class PlannedCase(msgspec.Struct, frozen=True):
    name: str
    expected: str | None = None

    sources: dict[str, str] | None = None
    """The sources are kept for `ab score`, unless a rule may replace text in them."""

    quote: str | None = None
    quote_was_sent: bool = False
    passes_gate: bool | None = None


class PlannedArm(msgspec.Struct, frozen=True):
    name: str
    api: str
    model: str
    trials: int

    path: str
    """This and the next two are digests, which is enough to tell which arms are alike."""

    prompt: str
    sampling: str


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    fingerprint: str
    task: Task
    match: Strictness
    same_model: bool
    cases: list[PlannedCase]
    arms: list[PlannedArm]
    decisions: list[Decision]

    override: str | None = None
    """This says why a failed decision rule was set aside."""


class Graded(msgspec.Struct, frozen=True):
    finding: Finding
    ruling: Ruling
    cause: Cause | None = None


class Trial(msgspec.Struct, kw_only=True):
    version: int = VERSION
    case: str
    arm: str
    repeat: int

    outcome: Outcome = "error"
    """For a verifier or a judge, `clean` means only that it answered."""

    partial: bool = False
    cause: Cause | None = None
    findings: list[Graded] = []

    answer: str | None = None
    as_expected: bool | None = None

    reply: str = ""
    truncated: bool = False

    problem: str | None = None
    """This says why the trial is unscored, or what its error was."""

    model: str | None = None
    reply_id: str | None = None
    cache_hit: bool = False
    last_tap: str | None = None

    verdict: Verdict | None = None
    """This is the worst verdict that the taps gave its exchange."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.case, self.arm, self.repeat


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._plan, self._trials = path / "run.json", path / "trials.jsonl"

    def begin(self, plan: Plan) -> Plan:
        """Return the plan as it was first saved.

        Raises `InputError` if that differs from this one.
        """
        if not self._plan.exists():
            if self._trials.exists():
                raise InputError(
                    f"{self.path}: it has trials but no run.json; choose another --out"
                )
            self.save_plan(plan)
        if (saved := self.plan()).fingerprint != plan.fingerprint:
            raise InputError(
                f"{self.path}: the spec or its files have changed since this run began;"
                " undo that, or choose another --out"
            )
        # Drop the half line that a crash may have left.
        self.save_trials(self.trials())
        return saved

    def plan(self) -> Plan:
        if not self._plan.is_file():
            raise InputError(f"{self.path}: no run is there; `hopdiff ab run` makes one")
        return load_versioned(self._plan.read_bytes(), Plan, VERSION, self._plan)

    def save_plan(self, plan: Plan) -> None:
        save_json(self._plan, plan)

    def override(self, reason: str) -> None:
        self.save_plan(msgspec.structs.replace(self.plan(), override=reason))

    def trials(self) -> list[Trial]:
        *lines, _unfinished = (self._trials.read_bytes() if self._trials.exists() else b"").split(
            b"\n"
        )
        trials = (
            load_versioned(line, Trial, VERSION, f"{self._trials}: line {number}")
            for number, line in enumerate(lines, start=1)
            if line.strip()
        )
        return list({trial.key: trial for trial in trials}.values())

    def save_trials(self, trials: Iterable[Trial]) -> None:
        save_bytes(self._trials, msgspec.json.Encoder().encode_lines(trials))

    def append(self, trial: Trial) -> None:
        with self._trials.open("ab") as file:
            file.write(msgspec.json.encode(trial) + b"\n")
