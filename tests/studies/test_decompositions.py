"""Each comparison with a simulation allows 5 standard errors: a false alarm in under one run in 1,000."""

import math

import numpy as np
import pytest
import torch

from pacexp import approximation_estimation, bias_variance, learning_curve
from pacexp._core.errors import InputError
from pacexp.classes import Thresholds
from pacexp.distributions import (
    ConstantNoise,
    Distribution,
    KGaussians,
    LinearGaussian,
    Moons,
    NoisyPolynomial,
    NoisySine,
    ThresholdTarget,
    TwoGaussians,
)
from pacexp.engine import chunks
from pacexp.learners import ERM, KNN, LeastSquares, SoftSVM


class Unknown(Distribution):
    def sample(self, m, batch=(), generator=None):
        return NoisySine().sample(m, batch, generator)


class KnownMean(Unknown):
    def bayes_rule(self, x):
        return NoisySine().bayes_rule(x)


def terms(result):
    return result.tables["decomposition"]


def assert_term(table, name, expected):
    assert (np.abs(table[name] - expected) <= 5 * table[f"{name}_stderr"] + 1e-12).all()


@pytest.mark.parametrize(("degree", "bias", "variance"), [(0, 0.5, 0.25), (1, 0.2067, 1.6763)])
def test_two_points_of_a_sine(degree, bias, variance):
    table = terms(bias_variance(NoisySine(noise=0), LeastSquares(degree), [2], 20_000))
    assert_term(table, "bias_squared", bias)
    assert_term(table, "variance", variance)
    assert table["variance_stderr"].item() < 0.02 * variance


@pytest.mark.parametrize(
    ("distribution", "learner", "test_size"),
    [
        (NoisySine(noise_variation=1), KNN(3), None),
        (NoisyPolynomial(), LeastSquares(), None),
        (TwoGaussians(dim=1), KNN(2), 300),
        (KGaussians(classes=3), LeastSquares(), 300),
    ],
)
def test_the_terms_sum_to_the_risk_of_the_same_samples(distribution, learner, test_size):
    result = bias_variance(distribution, learner, [20], 45, test_size=test_size)
    table, points, column = terms(result), result.tables["pointwise"], f"{distribution.task.loss}/test_risk"
    for rows in (table, points):
        np.testing.assert_allclose(
            rows[["noise_variance", "bias_squared", "variance"]].sum(axis=1), rows["total"]
        )
    assert table["total"].item() == pytest.approx(points["total"] @ points["mass"])
    assert table["total"].item() == pytest.approx(result.trials[column].mean())
    curve = learning_curve(distribution, learner, [20], 45, bounds=[]).trials
    training = column.replace("test", "empirical")
    np.testing.assert_allclose(result.trials[training], curve[training])
    if test_size is None:
        np.testing.assert_allclose(result.trials[column], curve[column], rtol=1e-3)
    assert_term(table, "total", curve[column].mean())


def test_fixed_inputs_give_the_neighbour_formula():
    ks = np.array([1, 4, 10])
    result = bias_variance(NoisySine(noise=0.5), KNN(), [30], 400, sweep={"k": ks}, fixed_inputs=True)
    table = terms(result)
    np.testing.assert_allclose(table["exact_variance"], 0.25 / ks)
    assert_term(table, "variance", 0.25 / ks)
    assert_term(table, "bias_squared", table["exact_bias_squared"])
    # Random inputs add variance.
    random = terms(bias_variance(NoisySine(noise=0.5), KNN(10), [30], 400))
    assert random["variance"].item() > 0.025 + 5 * random["variance_stderr"].item()


def test_noise_is_its_own_term_and_varies_with_the_input():
    points = bias_variance(NoisySine(noise=2, noise_variation=1), KNN(), [9], 3).tables["pointwise"]
    np.testing.assert_allclose(points["noise_variance"], 3 * (points["x1"] + 1) ** 2)


def test_the_noise_can_be_swept():
    table = terms(bias_variance(NoisySine(), KNN(), [9], 3, sweep={"noise": [0.5, 2]}, test_size=5))
    np.testing.assert_allclose(table[["noise", "noise_variance"]], [[0.5, 0.25], [2, 4]])


@pytest.mark.parametrize("fixed_inputs", [False, True])
def test_a_classifier_splits_as_indicator_vectors_do(fixed_inputs):
    table = terms(bias_variance(ConstantNoise(), KNN(1), [30], 500, test_size=100, fixed_inputs=fixed_inputs))
    assert table["noise_variance"].item() == pytest.approx(0.09)
    assert_term(table, "variance", 0.09)
    assert_term(table, "bias_squared", 0)


def test_the_squared_bias_is_unbiased_and_standard_errors_are_calibrated():
    # With k = 1 and fixed inputs, each example's cell is an independent run with variance 1 and no bias.
    # Left uncorrected, 8 trials would show a squared bias of 1/8.
    flat = NoisyPolynomial(coefficients=(1,), noise=1)
    points = bias_variance(flat, KNN(1), [3000], 8, fixed_inputs=True).tables["pointwise"]
    cells = points.drop_duplicates("mean_prediction")
    assert len(cells) > 1000
    for name, expected in (("bias_squared", 0), ("variance", 1)):
        assert abs(cells[name].mean() - expected) < 5 * cells[name].sem() < 0.1
    assert math.sqrt((cells["variance_stderr"] ** 2).mean()) == pytest.approx(math.sqrt(2 / 7), rel=0.2)


def test_a_users_distribution_needs_only_its_bayes_rule():
    table = terms(bias_variance(KnownMean(), LeastSquares(3), [50], 20))
    assert_term(table, "noise_variance", 0.09)
    assert table["method"].item() == "sample" and 0 < table["noise_variance_stderr"].item() < 0.005


def test_chunks_and_devices_do_not_change_the_terms(monkeypatch, lazy_device):
    def run(**options):
        result = bias_variance(LinearGaussian(dim=2), LeastSquares(), [9], 70, test_size=30, **options)
        return terms(result).select_dtypes("number")

    whole = run()
    monkeypatch.setattr(chunks, "_CHUNK_TRIALS", 37)
    np.testing.assert_allclose(run(), whole)
    np.testing.assert_allclose(run(device=lazy_device), whole)


@pytest.mark.cuda
@pytest.mark.parametrize("learner", [KNN(3), LeastSquares(3)])
def test_cuda_gives_the_same_terms(learner):
    on_gpu, on_cpu = (terms(bias_variance(NoisySine(), learner, [30], 70, device=d)) for d in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.select_dtypes("number"), on_cpu.select_dtypes("number"), atol=1e-9)


@pytest.mark.parametrize("protocol", [bias_variance, approximation_estimation])
def test_an_infinite_expected_risk_is_flagged(protocol):
    result = protocol(NoisySine(), LeastSquares(degree=3), [7, 8, 200], 20)
    assert terms(result)["tails"].tolist() == ["infinite mean", "heavy", "ordinary"]
    assert "infinite at m = 7" in result.notes[0]
    assert "median" in result.plot().axes[0].get_legend_handles_labels()[1]
    # For degree p the mean risk is infinite up to m = 2p + 1, and its variance up to m = 4p + 1.
    table, last = terms(result), "variance" if protocol is bias_variance else "estimation_error"
    assert np.isinf(table[["total", last]]).values.tolist() == [[True, True], [False, False], [False, False]]
    assert np.isinf(table["total_stderr"]).tolist() == [True, True, False]
    assert np.isfinite(table["median_total"]).all()
    assert np.isinf(result.where(quantity="test_risk").summary["mean"]).tolist() == [True, False, False]


def test_infinite_terms_are_drawn_and_are_not_assumed_of_a_subclass():
    class NearAGrid(NoisySine):
        def sample(self, m, batch=(), generator=None):
            jitter = torch.rand(*batch, m, generator=generator) / 10
            x = (torch.linspace(-1, 0.9, m) + jitter)[..., None]
            return x, self.sample_targets(x, generator)

        def bayes_rule(self, x):
            return self.target(x)

    result = bias_variance(NoisySine(), LeastSquares(degree=1), [2], 20)
    for table in terms(result), result.tables["pointwise"]:
        assert np.isinf(table[["variance", "bias_squared_stderr"]]).all(axis=None)
    assert all(result.plot(figure.name).axes for figure in result.figures)
    assert terms(bias_variance(NearAGrid(), LeastSquares(degree=1), [2], 20))["variance"].item() < 1


@pytest.mark.parametrize(
    ("distribution", "learner", "method", "approximation"),
    [
        (NoisySine(), LeastSquares(), "exact", 1 / 2 - 3 / math.pi**2),
        (TwoGaussians(dim=3), LeastSquares(), "exact", 0),
        (ThresholdTarget(noise=0.1), ERM(Thresholds()), "exact", 0),
        (KGaussians(classes=3), LeastSquares(), "estimate", None),
        (Moons(), LeastSquares(), "estimate", None),
        (NoisySine(), KNN(), "estimate", None),
    ],
)
def test_approximation_and_estimation_sum_to_the_risk(distribution, learner, method, approximation):
    result = approximation_estimation(distribution, learner, [16, 64], 10)
    table, parts = terms(result), ["bayes_risk", "approximation_error", "estimation_error"]
    curve = learning_curve(distribution, learner, [16, 64], 10, bounds=[]).where(quantity="test_risk")
    np.testing.assert_allclose(table[parts].sum(axis=1), curve.summary["mean"])
    np.testing.assert_allclose(table["total"], curve.summary["mean"])
    assert (table[parts] >= -1e-12).all(axis=None) and table["approximation_error"].nunique() == 1
    assert set(table["best_risk_method"]) == {method}
    assert any("is an estimate" in note for note in result.notes) == (method == "estimate")
    if approximation is not None:
        np.testing.assert_allclose(table["approximation_error"], approximation, atol=1e-12)


def test_an_estimated_best_risk_lies_just_above_the_exact_one():
    class Hidden(NoisySine):
        def best_risk(self, hypothesis_class, loss="squared"):
            return None

    exact, estimate = (
        terms(approximation_estimation(each, LeastSquares(), [20, 40], 10, sweep={"degree": [0, 1, 3]}))
        for each in (NoisySine(), Hidden())
    )
    assert (estimate["approximation_error"] - exact["approximation_error"]).between(0, 0.002).all()


def test_the_reference_size_stays_within_a_learners_limit():
    class Limited(KNN):
        def facts(self, m, dim, task):
            if m > 50:
                raise InputError("m is limited to 50")
            return super().facts(m, dim, task)

    assert "up to 20 examples" in approximation_estimation(NoisySine(), Limited(), [20], 3).notes[0]
    with pytest.raises(InputError, match="limited to 50"):
        approximation_estimation(NoisySine(), Limited(), [20], 3, reference_size=60)


@pytest.mark.parametrize("protocol", [bias_variance, approximation_estimation])
def test_refusals_name_the_cause(protocol):
    with pytest.raises(InputError, match="SoftSVM solves binary and multiclass tasks"):
        protocol(NoisySine(), SoftSVM(), trials=5)
    with pytest.raises(InputError, match="Unknown"):
        protocol(Unknown(), KNN(), trials=5)
    with pytest.raises(InputError, match="trials"):
        protocol(NoisySine(), KNN(), trials=0)
