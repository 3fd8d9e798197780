"""In a run's folder, run.json says what was planned, and trials.jsonl gains a line for each trial.

Neither holds a key, a header's value, a prompt or anything that a rule matches.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from ...integrity.dialects.transcript import Setting
from ...integrity.errors import InputError
from ...integrity.evidence.causes import Cause
from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import Ruling, Strictness
from ...integrity.verdicts import Verdict
from ..atomic_files import Unwritable, indented_json, load_versioned, save_bytes, sole_use_of
from .spec import Answers, Decision, Task

VERSION = 3
"""Earlier versions lack only fields that have defaults here, and the outcome `unsure`."""

_FILES = ("run.json", "trials.jsonl", "report.md", "report.html")

TrialOutcome = Literal["clean", "unsure", "fabricated", "unscored", "error"]


class PlannedCase(msgspec.Struct, frozen=True):
    name: str
    expected: str | None = None

    sources: dict[str, str] | None = None
    """Kept for `ab score`. A run begun in version 1 has none where a rule could edit them."""

    quote: str | None = None
    quote_was_sent: bool = False
    passes_gate: bool | None = None
    answers: Answers = "findings"
    fabricated_if: str | None = None

    altered: dict[str, list[str]] = {}
    """For each arm that gets a translation, the kinds of change in it, in words."""

    lost: dict[str, list[Setting]] = {}
    """For each such arm, the settings that its translation dropped."""

    correct_if: str | None = None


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
    """Why a failed decision rule was set aside."""

    was_extended: bool = False
    """Trials were added after some results had been seen."""

    has_rules: bool = False
    """A config's rules applied. They may change, but may not be left off."""


class Graded(msgspec.Struct, frozen=True):
    finding: Finding
    ruling: Ruling
    cause: Cause | None = None


class Trial(msgspec.Struct, kw_only=True):
    version: int = VERSION
    case: str
    arm: str
    repeat: int

    outcome: TrialOutcome = "error"
    """For a verifier or a judge, `clean` means only that it answered."""

    near_miss: bool | None = None
    """It has code that is nearly a real line. Only a free-form answer is searched for one."""

    partial: bool = False
    cause: Cause | None = None
    findings: list[Graded] = []

    answer: str | None = None
    as_expected: bool | None = None

    reply: str = ""
    truncated: bool = False

    problem: str | None = None
    """Why the trial is unscored, or what its error was."""

    no_answer: str | None = None
    """What the reply is if it is no answer, such as a refusal."""

    grounded: bool | None = None
    """For a judge's block, whether a quote from the text backs it."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_ms: float | None = None

    prompt_tokens: int | None = None
    """The size of an audit's prompt, where `input_tokens` is all that was billed."""

    cached_tokens: int | None = None
    bytes_added_by_rules: int = 0  # By the arm's own. It is negative if they shorten the request.

    alerts: list[str] | None = None
    """The one-tap alerts that an audit's exchange raises by itself. None if that is not known."""

    model: str | None = None
    reply_id: str | None = None
    cache_hit: bool = False
    last_tap: str | None = None

    verdict: Verdict | None = None
    """The worst verdict that the taps gave its exchange."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.case, self.arm, self.repeat

    @property
    def is_scored(self) -> bool:
        return self.outcome not in ("unscored", "error")

    def raised(self, event: str) -> bool | None:
        """None if this trial cannot tell."""
        if self.alerts is None:
            return None
        if event in self.alerts:
            return True
        return None if self.lacks_the_count_for(event) else False

    def lacks_the_count_for(self, event: str) -> bool:
        return event in ("context.lost", "tokens.unexplained") and not self.prompt_tokens

    def is_unsure_of(self, graded: Graded) -> bool:
        ruling = graded.ruling
        return self.near_miss is not None and not (ruling.accepted or ruling.fabricated)

    def ungraded(self, outcome: TrialOutcome, problem: str) -> "Trial":
        blank = replace(self, partial=False, cause=None, findings=[], answer=None, as_expected=None)
        blank = replace(blank, alerts=None, prompt_tokens=None)
        return replace(blank, outcome=outcome, problem=problem, near_miss=None)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._plan, self._trials = path / "run.json", path / "trials.jsonl"

    def locked(self) -> AbstractContextManager[None]:
        return sole_use_of(self.path, _FILES, "run")

    def convert(self) -> None:
        """Save an older run in this version. One that cannot be written is read as it is."""
        if self.plan().version < VERSION:
            with suppress(Unwritable), self.locked():
                self.save(self.plan(), self.trials())

    def extended(self, plan: Plan, is_the_same: Callable[[Plan], bool]) -> Plan:
        """Return the plan with what a saved one passes on. The plan must extend that one."""
        if not self._plan.exists():
            if self._trials.exists() and self._trials.stat().st_size:
                raise InputError(
                    f"{self.path}: it has trials but no run.json; choose another --out"
                )
            return plan
        if not is_the_same(saved := self.plan()):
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
        return replace(plan, match=saved.match, override=saved.override, was_extended=was_extended)

    def plan(self) -> Plan:
        if not self._plan.is_file():
            raise InputError(f"{self.path}: no run is there; `hopdiff ab run` makes one")
        plan = load_versioned(self._plan.read_bytes(), Plan, VERSION, self._plan)
        if plan.version < VERSION:
            plan = replace(plan, cases=list(map(_with_lost_settings, plan.cases)))
        return plan

    def trials(self) -> list[Trial]:
        """The half line that a crash may have left is passed over."""
        content = self._trials.read_bytes() if self._trials.exists() else b""
        *lines, _unfinished = content.split(b"\n")
        trials = (
            load_versioned(line, Trial, VERSION, f"{self._trials}: line {number}")
            for number, line in enumerate(lines, start=1)
            if line.strip()
        )
        return list({trial.key: trial for trial in trials}.values())

    def save(self, plan: Plan, trials: Iterable[Trial]) -> None:
        """The plan comes last, so that a conversion that was interrupted is made again."""
        current = [replace(trial, version=VERSION) for trial in trials]
        save_bytes(self._trials, msgspec.json.Encoder().encode_lines(current))
        save_bytes(self._plan, indented_json(replace(plan, version=VERSION)))

    def override(self, reason: str) -> None:
        self.save(replace(self.plan(), override=reason), self.trials())

    def append(self, trial: Trial) -> None:
        with self._trials.open("ab") as file:
            file.write(msgspec.json.encode(trial) + b"\n")


def _with_lost_settings(case: PlannedCase) -> PlannedCase:
    """Versions 1 and 2 saved them only in these words, which can no longer change."""
    lost = {
        arm: [setting for setting in Setting if f"{setting} dropped" in kinds]
        for arm, kinds in case.altered.items()
    }
    return replace(case, lost=lost)
