import itertools

import numpy as np
import pytest
import torch
from scipy import stats

from pacexp import InputError
from pacexp.classes import AllFunctions, Halfspaces, Intervals
from pacexp.distributions import Discrete, MinimaxAgnostic, MinimaxRealizable, RandomTarget


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize(
    ("masses", "weights"),
    [
        ("uniform", [1, 1, 1, 1]),
        ("geometric", [8, 4, 2, 1]),
        ("zipf", [1, 1 / 4, 1 / 9, 1 / 16]),
        ([0.1, 0.2, 0.3, 0.4], [1, 2, 3, 4]),
    ],
)
def test_samples_follow_the_masses_and_the_noisy_target(masses, weights):
    x, y = Discrete(4, masses, noise=0.2, ratio=0.5, exponent=2).sample(20_000, generator=seeded())
    counts = np.bincount((2 * x[:, 0] + (y > 0)).long(), minlength=8)
    joint = np.repeat(weights, 2) * np.tile([0.2, 0.8, 0.8, 0.2], 2)
    # The false-alarm rate is 1e-5.
    assert stats.chisquare(counts, 20_000 * joint / joint.sum()).pvalue > 1e-5


def test_each_trial_has_its_own_fair_target_and_is_labelled_by_it():
    x, y, targets = RandomTarget(3).draw(6, (4000,), seeded())
    assert torch.equal(y > 0, targets.gather(-1, x[..., 0].long()))
    assert stats.chisquare(np.bincount(targets.long() @ torch.tensor([1, 2, 4]), minlength=8)).pvalue > 1e-5


def test_the_agnostic_family_agrees_with_its_target_by_its_edge():
    x, y, targets = MinimaxAgnostic(5, edge=0.3).draw(20, (1000,), seeded())
    agreements = int(((y > 0) == targets.gather(-1, x[..., 0].long())).sum())
    assert stats.binomtest(agreements, 20_000, 0.65).pvalue > 1e-5


@pytest.mark.parametrize("seed", range(5))
def test_the_least_risk_of_intervals_is_the_least_of_all_of_them(seed):
    rng = np.random.default_rng(seed)
    masses, rates, index = rng.dirichlet(np.ones(7)), rng.uniform(size=7), np.arange(7)
    risks = [
        masses @ np.where((low <= index) & (index < high), 1 - rates, rates)
        for low, high in itertools.product(range(8), repeat=2)
    ]
    distribution = Discrete(7, masses, target=rates)
    assert distribution.best_risk(Intervals()) == pytest.approx(min(risks))
    assert distribution.bayes_risk() == pytest.approx(masses @ np.minimum(rates, 1 - rates))


def test_a_random_target_is_realizable_only_by_a_class_that_shatters_its_points():
    assert RandomTarget(6).best_risk(AllFunctions(6)) == 0
    assert RandomTarget(4, "one_hot").best_risk(Halfspaces(dim=4)) == 0
    assert RandomTarget(3).best_risk(Intervals()) is None
    assert RandomTarget(7).best_risk(AllFunctions(6)) is None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Discrete(2, [0.5, 0.4]), "sum to 1"),
        (lambda: Discrete(3, [0.5, 0.5]), "points = 3"),
        (lambda: Discrete(masses="poisson"), "uniform, geometric, zipf"),
        (lambda: Discrete(2, layout=[[0.0], [0.0]]), "distinct rows"),
        (lambda: RandomTarget(10**6), "at most 4,096"),
        (lambda: MinimaxRealizable(points=1), "at least 2"),
        (lambda: MinimaxAgnostic(edge=2), "edge must"),
    ],
)
def test_bad_parameters_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
