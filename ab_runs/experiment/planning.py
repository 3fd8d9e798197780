"""Read all that a spec refers to, so that a mistake shows before anything is spent."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import msgspec

from ...integrity.errors import InputError, errors_from
from ...integrity.evidence.causes import best_sighting
from ...integrity.evidence.passages import passages
from ...integrity.evidence.quotes import Quote
from ...integrity.jsontext.values import Json, decode_text, parse, spell
from ...integrity.redaction.credentials import without_secrets
from ...proxy.config.locations import is_url
from ...proxy.config.toml_file import load_settings
from ...proxy.text_files import read_source, read_text
from .grading import rule_on_sources
from .run_folder import Plan, PlannedArm, PlannedCase
from .spec import ArmSpec, CaseSpec, Spec


@dataclass(frozen=True)
class Case:
    spec: CaseSpec
    sources: dict[str, str] = field(default_factory=dict)
    recorded: Json = None
    quote_was_sent: bool = False


@dataclass(frozen=True)
class Experiment:
    spec: Spec
    cases: list[Case]

    prompts: dict[str, str | None]
    """Each arm's name maps to its prompt, where None stands for the built-in one."""

    def plan(self) -> Plan:
        spec = self.spec
        edits_sources = any(rule.tool_results for arm in spec.arms for rule in arm.rules)
        measured = [
            spec.trials,
            spec.seed,
            spec.match,
            spec.same_model,
            spec.policy,
            spec.conventions,
        ]
        contents = [(case.spec, case.sources, spell(case.recorded)) for case in self.cases]
        arms = [self._planned_arm(arm) for arm in spec.arms]
        return Plan(
            fingerprint=_digest(measured, contents, arms, spec.decisions),
            task=spec.task,
            match=spec.match,
            same_model=spec.same_model,
            cases=[self._planned_case(case, edits_sources) for case in self.cases],
            arms=arms,
            decisions=list(spec.decisions),
        )

    def _planned_case(self, case: Case, edits_sources: bool) -> PlannedCase:
        finding = case.spec.finding
        sources = {name: without_secrets(text) for name, text in case.sources.items()}
        return PlannedCase(
            case.spec.name,
            case.spec.expected if self.spec.task == "audit" else str(case.spec.expected).lower(),
            None if edits_sources and case.spec.send == "tool-result" else sources,
            without_secrets(case.spec.quote),
            case.quote_was_sent,
            rule_on_sources(finding, case.sources, self.spec.match).accepted if finding else None,
        )

    def _planned_arm(self, arm: ArmSpec) -> PlannedArm:
        words = [read_text(rule.words_file) for rule in arm.rules if rule.words_file]
        way = [arm.api, arm.base_url.rstrip("/"), arm.api_key_env, arm.headers, arm.stream]
        asked = [
            arm.example,
            arm.schema,
            arm.judge,
            arm.first_model,
            arm.discount_reserved,
            arm.discount,
        ]
        return PlannedArm(
            arm.name,
            arm.api,
            arm.model,
            arm.trials or self.spec.trials,
            path=_digest(way, arm.rules, words, arm.faults, arm.gateway),
            prompt=_digest(self.prompts[arm.name], asked),
            sampling=_digest(
                {k: float(v) if type(v) is int else v for k, v in arm.sampling.items()}
            ),
        )


def _digest(*values: object) -> str:
    """A file counts by its content and not by its place, so a spec can be moved with its run."""
    spelled = msgspec.json.encode(values, enc_hook=lambda path: "", order="deterministic")
    return hashlib.sha256(spelled).hexdigest()[:16]


def load_experiment(path: Path, ledger: str | None = None) -> Experiment:
    spec = load_settings(path, Spec)
    if spec.ledger:
        ledger = (
            spec.ledger
            if is_url(spec.ledger)
            else str(path.parent / Path(spec.ledger).expanduser())
        )
    with errors_from(path):
        return prepare(spec, path.parent, ledger)


def prepare(spec: Spec, folder: Path, ledger: str | None = None) -> Experiment:
    cases, prompts = [], {}
    for case in spec.cases:
        with errors_from(f'case "{case.name}"'):
            sources = {
                _shown(name): read_source(folder / Path(name).expanduser()) for name in case.files
            }
            if len(sources) < len(case.files):
                raise InputError("two of its files have the same name")
            cases.append(_recorded(case, spec, ledger) if case.exchange else Case(case, sources))
    for arm in spec.arms:
        with errors_from(f'arm "{arm.name}"'):
            prompts[arm.name] = (
                read_text(arm.prompt_file).strip() if arm.prompt_file else arm.prompt
            )
    return Experiment(spec, cases, prompts)


def _shown(name: str) -> str:
    """The model is not told where on this machine a file is."""
    path = PurePath(name)
    return path.name if path.is_absolute() or path.parts[0] in ("..", "~") else path.as_posix()


def _recorded(case: CaseSpec, spec: Spec, ledger: str | None) -> Case:
    from ...proxy.ledger.reader import open_ledger  # SQLAlchemy is slow to import.

    with open_ledger(ledger) as reader:
        record = reader.find(str(case.exchange))
        body = parse(decode_text(reader.body_at(record, "client", "request")))
    if not (endpoint := record.endpoint_at("client")) or not endpoint.is_main:
        raise InputError("that exchange did not ask a model for a reply")
    for arm in spec.arms:
        if arm.api != record.api:
            raise InputError(
                f'it was recorded in {record.api}, but arm "{arm.name}" speaks {arm.api}'
            )
    sent = best_sighting(Quote(str(case.quote)), passages(endpoint.transcript(body, "request")))
    return Case(case, recorded=body, quote_was_sent=sent is not None)
