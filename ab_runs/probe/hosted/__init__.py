"""Probe a router whose far side cannot be tapped, within a cost that is known beforehand.

Token counts are preferred to the model's help, so that a weak model cannot convict a router. A
check with no evidence is `unverified`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ....integrity.errors import InputError
from ....integrity.verdicts import Verdict
from ...client import Budget, CallFailed, OutOfCalls, Target, open_client
from .. import CheckResult, Scorecard
from .accounts import EFFORT, MODEL, OVERHEAD, cache_check
from .attachments import IMAGES, TOOL_ARGUMENTS, TOOLS
from .context import context_check
from .router import SCALE_COST, Cost, HostedCheck, Router
from .words import word_checks

CONTEXT_TOKENS = 8_000

_DEFAULT_LIMIT = Cost(100, 60_000)
_RETRIES = Cost(4, 1_000)
_LONGEST_REASON = 600


class ProbePlan(NamedTuple):
    checks: Mapping[str, HostedCheck]
    limit: Cost

    optional: tuple[str, ...] = ()
    """Nobody asked for these by name, and an honest model may lack what they need."""


def _total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(Cost(0, 0), *costs, strict=True)))


def selected(known: Iterable[str], names: Sequence[str]) -> list[str]:
    """A name selects its own check, and all that go on after its colon."""
    heads = {check: check.partition(":")[0] for check in known}
    if unknown := [name for name in names if name not in (*heads, *heads.values())]:
        listed = ", ".join(dict.fromkeys(heads.values()))
        raise InputError(f"no check is named {unknown[0]!r}; there are: {listed}")
    return [check for check, head in heads.items() if check in names or head in names]


def plan_probe(
    target: Target, words: Sequence[str], names: Sequence[str], context_tokens: int
) -> ProbePlan:
    further = {
        "overhead": OVERHEAD,
        "context": context_check(context_tokens),
        "tools": TOOLS,
        "tool arguments": TOOL_ARGUMENTS,
        "images": IMAGES,
        "effort": EFFORT,
        "cache": cache_check(context_tokens),
    }
    # The model's name is judged last, by every reply.
    checks = further | word_checks(words, target.dialect.writer) | {"model": MODEL}
    if names or words:
        chosen = selected(checks, names) if names else word_checks(words, target.dialect.writer)
        checks = {name: checks[name] for name in chosen}
        limit = _total([SCALE_COST, _RETRIES, *(check.most for check in checks.values())])
        return ProbePlan(checks, limit)
    longer = max(further["context"].most.tokens - context_check(CONTEXT_TOKENS).most.tokens, 0)
    return ProbePlan(checks, _total([_DEFAULT_LIMIT, Cost(0, longer)]), (*further, "model"))


async def probe_hosted(
    target: Target, plan: ProbePlan, progress: Callable[[int], None]
) -> Scorecard:
    """Raises `CallFailed` if not even a plain prompt is answered."""
    reserved = _total(check.reserved for check in plan.checks.values())
    budget, results = Budget(), list[CheckResult]()
    budget.calls_left = plan.limit.calls - reserved.calls
    budget.tokens_left = plan.limit.tokens - reserved.tokens
    async with open_client(target.for_an_experiment(), budget) as client:
        router = Router(client)
        await router.greet()
        for name, check in plan.checks.items():
            budget.calls_left += check.reserved.calls
            budget.tokens_left += check.reserved.tokens
            try:
                verdict, reason = await check.run(router)
            except CallFailed as error:
                verdict, reason = Verdict.UNVERIFIED, str(error)
            except OutOfCalls:
                verdict, reason = Verdict.UNVERIFIED, f"over the limit; try --check '{name}' alone"
            results.append(CheckResult(name, verdict, target.conceal(reason)[:_LONGEST_REASON]))
            progress(1)
    return Scorecard("statistical", results, optional=plan.optional)
