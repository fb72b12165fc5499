import math

import pytest
import torch

from pacexp._core.errors import InputError
from pacexp.distributions import Discrete, KGaussians, RandomTarget, TwoGaussians
from pacexp.distributions.gaussians import bayes_two_gaussians
from pacexp.measures import bayes_risk, bayes_rule, risk_under
from pacexp.models import Linear

MISSES_COST_FOUR = [[0, 1], [4, 0]]


@pytest.mark.parametrize(("dim", "method"), [(1, "quadrature"), (2, "quadrature"), (5, "sample")])
def test_unequal_costs_act_as_unequal_priors(dim, method):
    """False-alarm rate: 6e-5, for the sample."""
    distribution = TwoGaussians(dim)
    found = bayes_risk(distribution, MISSES_COST_FOUR)
    assert found.method == method and 0 < found.error < 1e-3
    assert abs(found.value - 2.5 * bayes_two_gaussians(2, prior=0.8)) < 4 * found.error

    w = 2 * torch.eye(dim)[:1].repeat(2, 1)
    rules = Linear.of(w, torch.tensor([math.log(4), 0]))
    x = distribution.sample(500, generator=torch.Generator().manual_seed(0))[0]
    assert torch.equal(bayes_rule(distribution, x, MISSES_COST_FOUR), rules[0].predict(x))
    costs = risk_under(distribution, rules, MISSES_COST_FOUR)
    assert costs.value[0].item() == pytest.approx(found.value.item())
    assert abs(costs.value[1] - 2.5 * bayes_two_gaussians(2)) < 4 * costs.error[1]


def test_several_classes_under_a_matrix_match_simulation():
    """False-alarm rate: 6e-5."""
    distribution, matrix = KGaussians(3), torch.tensor([[0.0, 1, 5], [2, 0, 1], [1, 3, 0]])
    x, y = distribution.sample(100_000, generator=torch.Generator().manual_seed(0))
    paid = matrix[y, bayes_rule(distribution, x, matrix)]
    assert abs(paid.mean() - bayes_risk(distribution, matrix).value) < 4 * paid.std() / len(x) ** 0.5
    assert paid.mean() < matrix[y, bayes_rule(distribution, x)].mean() - 0.02
    assert bayes_risk(distribution).value.item() == pytest.approx(distribution.bayes_risk(), abs=1e-4)


def test_a_finite_support_is_summed_exactly():
    found = bayes_risk(Discrete())
    assert (found.method, found.error.item()) == ("exact", 0)
    assert found.value.item() == pytest.approx(Discrete().bayes_risk())


def test_ties_go_to_plus_one_and_to_the_lowest_class():
    assert bayes_rule(TwoGaussians(1), [[0.0]], [[0, 1], [1, 0]]).tolist() == [1]
    assert bayes_rule(KGaussians(3, distance=0), [[0.0, 0.0]], torch.zeros(3, 3)).tolist() == [0]


def test_bad_input_is_refused():
    with pytest.raises(InputError, match=r"loss_matrix must have shape \(4, 4\)"):
        bayes_risk(KGaussians(4), MISSES_COST_FOUR)
    with pytest.raises(InputError, match="loss_matrix holds NaN"):
        bayes_risk(TwoGaussians(1), [[0, math.nan], [1, 0]])
    with pytest.raises(InputError, match="distribution must know"):
        bayes_risk(RandomTarget())
    with pytest.raises(InputError, match="chooses among 3 classes"):
        risk_under(KGaussians(3), Linear(2), torch.eye(3))
