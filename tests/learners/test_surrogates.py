"""Logistic against scikit-learn, HingeMinimizer against HiGHS, and the experiments on convex learners."""

import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from pacexp import learning_curve
from pacexp._core.errors import ConvergenceWarning
from pacexp.distributions import BallHalfspace, TwoGaussians
from pacexp.learners import HingeMinimizer, Logistic
from pacexp.solvers import near_margin

every_bias = pytest.mark.parametrize("bias", ["penalized", "free", "none"])


def draw(m, dim):
    x, y = TwoGaussians(dim=dim, prior=0.6).sample(m, (3,), torch.Generator().manual_seed(m + dim))
    return x + 0.5, y


def design(x, constant):
    return np.column_stack([x.double().numpy(), np.ones((len(x), int(constant)))])


@every_bias
@pytest.mark.parametrize(
    ("m", "dim", "lam"), [(12, 30, 0.01), (20, 80, 0.01), (50, 4, 1e-3), (1500, 3, 0.1), (200, 3, 0)]
)
def test_logistic_weights_are_scikit_learns(bias, m, dim, lam):
    x, y = draw(m, dim)
    model = Logistic(lam, bias=bias).fit(x, y).model
    cost = 1 / (2 * lam * m) if lam else np.inf
    for trial in range(3):
        peer = LogisticRegression(C=cost, fit_intercept=bias == "free", solver="newton-cholesky", tol=1e-12)
        features = design(x[trial], bias == "penalized")
        wanted = peer.fit(features, y[trial].numpy()).decision_function(features)
        np.testing.assert_allclose(model[trial](x[trial]).detach(), wanted, atol=1e-5)


# L-BFGS, the examples' span by Cholesky's method or QR, and Newton's method where L-BFGS stalls.
@every_bias
@pytest.mark.parametrize(("m", "dim"), [(401, 70), (40, 300), (150, 200)])
@pytest.mark.parametrize("columns", ["plain", "far off", "unlike units", "nearly equal"])
def test_many_weights_reach_the_objective_to_tol(bias, m, dim, columns):
    x, y = (each[0].double() for each in draw(m, dim))
    x[1], y[1] = x[0], -y[0]
    units = torch.logspace(-3, 3, dim, dtype=x.dtype)
    x = {"plain": x, "far off": x + 300, "unlike units": x * units, "nearly equal": (x * units).cumsum(-1)}[
        columns
    ]
    model = Logistic(0.01, bias=bias).fit(x, y).model
    features, free = design(x, bias != "none"), bias == "free"
    w = np.r_[model.weight.detach(), model.bias.item()][: features.shape[1]]
    # Newton's decrement, from a dense solve.
    chance = expit(-y.numpy() * (features @ w))
    penalty = np.r_[[0.01] * dim, 0.01 * (not free)][: len(w)]
    gradient = 2 * penalty * w - features.T @ (y.numpy() * chance) / m
    hessian = features.T * (chance * (1 - chance) / m) @ features + np.diag(2 * penalty)
    value = penalty @ w**2 - np.log1p(-chance).mean()
    assert gradient @ np.linalg.solve(hessian, gradient) / 2 <= 1e-8 * value


def test_a_quasi_newton_fit_is_the_same_alone_as_in_a_batch():
    x, y = draw(200, 70)
    batch = Logistic().fit(x, y).model
    assert torch.equal(batch.weight[1], Logistic().fit(x[1], y[1]).model.weight)


@pytest.mark.parametrize("dim", [2, 80, 400])
@pytest.mark.parametrize(("learner", "one_class"), [(Logistic(0), False), (Logistic(0.1, bias="free"), True)])
def test_logistic_reports_a_sample_with_no_minimiser(dim, learner, one_class):
    x, _ = draw(20, dim)
    y = torch.ones(3, 20) if one_class else (x[..., 0] - 0.5).sign()
    with pytest.warns(ConvergenceWarning, match="3 of 3 trials found no minimiser"):
        fit = learner.fit(x, y)
    assert torch.equal(fit.model.predict(x), y)


def test_logistic_reports_a_sample_that_is_separable_but_for_a_tie():
    with pytest.warns(ConvergenceWarning):
        fit = Logistic(0).fit(torch.tensor([[-1.0], [0.0], [0.0], [1.0]]), [0, 0, 1, 1])
    assert fit.model.predict([[-1.0], [1.0]]).tolist() == [0, 1]


@pytest.mark.parametrize("learner", [Logistic(0), HingeMinimizer(tol=1e-9)])
def test_an_unpenalised_fit_ignores_scale_shift_and_redundant_columns(learner):
    x, y = draw(100, 2)
    x = x.double()
    awkward = torch.cat(
        [x * torch.tensor([1e4, 1e-4]) + 100, x[..., :1], torch.full_like(x[..., :1], 0.1)], -1
    )
    scores = learner.fit(awkward, y).model(awkward)
    torch.testing.assert_close(scores, learner.fit(x, y).model(x), atol=1e-4, rtol=0)


@every_bias
@pytest.mark.parametrize(("m", "dim"), [(1, 2), (2, 1), (4, 2), (6, 20), (120, 3)])
def test_the_least_hinge_is_the_linear_programmes(bias, m, dim):
    x, y = draw(m, dim)
    found = torch.relu(1 - y * HingeMinimizer(bias=bias).fit(x, y).model(x)).mean(-1)
    for trial in range(3):
        signed = design(x[trial], bias != "none") * y[trial].numpy()[:, None]
        width = signed.shape[1]
        costs, ranges = [0] * width + [1 / m] * m, [(None, None)] * width + [(0, None)] * m
        least = linprog(costs, -np.hstack([signed, np.eye(m)]), -np.ones(m), bounds=ranges).fun
        assert found[trial].item() == pytest.approx(least, abs=2e-6)


@pytest.mark.parametrize("bands", [(3,), (1, 2)])
def test_solving_near_the_margin_finds_the_least_hinge_of_the_whole_sample(bands, monkeypatch):
    monkeypatch.setattr(near_margin, "_BANDS", bands)
    x, y = draw(6000, 1)
    # The second trial's subsample says the opposite of the rest, and the third's labels are noise.
    y[1, ::14], y[2] = -y[1, ::14], y[2].flip(0)
    found = torch.relu(1 - y * HingeMinimizer().fit(x.double(), y).model(x)).mean(-1)
    for trial in range(3):
        signed = design(x[trial], True) * y[trial].numpy()[:, None]
        most = -linprog(-np.ones(6000), A_eq=signed.T, b_eq=[0, 0], bounds=(0, 1)).fun
        assert found[trial].item() == pytest.approx(most / 6000, abs=1e-6)


def test_a_barely_separable_sample_has_no_hinge_loss():
    x, y = BallHalfspace(margin=0).sample(15_000, (2,), torch.Generator().manual_seed(0))
    assert torch.relu(1 - y * HingeMinimizer().fit(x.double(), y).model(x)).mean() <= 1e-6


@pytest.mark.parametrize("learner", [Logistic(), Logistic(0, bias="free"), HingeMinimizer()])
def test_a_batch_equals_a_loop(learner):
    x, y = draw(80, 2)
    x = x * torch.tensor([1.0, 30.0, 0.1])[:, None, None]
    looped = [learner.fit(*sample).model(sample[0]) for sample in zip(x, y, strict=True)]
    torch.testing.assert_close(learner.fit(x, y).model(x), torch.stack(looped))


@pytest.mark.parametrize("learner", [Logistic(), HingeMinimizer()])
def test_uniform_bounds_apply_and_the_svms_do_not(learner):
    result = learning_curve(TwoGaussians(dim=2), learner, [512], trials=3, losses=["zero_one", "hinge"])
    verdicts = result.audit.set_index("bound")["verdict"]
    assert (verdicts[["hypergeometric_vc", "pac_bayes"]] == "consistent").all()
    assert (verdicts[["stability_sharp", "leave_one_out"]] == "not_applicable").all()


def mean_risks(result, by):
    return result.summary.query("quantity == 'test_risk'").pivot(index="loss", columns=by, values="mean")


def test_in_the_linear_experiment_each_learner_wins_under_its_own_loss(run_exp):
    risks = mean_risks(run_exp("+exp=linear", "sizes=[1024]", "trials=8"), "learner")
    assert risks.loc["logistic"].idxmin() == "Logistic"
    assert risks.loc["hinge"].idxmin() == "HingeMinimizer"
    assert risks.loc["zero_one"].tolist() == pytest.approx([TwoGaussians().bayes_risk()] * 2, abs=0.003)


def test_in_the_kernel_experiment_only_kernels_near_the_bayes_risk(run_exp):
    result = run_exp("+exp=kernel_svm", "sizes=[128]", "trials=30")
    risks = mean_risks(result, "kernel").loc["zero_one"]
    assert max(risks["poly"], risks["rbf"]) < 0.08 < 0.12 < risks["linear"]
    verdicts = result.audit.pivot(index="bound", columns="kernel", values="verdict")
    assert verdicts.loc["hypergeometric_vc"].tolist() == ["consistent", "consistent", "not_applicable"]
    assert (verdicts.loc["leave_one_out"] == "consistent").all()
    assert result.tables["picture_rule"]["picture"].nunique() == 3
