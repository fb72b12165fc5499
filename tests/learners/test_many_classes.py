"""Softmax regression and one-against-the-rest SVMs, against scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, LinearSVC

from pacexp import certify, learning_curve, training_curve
from pacexp._core.errors import ConvergenceWarning
from pacexp.data import load_predictor
from pacexp.distributions import KGaussians
from pacexp.learners import Logistic, SoftSVM
from pacexp.solvers import newton
from pacexp.tasks import Task
from pacexp.testing import check_learner

every_bias = pytest.mark.parametrize("bias", ["penalized", "free", "none"])
LEARNERS = [Logistic(), SoftSVM(), SoftSVM(kernel="rbf", bias="free")]


def draw(m, dim, classes=4):
    rng = np.random.default_rng(m + dim)
    y = rng.permutation(m) % classes
    return rng.normal(size=(m, dim)) + rng.normal(size=(classes, dim))[y] / dim**0.5 + 0.5, y


def softmax_scores(x, y, lam, bias):
    features = np.c_[x, np.ones(len(x))] if bias == "penalized" else x
    cost = 1 / (2 * lam * len(x)) if lam else np.inf
    peer = LogisticRegression(C=cost, fit_intercept=bias == "free", solver="newton-cg", tol=1e-11)
    scores = peer.fit(features, y).decision_function(features)
    return scores - scores.mean(-1, keepdims=True)


# The shapes take Newton's method with and without a penalty, L-BFGS, and each in the examples' span.
@every_bias
@pytest.mark.parametrize(
    ("m", "dim", "lam"), [(60, 3, 1e-3), (200, 2, 0), (300, 30, 0.01), (12, 200, 0.01), (48, 100, 0.01)]
)
def test_softmax_scores_are_scikit_learns(bias, m, dim, lam):
    x, y = draw(m, dim)
    scores = Logistic(lam, bias=bias).fit(x, y).model(x).detach()
    np.testing.assert_allclose(scores, softmax_scores(x, y, lam, bias), atol=1e-3 if dim > 3 else 1e-6)


@every_bias
def test_softmax_converges_on_columns_in_any_units(bias):
    x, y = load_wine(return_X_y=True)
    x = np.c_[x, x**2]
    model = Logistic(bias=bias).fit(x, y).model
    weight, offset = model.weight, model.bias * (bias != "none")
    loss = torch.nn.functional.cross_entropy(torch.tensor(x) @ weight.T + offset, torch.tensor(y))
    (loss + 1e-3 * (weight.square().sum() + (bias == "penalized") * offset.square().sum())).backward()
    assert (weight.grad / torch.tensor(x).amax(0)).abs().max() < 1e-7


@pytest.mark.parametrize(("lam", "dim"), [(0.01, 2), (0.01, 40), (0, 2)])
def test_an_absent_class_under_a_free_bias_is_left_out_as_in_scikit_learn(lam, dim):
    x, y = draw(150, dim, 3)
    model = Logistic(lam, bias="free").fit(x, 2 * y, task=Task(6)).model
    np.testing.assert_allclose(model(x).detach()[:, ::2], softmax_scores(x, y, lam, "free"), atol=1e-3)
    assert (model.predict(1e4 * (x - 0.5)) % 2 == 0).all()


def test_a_separable_sample_without_a_penalty_is_reported():
    x, y = np.arange(6.0)[:, None], np.arange(6) // 2
    with pytest.warns(ConvergenceWarning, match="no minimiser"):
        assert Logistic(0).fit(x, y).model.predict(x).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("settings", "peer"),
    [
        ({}, lambda cost: LinearSVC(C=cost, loss="hinge", tol=1e-9, max_iter=10**6, random_state=0)),
        ({"bias": "free"}, lambda cost: OneVsRestClassifier(SVC(C=cost, kernel="linear", tol=1e-5))),
        (
            {"bias": "free", "kernel": "rbf"},
            lambda cost: OneVsRestClassifier(SVC(C=cost, gamma=0.1, tol=1e-5)),
        ),
    ],
)
@pytest.mark.parametrize(("m", "dim"), [(90, 3), (20, 30)])
def test_svm_scores_are_scikit_learns_one_against_the_rest(settings, peer, m, dim):
    x, y = draw(m, dim)
    fit = SoftSVM(0.002, solver="dual", tol=1e-9, gamma=0.1, **settings).fit(x, y)
    wanted = peer(1 / (2 * 0.002 * m)).fit(x, y).decision_function(x)
    np.testing.assert_allclose(fit.model(x).detach(), wanted, atol=2e-3)


def test_the_svms_gap_covers_all_classes():
    x, y = draw(80, 3)
    rough, exact = (
        SoftSVM(**how).fit(x.astype("f4"), y).facts for how in ({}, {"solver": "dual", "tol": 1e-9})
    )
    assert rough.keys() == exact.keys() == {"objective", "objective_gap"}
    assert (
        0 < rough["objective"] - exact["objective"] <= rough["objective_gap"] <= 1.01e-3 * rough["objective"]
    )


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_the_models_conform_and_no_binary_bound_applies(learner):
    check_learner(learner, KGaussians(classes=3))
    result = learning_curve(KGaussians(classes=3), learner, [2, 40], 3, test_size=50)
    assert set(result.audit["verdict"]) == {"not_applicable"}
    assert not {"w_norm", "support_size"} & set(result.trials)


@pytest.mark.parametrize("learner", [None, *LEARNERS[1:]], ids=repr)
def test_iris_is_certified_and_its_predictor_saved_without_pickle(learner):
    iris = load_iris()
    names = iris.target_names[iris.target]
    result = certify(iris.data, names, learner)
    assert result.documents["certificate"]["upper"] < 0.35
    assert (load_predictor(result.files["predictor.npz"]).predict(iris.data) == names).mean() > 0.85


@pytest.mark.parametrize("learner", LEARNERS[:2], ids=repr)
def test_a_training_ends_at_the_fit_with_its_gap_closed(learner):
    result = training_curve(KGaussians(classes=3), learner, m=30, trials=2, bounds=[], test_size=50)
    objective, gap = (result.where(quantity=name).summary["mean"] for name in ("objective", "objective_gap"))
    assert objective.is_monotonic_decreasing and gap.iloc[-1] < 1e-3 * objective.iloc[-1]
    assert (objective.to_numpy() - gap.to_numpy() <= objective.iloc[-1] + 1e-9).all()


@pytest.mark.filterwarnings("ignore::pacexp._core.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("learner", "dim"),
    [(Logistic(bias="free"), 2), (Logistic(), 70), (SoftSVM(kernel="rbf", solver="gd", max_steps=1), 2)],
)
def test_no_tensor_strays_to_the_cpu(learner, dim, lazy_device, monkeypatch):
    # The lazy device's time grows steeply with the steps, and all steps run the same code.
    monkeypatch.setattr(newton, "NEWTON_STEPS", 2)
    x, y = map(torch.from_numpy, draw(6, dim, 3))
    scores = learner.fit(x.to(lazy_device), y).model(x.to(lazy_device))
    assert scores.device.type == "lazy"
    torch.testing.assert_close(scores.cpu(), learner.fit(x, y).model(x))
