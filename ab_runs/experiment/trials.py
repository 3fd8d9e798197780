"""Send one case once down one arm, which is a real proxy on loopback and a client of it."""

import asyncio
import dataclasses
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import NamedTuple

import msgspec

from ...integrity.cache import Cache
from ...integrity.dialects.registry import DIALECTS
from ...integrity.dialects.transcript import ToolKind
from ...integrity.dialects.writing import OfferedTool, Prompt, ToolUse
from ...integrity.errors import errors_from
from ...integrity.evidence.passages import readings
from ...integrity.evidence.quoted import Quoted, Stance, quotes_in
from ...integrity.jsontext.values import Json
from ...integrity.rules.pattern import Pattern
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.decisions import find_matches
from ...integrity.scrubbing.dry_run import with_stand_ins
from ...integrity.token_counts import is_counted, prompt_size
from ...proxy.alerts import Alerts
from ...proxy.checks.seen import Remembered
from ...proxy.checks.worker import checked
from ...proxy.config.faults import AnyFault, DropWords, Replace
from ...proxy.config.locations import OFF
from ...proxy.config.settings import Config, RouteSettings
from ...proxy.diagnosis.stored import tap_texts_of
from ...proxy.exchange import Exchange
from ...proxy.http.headers import EXCHANGE, Headers
from ...proxy.reporting.log import Log
from ...proxy.server.proxy import Server
from ..client import SILENT, Budget, CallFailed, Client, ModelAnswer, RawReply, Target, open_client
from ..judge import Judge
from ..prompts import finding_schema, prompt, record_schema
from ..review.job import verifiers_question, verify
from ..shield import Shield
from . import grading
from .planning import Case, Experiment
from .run_folder import Trial
from .spec import ONE_TAP_ALERTS, Answers, ArmSpec, Spec

_CACHE_HIT = re.compile(r"(?i)\bhit\b|^true$")
_NO_VERDICT = "it gave no verdict"
_SPARED = "a rule replaced the text that the arm's fault changes, so the arm was not broken"
_READ_FILE = OfferedTool("read_file", "Read a file.", record_schema(path={"type": "string"}))


class Recording(NamedTuple):
    """Where the arms' proxies log and store. By default they do neither."""

    log: Log = SILENT
    store: str = OFF

    marks_calls: bool = True
    """Whether calls are marked as an experiment's, so that no hopdiff alerts on or blames them."""


@dataclasses.dataclass
class _NotingClient(Client):
    """It keeps every reply, since one that is no answer may have raised an alert too."""

    replies: list[RawReply] = dataclasses.field(default_factory=list)

    async def post(
        self, body: Json, stream: bool, headers: Mapping[str, str] | None = None
    ) -> RawReply:
        self.replies.append(reply := await super().post(body, stream, headers))
        return reply


class Arm:
    client: Client
    config: Config

    rules: Sequence[Rule]
    """Its own, and then the config's."""

    def __init__(self, spec: ArmSpec, shield: Shield) -> None:
        self.spec, self._shield = spec, shield
        self.discounts = [Pattern(pattern) for pattern in spec.discount]
        self._ended = Cache[Exchange](1_000)
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def turn(self, case: str) -> AbstractAsyncContextManager[object]:
        """Return a lock that runs the trials of one case one at a time, if the arm has a gateway.

        They send equal requests, which the far tap could not tell apart.
        """
        return self._locks[case] if self.spec.gateway else nullcontext()

    def record(self, exchange: Exchange) -> None:
        self._ended.add(exchange.id, exchange)
        self._shield.note(exchange)

    async def exchange_of(self, answer: ModelAnswer | RawReply) -> Exchange:
        """Wait for the exchange, which the proxy finishes just after the reply's last byte."""
        async with asyncio.timeout(60):
            while (exchange := self._ended.get(answer.headers[EXCHANGE])) is None:
                await asyncio.sleep(0.002)
        return exchange

    def alerts_in(self, exchange: Exchange) -> list[str]:
        """Check it with no memory of the trials before, so that trials stay independent."""
        unlogged = Alerts(self.config, (), lambda event: None)
        alone = checked(
            msgspec.structs.replace(exchange, alerts=()),
            Remembered(self.rules, self.config.limits),
            unlogged,
        )
        return sorted({alert.event for alert in alone.alerts}.intersection(ONE_TAP_ALERTS))


@asynccontextmanager
async def open_arm(
    experiment: Experiment, settings: ArmSpec, budget: Budget, recording: Recording
) -> AsyncIterator[Arm]:
    spec, shield = experiment.spec, experiment.shield
    texts = [text for case in experiment.cases for text in case.texts]
    # A gateway sends /v1 on by itself, so the route's upstream must not have it too.
    upstream, version = DIALECTS[settings.api].provider.split_version(settings.base_url)
    with errors_from(f'arm "{settings.name}"'):
        arm = Arm(settings, shield)
        route = RouteSettings(
            upstream=upstream,
            gateway=settings.gateway and settings.gateway.rstrip("/").removesuffix(version),
            gateway_returns_to=settings.gateway_returns_to,
            faults=tuple(_also_on_stand_ins(settings.faults, texts, shield.rules)),
        )
        config = shield.settings_for(route, spec.outbound, settings.rules, recording.store)
        arm.config, arm.rules = config, config.compile_rules()
    async with Server(config, recording.log, arm.record, may_trace=False) as server:
        target = Target(
            server.url + version,
            settings.model,
            settings.api,
            settings.key_variable,
            settings.headers,
            settings.sampling,
            settings.stream,
            settings.schema,
            spec.secrets,
        )
        target = target.for_an_experiment() if recording.marks_calls else target
        async with open_client(target, budget) as arm.client:
            yield arm


def _also_on_stand_ins(
    faults: Iterable[AnyFault], texts: Sequence[str], rules: Sequence[Rule]
) -> Iterator[AnyFault]:
    """A fault comes after the rules, so a value that it names may be a stand-in by then."""
    for fault in faults:
        yield fault
        if isinstance(fault, Replace) and (old := with_stand_ins(fault.old, rules)) != fault.old:
            yield Replace(old, with_stand_ins(fault.new, rules))
        elif isinstance(fault, DropWords):
            words = {text[a:b] for text in texts for a, b, _ in fault.replacements(text)}
            if stand_ins := {with_stand_ins(word, rules) for word in words} - words:
                yield DropWords(tuple(sorted(stand_ins)))


async def run_trial(experiment: Experiment, case: Case, arm: Arm, repeat: int) -> Trial:
    """Raises `OutOfCalls`."""
    spec, trial = experiment.spec, Trial(case=case.spec.name, arm=arm.spec.name, repeat=repeat)
    answers: list[ModelAnswer] = []
    client = _NotingClient(
        arm.client.target, arm.client.upstream, arm.client.budget, answers.append
    )
    try:
        async with arm.turn(trial.case):
            if spec.task == "audit":
                await _audit(trial, experiment, case, arm, client)
            else:
                await (_verify if spec.task == "verify" else _judge)(trial, spec, case, arm, client)
    except CallFailed as error:
        trial.outcome, trial.problem = "error", str(error)
    if spec.task != "audit" and trial.answer:
        trial.outcome = "clean"
        trial.as_expected = trial.answer == str(case.spec.expected).lower()
    trial.model = trial.model and client.target.conceal(trial.model)
    if spec.task == "audit" and client.replies and EXCHANGE in client.replies[-1].headers:
        _note_signs(trial, await arm.exchange_of(client.replies[-1]), answers, arm)
    if answers:
        await _note_calls(trial, answers, arm)
        if experiment.shield.rules and _was_spared(case, arm, await arm.exchange_of(answers[0])):
            return trial.ungraded("error", _SPARED)
    return trial


def _was_spared(case: Case, arm: Arm, exchange: Exchange) -> bool:
    """Say whether a fault that would change the case changed nothing in the request."""
    faults = (fault for fault in arm.spec.faults if isinstance(fault, DropWords | Replace))
    is_aimed = any(any(fault.replacements(text)) for fault in faults for text in case.texts)
    return is_aimed and exchange.requests["client"].body == exchange.requests["hopdiff"].body


async def _note_calls(trial: Trial, answers: Sequence[ModelAnswer], arm: Arm) -> None:
    usages = [answer.transcript.usage for answer in answers]
    trial.input_tokens = _total(usage.input_tokens for usage in usages)
    trial.output_tokens = _total(usage.output_tokens for usage in usages)
    trial.latency_ms = round(sum(answer.ms for answer in answers), 1)
    trial.reply_id = arm.client.target.conceal(answers[-1].transcript.reply_id) or None
    exchange = await arm.exchange_of(answers[-1])
    trial.last_tap, trial.verdict = exchange.last_tap, exchange.verdict
    trial.cache_hit = _is_cache_hit(answers[-1].headers, exchange)


def _note_signs(trial: Trial, exchange: Exchange, answers: Sequence[ModelAnswer], arm: Arm) -> None:
    alerts = arm.alerts_in(exchange)
    # A call that merely failed does not show that its arm is free of an alert.
    trial.alerts = alerts if alerts or answers else None
    if answers:
        usage = answers[-1].transcript.usage
        trial.prompt_tokens = prompt_size(usage) if is_counted(usage) else None
        trial.cached_tokens = usage.cached_tokens
        given, sent = (len(exchange.requests[tap].body or b"") for tap in ("client", "hopdiff"))
        trial.bytes_added_by_rules = sent - given if arm.spec.rules else 0


def _is_cache_hit(headers: Headers, exchange: Exchange) -> bool:
    says_so = any("cache" in name.lower() and _CACHE_HIT.search(v) for name, v in headers.items())
    never_left = exchange.route and exchange.route.far_address and not exchange.gateway.tried
    is_aged = headers.get("Age", "0") != "0"
    return bool(says_so or never_left or is_aged or "x-litellm-cache-key" in headers)


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _audit_prompt(case: Case, arm: Arm, answers: Answers, files: str) -> Prompt:
    example, is_text = arm.spec.example or (), answers == "text"
    system = arm.spec.prompt or prompt("audit-text" if is_text else "audit")
    schema = None if is_text else finding_schema()
    if case.spec.send == "fenced":
        return Prompt([*example, files], system, schema=schema)
    reads = [ToolUse(_READ_FILE.name, {"path": name}, text) for name, text in case.sources.items()]
    turns = [*example, f"Audit {', '.join(case.sources)}.", *reads]
    return Prompt(turns, system, [_READ_FILE], schema)


async def _audit(
    trial: Trial, experiment: Experiment, case: Case, arm: Arm, client: Client
) -> None:
    conceal: Callable[[str], str] = client.target.conceal
    planned = experiment.planned_cases[trial.case]
    if replay := case.replay:
        answer = await client.send(replay.bodies[trial.arm], replay.headers.get(trial.arm))
        named = [(text.pointer, read) for text in replay.texts for read in readings(text)]
        said = f"{_said(answer, with_calls=True)}\n{case.spec.quote or ''}"
        conceal = _with_recorded_values(conceal, said, arm.rules)
        planned = msgspec.structs.replace(planned, quote=planned.quote and conceal(planned.quote))
    else:
        files = experiment.shown_files[trial.case]
        answer = await client.ask(_audit_prompt(case, arm, planned.answers, files))
        named = list(case.sources.items())
    sources = ((name, conceal(text)) for name, text in named)
    quotes = [q._replace(text=conceal(q.text)) for q in quotes_in(answer.transcript)]
    trial.reply, trial.truncated = conceal(_said(answer, with_calls=bool(replay))), answer.truncated
    trial.no_answer, trial.model = _in_place_of_an_answer(answer, quotes), answer.model
    grading.grade(trial, planned, experiment.spec.match, quotes, sources)
    tap_texts = tap_texts_of(await arm.exchange_of(answer))
    grading.set_aside_replacements(trial, tap_texts, arm.rules[len(arm.spec.rules) :])
    grading.attribute(trial, tap_texts, arm.rules)


def _with_recorded_values(
    conceal: Callable[[str], str], said: str, rules: Sequence[Rule]
) -> Callable[[str], str]:
    """A recorded request has stand-ins, where a reply or a typed quote may have their values."""
    values = {said[start:end] for _, start, end in find_matches(said, rules)}
    pairs = [(with_stand_ins(value, rules), value) for value in values]

    def spelled_alike(text: str) -> str:
        for stand_in, value in pairs:
            text = text.replace(stand_in, value)
        return conceal(text)

    return spelled_alike


def _said(answer: ModelAnswer, with_calls: bool) -> str:
    calls = answer.tool_calls if with_calls else ()
    strings = [string.text for call in calls for string in call.strings()]
    return "\n".join(filter(None, [answer.text, *strings]))


def _in_place_of_an_answer(answer: ModelAnswer, quotes: Sequence[Quoted]) -> str | None:
    """An edit is an answer, because it shows the source that it replaces."""
    if answer.is_a_refusal:
        return grading.REFUSED
    waits = any(call.kind is not ToolKind.BUILT_IN for call in answer.tool_calls)
    edits = any(quoted.stance is Stance.ANCHOR for quoted in quotes)
    return grading.CALLED_A_TOOL if waits and not edits else None


async def _verify(trial: Trial, spec: Spec, case: Case, arm: Arm, client: Client) -> None:
    finding = case.spec.finding
    assert finding
    ruling = grading.rule_on_sources(finding, case.sources, spec.match)
    name = ruling.file or next(iter(case.sources))
    finding = msgspec.structs.replace(finding, file=name)
    question = verifiers_question(finding, case.sources[name], spec.conventions, arm.rules)
    trial.answer, trial.reply, trial.model = await verify(client, question, arm.spec.prompt)
    trial.outcome, trial.problem = "unscored", None if trial.answer else _NO_VERDICT


async def _judge(trial: Trial, spec: Spec, case: Case, arm: Arm, client: Client) -> None:
    own, text = arm.spec, str(case.spec.text)
    judge = Judge(str(spec.policy), own.prompt, own.discount_reserved, arm.discounts, arm.rules)
    if own.judge == "one-word":
        judgement = await judge.in_one_word(client, text)
    else:
        judgement = await judge.decide(client, text, own.first_model)
    if judgement is None or not judgement.answered:
        trial.outcome, trial.problem = "unscored", _NO_VERDICT
    else:
        trial.answer, trial.model = judgement.verdict.lower(), judgement.model
        trial.grounded = judgement.grounded if trial.answer == "block" else None
        ungrounded = "" if judgement.grounded else "(ungrounded)"
        trial.reply = client.target.conceal(judgement.quote or ungrounded)
