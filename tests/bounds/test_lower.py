"""The lower bounds and exact laws. Each comparison of means allows 4.5 standard errors: 7e-6 false alarms."""

import itertools
import math

import numpy as np
import pytest

from pacexp import InputError, bounds, learning_curve
from pacexp.classes import AllFunctions, Thresholds
from pacexp.distributions import Discrete, MinimaxAgnostic, MinimaxRealizable, RandomTarget, ThresholdTarget
from pacexp.learners import ERM, Memorize

NO_FREE_LUNCH = {"no_free_lunch", "nfl_textbook", "nfl_probability"}
FITTED = {"nfl_exact", "nfl_exact_tail"}
HARD = sorted({*NO_FREE_LUNCH, *FITTED, "minimax_realizable", "minimax_agnostic"})


def run(distribution, learner, m, trials=4000, bounds=()):
    return learning_curve(distribution, learner, [m], trials, bounds=list(bounds))


def risks(result):
    return result.trials["zero_one/test_risk"].to_numpy()


def assert_mean(values, expected):
    assert abs(values.mean() - float(expected)) < 4.5 * values.std(ddof=1) / math.sqrt(len(values))


def applied(result):
    return set(result.audit.query("verdict != 'not_applicable'")["bound"])


@pytest.mark.parametrize(
    "name",
    [
        "nfl_probability",
        "nfl_expected_risk",
        "nfl_exact_tail",
        "minimax_realizable",
        "minimax_agnostic",
        "memorize_expected_risk",
        "threshold_erm_expected_risk",
        "coins_expected_sup_gap",
    ],
)
def test_formulas_match_the_reference(reference, name):
    formula = getattr(bounds, name)
    for arguments, value in reference(name):
        assert formula(**arguments) == pytest.approx(float(value), rel=1e-9, abs=0)
        assert formula(*arguments.values()) == formula(**arguments)


@pytest.mark.parametrize("errors", range(5))
def test_the_exact_tail_counts_every_sample_and_target(errors):
    wrong = [
        sum(target[point] for point in range(4) if point not in sample)
        for sample in itertools.product(range(4), repeat=3)
        for target in itertools.product([0, 1], repeat=4)
    ]
    assert bounds.nfl_exact_tail(3, 4, errors) == pytest.approx(np.mean(np.array(wrong) > errors))


@pytest.mark.parametrize("m", [1, 4, 5])
def test_the_expected_gap_of_coins_counts_every_toss(m):
    gaps = np.abs(np.array(list(itertools.product([0, 1], repeat=m))).mean(-1) - 0.5)
    assert bounds.coins_expected_sup_gap(m, 2) == pytest.approx(np.maximum.outer(gaps, gaps).mean())


@pytest.mark.parametrize("learner", [Memorize(), Memorize(default=1), ERM(AllFunctions(20))], ids=repr)
def test_every_learner_that_fits_has_the_no_free_lunch_risk(reference, learner):
    arguments, value = reference("nfl_expected_risk")[1]
    result = run(RandomTarget(arguments["N"]), learner, arguments["m"], bounds=HARD)
    assert_mean(risks(result), value)
    assert applied(result) == NO_FREE_LUNCH | FITTED
    assert "violated" not in set(result.audit["verdict"])


def test_simulation_has_the_exact_tail(reference):
    [(arguments, value)] = reference("nfl_exact_tail")
    result = run(RandomTarget(arguments["N"]), Memorize(), arguments["m"], bounds=["nfl_exact_tail"])
    assert_mean(result.trials["zero_one/risk_above_eighth"].to_numpy(), value)
    assert result.trials["zero_one/bound/nfl_exact_tail"][0] == pytest.approx(float(value))


def test_memorize_has_its_exact_risk(reference):
    for arguments, value in reference("memorize_expected_risk"):
        distribution = Discrete(len(arguments["probs"]), arguments["probs"], target=arguments["etas"])
        learner = Memorize(default=2 * arguments["default"] - 1)
        result = run(distribution, learner, arguments["m"], 20_000, ["memorize_exact"])
        assert_mean(risks(result), value)
        assert result.trials["zero_one/bound/memorize_exact"][0] == pytest.approx(float(value))


def test_majority_votes_attain_the_realizable_minimax_bound(reference):
    arguments, value = reference("minimax_realizable")[1]
    family = MinimaxRealizable.hardest(arguments["d"], arguments["m"])
    result = run(family, ERM(AllFunctions(arguments["d"])), arguments["m"], 1000, ["minimax_realizable"])
    assert_mean(risks(result), value)
    assert result.trials["zero_one/bound/minimax_realizable"][0] == pytest.approx(float(value))


def test_majority_votes_attain_the_agnostic_minimax_bound(reference):
    [(arguments, value)] = reference("minimax_agnostic")
    family = MinimaxAgnostic(arguments["d"], arguments["b"])
    result = run(family, Memorize(), arguments["m"], bounds=["minimax_agnostic", "memorize_exact"])
    assert_mean(risks(result) - family.bayes_risk(), value)
    for name in ("minimax_agnostic", "memorize_exact"):
        excess = result.trials[f"zero_one/bound/{name}"][0] - family.bayes_risk()
        assert excess == pytest.approx(float(value))


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (RandomTarget(16), NO_FREE_LUNCH),
        (RandomTarget(3), {"no_free_lunch"}),
        (Discrete(16, target="random"), NO_FREE_LUNCH),
        (MinimaxRealizable(), {"minimax_realizable"}),
        (MinimaxAgnostic(), {"minimax_agnostic"}),
        (Discrete(16, target="halves"), set()),
        (Discrete(16, masses="zipf", target="random"), set()),
        (Discrete(16, target="random", noise=0.1), set()),
        (ThresholdTarget(), set()),
    ],
    ids=lambda each: repr(sorted(each) if isinstance(each, set) else each),
)
def test_a_lower_bound_applies_only_on_its_hard_family(distribution, expected):
    result = run(distribution, ERM(Thresholds()), 4, 40, HARD)
    assert applied(result) == expected
    assert "violated" not in set(result.audit["verdict"])


def test_the_consistency_bound_holds_and_needs_noiseless_labels():
    def audited(noise):
        distribution = Discrete(32, "geometric", ratio=0.5, noise=noise)
        return run(distribution, Memorize(), 100, 2000, ["memorize_consistency"])

    # The 4 heaviest points: 4·exp(−100/16) ≤ 0.05 < 5·exp(−100/32).
    clean = audited(0.0)
    assert clean.trials["zero_one/bound/memorize_consistency"][0] == pytest.approx(1 / 16)
    assert (risks(clean) > 1 / 16).mean() <= 0.05
    assert applied(audited(0.1)) == set()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.nfl_expected_risk(10, 0), "N must"),
        (lambda: bounds.nfl_exact_tail(10**6, 10**6, 10), "at most 1e"),
        (lambda: bounds.minimax_agnostic(10, 4, 1.5), "b must"),
        (lambda: bounds.memorize_expected_risk(5, [0.5, 0.4], [1, 0]), "sum to 1"),
        (lambda: bounds.memorize_expected_risk(5, [0.5, 0.5], [1]), "etas must"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
