"""Run the trials that a run's folder still lacks, and say first what is worth knowing."""

import asyncio
import dataclasses
import os
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, suppress
from itertools import combinations
from pathlib import Path

import msgspec
from yarl import URL

from ...integrity.evidence.findings import Finding
from ...proxy.config.addresses import is_loopback
from ...proxy.config.settings import Config, load_config
from ..client import Budget, OutOfCalls, key_variable_in_words
from ..shield import Shield
from . import statistics
from .grading import rule_on_sources
from .planning import Case, Experiment, load_experiment
from .run_folder import Plan, RunFolder
from .spec import Spec
from .summary import Summary, confounds, differ_only_in_path, lost_by_one, remedies, summarise
from .trials import Recording, open_arm, run_trial

Pending = list[tuple[Case, str, int]]


def pending(experiment: Experiment, folder: RunFolder, retry_errors: bool = False) -> Pending:
    """List the trials in shuffled rounds, so that a drift in the model meets every arm alike."""
    plan = folder.begin(experiment.plan(), experiment.is_the_spec_of, experiment.hidden)
    done = {t.key for t in folder.trials() if not (retry_errors and t.outcome == "error")}
    order, rng = Pending(), random.Random(experiment.spec.seed)
    for repeat in range(max(arm.trials for arm in plan.arms)):
        turn = [
            (c, arm.name, repeat)
            for c in experiment.cases
            for arm in plan.arms
            if repeat < arm.trials
        ]
        order += rng.sample(turn, len(turn))
    return [(case, arm, n) for case, arm, n in order if (case.spec.name, arm, n) not in done]


async def run_trials(
    experiment: Experiment,
    wanted: Pending,
    folder: RunFolder,
    progress: Callable[[int], object] = bool,
    recording: Recording = Recording(),  # noqa: B008 - immutable
) -> None:
    """If the cap on calls is reached, it stops early. Every trial that ended is saved."""
    spec, queue = experiment.spec, deque(wanted)
    # `ab score` may have changed how strictly the run matches, and new trials must do the same.
    strict = msgspec.structs.replace(spec, match=folder.plan().match)
    experiment = dataclasses.replace(experiment, spec=strict)
    budget = Budget(spec.max_calls, spec.retries)
    async with AsyncExitStack() as opened:
        arms = {
            arm.name: await opened.enter_async_context(open_arm(experiment, arm, budget, recording))
            for arm in spec.arms
        }

        async def work() -> None:
            with suppress(OutOfCalls):
                while queue:
                    case, arm, repeat = queue.popleft()
                    trial = await run_trial(experiment, case, arms[arm], repeat)
                    folder.append(experiment.hidden(trial))
                    progress(1)

        await asyncio.gather(*(work() for _ in range(spec.concurrency)))


def run_experiment(
    spec: Path | str, out: Path | str, *, config: Path | str | None = None
) -> Summary:
    """Run a spec, or resume it if `out` holds part of its run. `config` is as `--config`."""
    settings = load_config(config) if config else Config()
    experiment = load_experiment(Path(spec), settings.ledger.store, Shield(settings))
    folder = RunFolder(Path(out))
    asyncio.run(run_trials(experiment, pending(experiment, folder), folder))
    return summarise(folder.plan(), folder.trials())


_LARGE_CASE_BYTES = 100_000
_BYTES_IN_A_TOKEN = 4


def warnings_before(experiment: Experiment, calls: int) -> Iterator[str]:
    spec = experiment.spec
    yield from _of_its_size(spec)
    yield from _of_its_arms(experiment.plan()) if spec.task == "audit" else ()
    if calls > spec.max_calls:
        yield f"{calls:,} trials are due, and this run stops after max_calls = {spec.max_calls:,}."
    for arm in spec.arms:
        needs_one = arm.api_key_env or not (
            arm.headers or is_loopback(URL(arm.base_url).host or "")
        )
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
        if not (confounds(plan, a, b) or differ_only_in_path(plan, a, b)):
            yield f"{both} are the same in every way; does one of them need another base_url?"
        elif lost := lost_by_one(plan, a, b):
            yield (
                f"a translation takes a setting ({lost}) from one of {both}, so their rates cannot"
                f" show that the path is to blame. {remedies(plan, a, b)}"
            )


def _of_its_size(spec: Spec) -> Iterator[str]:
    pairs = list(combinations(spec.arms, 2))
    for a, b in pairs:
        sizes = a.trials or spec.trials, b.trials or spec.trials
        best = statistics.smallest_p(*sizes, len(spec.cases)) * len(pairs)
        if round(best, 9) >= statistics.ALPHA:
            size = f'{sizes[0]} trials of "{a.name}" against {sizes[1]} of "{b.name}"'
            yield f"{size} cannot reach significance: p is {min(best, 1):.2g} at best."
