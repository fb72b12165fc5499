"""The Frobenius margin bound has its theorem's value, and applies only where the theorem does."""

from dataclasses import dataclass

import mpmath
import numpy as np
import pytest
import torch
from torch import nn

from pacexp import NotApplicable
from pacexp.bounds import frobenius_margin, shipped_bounds
from pacexp.distributions import KGaussians, TwoGaussians
from pacexp.learners import HeldOut, Learner, ModuleLearner, Network
from pacexp.models import LayeredNetwork
from tests.bounds.trials import facts_of

BOUND, APART = shipped_bounds()["frobenius_margin"], TwoGaussians(dim=2, distance=6)


def by_the_book(ramp, m, j, depth, sum_sq_norms, delta):
    complexity = 2 * 2**j * (mpmath.sqrt(2 * depth * mpmath.log(2)) + 1) * mpmath.sqrt(sum_sq_norms + m) / m
    return float(ramp + complexity + 3 * mpmath.sqrt(mpmath.log(2 * (j + 1) * (j + 2) / delta) / (2 * m)))


@pytest.mark.parametrize(("product", "gamma", "j"), [(0.1, 1, 0), (8, 2, 2), (8.001, 2, 3), (1e6, 0.5, 21)])
def test_the_formula(product, gamma, j):
    expected = by_the_book(0.1, 10**9, j, 3, 4e9, 1e-20)
    assert frobenius_margin(0.1, 10**9, product, gamma, 3, 4e9, 1e-20) == pytest.approx(expected, rel=1e-12)


def module(*layers):
    return ModuleLearner(lambda: nn.Sequential(*(layer() for layer in layers)), steps=20, lam=0.01)


def linear(inputs, outputs):
    return lambda: nn.Linear(inputs, outputs)


@pytest.mark.parametrize(
    "learner",
    [
        Network([3], "relu", steps=20, lam=0.01),
        module(nn.Flatten, linear(2, 3), nn.ReLU, nn.Dropout, linear(3, 2)),
    ],
)
def test_it_takes_the_best_margin_with_the_biases_folded_in(learner):
    m = 20_000
    facts = facts_of(APART, learner, m, 2)
    model, x, y = facts["model"][1], facts["x"][1].double(), facts["y"][1]
    if isinstance(learner, Network):
        (w1, b1), (w2, b2) = model.layers()
    else:
        w1, b1, w2, b2 = model.parameters()
        w2, b2 = w2[1:] - w2[:1], b2[1:] - b2[:1]
    # The same function as a chain without biases, on the inputs (x, 1).
    first = torch.cat([torch.cat([w1, b1[:, None]], 1), torch.tensor([[0.0, 0.0, 1.0]])]).detach().double()
    last = torch.cat([w2[0], b2]).detach().double()
    margins = y * ((nn.functional.pad(x, (0, 1), value=1) @ first.T).relu() @ last)
    ramps = [(1 - margins * 2**j / (first.norm() * last.norm())).clamp(0, 1).mean().item() for j in range(30)]
    best = min(by_the_book(ramp, m, j, 2, x.square().sum().item(), 0.05) for j, ramp in enumerate(ramps))
    assert BOUND.evaluate(facts)[1] == pytest.approx(best, rel=1e-5) and best < 1


class Doubling(nn.ReLU):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked():
    layer = nn.ReLU()
    layer.register_forward_hook(lambda layer, inputs, output: 100 * output)
    return layer


@dataclass(frozen=True)
class Searching(Network):
    """A subclass might choose its depth from the sample."""


@pytest.mark.parametrize(
    ("distribution", "learner", "reason"),
    [
        (APART, Network([2], "sigmoid", steps=1), "chain of dense ReLU"),
        (APART, module(linear(2, 3), Doubling, linear(3, 1)), "chain of dense ReLU"),
        (APART, module(linear(2, 3), hooked, linear(3, 1)), "chain of dense ReLU"),
        (
            APART,
            module(linear(2, 3), lambda: nn.BatchNorm1d(3), nn.ReLU, linear(3, 1)),
            "chain of dense ReLU",
        ),
        (APART, module(linear(2, 3), nn.ReLU, linear(3, 1), nn.Sigmoid), "ends in scores"),
        (KGaussians(3, 2), Network([2], "relu", steps=1), "binary"),
        (APART, Searching([2], "relu", steps=1), "before it sees the sample"),
        (APART, HeldOut(Network([2], "relu", steps=1)), "before it sees the sample"),
    ],
)
def test_it_says_why_it_does_not_apply(distribution, learner, reason):
    with pytest.raises(NotApplicable, match=reason):
        BOUND.evaluate(facts_of(distribution, learner, 8))


class Own(Learner):
    def train(self, samples):
        return Network([2], "relu", steps=1).train(samples)


class Declared(Own):
    def facts(self, m, dim, task):
        return {"architecture": LayeredNetwork([dim, 2, 1], "relu")}


def test_a_users_learner_gets_it_by_declaring_its_architecture():
    shipped = BOUND.evaluate(facts_of(APART, Network([2], "relu", steps=1), 8))
    assert BOUND.evaluate(facts_of(APART, Declared(), 8)) == shipped
    with pytest.raises(NotApplicable, match="before it sees the sample"):
        BOUND.evaluate(facts_of(APART, Own(), 8))


def test_a_network_of_zeros_gets_a_trivial_bound():
    facts = facts_of(APART, Network([2], "relu", steps=0), 8)
    zeros = facts.assuming(model=facts["model"].map_trials(torch.zeros_like), train_scores=torch.zeros(1, 8))
    assert 1 < BOUND.evaluate(zeros).item() < np.inf
