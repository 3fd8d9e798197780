"""Say what is worth knowing before anything is spent."""

import os
from collections.abc import Iterator
from itertools import combinations

from yarl import URL

from ...proxy.config.addresses import is_loopback
from . import statistics
from .planning import Experiment
from .spec import Spec

_LARGE_CASE_BYTES = 100_000
_BYTES_IN_A_TOKEN = 4


def warnings_before(experiment: Experiment, calls: int) -> Iterator[str]:
    spec = experiment.spec
    yield from _of_its_size(spec)
    if calls > spec.max_calls:
        yield f"{calls:,} trials are due, and this run stops after max_calls = {spec.max_calls:,}."
    for arm in spec.arms:
        needs_one = arm.api_key_env or not (
            arm.headers or is_loopback(URL(arm.base_url).host or "")
        )
        if needs_one and arm.key_variable and not os.environ.get(arm.key_variable):
            # The value of api_key_env is not shown, because it may be the key itself.
            variable = (
                "the variable that api_key_env names" if arm.api_key_env else arm.key_variable
            )
            yield f'arm "{arm.name}": {variable} is not set, so no key is sent.'
    for case in experiment.cases:
        if (size := sum(len(text.encode()) for text in case.sources.values())) > _LARGE_CASE_BYTES:
            yield (
                f'case "{case.spec.name}" is large: a trial sends {len(case.sources):,} files of'
                f" {size:,} bytes in all, which is about {size // _BYTES_IN_A_TOKEN:,} tokens."
            )
        for warning in case.replay.warnings if case.replay else ():
            yield f'case "{case.spec.name}": {warning}'
        for name, kinds in case.replay.altered.items() if case.replay else ():
            if kinds:
                yield f'case "{case.spec.name}" is altered for arm "{name}": {", ".join(kinds)}.'


def _of_its_size(spec: Spec) -> Iterator[str]:
    pairs = list(combinations(spec.arms, 2))
    for a, b in pairs:
        sizes = a.trials or spec.trials, b.trials or spec.trials
        best = statistics.smallest_p(*sizes, len(spec.cases)) * len(pairs)
        if round(best, 9) >= statistics.ALPHA:
            size = f'{sizes[0]} trials of "{a.name}" against {sizes[1]} of "{b.name}"'
            yield f"{size} cannot reach significance: p is {min(best, 1):.2g} at best."
