"""Find what besides a quote tells two arms apart: alerts, the prompt's size and who answered.

Whether a trial shows a sign never depends on which of the two arms it was in. So on equal arms the
signs fall by chance, and the exact test that compares fabrications holds for them too.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low

import msgspec

from ...integrity.token_counts import PREAMBLE_TOKENS, honest_gap
from ...proxy.checks.models import ROUTER_NAME, read_name
from .run_folder import Plan, PlannedArm, PlannedCase, Trial
from .spec import ONE_TAP_ALERTS

WRONG_ANSWER, FEWER_TOKENS, OTHER_MODEL = "wrong-answer", "fewer-tokens", "other-model"
OF_THE_PROMPT = (FEWER_TOKENS, "context.lost", "tokens.unexplained")
OF_THE_MODEL = (OTHER_MODEL, "model.changed")

Flags = tuple[bool | None, ...]
"""One for each trial. It is None where the trial cannot tell."""


class TokenGap(msgspec.Struct, frozen=True):
    """The median sizes of one case's prompt, as two arms counted it."""

    case: str
    fewer: str
    more: str
    fewer_tokens: int
    more_tokens: int


def with_lost_caches(plan: Plan, trials: Sequence[Trial]) -> list[Trial]:
    """Trials are no conversation, but they repeat a prompt, which one may find cached and one not.

    `trials` are in the order in which they ended.
    """
    asked = {arm.name: (arm.api, arm.model, arm.prompt) for arm in plan.arms}
    most_read, marked = Counter[object](), []
    for trial in trials:
        if trial.alerts is not None and (read := trial.cached_tokens) is not None:
            prompt = trial.case, asked[trial.arm]
            most = most_read[prompt] = max(most_read[prompt], read)
            # A prompt that was cut cannot read as much, and may be too short to be cached at all.
            if PREAMBLE_TOKENS <= most <= (trial.prompt_tokens or 0) and read < most / 2:
                trial = msgspec.structs.replace(trial, alerts=[*trial.alerts, "cache.lost"])
        marked.append(trial)
    return marked


def signs_in(
    plan: Plan, case: PlannedCase, a: PlannedArm, b: PlannedArm, trials: Sequence[Trial]
) -> dict[str, Flags]:
    """`trials` are those of one case in the two arms."""
    unknown, is_one_model = (None,) * len(trials), a.model == b.model or plan.same_model
    # Across two tokenizers, only the alerts' bounds hold, which allow for any tokenizer.
    is_counted_alike = a.api == b.api and is_one_model and a.prompt == b.prompt
    other_model = _other_model(trials)
    is_free = any(ROUTER_NAME.search(arm.model.lower()) for arm in (a, b))
    return {
        FEWER_TOKENS: _fewer(trials) if is_counted_alike and not any(other_model) else unknown,
        OTHER_MODEL: other_model if is_one_model and not is_free else unknown,
        **{event: tuple(trial.raised(event) for trial in trials) for event in ONE_TAP_ALERTS},
        WRONG_ANSWER: tuple(
            None if t.as_expected is None or not case.correct_if else not t.as_expected
            for t in trials
        ),
    }


def _fewer(trials: Sequence[Trial]) -> Flags:
    counted = [trial for trial in trials if trial.prompt_tokens]
    sizes = sorted((trial.prompt_tokens or 0 for trial in counted), reverse=True)
    if not sizes:
        return (None,) * len(trials)
    # The largest count may be a fluke. This one is the larger arm's median, whichever that is.
    full = sizes[min(Counter(trial.arm for trial in counted).values()) // 2]
    # An arm's own rules may shorten its prompt on purpose, by at most a token for each byte.
    edits = [trial.bytes_added_by_rules for trial in counted]
    least = full - honest_gap(full) - (max(edits) - min(edits))
    return tuple(t.prompt_tokens < least if t.prompt_tokens else None for t in trials)


def _other_model(trials: Sequence[Trial]) -> Flags:
    names = Counter(trial.model for trial in trials if trial.model)
    usual = read_name(max(sorted(names), key=names.__getitem__, default=""))

    def is_another(spelled: str) -> bool:
        # One path may echo an alias that the other resolves, but an alias has no version.
        name = read_name(spelled)
        are_exact = all(one.families and one.identity[1] for one in (name, usual))
        return name.conflicts_with(usual) or (are_exact and not name.is_same_as(usual))

    return tuple(is_another(t.model) if t.model and not t.cache_hit else None for t in trials)


def widest_gap(a: str, b: str, trials: Sequence[Trial]) -> TokenGap | None:
    sizes: dict[str, dict[str, list[int]]] = {}
    for trial in trials:
        if trial.prompt_tokens and trial.arm in (a, b):
            sizes.setdefault(trial.case, {a: [], b: []})[trial.arm].append(trial.prompt_tokens)
    gaps = []
    for case, arms in sizes.items():
        if all(arms.values()):
            (low, fewer), (high, more) = sorted((median_low(n), arm) for arm, n in arms.items())
            gaps += [TokenGap(case, fewer, more, low, high)] if low < high else []
    return max(gaps, key=lambda gap: gap.more_tokens - gap.fewer_tokens, default=None)
