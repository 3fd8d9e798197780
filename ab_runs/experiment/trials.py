"""Send one case once down one arm."""

import re

from ...integrity.dialects.scripts import OfferedTool, Prompt, ToolUse
from ...integrity.evidence.passages import passages
from ...proxy.diagnosis.tap_texts import tap_texts_of
from ...proxy.exchange import Exchange
from ..calls import schemas
from ..calls.client import Answer, CallFailed
from ..judge import Judge
from ..prompts import fenced, prompt
from ..review.verifier import verify
from .arms import Arm
from .grading import attribute, grade_audit, grade_replay, rule_on_sources
from .planning import Case
from .run_folder import Trial
from .spec import Spec

_READ_FILE = OfferedTool("read_file", "Read a file.", schemas.record(path={"type": "string"}))


async def run_trial(spec: Spec, case: Case, arm: Arm, repeat: int) -> Trial:
    """Raises `OutOfCalls`."""
    trial = Trial(case=case.spec.name, arm=arm.spec.name, repeat=repeat)
    try:
        async with arm.turn(trial.case):
            await {"audit": _audit, "verify": _verify, "judge": _judge}[spec.task](
                trial, spec, case, arm
            )
    except CallFailed as error:
        trial.outcome, trial.problem = "error", str(error)
    if spec.task != "audit" and trial.answer:
        trial.outcome = "clean"
        trial.as_expected = trial.answer == str(case.spec.expected).lower()
    trial.model = trial.model and arm.client.target.conceal(trial.model)
    return trial


def audit_prompt(case: Case, arm: Arm) -> Prompt:
    example, system = arm.spec.example or (), arm.prompt or prompt("audit")
    if case.spec.send == "fenced":
        files = "\n\n".join(fenced(name, text) for name, text in case.sources.items())
        return Prompt([*example, files], system, schema=schemas.finding())
    reads = [ToolUse(_READ_FILE.name, {"path": name}, text) for name, text in case.sources.items()]
    turns = [*example, f"Audit {', '.join(case.sources)}.", *reads]
    return Prompt(turns, system, [_READ_FILE], schemas.finding())


async def _audit(trial: Trial, spec: Spec, case: Case, arm: Arm) -> None:
    client, target = arm.client, arm.client.target
    if case.recorded is None:
        answer = await client.ask(audit_prompt(case, arm))
        trial.reply, trial.truncated = target.conceal(answer.text), answer.truncated
        sources = {name: target.conceal(text) for name, text in case.sources.items()}
        grade_audit(trial, sources, spec.match, case.spec.expected)
    else:
        writer = target.dialect.writer
        body = writer.with_settings(case.recorded, target.model, target.sampling, target.stream)
        answer = await client.send(body)
        texts = (passage.text for passage in passages(answer.transcript))  # Tool calls count too.
        trial.reply, trial.truncated = target.conceal("\n".join(texts)), answer.truncated
        grade_replay(trial, str(case.spec.quote), case.quote_was_sent)
    exchange = await arm.exchange_of(answer)
    attribute(trial, tap_texts_of(exchange))
    trial.reply_id = target.conceal(answer.transcript.reply_id) or None
    trial.model, trial.last_tap = answer.model, exchange.last_tap
    trial.cache_hit, trial.verdict = _is_cache_hit(answer, exchange), exchange.verdict


def _is_cache_hit(answer: Answer, exchange: Exchange) -> bool:
    headers = answer.headers
    says_so = any(
        "cache" in n.lower() and re.search(r"(?i)\bhit\b|^true$", v) for n, v in headers.items()
    )
    never_left = exchange.route and exchange.route.far_address and not exchange.gateway.attempts
    return bool(
        says_so or never_left or headers.get("Age", "0") != "0" or "x-litellm-cache-key" in headers
    )


async def _verify(trial: Trial, spec: Spec, case: Case, arm: Arm) -> None:
    finding = case.spec.finding
    assert finding
    name = rule_on_sources(finding, case.sources, spec.match).file or next(iter(case.sources))
    opinion = await verify(arm.client, finding, case.sources[name], spec.conventions, arm.prompt)
    trial.answer, trial.reply, trial.model = opinion
    trial.outcome, trial.problem = "unscored", None if trial.answer else "it gave no verdict"


async def _judge(trial: Trial, spec: Spec, case: Case, arm: Arm) -> None:
    judge = Judge(str(spec.policy), arm.prompt, arm.spec.discount_reserved, arm.discounts)
    if arm.spec.judge == "one-word":
        judgement = await judge.in_one_word(arm.client, str(case.spec.text))
    else:
        judgement = await judge.decide(arm.client, str(case.spec.text), arm.spec.first_model)
    if judgement is None:
        trial.outcome, trial.problem = "unscored", "it gave no verdict"
    else:
        trial.answer, trial.model = judgement.verdict.lower(), judgement.model
        ungrounded = "" if judgement.grounded else "(ungrounded)"
        trial.reply = arm.client.target.conceal(judgement.quote or ungrounded)
