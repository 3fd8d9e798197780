"""Say what is worth knowing before anything is spent."""

import os
from collections.abc import Iterator
from itertools import combinations

from yarl import URL

from ...integrity.evidence.findings import Finding
from ...proxy.config.addresses import is_loopback
from ..calls.keys import key_variable_in_words
from . import statistics
from .confounds import confounds, differ_only_in_path, lost_by_one, remedies
from .grading import rule_on_sources
from .planning import Case, Experiment
from .run_folder import Plan
from .spec import Spec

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
