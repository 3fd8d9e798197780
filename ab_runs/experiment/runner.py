"""Run the trials that a run's folder still lacks."""

import asyncio
import dataclasses
import random
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import msgspec

from ...proxy.config.settings import Config, load_config
from ..calls.client import Budget, OutOfCalls
from ..calls.shield import Shield
from .arms import Recording, open_arm
from .planning import Case, Experiment, load_experiment
from .run_folder import RunFolder
from .summary import Summary, summarise
from .trials import run_trial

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
