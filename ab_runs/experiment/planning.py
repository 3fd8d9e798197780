"""Read all that a spec refers to, so that a mistake shows before anything is spent.

What the experiment measures is digested, so that a run is resumed only with the same spec.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ...integrity.errors import errors_from
from ...integrity.evidence.causes import best_sighting
from ...integrity.evidence.findings import Finding
from ...integrity.evidence.quotes import Quote
from ...integrity.jsontext.values import Json, spell
from ...integrity.redaction import without_secrets
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.dry_run import spellings_of
from ...proxy.config.locations import is_url, kept_key
from ...proxy.config.toml_file import load_settings
from ...proxy.text_files import read_text
from ..prompts import presented
from ..shield import Placeholders, Shield, knowing_values, reworded
from .grading import rule_on_sources
from .run_folder import Plan, PlannedArm, PlannedCase, Trial
from .spec import ArmSpec, CaseSpec, Spec, read_cases, read_sources

if TYPE_CHECKING:
    from .replay import Replay

_LABELS = ("keep", "drop", "pass", "block", "none")
_WORDED_FIELDS = {*Finding.__struct_fields__, "reason", "source_line", "reply", "problem"}
_TOKEN_CAPS = ("maxtokens", "maxcompletiontokens", "maxoutputtokens")
_NOT_IN_VERSION_2 = ("correct_if",)
_NOT_IN_VERSION_1 = (
    *_NOT_IN_VERSION_2,
    "fabricated_if",
    "ignore",
    "regions",
    "restore",
    "token_cap",
)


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

    is_kept: bool = True
    """False if the run's folder is temporary. What the rules match is then not hidden."""

    shield: Shield = field(default_factory=Shield)

    def plan(self) -> Plan:
        spec = self.spec
        arms = [_planned_arm(arm, spec.trials) for arm in spec.arms]
        return Plan(
            fingerprint=_fingerprint(spec, self.cases, arms),
            task=spec.task,
            match=spec.match,
            same_model=spec.same_model,
            cases=[self._hidden_case(case) for case in self.planned_cases.values()],
            arms=arms,
            decisions=list(spec.decisions),
            has_rules=bool(self.shield.rules),
        )

    def is_the_spec_of(self, saved: Plan) -> bool:
        return saved.fingerprint in (self.plan().fingerprint, *_earlier_fingerprints(self, saved))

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

    def hidden(self, trial: Trial) -> Trial:
        return reworded(trial, _WORDED_FIELDS, self._placeholders[trial.case].hide)

    def _hidden_case(self, case: PlannedCase) -> PlannedCase:
        hide, names_a_line = self._placeholders[case.name].hide, case.expected not in _LABELS
        worded = ["quote", "fabricated_if", "correct_if", *["expected"] * names_a_line]
        case = reworded(case, worded, hide)
        sources = {hide(name): hide(text) for name, text in (case.sources or {}).items()}
        return replace(case, sources=sources)

    @cached_property
    def _placeholders(self) -> dict[str, Placeholders]:
        rules = self.rules if self.is_kept else []
        return {
            case.spec.name: Placeholders(knowing_values(rules, case.texts), case.sources.values())
            for case in self.cases
        }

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
            dict(replay.lost) if replay else {},
            case.spec.correct_if,
        )


def load_experiment(
    path: Path, ledger: str | None = None, shield: Shield | None = None
) -> Experiment:
    spec, shield, folder = load_settings(path, Spec), shield or Shield(), path.parent
    if named := spec.ledger:
        ledger = named if is_url(named) else str(folder / Path(named).expanduser())
    with errors_from(path):
        if spec.cases_file:
            fields = msgspec.structs.asdict(spec)
            fields.update(cases=(*spec.cases, *read_cases(spec.cases_file)), cases_file=None)
            spec = Spec(**fields)
        cases = [_read_case(case, spec, folder, ledger, shield) for case in spec.cases]
        spec = replace(spec, arms=tuple(map(_with_its_prompt, spec.arms)))
    return Experiment(spec, cases, shield=shield)


def _read_case(
    case: CaseSpec, spec: Spec, folder: Path, ledger: str | None, shield: Shield
) -> Case:
    with errors_from(f'case "{case.name}"'):
        if not case.exchange:
            return Case(case, read_sources(case.files, folder))
        from .replay import load_replay  # SQLAlchemy is slow to import.

        return Case(case, {}, load_replay(case, spec.arms, ledger, shield.rules))


def _with_its_prompt(arm: ArmSpec) -> ArmSpec:
    with errors_from(f'arm "{arm.name}"'):
        file = arm.prompt_file
        return replace(arm, prompt=read_text(file).strip(), prompt_file=None) if file else arm


def _planned_arm(arm: ArmSpec, trials: int) -> PlannedArm:
    # APIs spell one setting differently, and one of them requires a token cap.
    sampling = {key.replace("_", "").lower(): v for key, v in _sampling(arm).items()}
    caps = [sampling.pop(name) for name in _TOKEN_CAPS if name in sampling]
    judging = [arm.judge, arm.first_model, arm.discount_reserved, arm.discount]
    return PlannedArm(
        arm.name,
        arm.api,
        arm.model,
        arm.trials or trials,
        path=_path(arm, arm.key_variable, arm.rules),
        prompt=_digest(arm.prompt, [arm.example, arm.schema, *judging]),
        sampling=_digest(sampling),
        token_cap=str(caps[0]) if caps else None,
    )


def _fingerprint(spec: Spec, cases: Sequence[Case], arms: Sequence[PlannedArm]) -> str:
    """The numbers of trials are left out, because a run may be extended."""
    measured = [spec.seed, spec.match, spec.same_model, spec.policy, spec.conventions, spec.answers]
    contents = _contents(cases, _NOT_IN_VERSION_2)
    alike = [replace(arm, trials=0) for arm in arms]
    return _digest(measured, contents, alike, spec.decisions)


def _earlier_fingerprints(experiment: Experiment, saved: Plan) -> Iterator[str]:
    """Yield the fingerprints that earlier releases could have given this spec.

    A digest cannot be converted without the spec, so a run keeps its old one until it is resumed.
    """
    spec, cases = experiment.spec, experiment.cases
    if len(spec.arms) != len(saved.arms):
        return
    second, first = [], []
    for arm, as_saved in zip(spec.arms, saved.arms, strict=True):
        # A rule's flags were once false unless they were set.
        rules = tuple(
            replace(rule, restore=bool(rule.restore), tool_results=bool(rule.tool_results))
            for rule in arm.rules
        )
        planned = _planned_arm(replace(arm, rules=rules), 0)
        path = _path(arm, arm.api_key_env, [_without(_NOT_IN_VERSION_1, rule) for rule in rules])
        older = replace(planned, path=path, sampling=_digest(_sampling(arm)), token_cap=None)
        second.append(planned)
        first.append(_without(_NOT_IN_VERSION_1, replace(older, trials=as_saved.trials)))
    yield _fingerprint(spec, cases, second)
    # Version 1 included the default number of trials, which may have been raised since.
    measured = [spec.seed, spec.match, spec.same_model, spec.policy, spec.conventions]
    contents = _contents(cases, _NOT_IN_VERSION_1)
    if spec.answers == "findings":
        for default in (spec.trials, *(arm.trials for arm in saved.arms)):
            yield _digest([default, *measured], contents, first, spec.decisions)


def _contents(cases: Sequence[Case], newer: Sequence[str]) -> list[object]:
    return [
        (_without(newer, c.spec), c.sources, spell(c.replay and c.replay.recorded)) for c in cases
    ]


def _without(newer: Sequence[str], section: msgspec.Struct) -> msgspec.Raw:
    """Encode a section without the fields that an earlier version lacked, unless they are set.

    It is encoded here because `_digest` would sort a dictionary's keys, and that version hashed the
    fields in their declared order.
    """
    fields = msgspec.structs.asdict(section).items()
    kept = {name: value for name, value in fields if value or name not in newer}
    return msgspec.Raw(msgspec.json.encode(kept, enc_hook=lambda path: ""))


def _path(arm: ArmSpec, key_variable: str | None, rules: object) -> str:
    words = [read_text(rule.words_file) for rule in arm.rules if rule.words_file]
    route = [arm.api, arm.base_url.rstrip("/"), key_variable, arm.headers, arm.stream]
    return _digest(route, rules, words, arm.faults, arm.gateway)


def _sampling(arm: ArmSpec) -> dict[str, Json]:
    return {key: float(v) if type(v) is int else v for key, v in arm.sampling.items()}


def _digest(*values: object) -> str:
    """A file counts by its content and not by its place, so a spec can be moved with its run."""
    spelled = msgspec.json.encode(values, enc_hook=lambda path: "", order="deterministic")
    return hashlib.sha256(spelled).hexdigest()[:16]
