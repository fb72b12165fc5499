"""Each comparison with a sample allows 5 standard errors: a false alarm in under one run in 10,000."""

import math

import pytest
import torch
from scipy import integrate

from pacexp._core.errors import InputError
from pacexp.classes import PolynomialFunctions
from pacexp.distributions import LinearGaussian, NoisyPolynomial, NoisySine
from pacexp.learners import LeastSquares

DISTRIBUTIONS = [
    NoisyPolynomial(),
    NoisyPolynomial(coefficients=(1, -2), noise_variation=1, low=1000, high=1001),
    NoisySine(frequency=3, noise_variation=0.5, low=-0.7, high=1.3),
    LinearGaussian(dim=2, offset=1, noise_variation=1),
    LinearGaussian(dim=4, signal=2),
]


def sample(distribution, m, seed=0):
    return distribution.sample(m, generator=torch.Generator().manual_seed(seed))


def assert_mean(values, expected):
    assert abs(values.mean() - expected) <= 5 * values.std() / math.sqrt(len(values))


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_the_stated_truth_matches_a_sample(distribution):
    x, y = sample(distribution, 50_000)
    squares, facts = (y - distribution.bayes_rule(x)).square(), distribution.facts()
    assert_mean(squares, distribution.bayes_risk())
    assert_mean(squares / distribution.noise_variance(x), 1)
    assert_mean(x.square().sum(-1), facts["mean_sq_norm"])
    assert x.norm(dim=-1).max() <= facts.get("radius", math.inf)
    assert ("noise_var" in facts) == (distribution.noise_variation == 0)


@pytest.mark.parametrize("degree", [0, 1, 3])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_exact_risks_match_a_sample_and_the_nodes(distribution, degree):
    model = LeastSquares(degree).fit(*sample(distribution, 300)).model
    exact, (x, y) = distribution.risk(model).item(), sample(distribution, 50_000, seed=1)
    assert_mean((model.predict(x) - y).square(), exact)
    if (nodes := distribution.nodes()) is not None:
        summed = (nodes.weights * (model.predict(nodes.x) - nodes.y).square()).sum()
        assert summed.item() == pytest.approx(exact, rel=0.01)


def test_a_fast_sine_has_a_risk_exact_to_rounding():
    sine = NoisySine(frequency=20, low=0, high=3)
    model = LeastSquares(degree=4).fit(*sample(sine, 30)).model
    x = torch.linspace(0, 3, 2**14 + 1, dtype=torch.float64)[:, None]
    mean = integrate.romb((model.predict(x) - sine.bayes_rule(x)).square().numpy(), dx=2.0**-14)
    assert sine.risk(model).item() == pytest.approx(mean + 0.09, rel=1e-9)


@pytest.mark.parametrize(
    ("distribution", "functions", "approximation"),
    [
        (NoisySine(), PolynomialFunctions(1), 1 / 2 - 3 / math.pi**2),
        (NoisySine(), PolynomialFunctions(30), 0),
        (NoisyPolynomial(coefficients=(0, 0, 1)), PolynomialFunctions(1), 4 / 45),
        (NoisyPolynomial(coefficients=(1,), low=0), PolynomialFunctions(1, bias=False), 1 / 4),
        (LinearGaussian(signal=2, offset=3), PolynomialFunctions(0, 10), 4),
        (LinearGaussian(signal=2, offset=3), PolynomialFunctions(1, 10, bias=False), 9),
    ],
)
def test_best_risks_have_their_closed_forms(distribution, functions, approximation):
    assert distribution.best_risk(functions) == pytest.approx(distribution.noise**2 + approximation)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_exact_risks_stay_on_the_models_device(distribution, lazy_device):
    for degree in (1, 2):
        model = LeastSquares(degree).fit(*sample(distribution, 40)).model.requires_grad_(False)
        expected, found = distribution.risk(model), distribution.risk(model.to(lazy_device))
        assert found.device.type == "lazy"
        torch.testing.assert_close(found.cpu(), expected)


@pytest.mark.parametrize(
    ("kind", "bad"),
    [
        (NoisySine, {"noise": -1}),
        (NoisySine, {"high": -1}),
        (NoisyPolynomial, {"coefficients": ()}),
        (LinearGaussian, {"noise_variation": 2}),
    ],
)
def test_bad_settings_are_named(kind, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        kind(**bad)
