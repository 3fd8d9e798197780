import random

import pytest

from hopdiff.ab_runs.experiment.run_folder import Plan, PlannedArm, PlannedCase, Trial
from hopdiff.ab_runs.experiment.spec import ONE_TAP_ALERTS
from hopdiff.ab_runs.experiment.summary import summarise


def concluded(trials, fields_in):
    arms = [PlannedArm(name, "gemini", "gemma", trials, name, "", "") for name in "ab"]
    same = {"fingerprint": "", "task": "audit", "match": "trimmed", "same_model": False}
    plan = Plan(**same, cases=[PlannedCase("c")], arms=arms, decisions=[])
    usual = {"case": "c", "outcome": "clean", "alerts": []}
    ran = [Trial(arm=a, repeat=n, **usual | fields_in(a)) for n in range(trials) for a in "ab"]
    return summarise(plan, ran).conclusion


def falsely_blamed(trials, runs):
    rng = random.Random(trials)

    def by_chance(arm):
        return {
            "outcome": rng.choice(["clean", "fabricated"]),
            "alerts": [e for e in ONE_TAP_ALERTS if e != "cache.lost" and rng.random() < 0.4],
            "prompt_tokens": rng.choice([6_000, 12_000]),
            "cached_tokens": rng.choice([0, 5_000]),
        }

    return sum(concluded(trials, by_chance).blames == "path" for _ in range(runs)) / runs


@pytest.mark.parametrize("trials", [10, 30])
def test_equal_arms_with_every_sign_at_random_are_blamed_in_at_most_5_percent_of_runs(trials):
    assert 0 < falsely_blamed(trials, 400) <= 0.05


@pytest.mark.parametrize(("removed", "blames"), [(0, "path"), (9_000, None)])
def test_what_an_arms_own_rules_removed_is_no_gap(removed, blames):
    fields = {
        "a": {"prompt_tokens": 5_000},
        "b": {"prompt_tokens": 3_000, "bytes_added_by_rules": -removed},
    }
    assert concluded(5, fields.get).blames == blames


@pytest.mark.parametrize(("read", "blames"), [(0, "path"), (3_900, None), (None, None)])
def test_an_arm_that_never_finds_a_prompt_that_the_other_finds_cached(read, blames):
    cached = {"a": 4_000, "b": read}
    found = concluded(5, lambda arm: {"prompt_tokens": 4_100, "cached_tokens": cached[arm]})
    assert found.blames == blames


def test_a_prompt_that_was_cut_has_lost_no_cache():
    sizes = {"a": 6_000, "b": 1_500}
    found = concluded(10, lambda arm: {"prompt_tokens": sizes[arm], "cached_tokens": sizes[arm]})
    assert found.blames == "path" and "cache.lost" not in str(found)
