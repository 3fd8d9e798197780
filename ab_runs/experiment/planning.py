"""Read all that a spec refers to, so that a mistake shows before anything is spent.

What the experiment measures is digested, so that a run is resumed only with the same spec.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ...integrity.errors import errors_from
from ...integrity.evidence.causes import best_sighting
from ...integrity.evidence.quotes import Quote
from ...integrity.jsontext.values import Json, spell
from ...integrity.redaction.credentials import without_secrets
from ...integrity.restoring.offline import spellings_of
from ...integrity.rules.rule import Rule
from ...proxy.config.keys import kept_key
from ...proxy.config.locations import is_url
from ...proxy.config.rules import RuleSettings
from ...proxy.config.toml_file import load_settings
from ...proxy.text_files import read_text
from ..prompts import presented
from ..shield import Shield, knowing_values
from .grading import rule_on_sources
from .hiding import Placeholders
from .run_folder import Plan, PlannedArm, PlannedCase, Trial
from .spec import ArmSpec, CaseSpec, Spec, read_cases, read_sources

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
    def _contents(self) -> "Contents":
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


Contents = Sequence[tuple[CaseSpec, Mapping[str, str], Json]]
"""Each case comes with its sources and its recorded request."""

_TOKEN_CAPS = ("maxtokens", "maxcompletiontokens", "maxoutputtokens")
_NOT_IN_VERSION_1 = ("fabricated_if", "ignore", "regions", "restore", "token_cap")


def planned_arm(arm: ArmSpec, prompt: str | None, trials: int) -> PlannedArm:
    # APIs spell one setting differently, and one of them requires a token cap.
    sampling = {key.replace("_", "").lower(): v for key, v in _sampling(arm).items()}
    caps = [sampling.pop(name) for name in _TOKEN_CAPS if name in sampling]
    return PlannedArm(
        arm.name,
        arm.api,
        arm.model,
        arm.trials or trials,
        path=_path(arm, arm.key_variable, arm.rules),
        prompt=_prompt(arm, prompt),
        sampling=_digest(sampling),
        token_cap=str(caps[0]) if caps else None,
    )


def fingerprint(spec: Spec, contents: Contents, arms: Sequence[PlannedArm]) -> str:
    """The numbers of trials are left out, because a run may be extended."""
    measured = [spec.seed, spec.match, spec.same_model, spec.policy, spec.conventions, spec.answers]
    cases = [(case, sources, spell(recorded)) for case, sources, recorded in contents]
    alike = [msgspec.structs.replace(arm, trials=0) for arm in arms]
    return _digest(measured, cases, alike, spec.decisions)


def with_flags_filled_in(spec: Spec) -> Spec:
    """Runs have been saved under a digest in which a rule's flags were false unless set."""
    replace = msgspec.structs.replace

    def filled_in(rule: RuleSettings) -> RuleSettings:
        return replace(rule, restore=bool(rule.restore), tool_results=bool(rule.tool_results))

    arms = (replace(arm, rules=tuple(map(filled_in, arm.rules))) for arm in spec.arms)
    return replace(spec, arms=tuple(arms))


def fingerprint_in_version_1(
    spec: Spec, contents: Contents, prompts: Mapping[str, str | None], trials: Sequence[int]
) -> set[str]:
    """Return each fingerprint that version 1 could have given this spec.

    It included the spec's default number of trials, which may have changed since, so each likely
    value is tried. `trials` has the number that was saved for each arm.
    """
    arms = [
        msgspec.structs.replace(
            planned_arm(arm, prompts[arm.name], planned),
            trials=planned,
            path=_path(arm, arm.api_key_env, list(map(_as_in_version_1, arm.rules))),
            sampling=_digest(_sampling(arm)),
            token_cap=None,
        )
        for arm, planned in zip(spec.arms, trials, strict=False)
    ]
    cases = [(_as_in_version_1(case), sources, spell(body)) for case, sources, body in contents]
    measured = [spec.seed, spec.match, spec.same_model, spec.policy, spec.conventions]
    rest = cases, list(map(_as_in_version_1, arms)), spec.decisions
    return {_digest([default, *measured], *rest) for default in (spec.trials, *trials)}


def _as_in_version_1(section: msgspec.Struct) -> msgspec.Raw:
    """Encode a section without the fields that version 1 lacked, unless they are set.

    It is encoded here because `_digest` would sort a dictionary's keys, and version 1 hashed the
    fields in their declared order.
    """
    fields = msgspec.structs.asdict(section).items()
    kept = {name: value for name, value in fields if value or name not in _NOT_IN_VERSION_1}
    return msgspec.Raw(msgspec.json.encode(kept, enc_hook=lambda path: ""))


def _path(arm: ArmSpec, key_variable: str | None, rules: object) -> str:
    words = [read_text(rule.words_file) for rule in arm.rules if rule.words_file]
    way = [arm.api, arm.base_url.rstrip("/"), key_variable, arm.headers, arm.stream]
    return _digest(way, rules, words, arm.faults, arm.gateway)


def _prompt(arm: ArmSpec, prompt: str | None) -> str:
    judging = [arm.judge, arm.first_model, arm.discount_reserved, arm.discount]
    return _digest(prompt, [arm.example, arm.schema, *judging])


def _sampling(arm: ArmSpec) -> dict[str, Json]:
    return {
        key: float(value) if type(value) is int else value for key, value in arm.sampling.items()
    }


def _digest(*values: object) -> str:
    """A file counts by its content and not by its place, so a spec can be moved with its run."""
    spelled = msgspec.json.encode(values, enc_hook=lambda path: "", order="deterministic")
    return hashlib.sha256(spelled).hexdigest()[:16]
