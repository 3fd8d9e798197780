"""Run the trials that a run's folder still lacks, and say first what is worth knowing."""

import asyncio
import dataclasses
import os
import random
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, suppress
from itertools import combinations
from pathlib import Path

import msgspec
from yarl import URL

from ...integrity.evidence.findings import Finding
from ...proxy.config.settings import Config, is_loopback, load_config
from ..client import Budget, OutOfCalls, a_few_at_a_time, key_variable_in_words
from ..shield import Shield
from .grading import regraded, rule_on_sources
from .planning import Case, Experiment, load_experiment
from .run_folder import Plan, RunFolder
from .spec import Spec
from .statistics import ALPHA, smallest_p
from .summary import Contrast, Summary, summarise
from .trials import Recording, open_arm, run_trial

Pending = list[tuple[Case, str, int]]

_LARGE_CASE_BYTES = 100_000
_BYTES_IN_A_TOKEN = 4


def run_experiment(
    spec: Path | str, out: Path | str, *, config: Path | str | None = None
) -> Summary:
    """Run a spec, or resume it if `out` holds part of its run. `config` is as `--config`."""
    settings = load_config(config) if config else Config()
    experiment = load_experiment(Path(spec), settings.ledger.store, Shield(settings))
    folder = RunFolder(Path(out))
    with folder.locked():
        asyncio.run(run_trials(experiment, pending(experiment, folder), folder))
    return summarise(folder.plan(), folder.trials())


def pending(experiment: Experiment, folder: RunFolder, retry_errors: bool = False) -> Pending:
    """Save the plan, and list the trials that it lacks.

    They come in shuffled rounds, so that a drift in the model meets every arm alike.
    """
    plan = folder.extended(experiment.plan(), experiment.is_the_spec_of)
    saved = list(map(experiment.hidden, folder.trials()))  # A rule may be new.
    done = {t.key for t in saved if not (retry_errors and t.outcome == "error")}
    wanted, rng = Pending(), random.Random(experiment.spec.seed)
    for repeat in range(max(arm.trials for arm in plan.arms)):
        turn = [(c, arm.name) for c in experiment.cases for arm in plan.arms if repeat < arm.trials]
        for case, arm in rng.sample(turn, len(turn)):
            if (case.spec.name, arm, repeat) not in done:
                wanted.append((case, arm, repeat))
    if wanted and plan.task == "audit" and experiment.spec.answers == "text":
        # Answers from before version 3 were graded more harshly, and new ones must not differ.
        cases = {case.name: case for case in plan.cases}
        saved = [
            regraded(t, cases[t.case], plan.match) if t.near_miss is None else t for t in saved
        ]
    folder.save(plan, saved)
    return wanted


async def run_trials(
    experiment: Experiment,
    wanted: Pending,
    folder: RunFolder,
    progress: Callable[[int], object] = bool,
    recording: Recording = Recording(),  # noqa: B008 - immutable
) -> None:
    """If the cap on calls is reached, it stops early. Every trial that ended is saved."""
    spec = experiment.spec
    # `ab score` may have changed how strictly the run matches, and new trials must do the same.
    strict = msgspec.structs.replace(spec, match=folder.plan().match)
    experiment = dataclasses.replace(experiment, spec=strict)
    budget = Budget(spec.max_calls, spec.retries)
    async with AsyncExitStack() as opened:
        arms = {
            arm.name: await opened.enter_async_context(open_arm(experiment, arm, budget, recording))
            for arm in spec.arms
        }

        async def run(case: Case, arm: str, repeat: int) -> None:
            with suppress(OutOfCalls):
                trial = await run_trial(experiment, case, arms[arm], repeat)
                folder.append(experiment.hidden(trial))
                progress(1)

        await a_few_at_a_time(spec.concurrency, (run(*one) for one in wanted if budget.calls_left))


def warnings_before(experiment: Experiment, calls: int) -> Iterator[str]:
    spec = experiment.spec
    yield from _of_its_size(spec)
    yield from _of_its_arms(experiment.plan()) if spec.task == "audit" else ()
    if calls > spec.max_calls:
        yield f"{calls:,} trials are due, and this run stops after max_calls = {spec.max_calls:,}."
    for arm in spec.arms:
        is_local = is_loopback(URL(arm.base_url).host or "")
        needs_one = arm.api_key_env or not (arm.headers or is_local)
        if needs_one and arm.key_variable and not os.environ.get(arm.key_variable):
            variable = key_variable_in_words(arm.key_variable)
            yield f'arm "{arm.name}": {variable} is not set, so no key is sent.'
    for case in experiment.cases:
        yield from (f'case "{case.spec.name}": {text}' for text in _of_a_case(case, spec))
        if (size := sum(len(text.encode()) for text in case.sources.values())) > _LARGE_CASE_BYTES:
            yield (
                f'case "{case.spec.name}" is large: a trial sends {len(case.sources):,} files of'
                f" {size:,} bytes in all, which is about {size // _BYTES_IN_A_TOKEN:,} tokens."
            )
        for name, kinds in case.replay.altered.items() if case.replay else ():
            if kinds:
                yield f'case "{case.spec.name}" is altered for arm "{name}": {", ".join(kinds)}.'


def _of_a_case(case: Case, spec: Spec) -> Iterator[str]:
    yield from case.replay.warnings if case.replay else ()
    expected = Finding(quote=case.spec.expected or "")
    names_a_line = spec.task == "audit" and expected.quote.lower() not in ("", "none")
    if names_a_line and not rule_on_sources(expected, case.sources, "trimmed").accepted:
        yield "`expected` is no line of its files, so as-expected will be unreliable."


def _of_its_arms(plan: Plan) -> Iterator[str]:
    for a, b in combinations(plan.arms, 2):
        both = f'arms "{a.name}" and "{b.name}"'
        contrast = Contrast(plan, a, b)
        if not (contrast.confounds or contrast.is_only_of_paths):
            yield f"{both} are the same in every way; does one of them need another base_url?"
        elif contrast.lost:
            yield (
                f"a translation takes a setting ({contrast.lost}) from one of {both}, so their"
                f" rates cannot show that the path is to blame. {contrast.remedies}"
            )


def _of_its_size(spec: Spec) -> Iterator[str]:
    pairs = list(combinations(spec.arms, 2))
    for a, b in pairs:
        sizes = a.trials or spec.trials, b.trials or spec.trials
        best = smallest_p(*sizes, len(spec.cases)) * len(pairs)
        if round(best, 9) >= ALPHA:
            size = f'{sizes[0]} trials of "{a.name}" against {sizes[1]} of "{b.name}"'
            yield f"{size} cannot reach significance: p is {min(best, 1):.2g} at best."
