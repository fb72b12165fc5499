"""Each comparison with a simulation allows 5 standard errors: a false alarm in under one run in 1,000."""

import math

import numpy as np
import pytest

from pacexp import bounds, learning_curve
from pacexp.distributions import (
    ConstantNoise,
    ESLMixture,
    KGaussians,
    LinearGaussian,
    NoisyPolynomial,
    NoisySine,
    TwoGaussians,
)
from pacexp.learners import KNN, LeastSquares


def mean_of(result, quantity):
    return result.where(quantity=quantity).summary["mean"].item()


def assert_mean(result, quantity, expected):
    row = result.where(quantity=quantity).summary
    assert abs(row["mean"].item() - expected) <= 5 * row["stderr"].item() < 0.15 * expected


@pytest.mark.parametrize(
    "name", ["knn_constant_eta", "one_nn_limit_two_gaussians", "ols_expected_risks", "min_norm_expected_risk"]
)
def test_formulas_match_the_reference(reference, name):
    for arguments, value in reference(name):
        np.testing.assert_allclose(getattr(bounds, name)(**arguments), np.array(value, float), rtol=1e-12)


@pytest.mark.parametrize(("m", "dim", "intercept"), [(50, 10, False), (50, 10, True), (20, 2, True)])
def test_least_squares_obeys_its_laws(m, dim, intercept):
    distribution = LinearGaussian(dim=dim, noise=0.5, offset=3.0 * intercept)
    laws = ["ols_risk", "ols_training_risk"]
    result = learning_curve(
        distribution, LeastSquares(bias="free" if intercept else "none"), [m], 3000, bounds=laws
    )
    training, test = bounds.ols_expected_risks(m, dim, 0.25, intercept)
    assert_mean(result, "empirical_risk", training)
    assert_mean(result, "test_risk", test)
    assert [mean_of(result, f"bound/{law}") for law in laws] == pytest.approx([test, training])
    assert set(result.audit["verdict"]) == {"consistent"}


def test_the_minimum_norm_interpolator_obeys_its_law():
    learner = LeastSquares(bias="none")
    result = learning_curve(LinearGaussian(dim=50), learner, [20], 600, bounds=["min_norm_risk"])
    assert mean_of(result, "empirical_risk") < 1e-20
    assert_mean(result, "test_risk", 1.0224)
    assert mean_of(result, "bound/min_norm_risk") == pytest.approx(1.0224, abs=1e-4)


@pytest.mark.parametrize(
    ("law", "distribution", "learner", "reason"),
    [
        ("ols_risk", LinearGaussian(), LeastSquares(lam=0.1), "without a penalty"),
        ("ols_risk", LinearGaussian(dim=2), LeastSquares(degree=2), "degree 1"),
        ("ols_risk", LinearGaussian(offset=1), LeastSquares(bias="none"), "offset"),
        ("ols_risk", LinearGaussian(noise_variation=1), LeastSquares(), "noise variance"),
        ("ols_risk", LinearGaussian(dim=35), LeastSquares(), "heavy-tailed"),
        ("ols_risk", NoisyPolynomial(coefficients=(0, 1)), LeastSquares(), "standard normal"),
        ("min_norm_risk", LinearGaussian(dim=80), LeastSquares(), "bias=none"),
        ("ols_training_risk", NoisySine(), LeastSquares(degree=3), "target in the class"),
        ("knn_noise_floor", NoisySine(noise_variation=1), KNN(), "noise variance"),
        ("knn_constant_eta", TwoGaussians(), KNN(), "the same at every input"),
        ("knn_limit", TwoGaussians(), KNN(power=0.5), "k grows"),
        ("cover_hart", TwoGaussians(), KNN(k=3), "k = 1"),
        ("hypergeometric_vc", TwoGaussians(), KNN(), "finite VC dimension"),
    ],
)
def test_a_law_says_why_it_does_not_apply(law, distribution, learner, reason):
    audit = learning_curve(distribution, learner, [40], 2, bounds=[law], test_size=20).audit
    assert audit["verdict"].item() == "not_applicable" and reason in audit["reason"].item()


@pytest.mark.parametrize(("k", "expected"), [(1, 0.18), (2, 0.18), (3, 0.1224), (4, 0.1224)])
def test_neighbours_under_constant_noise(k, expected):
    result = learning_curve(ConstantNoise(), KNN(k), [40], 300, bounds=["knn_constant_eta"])
    assert_mean(result, "test_risk", expected)
    assert mean_of(result, "bound/knn_constant_eta") == pytest.approx(expected)


def test_neighbours_of_a_constant_target_meet_the_noise_floor():
    flat = NoisyPolynomial(coefficients=(2,), noise=1)
    result = learning_curve(flat, KNN(4), [30], 500, bounds=["knn_noise_floor"])
    assert_mean(result, "test_risk", 1.25)
    assert mean_of(result, "bound/knn_noise_floor") == bounds.knn_regression_risk(4, 1.0) == 1.25


@pytest.mark.parametrize(
    ("distribution", "k", "limit"),
    [
        (TwoGaussians(dim=1, distance=2), 1, 0.2248),
        (TwoGaussians(dim=1, distance=2), 4, None),
        (ESLMixture(), 1, 0.28727),
        (KGaussians(classes=3), 1, None),
    ],
)
def test_a_fixed_k_tends_to_its_limit(distribution, k, limit):
    result = learning_curve(distribution, KNN(k), [2000], 12, bounds=["knn_limit", "cover_hart"])
    stated = mean_of(result, "bound/knn_limit")
    assert_mean(result, "test_risk", stated)
    assert limit is None or stated == pytest.approx(limit, abs=2e-4)
    assert k > 1 or mean_of(result, "bayes_risk") < stated < mean_of(result, "bound/cover_hart")
    # A limit claims nothing at a finite m.
    assert set(result.audit["verdict"]) == {"not_applicable"}


def test_the_expected_risk_is_infinite_with_one_example_to_spare():
    assert bounds.ols_expected_risks(11, 10, 1.0, False)[1] == math.inf
