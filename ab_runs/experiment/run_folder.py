"""In a run's folder, run.json says what was planned, and trials.jsonl gains a line for each trial.

Neither holds a key, a header's value, a prompt or anything that a rule matches.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import msgspec

from ...integrity.errors import InputError
from ...integrity.evidence.causes import Cause
from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import Ruling, Strictness
from ...integrity.verdicts import Verdict
from ..atomic_files import indented_json, load_versioned, make_private_folder, save_bytes
from .spec import Answers, Decision, Task

VERSION = 2
"""Version 1 lacks the fields that have defaults here, and its fingerprint covers the trials."""

_FILES = ("run.json", "trials.jsonl", "report.md", "report.html")

Outcome = Literal["clean", "fabricated", "unscored", "error"]


class PlannedCase(msgspec.Struct, frozen=True):
    name: str
    expected: str | None = None

    sources: dict[str, str] | None = None
    """The sources are kept for `ab score`. Version 1 has none where a rule could edit them."""

    quote: str | None = None
    quote_was_sent: bool = False
    passes_gate: bool | None = None
    answers: Answers = "findings"
    fabricated_if: str | None = None

    altered: dict[str, list[str]] = {}
    """For each arm that gets a translation, these are the kinds of change in it."""


class PlannedArm(msgspec.Struct, frozen=True):
    name: str
    api: str
    model: str
    trials: int

    path: str
    """`path`, `prompt` and `sampling` are digests, which is enough to tell which arms are alike."""

    prompt: str
    sampling: str
    token_cap: str | None = None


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

    was_extended: bool = False
    """This is true if trials were added after some results had been seen."""

    has_rules: bool = False
    """This is true if a config's rules applied. They may change, but may not be left off."""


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

    no_answer: str | None = None
    """If the reply is something else than an answer, such as a refusal, this says what."""

    grounded: bool | None = None
    """For a judge's block, this says whether a quote from the text backs it."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_ms: float | None = None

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

    def begin(
        self, plan: Plan, is_the_same: Callable[[Plan], bool], hidden: Callable[[Trial], Trial]
    ) -> Plan:
        """Save the plan, in the place of one that it extends. Raises `InputError` for any other."""
        if self._plan.exists():
            plan = self._extended(plan, self.plan(), is_the_same)
        elif self._trials.exists():
            raise InputError(f"{self.path}: it has trials but no run.json; choose another --out")
        self.save_plan(plan)
        # This drops the half line that a crash may have left, and what a new rule matches.
        self.save_trials(map(hidden, self.trials()))
        return plan

    def _extended(self, plan: Plan, saved: Plan, is_the_same: Callable[[Plan], bool]) -> Plan:
        if not is_the_same(saved):
            raise InputError(
                f"{self.path}: the spec or its files have changed since this run began;"
                " undo that, or choose another --out"
            )
        if saved.has_rules and not plan.has_rules:
            raise InputError(f"{self.path}: this run began with rules; give --config to resume it")
        added = [new.trials - old.trials for new, old in zip(plan.arms, saved.arms, strict=True)]
        if min(added) < 0:
            raise InputError(f"{self.path}: trials can be raised in a run, but not lowered")
        was_extended = saved.was_extended or (any(added) and bool(self.trials()))
        kept = {"match": saved.match, "override": saved.override, "was_extended": was_extended}
        return msgspec.structs.replace(plan, **kept)

    def plan(self) -> Plan:
        if not self._plan.is_file():
            raise InputError(f"{self.path}: no run is there; `hopdiff ab run` makes one")
        return load_versioned(self._plan.read_bytes(), Plan, VERSION, self._plan)

    def save_plan(self, plan: Plan) -> None:
        make_private_folder(self.path, _FILES)
        save_bytes(self._plan, indented_json(plan))

    def override(self, reason: str) -> None:
        self.save_plan(msgspec.structs.replace(self.plan(), override=reason))

    def trials(self) -> list[Trial]:
        content = self._trials.read_bytes() if self._trials.exists() else b""
        *lines, _unfinished = content.split(b"\n")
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
