"""Find the trials whose reply came from a cache, and so is no new evidence."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from ...proxy.exchange import Exchange
from ...proxy.http.headers import Headers
from .run_folder import Plan, Trial

CACHED = "the reply came from a cache"
_SURELY_RANDOM_CHARS = 28
_HIT = re.compile(r"(?i)\bhit\b|^true$")


def is_cache_hit(headers: Headers, exchange: Exchange) -> bool:
    says_so = any("cache" in name.lower() and _HIT.search(value) for name, value in headers.items())
    never_left = exchange.route and exchange.route.far_address and not exchange.gateway.attempts
    return bool(
        says_so or never_left or headers.get("Age", "0") != "0" or "x-litellm-cache-key" in headers
    )


def without_cached_scores(plan: Plan, trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials, with those whose reply came from a cache marked as unscored.

    A reply also counts as cached if the same case has already had one with the same id and text.
    But some servers give every reply the same id, so a short id counts only if the run has seen
    other ids from that API.
    """
    apis, ids = {arm.name: arm.api for arm in plan.arms}, defaultdict[str, set[str]](set)
    for trial in trials:
        ids[apis[trial.arm]].update(filter(None, [trial.reply_id]))
    seen, settled = set[object](), []
    for trial in trials:
        is_telling = (
            len(ids[apis[trial.arm]]) > 1 or len(trial.reply_id or "") >= _SURELY_RANDOM_CHARS
        )
        reply = trial.case, trial.reply_id, trial.reply
        is_cached = trial.cache_hit or bool(trial.reply_id and is_telling and reply in seen)
        seen.add(reply)
        settled.append(_unscored(trial) if is_cached and trial.outcome != "error" else trial)
    return settled


def _unscored(trial: Trial) -> Trial:
    ungraded = replace(trial, partial=False, cause=None, findings=[], answer=None, as_expected=None)
    return replace(ungraded, outcome="unscored", problem=CACHED, cache_hit=True)
