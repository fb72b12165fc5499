import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pacexp import learning_curve
from pacexp._core.errors import InputError, NotApplicable
from pacexp.bounds import bound, shipped_bounds
from pacexp.classes import (
    AllFunctions,
    Boxes,
    Conjunctions,
    Coordinates,
    Grid,
    Halfspaces,
    Intervals,
    Thresholds,
)
from pacexp.distributions import (
    BooleanCube,
    BoxTarget,
    Discrete,
    IntervalTarget,
    PolynomialTarget,
    ThresholdTarget,
    TwoGaussians,
)
from pacexp.learners import ERM
from pacexp.measures import supremum_gap
from tests.classes.brute_force import GRIDS, ON_BITS, ON_INTEGERS, ON_LINE, TABLE, labelings

TARGETS = [
    ThresholdTarget(0.25),
    ThresholdTarget(1, noise=0.5),
    IntervalTarget(0.25, 0.75, noise=0.1),
    PolynomialTarget([0, 0.25, 0.5, 0.5, 0.75], noise=0.2),
    BoxTarget(1, 0.5, 0.5),
]
SEEDS = st.integers(0, 2**32 - 1)


def largest_gaps(rules, support, masses, rates, where, y):
    """Over every labeling of the support; the samples are the support's points `where` (trials, m)."""
    labels = torch.tensor(labelings(rules, support))
    risks = torch.where(labels > 0, 1 - rates, rates) @ masses
    return ((labels[:, where] != y).double().mean(-1) - risks[:, None]).abs().amax(0), float(risks.min())


def labels_like(where, generator):
    return (
        2 * (torch.rand(where.shape, generator=generator) < torch.rand(len(where), 1, generator=generator))
        - 1
    )


@pytest.mark.parametrize("rules", [*ON_LINE, *GRIDS], ids=repr)
@settings(max_examples=12)
@given(st.sampled_from(TARGETS), st.integers(1, 6), st.sampled_from([torch.float32, torch.float64]), SEEDS)
def test_the_gap_and_the_least_risk_on_the_line_equal_brute_force(rules, target, m, dtype, seed):
    # Samples and targets sit on quarters, so a rule is known by its labels there and midway between.
    support, generator = torch.arange(9.0).double()[:, None] / 8, torch.Generator().manual_seed(seed)
    masses, rates = torch.arange(9).double() % 2 / 4, target.posterior(support)[:, 1]
    where = 2 * torch.randint(5, (20, m), generator=generator)
    y = labels_like(where, generator)
    gaps, least = largest_gaps(rules, support, masses, rates, where, y)
    torch.testing.assert_close(
        supremum_gap(rules, target, support[where].to(dtype), y), gaps, rtol=0, atol=1e-12
    )
    assert target.best_risk(rules) == pytest.approx(least, abs=1e-12)


@pytest.mark.parametrize("rules", [*ON_LINE, *GRIDS[:2], *ON_INTEGERS], ids=repr)
@settings(max_examples=6)
@given(st.integers(1, 6), SEEDS)
def test_the_gap_on_a_finite_support_equals_brute_force(rules, m, seed):
    support, generator = torch.arange(5.0)[:, None], torch.Generator().manual_seed(seed)
    masses, rates = torch.rand(2, 5, dtype=torch.float64, generator=generator)
    masses /= masses.sum()
    where = torch.randint(5, (20, m), generator=generator)
    y, truth = labels_like(where, generator), Discrete(5, masses.tolist(), target=rates.tolist())
    gaps, least = largest_gaps(rules, support, masses, rates, where, y)
    torch.testing.assert_close(supremum_gap(rules, truth, support[where], y), gaps, rtol=0, atol=1e-12)
    assert truth.best_risk(rules) == pytest.approx(least, abs=1e-12)


@pytest.mark.parametrize("rules", ON_BITS, ids=repr)
@pytest.mark.parametrize("m", [1, 7])
def test_the_gap_on_bits_equals_brute_force(rules, m):
    support = torch.tensor(list(itertools.product([0.0, 1.0], repeat=rules.dim)))
    truth, generator = BooleanCube(rules.dim, [-1], noise=0.1), torch.Generator().manual_seed(m)
    masses, rates = torch.full((len(support),), 1 / len(support)).double(), 0.9 - 0.8 * support[:, 0].double()
    where = torch.randint(len(support), (20, m), generator=generator)
    y = labels_like(where, generator)
    gaps, least = largest_gaps(rules, support, masses, rates, where, y)
    torch.testing.assert_close(supremum_gap(rules, truth, support[where], y), gaps, rtol=0, atol=1e-12)
    assert truth.best_risk(rules) == pytest.approx(least, abs=1e-12)


@pytest.mark.parametrize("rules", [Intervals(), AllFunctions(5), TABLE], ids=repr)
def test_each_trial_is_measured_against_its_own_random_target(rules):
    family, support = Discrete(5, target="random"), torch.arange(5.0)[:, None]
    x, y, targets = family.draw(4, (6,), torch.Generator().manual_seed(0))
    truth, masses = family.given(targets), torch.full((5,), 0.2, dtype=torch.float64)
    wanted = [
        largest_gaps(rules, support, masses, rates, where[None, :, 0].long(), labels)[0]
        for rates, where, labels in zip(truth.posterior(support)[..., 1], x, y, strict=True)
    ]
    torch.testing.assert_close(supremum_gap(rules, truth, x, y), torch.cat(wanted))


@pytest.mark.parametrize(
    ("rules", "truth"),
    [
        (Intervals(), TARGETS[2]),
        (Grid(Thresholds(), 8), TARGETS[0]),
        (Halfspaces(1, bias=False), TARGETS[0]),
        (Conjunctions(3), BooleanCube(3, noise=0.1)),
        (Coordinates(20), BooleanCube(20, noise=0.1)),
        (AllFunctions(5), Discrete(5, noise=0.1)),
        (TABLE, Discrete(5)),
    ],
    ids=repr,
)
def test_the_gap_on_another_device_is_the_same(rules, truth, lazy_device):
    x, y = truth.sample(6, (3,), torch.Generator().manual_seed(0))
    moved = supremum_gap(rules, truth, x.to(lazy_device), y.to(lazy_device))
    assert moved.device.type == "lazy"
    torch.testing.assert_close(moved.cpu(), supremum_gap(rules, truth, x, y))


def test_a_gap_that_is_not_exact_is_refused():
    with pytest.raises(NotApplicable, match="exact only"):
        supremum_gap(Boxes(2), BoxTarget(2), [[0.5, 0.5]], [1])
    with pytest.raises(NotApplicable, match="exact only"):
        supremum_gap(Thresholds(), TwoGaussians(dim=1), [[0.5]], [1])
    with pytest.raises(InputError, match="dimension, 2"):
        supremum_gap(Thresholds(), BoxTarget(2), [[0.5]], [1])


def test_fair_coins_have_their_exact_mean_gap_and_refute_a_halved_bound(reference):
    """Four standard errors: a false alarm once in 15,000 seeds. The audit's is one in 1,000."""

    @bound(mode="HP", quantity="supremum")
    def halved(m, log_class_size, delta):
        return shipped_bounds()["finite_class"](m, log_class_size, delta) / 2

    ((arguments, value),) = reference("coins_expected_sup_gap")
    size, bounds = arguments["size"], ["finite_class", "erm_excess", halved]
    coins = BooleanCube(size, noise=0.5)
    result = learning_curve(coins, ERM(Coordinates(size)), [arguments["m"]], trials=200, bounds=bounds)
    gaps, audit = result.trials["zero_one/sup_gap"], result.audit.set_index("bound")
    assert gaps.mean() == pytest.approx(float(value), abs=4 * gaps.sem())
    assert audit["verdict"].to_dict() == {
        "finite_class": "consistent",
        "erm_excess": "consistent",
        "halved": "violated",
    }
    assert audit.at["halved", "audited"] == "sup_gap"
