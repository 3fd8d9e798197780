"""Read all that a spec refers to, so that a mistake shows before anything is spent."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ...integrity.errors import errors_from
from ...integrity.evidence.causes import best_sighting
from ...integrity.evidence.quotes import Quote
from ...integrity.redaction.credentials import without_secrets
from ...integrity.restoring.offline import spellings_of
from ...integrity.rules.rule import Rule
from ...proxy.config.keys import kept_key
from ...proxy.config.locations import is_url
from ...proxy.config.toml_file import load_settings
from ...proxy.text_files import read_text
from ..calls.shield import Shield, knowing_values
from ..prompts import presented
from .case_files import read_cases, read_sources
from .fingerprints import (
    Contents,
    fingerprint,
    fingerprint_in_version_1,
    planned_arm,
    with_flags_filled_in,
)
from .grading import rule_on_sources
from .hiding import Placeholders
from .run_folder import Plan, PlannedArm, PlannedCase, Trial
from .spec import CaseSpec, Spec

if TYPE_CHECKING:
    from .replay import Replay


@dataclass(frozen=True)
class Case:
    spec: CaseSpec
    sources: dict[str, str]
    replay: "Replay | None" = None

    @property
    def texts(self) -> list[str]:
        replayed = (passage.text for passage in self.replay.texts) if self.replay else ()
        return [*self.sources.values(), self.spec.text or "", *replayed]


@dataclass(frozen=True)
class Experiment:
    spec: Spec
    cases: list[Case]

    prompts: dict[str, str | None]
    """Each arm's name maps to its prompt, where None stands for the built-in one."""

    is_kept: bool = True
    """This is false if the run's folder is temporary. What the rules match is then not hidden."""

    shield: Shield = field(default_factory=Shield)

    def plan(self) -> Plan:
        spec = self.spec
        return Plan(
            fingerprint=self._fingerprint,
            task=spec.task,
            match=spec.match,
            same_model=spec.same_model,
            cases=[self.hiders[name].case(case) for name, case in self.planned_cases.items()],
            arms=self._planned_arms,
            decisions=list(spec.decisions),
            has_rules=bool(self.shield.rules),
        )

    def is_the_spec_of(self, saved: Plan) -> bool:
        as_saved = replace(self, spec=with_flags_filled_in(self.spec))
        if saved.version > 1:
            return saved.fingerprint in (self._fingerprint, as_saved._fingerprint)
        trials = [arm.trials for arm in saved.arms]
        known = fingerprint_in_version_1(as_saved.spec, self._contents, self.prompts, trials)
        is_alike = len(trials) == len(self.spec.arms) and self.spec.answers == "findings"
        return is_alike and saved.fingerprint in known

    @cached_property
    def planned_cases(self) -> dict[str, PlannedCase]:
        """Unlike those in `plan`, these keep what the rules match, because grading needs it."""
        return {case.spec.name: self._planned(case) for case in self.cases}

    @cached_property
    def rules(self) -> list[Rule]:
        """Return the config's and every arm's. All arms must be shown a file in the same form."""
        key = partial(kept_key, self.shield.config.server.key_file)
        own = dict.fromkeys(rule for arm in self.spec.arms for rule in arm.rules)
        return [*(rule.rule(key) for rule in own), *self.shield.rules]

    @cached_property
    def shown_files(self) -> dict[str, str]:
        """Each case's name maps to the message that holds its files."""
        return {
            case.spec.name: "\n\n".join(
                presented(name, name, text, self.rules) for name, text in case.sources.items()
            )
            for case in self.cases
        }

    @cached_property
    def hiders(self) -> dict[str, Placeholders]:
        rules = self.rules if self.is_kept else []
        return {
            case.spec.name: Placeholders(knowing_values(rules, case.texts), case.sources.values())
            for case in self.cases
        }

    def hidden(self, trial: Trial) -> Trial:
        return self.hiders[trial.case].trial(trial)

    @cached_property
    def _planned_arms(self) -> list[PlannedArm]:
        spec = self.spec
        return [planned_arm(arm, self.prompts[arm.name], spec.trials) for arm in spec.arms]

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.spec, self._contents, self._planned_arms)

    @property
    def _contents(self) -> Contents:
        return [(c.spec, c.sources, c.replay and c.replay.recorded) for c in self.cases]

    def _planned(self, case: Case) -> PlannedCase:
        spec, replay = self.spec, case.replay
        finding, quote = case.spec.finding, case.spec.quote
        spellings = spellings_of(quote, self.shield.rules) if quote else []
        names_a_line = spec.task == "audit" and case.spec.expected not in ("None", "NONE")
        return PlannedCase(
            case.spec.name,
            case.spec.expected if names_a_line else str(case.spec.expected).lower(),
            {name: without_secrets(text, spec.secrets) for name, text in case.sources.items()},
            without_secrets(quote, spec.secrets),
            bool(replay and any(best_sighting(Quote(one), replay.texts) for one in spellings)),
            rule_on_sources(finding, case.sources, spec.match).accepted if finding else None,
            "text" if replay else spec.answers,
            case.spec.fabricated_if,
            dict(replay.altered) if replay else {},
        )


def load_experiment(
    path: Path, ledger: str | None = None, shield: Shield | None = None
) -> Experiment:
    spec = load_settings(path, Spec)
    if spec.ledger:
        ledger = (
            spec.ledger
            if is_url(spec.ledger)
            else str(path.parent / Path(spec.ledger).expanduser())
        )
    with errors_from(path):
        return _prepare(spec, path.parent, ledger, shield or Shield())


def _prepare(spec: Spec, folder: Path, ledger: str | None, shield: Shield) -> Experiment:
    if spec.cases_file:
        listed: dict[str, Any] = {
            "cases": (*spec.cases, *read_cases(spec.cases_file)),
            "cases_file": None,
        }
        spec = Spec(**(msgspec.structs.asdict(spec) | listed))
    cases, prompts = [], {}
    for case in spec.cases:
        with errors_from(f'case "{case.name}"'):
            replay = _replay(case, spec, ledger, shield)
            cases.append(Case(case, read_sources(case.files, folder), replay))
    for arm in spec.arms:
        with errors_from(f'arm "{arm.name}"'):
            prompts[arm.name] = (
                read_text(arm.prompt_file).strip() if arm.prompt_file else arm.prompt
            )
    return Experiment(spec, cases, prompts, shield=shield)


def _replay(case: CaseSpec, spec: Spec, ledger: str | None, shield: Shield) -> "Replay | None":
    if not case.exchange:
        return None
    from .replay import load_replay  # SQLAlchemy is slow to import.

    return load_replay(case, spec.arms, ledger, shield.rules)
