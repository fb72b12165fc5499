import numpy as np
import pytest
import torch
from numpy.polynomial import legendre
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from pacexp import learning_curve
from pacexp._core.errors import InputError
from pacexp.classes import Halfspaces, PolynomialSigns
from pacexp.distributions import KGaussians, LinearGaussian, NoisySine, TwoGaussians
from pacexp.learners import LeastSquares
from pacexp.models import Polynomial
from pacexp.tasks import BINARY


def examples(m, dim, batch=()):
    rng = np.random.default_rng(0)
    return rng.normal(size=(*batch, m, dim)), rng.normal(size=(*batch, m)), rng.normal(size=(30, dim))


def least_norm(features, y):
    """The intercept, which is free, and the shortest weights."""
    weight = np.linalg.pinv(features - features.mean(0), rcond=1e-12) @ (y - y.mean())
    return np.r_[y.mean() - features.mean(0) @ weight, weight]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("lam", [0.0, 0.3])
@pytest.mark.parametrize("m", [1, 2, 4, 40])
def test_linear_and_ridge_fits_equal_scikit_learns(m, lam, intercept):
    x, y, queries = examples(m, 6)
    peer = Ridge(lam * m, fit_intercept=intercept) if lam else LinearRegression(fit_intercept=intercept)
    found = LeastSquares(lam=lam, bias="free" if intercept else "none").fit(x, y).model.predict(queries)
    np.testing.assert_allclose(found, peer.fit(x, y).predict(queries), atol=1e-10)


@pytest.mark.parametrize(("dim", "degree"), [(1, 0), (3, 0), (1, 5), (2, 4), (3, 2)])
def test_polynomial_fits_equal_scikit_learns(dim, degree):
    x, y, queries = examples(60, dim)
    peer = make_pipeline(PolynomialFeatures(degree), LinearRegression()).fit(x, y)
    found = LeastSquares(degree).fit(x, y).model.predict(queries)
    np.testing.assert_allclose(found, peer.predict(queries), atol=1e-8)


def test_a_polynomial_ridge_penalises_legendre_coefficients():
    x, y, _ = examples(20, 1)
    features = legendre.legvander(2 * (x[:, 0] - x.min()) / np.ptp(x) - 1, 6)[:, 1:]
    peer = Ridge(0.05 * 20).fit(features, y)
    found = LeastSquares(degree=6, lam=0.05).fit(x, y).model.weight.detach()
    np.testing.assert_allclose(found, np.r_[peer.intercept_, peer.coef_], atol=1e-10)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("degree", [1, 2])
def test_the_classifier_regresses_indicators(classes, degree):
    x, _, queries = examples(80, 2)
    y = np.arange(80) % classes
    peer = make_pipeline(PolynomialFeatures(degree), LinearRegression()).fit(x, np.eye(classes)[y])
    expected = peer.predict(queries).argmax(-1)
    found = LeastSquares(degree).fit(x, y).model.predict(queries)
    np.testing.assert_array_equal(found, expected)


def test_the_classifier_is_bounded_as_a_halfspace_but_not_as_erm():
    assert LeastSquares(bias="none").facts(9, 3, BINARY) == {"hypothesis_class": Halfspaces(3, False)}
    assert LeastSquares(degree=2).facts(9, 3, BINARY) == {"hypothesis_class": PolynomialSigns(2, 3)}
    audit = learning_curve(TwoGaussians(dim=2), LeastSquares(), [400], 30, sweep={"degree": [0, 1, 2]}).audit
    assert audit.loc[audit["bound"] == "hypergeometric_vc", "verdict"].tolist() == ["consistent"] * 3
    assert set(audit.loc[audit["quantity"] == "excess", "verdict"]) <= {"not_applicable"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("extra", ["duplicate", "multiple", "constant", "zero"])
def test_a_redundant_column_gets_the_minimum_norm_fit(extra, dtype):
    x, y, _ = examples(30, 3)
    column = {"duplicate": x[:, 0], "multiple": 3 * x[:, 1], "constant": 0.1 + 0 * y, "zero": 0 * y}[extra]
    x = np.c_[x, column]
    first, again = (LeastSquares().fit(x.astype(dtype), y).model for _ in range(2))
    assert torch.equal(first.weight, again.weight)
    np.testing.assert_allclose(np.r_[first.bias.item(), first.weight.detach()], least_norm(x, y), atol=1e-6)


@pytest.mark.parametrize("lam", [0.0, 1e-9, 0.3])
@pytest.mark.parametrize(("m", "dim"), [(20, 90), (200, 230), (260, 200)])
def test_many_columns_with_repeated_rows_and_a_constant_get_the_minimum_norm_fit(m, dim, lam):
    x, y, _ = examples(m, dim)
    x[1], x[:, 3] = x[0], 0.1
    left, values, right = np.linalg.svd(x - x.mean(0), full_matrices=False)
    gains = np.where(values > 1e-9, values / (values**2 + lam * m + 1e-300), 0)
    found = LeastSquares(lam=lam).fit(x, y).model.weight.detach()
    np.testing.assert_allclose(found, (y - y.mean()) @ left * gains @ right, atol=1e-9)


def test_a_column_in_tiny_units_tells_apart_wide_rows_that_are_otherwise_equal():
    x, y, _ = examples(10, 70)
    x[1, 1:], x[:, 0] = x[0, 1:], 1e-7 * x[:, 0]
    np.testing.assert_allclose(LeastSquares().fit(x, y).model.predict(x), y, atol=1e-6)


def test_columns_in_very_different_units_all_count():
    x, y, queries = examples(30, 3)
    units = np.array([1e-9, 1, 1e9])
    found = LeastSquares().fit(x * units, y).model.predict(queries * units)
    np.testing.assert_allclose(found, LinearRegression().fit(x, y).predict(queries), atol=1e-10)


def test_degree_15_on_10_points_is_the_minimum_norm_interpolant():
    x, y = np.linspace(2, 5, 10)[:, None], examples(10, 1)[1]
    first, again = (LeastSquares(degree=15).fit(x, y).model for _ in range(2))
    assert torch.equal(first.weight, again.weight)
    np.testing.assert_allclose(first.predict(x), y, atol=1e-10)
    features = legendre.legvander(np.linspace(-1, 1, 10), 15)[:, 1:]
    np.testing.assert_allclose(first.weight.detach(), least_norm(features, y), atol=1e-10)


@pytest.mark.parametrize("low", [0, 1000])
@pytest.mark.parametrize("m", [12, 200])
def test_degree_9_is_accurate_on_any_interval(low, m):
    rng = np.random.default_rng(0)
    x, grid = low + rng.random(m), low + np.linspace(0, 1, 50)
    target = np.polynomial.Polynomial(rng.normal(size=10), domain=[low, low + 1])
    found = LeastSquares(degree=9).fit(x[:, None], target(x)).model.predict(grid[:, None])
    np.testing.assert_allclose(found, target(grid), atol=1e-7)


@pytest.mark.parametrize("distribution", [NoisySine(), LinearGaussian(dim=5), KGaussians(classes=3)])
def test_tiny_samples_lose_no_trial(distribution):
    result = learning_curve(
        distribution, LeastSquares(), [1, 2, 4], 5, sweep={"degree": [0, 1, 3]}, bounds=[], test_size=50
    )
    assert len(result.trials) == 45
    assert np.isfinite(result.trials[f"{distribution.task.loss}/test_risk"]).all()


@pytest.mark.parametrize("degree", [1, 3])
def test_a_batch_equals_its_trials_alone_though_one_is_singular(degree):
    x, y, queries = examples(25, 2, batch=(4,))
    x[2, :, 1] = x[2, :, 0]
    learner = LeastSquares(degree)
    alone = [learner.fit(*sample).model.predict(queries) for sample in zip(x, y, strict=True)]
    torch.testing.assert_close(learner.fit(x, y).model.predict(queries), torch.stack(alone))


@pytest.mark.parametrize(
    ("learner", "dim", "classes"),
    [
        (LeastSquares(), 3, 0),
        (LeastSquares(), 20, 2),
        (LeastSquares(4), 1, 0),
        (LeastSquares(2, lam=0.1), 2, 3),
    ],
)
def test_no_tensor_strays_from_the_device(lazy_device, learner, dim, classes):
    x, y, queries = map(torch.from_numpy, examples(12, dim, batch=(2,)))
    y = torch.arange(24).view(2, 12) % classes if classes else y
    with torch.no_grad():
        scores = learner.fit(x.to(lazy_device), y).model(queries.to(lazy_device))
        assert scores.device.type == "lazy"
        torch.testing.assert_close(scores.cpu(), learner.fit(x, y).model(queries))


@pytest.mark.parametrize(("degree", "dim"), [(1, 3), (4, 1)])
def test_the_fit_on_another_device_equals_numpys(lazy_device, degree, dim):
    def powers(x):
        return np.hstack([np.ones((len(x), 1)), *(x**power for power in range(1, degree + 1))])

    x, y, queries = examples(12, dim)
    moved = [torch.from_numpy(each).to(lazy_device) for each in (x, y, queries)]
    with torch.no_grad():
        scores = LeastSquares(degree).fit(*moved[:2]).model(moved[2])
    expected = powers(queries) @ np.linalg.lstsq(powers(x), y)[0]
    np.testing.assert_allclose(scores.cpu(), expected, rtol=1e-6, atol=1e-8)


def test_a_polynomial_scores_alike_with_and_without_gradients():
    x, y, _ = examples(20, 1, batch=(3,))
    model = LeastSquares(degree=6).fit(x, y).model
    copy = Polynomial(**model.config())
    copy.load_state_dict(model.state_dict())
    for inputs in (torch.from_numpy(x), torch.linspace(-2, 2, 700, dtype=torch.float64)[:, None]):
        scores = copy(inputs)
        assert scores.requires_grad
        torch.testing.assert_close(scores.detach(), model.predict(inputs))


@pytest.mark.parametrize(
    "bad", [{"degree": -1}, {"lam": -1}, {"bias": "none", "degree": 2}, {"bias": "penalized"}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        LeastSquares(**bad)


def test_bad_data_is_refused():
    x, y, _ = examples(5, 50)
    with pytest.raises(InputError, match="y must have shape"):
        LeastSquares().fit(x, y[:, None])
    with pytest.raises(InputError, match="terms"):
        LeastSquares(degree=6).fit(x, y)


@pytest.mark.parametrize(
    "build", [lambda: LeastSquares(10**6), lambda: Polynomial(1, 10**6), lambda: Polynomial(10**6, 10**6)]
)
def test_a_degree_of_a_million_is_refused_at_once(build):
    with pytest.raises(InputError, match=r"degree 1,000,000 in .* has more than .* terms"):
        build()


def test_a_very_high_degree_interpolates():
    x, y = torch.linspace(0, 1, 5)[:, None], torch.tensor([0.3, -1.2, 0.7, 2.5, 0.1])
    torch.testing.assert_close(LeastSquares(5000).fit(x, y).model.predict(x), y)
