"""Audit one file through a careless scrubber, and through a rule that leaves code alone."""

from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from ...proxy.config.faults import DropWords
from ...proxy.config.rules import RuleSettings
from ..calls.client import Target
from ..experiment.arms import Recording
from ..experiment.planning import Case, Experiment
from ..experiment.run_folder import RunFolder
from ..experiment.runner import pending, run_trials
from ..experiment.spec import ArmSpec, CaseSpec, Spec
from ..prompts import prompt
from ..reports.content import Report, build_report
from . import SOURCE_NAME, source_text


async def run_incident(model: Target, trials: int | None, recording: Recording) -> Report:
    experiment = _experiment(model, trials)
    with TemporaryDirectory() as name:
        folder = RunFolder(Path(name))
        await run_trials(experiment, pending(experiment, folder), folder, recording=recording)
        return build_report(folder.plan(), folder.trials())


def _experiment(model: Target, trials: int | None) -> Experiment:
    fixed = ArmSpec(
        name="fixed",
        api=model.api,
        base_url=model.base_url,
        model=model.model,
        api_key_env=model.api_key_env or "",
        headers=dict(model.headers),
        sampling=dict(model.sampling),
        schema=model.schema,
        trials=trials or 4,
        rules=(RuleSettings(name="product names", words=("Continue",), replace="[PRODUCT]"),),
    )
    faults = (DropWords(("continue",)),)
    broken = msgspec.structs.replace(
        fixed, name="broken", trials=trials or 3, rules=(), faults=faults
    )
    case = CaseSpec(name="loop", files=(SOURCE_NAME,))
    spec = Spec(cases=(case,), arms=(broken, fixed), concurrency=1)
    asked = f"This code was written with Continue, an editor plug-in.\n{prompt('audit')}"
    return Experiment(
        spec,
        [Case(case, {SOURCE_NAME: source_text()})],
        {"broken": asked, "fixed": asked},
        is_kept=False,
    )
