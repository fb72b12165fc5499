import math

import pytest
import torch

from pacexp._core.errors import InputError
from pacexp.classes import (
    Boxes,
    Conjunctions,
    Coordinates,
    Grid,
    Halfspaces,
    Intervals,
    PolynomialSigns,
    Thresholds,
)
from pacexp.distributions import BooleanCube, BoxTarget, IntervalTarget, PolynomialTarget, ThresholdTarget
from pacexp.learners import ERM
from pacexp.losses import LOSSES
from pacexp.models import Box, Linear, SignChanges
from pacexp.tasks import BINARY

TARGETS = [
    ThresholdTarget(0.3),
    IntervalTarget(0.2, 0.9, noise=0.1),
    PolynomialTarget([0.7, 0.1, 0.4, 0.5], noise=0.2),
    BoxTarget(1, noise=0.3),
    BoxTarget(2, [0.1, 0.4], [0.8, 1], noise=0.1),
    BoxTarget(4, 0.05, 0.9),
    BooleanCube(5, [2, -5], noise=0.1),
]
DRAWS = 20_000
#: By Hoeffding, a mean of that many values in [0, 1] strays further less than once in 10⁷.
STRAY = math.sqrt(math.log(2e7) / (2 * DRAWS))


def probes(target, generator):
    """Batches of rules, among them empty, unbounded, constant and axis-parallel ones."""

    def uniform(low, high, *shape):
        return low + (high - low) * torch.rand(8, *shape, dtype=torch.float64, generator=generator)

    low, high = uniform(-0.4, 0.5, target.dim), uniform(0.4, 1.5, target.dim)
    low[0], low[1], high[1], high[2] = math.inf, -math.inf, math.inf, -1
    yield Box.of(low, high)
    if target.dim <= 2:
        weight = uniform(-1, 1, target.dim)
        weight[:2], weight[2, 0] = 0, 0
        bias = -(weight * uniform(-0.2, 1.2, target.dim)).sum(-1)
        bias[1] = -1
        yield Linear.of(weight, bias)
    if target.dim == 1:
        cuts = uniform(-0.2, 1.2, 3).sort(-1).values
        cuts[0, 0], cuts[1, 2] = -math.inf, math.inf
        yield SignChanges.of(cuts, uniform(-1, 1).sign())


@pytest.mark.parametrize("target", TARGETS, ids=repr)
def test_exact_risks_agree_with_simulation_and_on_another_device(target, lazy_device):
    generator = torch.Generator().manual_seed(0)
    x, y = target.sample(DRAWS, generator=generator)
    for model in probes(target, generator):
        for loss in ["zero_one"] if isinstance(model, Linear) else LOSSES:
            values = LOSSES[loss](model(x).detach(), y, BINARY).double()
            allowed = STRAY * float(values.max() - values.min()) + 1e-6
            torch.testing.assert_close(target.risk(model, loss), values.mean(-1), rtol=0, atol=allowed)
        risk = target.risk(model)
        moved = target.risk(model.to(lazy_device))
        assert moved.device.type == "lazy"
        torch.testing.assert_close(moved.cpu(), risk)


def test_the_risk_of_a_halfplane_equals_a_sum_over_a_fine_grid():
    target, centres = TARGETS[4], (torch.arange(500).double() + 0.5) / 500
    grid = torch.cartesian_prod(centres, centres)
    _, model = probes(target, torch.Generator().manual_seed(1))
    positive = target.posterior(grid)[:, 1]
    summed = torch.where(model.predict(grid) > 0, 1 - positive, positive).mean(-1)
    torch.testing.assert_close(target.risk(model), summed, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("target", "labels"),
    [
        (TARGETS[0], lambda x: x[:, 0] >= 0.3),
        (TARGETS[1], lambda x: (x[:, 0] >= 0.2) & (x[:, 0] <= 0.9)),
        (TARGETS[2], lambda x: (x - torch.tensor([0.7, 0.1, 0.4, 0.5])).prod(-1) >= 0),
        (TARGETS[4], lambda x: (x[:, 0] >= 0.1) & (x[:, 0] <= 0.8) & (x[:, 1] >= 0.4)),
        (TARGETS[6], lambda x: (x[:, 1] == 1) & (x[:, 4] == 0)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_labels_follow_the_stated_rule_and_noise(target, labels):
    x, y = target.sample(DRAWS, generator=torch.Generator().manual_seed(2))
    assert torch.equal(target.bayes_rule(x) > 0, labels(x))
    assert float(((y > 0) != labels(x)).double().mean()) == pytest.approx(target.noise, abs=STRAY)
    assert target.bayes_risk() == target.noise == pytest.approx(float(target.risk(target.target())))


@pytest.mark.parametrize(
    ("target", "rules"),
    [
        (TARGETS[0], Grid(Thresholds(), 3)),
        (TARGETS[1], Thresholds()),
        (TARGETS[1], Halfspaces(1, bias=False)),
        (TARGETS[2], Intervals()),
        (TARGETS[2], PolynomialSigns(3)),
        (TARGETS[2], Grid(PolynomialSigns(4), 7)),
        (TARGETS[5], Boxes(4)),
        (TARGETS[6], Conjunctions(5)),
        (TARGETS[6], Coordinates(5)),
    ],
    ids=repr,
)
def test_erm_on_a_large_sample_comes_down_to_the_least_risk(target, rules):
    x, y = target.sample(DRAWS, generator=torch.Generator().manual_seed(3))
    assert -1e-12 <= float(target.risk(ERM(rules).fit(x, y).model)) - target.best_risk(rules) <= 0.005


def test_what_has_no_closed_form_is_not_guessed():
    assert BoxTarget(2).best_risk(Halfspaces(2)) is None
    assert BoxTarget(2).best_risk(Boxes(3)) is None
    assert ThresholdTarget().best_risk(Thresholds(), "hinge") is None
    assert ThresholdTarget().risk(Linear(1), "hinge") is None
    assert BoxTarget(3).risk(Linear(3)) is None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ThresholdTarget(noise=0.6), "noise must be"),
        (lambda: IntervalTarget(0.7, 0.3), "high must be"),
        (lambda: PolynomialTarget(roots=0.5), "roots must be a list"),
        (lambda: PolynomialTarget(roots=[2]), "each of roots"),
        (lambda: BoxTarget(2, low=[0.1]), "low must be one number or dim = 2"),
        (lambda: BoxTarget(2, low=[0.1, 0.9]), "high must be at least low"),
        (lambda: BooleanCube(3, [1, -1]), "different bits"),
        (lambda: BooleanCube(3, [4]), "from 1 to dim = 3"),
        (lambda: BoxTarget(2).risk(Box(3)), "takes 3 inputs"),
    ],
)
def test_bad_settings_are_refused_by_name(build, message):
    with pytest.raises(InputError, match=message):
        build()
