"""Judge what the replies say of themselves: their tokens, model, thinking and cache."""

import asyncio
from functools import partial

from ....integrity.dialects.transcript import Thinking, of_kind
from ....integrity.dialects.writing import EffortForm, Prompt
from ....integrity.token_counts import FAR_FEWER, PREAMBLE_TOKENS
from ....integrity.verdicts import Verdict
from ....proxy.checks.models import ROUTER_NAME, ModelName, read_name
from ...client import CallFailed, ModelAnswer
from .router import NO_COUNTS, ONLY_OK, Cost, Found, HostedCheck, Router, filler, size_of

_USUAL_TOKENS_A_WORD, _MOST_TOKENS_A_WORD = 1.1, 1.45
"""A server that estimates its counts may take three characters for a token."""

_PUZZLE = "How many whole numbers below 500 have digits that add up to a prime? Give the number."
_EFFORT_TRIES = 3

_CACHED_TOKENS = 4_200
"""Some models cache nothing shorter than 4,096 tokens."""

_CACHE_TRIES = 3


async def _check_overhead(router: Router) -> Found:
    if not (scale := await router.scale()):
        return Verdict.UNVERIFIED, NO_COUNTS
    base = f"a prompt of a dozen words is counted as {scale.base:,} tokens"
    rate = f"a one-token word is counted as {scale.tokens_a_word:.2f}"
    if scale.is_steady and scale.tokens_a_word > _MOST_TOKENS_A_WORD:
        return Verdict.ALTERED, f"the count is inflated: {rate}, and {base}"
    if scale.base > PREAMBLE_TOKENS:
        return Verdict.ALTERED, f"{base}, which the request does not explain"
    if not scale.is_steady:
        return Verdict.UNVERIFIED, f"the counts are unsteady; {base}"
    if scale.base > FAR_FEWER:
        return Verdict.UNVERIFIED, f"{base}; a provider's own preamble may be that long"
    if scale.tokens_a_word > _USUAL_TOKENS_A_WORD:
        return Verdict.UNVERIFIED, f"{rate}; the server may only estimate its counts"
    return Verdict.EQUIVALENT, f"{base}, and {rate}"


def _is_another(asked: ModelName, answered: ModelName) -> bool:
    """A name with a family and a version is no alias, so a probe holds it to its tier too."""
    versions = asked.identity[1], answered.identity[1]
    are_exact = asked.families and answered.families and all(versions)
    differ = asked.tiers != answered.tiers or versions[0] != versions[1]
    return asked.conflicts_with(answered) or bool(are_exact and differ)


async def _check_model(router: Router) -> Found:
    asked, names = router.target.model, sorted(router.models - {""})
    if not names:
        return Verdict.UNVERIFIED, "no reply names its model"
    said = f"the replies name {', '.join(name[:100] for name in names[:5])}"
    if all(read_name(name).is_same_as(read_name(asked)) for name in names):
        return Verdict.EQUIVALENT, said
    is_free = ROUTER_NAME.search(asked.lower())
    if not is_free and any(_is_another(read_name(asked), read_name(name)) for name in names):
        return Verdict.ALTERED, f"the request asks for {asked}, and {said}"
    return Verdict.UNVERIFIED, f"{said}, for which {asked} may be an alias"


def _thinking_tokens(answer: ModelAnswer) -> int:
    usage = answer.transcript.usage
    thoughts = of_kind(Thinking, (part for _, part in answer.transcript.parts()))
    if usage.reasoning_tokens or not thoughts:
        return usage.reasoning_tokens or 0
    return max(usage.output_tokens or 0, sum(len(thought.text) for thought in thoughts) // 4)


async def _compare_efforts(router: Router, form: EffortForm) -> Found | None:
    """Return None if the model does not think."""
    low, high = list[int](), list[int]()
    for number in range(1, _EFFORT_TRIES + 1):
        for level, thought in ("low", low), ("high", high):
            client = router.using(sampling={**router.target.sampling, **form(level)})
            answer = await client.ask(Prompt([f"Question {number}. {_PUZZLE}"]))
            thought.append(_thinking_tokens(answer))
            if answer.truncated and thought[-1]:
                return Verdict.UNVERIFIED, "the thinking was cut short, as by a token cap"
        if not any(low + high):
            return None
        seen = f"thinking took {low} tokens at low effort, and {high} at high"
        if number > 1 and min(high) > 1.3 * max(low):
            return Verdict.EQUIVALENT, seen
    if all(0 < max(pair) <= 1.1 * min(pair) for pair in zip(low, high, strict=True)):
        return Verdict.ALTERED, f"the effort has no effect: {seen}"
    return Verdict.UNVERIFIED, seen


async def _check_effort(router: Router) -> Found:
    reason = "no thinking is reported: the model has none, or the setting was dropped"
    for form in router.target.dialect.writer.efforts:
        try:
            if found := await _compare_efforts(router, form):
                return found
        except CallFailed as error:
            reason = str(error)
    return Verdict.UNVERIFIED, reason


async def _check_cache(tokens: int, router: Router) -> Found:
    """A cache that is never read looks like no cache, unless the replies bill for writing it."""
    system, rewrites = f"Notes:{filler(tokens - 50)}. {ONLY_OK}", 0
    for number in range(_CACHE_TRIES):
        request = router.target.dialect.writer.request(Prompt([f"Question {number}."], system))
        if marked := router.target.dialect.writer.cached_system:
            request["system"] = marked(system)
        answer = await router.client.send(request)
        usage, much = answer.transcript.usage, min(size_of(answer), tokens) / 3
        if number and (usage.cached_tokens or 0) > much:
            return Verdict.EQUIVALENT, f"{usage.cached_tokens:,} tokens were read from the cache"
        rewrites += (usage.cache_write_tokens or 0) > much
        if number == 1 and usage.cached_tokens is not None:
            await asyncio.sleep(1)  # Some caches are written after the reply.
    if rewrites == _CACHE_TRIES:
        return Verdict.ALTERED, f"one prefix was written to the cache {rewrites} times, never read"
    return Verdict.UNVERIFIED, "nothing was read from a cache: there is none, or it is broken"


def cache_check(longest: int) -> HostedCheck:
    tokens = min(longest, _CACHED_TOKENS)
    most = Cost(_CACHE_TRIES, _CACHE_TRIES * (tokens + 50))
    return HostedCheck(partial(_check_cache, tokens), most, most)


OVERHEAD = HostedCheck(_check_overhead, Cost(0, 0), Cost(0, 0))
MODEL = HostedCheck(_check_model, Cost(0, 0), Cost(0, 0))
EFFORT = HostedCheck(_check_effort, Cost(8, 900), Cost(8, 900))
