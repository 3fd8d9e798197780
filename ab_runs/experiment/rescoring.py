"""Grade a run's saved replies again, without calling a model."""

import msgspec

from ...integrity.errors import InputError
from ...integrity.evidence.echoes.reader import quotes_in_answer
from ...integrity.evidence.gate import Strictness
from .grading import QUOTED_A_REPLACEMENT, grade
from .hiding import has_a_hidden_value
from .run_folder import RunFolder


def score_again(folder: RunFolder, match: Strictness | None) -> None:
    plan, trials = folder.plan(), folder.trials()
    if plan.task == "verify" and match not in (None, plan.match):
        raise InputError(
            "a verifier's run does not save its findings, so the gate cannot match them again;"
            " set `match` in the spec, and run it into another --out"
        )
    plan = msgspec.structs.replace(plan, match=match or plan.match)
    cases = {case.name: case for case in plan.cases}
    for number, trial in enumerate(trials if plan.task == "audit" else ()):
        case = cases[trial.case]
        if case.sources is None:
            raise InputError(f'case "{case.name}": its files were not saved, because of a rule')
        # A recorded request is not saved, so a replay with no quote keeps its grade.
        # Nor is the text that the rules left, so a quote of a replacement cannot be told again.
        is_settled = trial.outcome == "error" or trial.no_answer == QUOTED_A_REPLACEMENT
        if not is_settled and (case.sources or case.quote):
            again = msgspec.structs.replace(trial)
            grade(again, case, plan.match, quotes_in_answer(trial.reply), case.sources.items())
            # The first grading saw the real text where this one sees a placeholder such as HIDDEN1.
            # If the two disagree about such a reply, the first is kept.
            if again.outcome == trial.outcome or not has_a_hidden_value(trial.reply):
                trials[number] = again
    folder.save_trials(trials)
    folder.save_plan(plan)
