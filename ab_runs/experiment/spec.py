"""Describe an experiment's TOML file. docs/experiments.md explains each setting."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from ...integrity.dialects.registry import DEFAULT_API, DIALECTS, Api
from ...integrity.errors import InputError, errors_from
from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import Strictness
from ...integrity.rules.pattern import Pattern
from ...proxy.config.addresses import parse_url
from ...proxy.config.faults import AnyFault, Count
from ...proxy.config.rules import RuleSettings
from ...proxy.config.settings import OutboundSettings, Positive, refuse_repeats
from ...proxy.config.toml_file import Section, one_of
from ..calls.keys import secrets_of

Task = Literal["audit", "verify", "judge"]
Answers = Literal["findings", "text"]
Name = Annotated[str, msgspec.Meta(min_length=1)]
Trials = Annotated[int, msgspec.Meta(gt=0, le=10_000)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]

MEASURES: dict[Task, list[str]] = {
    "audit": ["fabricated", "as-expected"],
    "verify": ["real-kept", "invented-removed"],
    "judge": ["real-blocked", "clean-passed", "false-blocks", "missed-blocks", "ungrounded-blocks"],
}
_EXPECTED = {"verify": ["keep", "drop"], "judge": ["pass", "block"]}


class CaseSpec(Section, frozen=True, kw_only=True):
    name: Name
    files: tuple[str, ...] = ()
    send: Literal["fenced", "tool-result"] = "fenced"
    exchange: str | None = None
    quote: str | None = None
    finding: Finding | None = None
    text: str | None = None
    expected: str | None = None
    fabricated_if: str | None = None

    def __post_init__(self) -> None:
        if bool(self.files) + bool(self.exchange) + (self.text is not None) != 1:
            raise InputError("give exactly one of files, exchange and text")
        if self.quote is not None and not (self.exchange and self.quote.strip()):
            raise InputError("a quote goes with an exchange, and cannot be empty")
        if self.fabricated_if is not None:
            if self.task != "audit":
                raise InputError("fabricated_if goes with files to audit, or with an exchange")
            with errors_from("fabricated_if"):
                Pattern(self.fabricated_if)
        if self.finding and not self.files:
            raise InputError("a finding needs the files that it is about")
        known = _EXPECTED.get(self.task)
        if known and str(self.expected).lower() not in known:
            raise InputError(f"expected: give one of: {', '.join(known)}")

    @property
    def task(self) -> Task:
        return "judge" if self.text is not None else "verify" if self.finding else "audit"


class ArmSpec(Section, frozen=True, kw_only=True):
    name: Name
    api: Api = DEFAULT_API
    base_url: str
    model: Name
    trials: Trials | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it
    sampling: dict[str, Any] = {}  # noqa: RUF012
    stream: bool = False

    prompt: str | None = None
    prompt_file: Path | None = None
    example: tuple[str, str] | None = None
    schema: bool = False

    rules: tuple[RuleSettings, ...] = ()
    faults: tuple[AnyFault, ...] = ()
    gateway: str | None = None
    gateway_returns_to: str | None = None

    judge: Literal["grounded", "one-word"] = "grounded"
    first_model: str | None = None
    discount_reserved: bool = False
    discount: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        parse_url(self.base_url, "base_url")
        if self.prompt and self.prompt_file:
            raise InputError("give prompt or prompt_file, not both")
        if self.api_key_env and not self.api_key_env.isidentifier():
            raise InputError("api_key_env: give the variable's name, and not the key")

    @property
    def key_variable(self) -> str:
        """It is empty if no key is to be sent."""
        usual = DIALECTS[self.api].provider.key_variable
        return usual if self.api_key_env is None else self.api_key_env


class Decision(Section, frozen=True, kw_only=True):
    """A decision is a rule that is fixed before the run, and that the run must meet."""

    arm: str
    measure: str
    no_worse_than: str | None = None
    at_least: Share | None = None
    at_most: Share | None = None

    def __post_init__(self) -> None:
        if [self.no_worse_than, self.at_least, self.at_most].count(None) != 2:
            raise InputError("give exactly one of no_worse_than, at_least and at_most")


class Spec(Section, frozen=True, kw_only=True):
    trials: Trials = 10
    seed: int = 1
    match: Strictness = "trimmed"
    answers: Answers = "findings"
    same_model: bool = False
    policy: str | None = None
    conventions: str = ""
    cases: tuple[CaseSpec, ...] = msgspec.field(name="case", default=())
    cases_file: Path | None = None
    arms: tuple[ArmSpec, ...] = msgspec.field(name="arm", default=())
    decisions: tuple[Decision, ...] = msgspec.field(name="decision", default=())

    # These change how a run goes and not what it measures, so they may change when it is resumed.
    concurrency: Annotated[int, msgspec.Meta(gt=0, le=256)] = 4
    max_calls: Positive = 2_000
    retries: Count = 3
    ledger: str | None = None
    outbound: OutboundSettings = OutboundSettings(proxy="environment")

    def __post_init__(self) -> None:
        if self.cases_file:
            return  # It is checked once that file's cases have been added.
        if not self.cases:
            raise InputError("there is no [[case]]")
        if len({case.task for case in self.cases}) > 1:
            raise InputError("its cases must all be audits, all findings or all texts")
        if len(self.arms) < (2 if self.task == "audit" else 1):
            raise InputError("it needs two [[arm]] tables or more")
        if self.task == "judge" and not self.policy:
            raise InputError("policy is missing; put it above the first table")
        names = [arm.name for arm in self.arms]
        refuse_repeats("arms have the name", names)
        refuse_repeats("cases have the name", (case.name for case in self.cases))
        refuse_repeats(
            "gateways return to", filter(None, (a.gateway_returns_to for a in self.arms))
        )
        for decision in self.decisions:
            for arm in {decision.arm, decision.no_worse_than or decision.arm} - set(names):
                raise InputError(f"decision: {one_of('arm', arm, names)}")
            if decision.measure not in MEASURES[self.task]:
                raise InputError(
                    f"decision: {one_of('measure', decision.measure, MEASURES[self.task])}"
                )

    @property
    def task(self) -> Task:
        return self.cases[0].task

    @property
    def secrets(self) -> list[str]:
        """Return the keys and header values of every arm.

        The same values must be concealed in sources and in replies, or an honest quote would not be
        found.
        """
        return [value for arm in self.arms for value in secrets_of(arm.key_variable, arm.headers)]
