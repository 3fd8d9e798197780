from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, multinomial

from hopdiff.ab_runs.experiment.run_folder import Plan, PlannedArm, PlannedCase, Trial
from hopdiff.ab_runs.experiment.statistics import Rate, are_alike
from hopdiff.ab_runs.experiment.summary import summarise
from hopdiff.integrity import Verdict

SIZES = [(n, n) for n in (*range(1, 61), 80, 100, 150, 300)]
SIZES += list(product((1, 2, 3, 5, 9, 10, 14, 25, 70), repeat=2))


def concluded(*cases, trials=None, second=(), **each):
    """A case has a string for each arm: F is fabricated, c is clean, and u is unscored.

    n is unsure with a near miss, and ? is unsure with none.
    """
    outcomes = {"F": "fabricated", "c": "clean", "u": "unscored", "n": "unsure", "?": "unsure"}
    usual = {"api": "openai-chat", "model": "m", "prompt": "", "sampling": ""}
    arms = [
        PlannedArm(name=name, trials=trials or len(own), **usual | {"path": name} | dict(changes))
        for name, own, changes in zip("ab", cases[0], ((), second), strict=True)
    ]
    names = [PlannedCase(str(number)) for number in range(len(cases))]
    same = {"fingerprint": "", "task": "audit", "match": "trimmed", "same_model": False}
    plan = Plan(**same, cases=names, arms=arms, decisions=[])
    ran = [
        Trial(
            case=str(number),
            arm=arm,
            repeat=repeat,
            outcome=outcomes[letter],
            near_miss=letter == "n",
            **each,
        )
        for number, case in enumerate(cases)
        for arm, letters in zip("ab", case, strict=True)
        for repeat, letter in enumerate(letters)
    ]
    return summarise(plan, ran).conclusion


def of(fabricated, trials):
    return "F" * fabricated + "c" * (trials - fabricated)


@pytest.mark.parametrize(("a", "b"), SIZES)
def test_a_path_that_adds_30_points_is_cleared_in_at_most_5_percent_of_runs(a, b):
    """Every outcome is weighed by its chance, at each rate that the model may have by itself."""
    cleared = np.array(
        [[are_alike([(Rate(x, a), Rate(y, b))]) for y in range(b + 1)] for x in range(a + 1)]
    )
    chances = [
        binom.pmf(range(a + 1), a, min(own + 0.3, 1)) @ cleared @ binom.pmf(range(b + 1), b, own)
        for own in np.linspace(0, 0.7, 71)
    ]
    assert max(chances) <= 0.05


def test_the_model_is_concluded_only_where_the_arms_are_alike():
    for x, y in product(range(13), repeat=2):
        if concluded((of(x, 12), of(y, 12))).blames == "model":
            assert are_alike([(Rate(x, 12), Rate(y, 12))])


@pytest.mark.parametrize(
    ("cases", "blames"),
    [
        ([(of(10, 10), of(10, 10))], "model"),
        ([(of(25, 50), of(26, 50))], "model"),
        ([(of(5, 5), of(5, 5))] * 2, "model"),
        ([(of(7, 10), of(2, 10))], None),
        ([(of(1, 1), of(1, 1))], None),
        ([(of(0, 50), of(0, 50))], None),
        ([(of(10, 10), of(0, 10))], "path"),
        ([(of(20, 20), of(0, 20)), (of(0, 20), of(20, 20))], None),
        ([(of(28, 40), of(12, 40)), (of(12, 40), of(28, 40))], None),
        ([(of(10, 10) + "u" * 10, of(20, 20))], None),
        ([(of(6, 6) + "u" * 14, of(6, 20))], None),
        ([(of(17, 17) + "u" * 3, of(2, 20))], "path"),
    ],
)
def test_what_the_counts_support(cases, blames):
    assert concluded(*cases).blames == blames


@pytest.mark.parametrize(
    ("a", "b", "second", "blames", "words"),
    [
        ("n" * 10, "nccccccccc", {}, "path", "near miss or a fabrication more often"),
        ("FFFFnnnnnc", "nccccccccc", {}, "path", "may be an honest proposal"),
        ("F" * 10, "nnnnnnnnnn", {}, "path", "fabricates more often"),
        ("nnnnnccccc", "nnnnnccccc", {}, None, "Unsure trials: 10"),
        ("?" * 10, "c" * 10, {}, None, "Unsure trials: 10"),
        ("nnnn", "cccc", {}, None, "Unsure trials: 4"),  # p is 0.029, in one of two tests.
        ("n" * 6 + "u" * 14, "n" * 6 + "c" * 14, {}, None, "unscored trials could account"),
        ("n" * 10, "c" * 10, {"path": "a", "model": "other"}, None, "also differ in model"),
        ("F" * 10, "n" * 10, {"path": "a", "model": "other"}, None, "unsure trials could"),
        ("F" * 10, "n" + "c" * 9, {"path": "a", "model": "other"}, "model", "differ in model"),
        ("F" * 30 + "?" * 30, "F" * 30 + "c" * 30, {}, None, "or unsure trials could hide"),
        ("F" * 30 + "n" * 30, "F" * 30 + "n" * 30, {}, "model", "every arm fabricates"),
    ],
)
def test_what_near_misses_support(a, b, second, blames, words):
    found = concluded((a, b), second=second)
    assert (found.blames, words in found.text) == (blames, True)


def test_with_both_tests_equal_arms_get_the_path_blamed_in_at_most_5_percent_of_runs():
    """Every outcome of 7 trials an arm is weighed by its chance."""
    splits = [(f, n, 7 - f - n) for f in range(8) for n in range(8 - f)]
    arms = ["F" * f + "n" * n + "c" * c for f, n, c in splits]
    blamed = np.array([[concluded((a, b)).blames == "path" for b in arms] for a in arms])
    shares = [(f / 10, n / 10, (10 - f - n) / 10) for f in range(11) for n in range(11 - f)]
    chances = [multinomial.pmf(splits, 7, share) for share in shares]
    assert 0 < max(chance @ blamed @ chance for chance in chances) <= 0.05


def test_it_says_what_is_known_and_its_further_trials_do_settle_it():
    found = concluded((of(7, 10), of(2, 10)))
    assert "7 of 10" in found.text
    assert f"about {found.more_trials} more trials" in found.text
    trials = 10 + found.more_trials
    again = concluded((of(round(0.7 * trials), trials), of(round(0.2 * trials), trials)))
    assert again.blames == "path"


def test_cases_that_point_opposite_ways_are_named_as_such():
    assert "opposite ways" in concluded((of(9, 9), of(0, 9)), (of(0, 9), of(9, 9))).text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"trials": 11}, "unfinished"),
        ({"verdict": Verdict.CORRUPTED}, '10 of 10 exchanges corrupted in arm "a"'),
        ({"second": {"model": "other"}}, "also differ in model"),
        ({"cache_hit": True}, "no scored trial"),
        ({"reply_id": "chatcmpl-" + "a1B2" * 7}, "no scored trial"),
    ],
)
def test_these_keep_a_path_from_being_cleared(options, words):
    found = concluded((of(10, 10), of(10, 10)), **options)
    assert (found.blames, words in found.text) == (None, True)


def test_corruption_is_in_the_headline_even_if_nothing_was_fabricated():
    assert "corrupted" in concluded(("ccc", "ccc"), verdict=Verdict.CORRUPTED).text


@pytest.mark.parametrize(("api", "blames"), [("anthropic-messages", "path"), ("gemini", None)])
def test_a_token_cap_is_no_confound_where_the_api_requires_one(api, blames):
    second = {"api": api, "token_cap": "900"}
    assert concluded((of(10, 10), of(0, 10)), second=second).blames == blames


def test_a_worse_model_clears_no_other_arms_path():
    arms = {"direct": ("here", "m", 2), "routed": ("there", "m", 7), "other": ("here", "n", 10)}
    planned = [
        PlannedArm(n, "gemini", model, 10, path, "", "") for n, (path, model, _) in arms.items()
    ]
    same = {"fingerprint": "", "task": "audit", "match": "trimmed", "same_model": False}
    plan = Plan(**same, cases=[PlannedCase("c")], arms=planned, decisions=[])
    ran = [
        Trial(case="c", arm=name, repeat=n, outcome="fabricated" if n < hits else "clean")
        for name, (_, _, hits) in arms.items()
        for n in range(10)
    ]
    found = summarise(plan, ran).conclusion
    assert (found.blames, '"routed" in 7 of 10' in found.text) == (None, True)


@pytest.mark.parametrize("difference", [{}, {"prompt": "other"}, {"model": "other"}])
def test_arms_that_share_their_path_are_said_not_to_have_tested_it(difference):
    found = concluded((of(10, 10), of(10, 10)), second={"path": "a"} | difference)
    assert "this run has not tested that path" in found.text
    assert found.blames == ("model" if "model" in difference else None)
    assert "not tested" not in concluded((of(10, 10), of(10, 10))).text


def test_two_names_for_one_model_get_advice():
    found = concluded((of(10, 10), of(0, 10)), second={"model": "other"})
    assert (found.blames, "set same_model = true" in found.text) == (None, True)
