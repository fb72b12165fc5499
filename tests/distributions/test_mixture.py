import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate, optimize, stats
from sklearn.datasets import make_moons

from pacexp import draw_test, learning_curve, measures
from pacexp._core.errors import InputError
from pacexp.classes import Boxes, Halfspaces, PolynomialSigns
from pacexp.distributions import (
    XOR,
    Circles,
    Distribution,
    ESLMixture,
    Estimate,
    GaussianMixture,
    KGaussians,
    Moons,
    TwoGaussians,
)
from pacexp.distributions.gaussians import bayes_two_gaussians
from pacexp.distributions.mixture import Mixture
from pacexp.learners import LeastSquares
from pacexp.losses import HINGE, ZERO_ONE
from pacexp.measures.risk import risks_on_nodes
from pacexp.models import Linear


def halfspace(w, b=0.0):
    return Linear.of(torch.tensor(w, dtype=torch.float64), torch.tensor(b, dtype=torch.float64))


def as_general(mixture):
    parts = mixture.components()
    return GaussianMixture(parts.means, parts.classes, parts.roots**2, parts.weights)


def test_bayes_two_gaussians_matches_the_reference(reference):
    for arguments, value in reference("bayes_two_gaussians"):
        distance, prior = arguments["distance"], arguments["prior1"]
        assert bayes_two_gaussians(distance, prior) == pytest.approx(float(value), rel=1e-9, abs=0)
        distribution = TwoGaussians(distance=distance, prior=prior)
        assert distribution.bayes_risk() == pytest.approx(float(value), rel=1e-9, abs=0)


def test_halfspace_risks_match_the_reference(reference):
    for arguments, values in reference("halfspace_risks"):
        weights, labels, means, covariances = zip(*arguments["components"], strict=True)
        mixture, model = (
            GaussianMixture(means, labels, covariances, weights),
            halfspace(arguments["w"], arguments["b"]),
        )
        found = [mixture.risk(model, loss).item() for loss in ("zero_one", "hinge")]
        assert found == pytest.approx(list(map(float, values)), rel=1e-9)


@pytest.mark.parametrize(("b", "wrong"), [(0.0, 0.7), (2.0, 0.7), (-0.5, 0.3)])
def test_a_constant_rule_has_its_exact_risks(b, wrong):
    distribution, model = TwoGaussians(dim=2, prior=0.3), halfspace([0.0, 0.0], b)
    assert distribution.risk(model).item() == pytest.approx(wrong)
    assert distribution.risk(model, "hinge").item() == pytest.approx(
        0.3 * max(0, 1 - b) + 0.7 * max(0, 1 + b)
    )
    logistic = 0.3 * math.log1p(math.exp(-b)) + 0.7 * math.log1p(math.exp(b))
    assert distribution.risk(model, "logistic").item() == pytest.approx(logistic)


def test_a_subclass_with_other_scores_gets_no_closed_form():
    class Folded(Linear):
        def forward(self, x):
            return super().forward(x.abs())

    assert TwoGaussians().risk(Folded(5)) is None


@pytest.mark.parametrize(
    "mixture",
    [TwoGaussians(2, 1.5, 0.2), XOR(), KGaussians(3), KGaussians(7, 3, 1.0), KGaussians(4, dim=1)],
    ids=repr,
)
def test_closed_form_bayes_risks_equal_the_general_integral(mixture):
    losses = ["zero_one", "hinge", "logistic"] if mixture.task.classes == 2 else ["zero_one"]
    general = as_general(mixture)
    for loss in losses:
        assert general.bayes_risk(loss) == pytest.approx(mixture.bayes_risk(loss), abs=4e-5)


def test_circles_follow_rice_distributions():
    noise, radii = 0.15, (1.0, 0.5)
    outer, inner = (stats.rice(radius / noise, scale=noise) for radius in radii)
    border = optimize.brentq(lambda r: outer.pdf(r) - inner.pdf(r), 0.5, 1)
    assert Circles().bayes_risk() == pytest.approx((outer.cdf(border) + inner.sf(border)) / 2, abs=3e-5)
    x = torch.tensor([[0.3, 0.6], [-0.75, 0.1], [0.0, -0.9]], dtype=torch.float64)
    r = x.norm(dim=-1).numpy()
    expected = inner.pdf(r) / (inner.pdf(r) + outer.pdf(r))
    assert Circles().posterior(x)[:, 1].numpy() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("noise", [0.02, 0.25, 1.0])
def test_moons_risk_equals_the_integral_along_the_arcs(noise):
    (w1, w2), b = (0.6, -0.8), 0.1

    def wrong(angle):
        score = w1 * (0.5 - math.cos(angle)) + w2 * (0.25 - math.sin(angle))
        return (stats.norm.sf((score + b) / noise) + stats.norm.sf((score - b) / noise)) / (2 * math.pi)

    expected = integrate.quad(wrong, 0, math.pi, epsabs=1e-12, limit=200)[0]
    assert Moons(noise).risk(halfspace([w1, w2], b)).item() == pytest.approx(expected, abs=1e-9)


def test_moons_are_those_of_scikit_learn():
    """False-alarm rate: 6e-5."""
    x, y = make_moons(40_000, noise=0.25, random_state=0)
    wrong = Moons().bayes_rule(torch.from_numpy(x - [0.5, 0.25])).numpy() != 2 * y - 1
    assert abs(wrong.mean() - Moons().bayes_risk()) < 4 * stats.sem(wrong)


def test_the_esl_mixture_has_the_published_bayes_risk_and_can_be_redrawn():
    assert ESLMixture().bayes_risk() == pytest.approx(0.2076, abs=6e-5)
    centres = torch.stack([ESLMixture(seed).components().means for seed in [*range(100), 0]])
    assert torch.equal(centres[0], centres[-1]) and not torch.equal(centres[0], centres[1])
    # Each mean is over 1,000 unit normals; the false-alarm rate is 3e-4.
    assert centres[:-1].view(100, 2, 10, 2).mean((0, 2)).numpy() == pytest.approx(np.eye(2), abs=0.127)


def test_the_esl_posterior_is_the_books(outside_data):
    lattice = pd.read_csv(outside_data / "esl" / "mixture_lattice.csv")
    found = ESLMixture().posterior(torch.tensor(lattice[["x1", "x2"]].to_numpy()))[:, 1]
    assert found.numpy() == pytest.approx(lattice["prob"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize(("prior", "bias"), [(0.5, True), (0.2, True), (0.2, False), (0.95, False)])
def test_best_risk_equals_a_search_over_halfspaces(prior, bias):
    distribution = TwoGaussians(2, 2.0, prior)
    angle, offset = torch.cartesian_prod(
        torch.linspace(0, 2 * math.pi, 41), torch.linspace(-2, 2, 801) * bias
    ).T
    w = torch.stack([angle.cos(), angle.sin()], -1)
    searched = min(distribution.risk(Linear.of(w, offset)).min().item(), distribution.risk(Linear(2)).item())
    assert distribution.best_risk(Halfspaces(2, bias)) == pytest.approx(searched, abs=1e-6)


def test_best_risk_is_given_only_where_the_class_holds_the_bayes_rule():
    unequal = GaussianMixture([[0, 0], [1, 0]], [0, 1], covariances=[1, 4])
    for mixture in (XOR(), Circles(), unequal):
        assert mixture.best_risk(Halfspaces(2)) is None
        assert mixture.best_risk(PolynomialSigns(2, dim=2)) == mixture.bayes_risk()
    assert Moons().best_risk(PolynomialSigns(2, dim=2)) is None
    assert TwoGaussians(2).best_risk(Boxes(2)) is None
    assert TwoGaussians(2).best_risk(Halfspaces(2), "hinge") is None


def test_arrays_and_lists_give_one_hashable_mixture():
    from_arrays = GaussianMixture(np.eye(2), np.array([0, 1]), np.eye(2))
    from_lists = GaussianMixture([[1, 0], [0, 1]], [0, 1], [[1, 0], [0, 1]])
    assert isinstance(from_arrays, Mixture) and len({from_arrays, from_lists}) == 1


@pytest.mark.parametrize(
    ("build", "key"),
    [
        (lambda: TwoGaussians(dim=0), "dim"),
        (lambda: TwoGaussians(distance=-1), "distance"),
        (lambda: TwoGaussians(prior=1), "prior"),
        (lambda: TwoGaussians().risk(Linear(3)), "takes 3 inputs"),
        (lambda: TwoGaussians().posterior(torch.zeros(4, 3)), "x must have shape"),
        (lambda: KGaussians().bayes_risk("hinge"), "loss"),
        (lambda: KGaussians(classes=1), "classes"),
        (lambda: Moons(noise=0), "noise"),
        (lambda: Circles(factor=1), "factor"),
        (lambda: GaussianMixture(means=[0, 1, 2]), "means"),
        (lambda: GaussianMixture(means=[[0], [1, 2], [3]]), "means"),
        (lambda: GaussianMixture(labels=[-1, 0, 1]), "labels"),
        (lambda: GaussianMixture(weights=[0.5, 0.5, 0.5]), "weights"),
        (lambda: GaussianMixture(covariances=[[1, 2], [2, 1]]), "covariances"),
        (lambda: GaussianMixture(covariances=math.nan), "covariances"),
    ],
)
def test_bad_input_names_its_key(build, key):
    with pytest.raises(InputError, match=key):
        build()


def test_components_far_from_the_origin_keep_their_shape():
    mixture = GaussianMixture(means=[[1e8, 0], [1e8 + 2, 0]], labels=[-1, 1])
    x, y = mixture.sample(20_000, generator=torch.Generator().manual_seed(0))
    # Five standard errors. In float32 both classes round to 1e8, and half the labels are wrong.
    wrong = ((x[:, 0].double() > 1e8 + 1) != (y > 0)).double().mean().item()
    assert wrong == pytest.approx(0.158655, abs=0.013)
    assert mixture.nodes().weights.amin(0).sum().item() == pytest.approx(0.158655, abs=1e-3)


AXES = np.eye(200)


def test_two_distant_components_in_200_dimensions_have_their_exact_risks():
    shear = np.eye(200) + np.diag(np.full(199, 0.5), 1)
    for mixture in (
        GaussianMixture([0 * AXES[0], 10 * AXES[0]], [-1, 1]),
        GaussianMixture([0 * AXES[0], 10 * shear[:, 7]], [-1, 1], shear @ shear.T),
    ):
        assert mixture.bayes_risk() == pytest.approx(stats.norm.sf(5), rel=1e-9, abs=0)
        assert (
            mixture.best_risk(Halfspaces(200)) == mixture.bayes_risk() == measures.bayes_risk(mixture).value
        )
        assert type(mixture.bayes_risk()) is float and measures.bayes_risk(mixture).method == "exact"
    # The log-odds of the true class are normal, with mean 50 and deviation 10.
    at_odds = {"logistic": lambda t: np.logaddexp(0, -t), "squared": lambda t: 4 / (1 + np.exp(t)) ** 2}
    for loss, value in at_odds.items():
        expected = integrate.quad(lambda t, f=value: f(t) * stats.norm.pdf(t, 50, 10), -60, 90, epsabs=0)[0]
        assert mixture.bayes_risk(loss) == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize("dim", [1, 200])
def test_two_variances_follow_the_chi_squared_law(dim):
    border = dim * math.log(4) / 0.75
    expected = (stats.chi2.sf(border, dim) + stats.chi2.cdf(border / 4, dim)) / 2
    found = GaussianMixture(np.zeros((2, dim)), [-1, 1], [1, 4]).bayes_risk()
    assert found == pytest.approx(expected, rel=1e-9, abs=getattr(found, "error", 0))
    assert found == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "covariances", [1, [1, 1, 1 + 1e-9], [np.eye(40), np.eye(40), (1 + 1e-9) * np.eye(40)]]
)
def test_several_distant_components_give_an_estimate_with_a_small_true_error(covariances):
    mixture = GaussianMixture(
        [0 * AXES[0, :40], 10 * AXES[0, :40], -10 * AXES[0, :40]], [-1, 1, 1], covariances
    )
    found, expected = mixture.bayes_risk(), 4 / 3 * stats.norm.sf(5)
    assert abs(found - expected) < 4 * found.error < 0.01 * expected
    assert mixture.bayes_risk("hinge").error == 2 * found.error
    assert pickle.loads(pickle.dumps(found)).error == found.error


def test_an_estimated_bayes_risk_is_called_one():
    mixture = GaussianMixture()
    found, summed = mixture.bayes_risk(), Distribution.bayes_risk(mixture)
    assert isinstance(found, Estimate) and isinstance(summed, Estimate)
    assert 0 < abs(found - summed) < 4 * math.hypot(found.error, summed.error) < 1e-3
    assert measures.bayes_risk(mixture).method == "quadrature"
    result = learning_curve(mixture, LeastSquares(), [8], 2, losses=["zero_one"], bounds=[])
    assert result.summary.set_index("quantity").at["bayes_risk", "stderr"] == pytest.approx(found.error)
    assert "estimate" in str(result)
    assert "estimate" not in str(learning_curve(TwoGaussians(), LeastSquares(), [8], 2, bounds=[]))


def with_far_component(dim, distance):
    means = np.outer([-2, 2, distance], AXES[0, :dim])
    return GaussianMixture(means, [-1, 1, -1], weights=[0.5, 0.5 - 3e-5, 3e-5])


@pytest.mark.parametrize(("dim", "distance"), [(1, 400), (2, 8), (2, 400)])
def test_quadrature_covers_a_far_light_component(dim, distance):
    mixture, model = with_far_component(dim, distance), halfspace([AXES[0, :dim].tolist()], [0.0])
    risks = risks_on_nodes([model], [HINGE, ZERO_ONE], mixture.task, mixture.nodes(), torch.device("cpu"))[0]
    for loss, risk in risks.items():
        assert abs(risk.value - mixture.risk(model, loss)) < 3 * risk.error < 5e-4


def test_a_test_sample_covers_a_far_light_component():
    """The component adds about 0.1 to the hinge risk. False-alarm rate: 5e-4."""
    mixture, run = (
        with_far_component(5, 8000),
        {"sizes": [32], "trials": 4, "losses": ["hinge"], "bounds": []},
    )
    exact = learning_curve(mixture, LeastSquares(), **run).trials["hinge/test_risk"]
    for size in (500, 10_000):
        found = learning_curve(mixture, LeastSquares(), test_size=size, **run).trials
        assert ((found["hinge/test_risk"] - exact).abs() < 4 * found["hinge/test_risk_error"]).all()
    assert found["hinge/test_risk_error"].max() < 0.015
    assert len(draw_test(mixture, 500)[0]) == 500
