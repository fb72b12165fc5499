"""Inputs of any shape, other losses, errors by class, lists of learners, and no held-out rows."""

import math

import numpy as np
import pytest
import torch
from scipy import optimize, special, stats
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from pacexp import InputError, certify, certify_model, load
from pacexp.bounds import shipped_bounds
from pacexp.data import load_predictor
from pacexp.learners import KNN, LeastSquares, Logistic, ModuleLearner, Network
from pacexp.losses import Loss

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(256, size=(500, 3, 2), dtype=np.uint8)
KINDS = np.array(["cat", "dog", "owl"])[IMAGES[:, 0, 0] // 86]
X = RANDOM.normal(size=(400, 2))
VALUES = X @ [1.0, -2.0] + 0.3 * RANDOM.normal(size=400)
CLIPPED = Loss("abs", lambda score, y: (score - y).abs().clamp(max=2), range=(0, 2))
COSTS = torch.tensor([[0, 1, 4], [1, 0, 1], [2, 1, 0.0]])
COST = Loss("cost", lambda scores, y: COSTS[y, scores.argmax(-1)], range=(0, 4))


def certificate_of(result):
    return result.documents["certificate"]


def betting(losses, delta):
    """The least mean at which ten gamblers' average capital reaches 1/δ."""
    stakes = 0.9 / 2.0 ** np.arange(10)[:, None]

    def excess(mean):
        capitals = np.log1p(stakes * (mean - np.asarray(losses)) / (1 - mean)).sum(1)
        return special.logsumexp(capitals) - math.log(10 / delta)

    return optimize.brentq(excess, 0, 1 - 1e-9)


def held_out_rows(result):
    rows = [line.split(",") for line in result.files["split.csv"].decode().split()[1:]]
    return np.array([part == "held-out" for _, part in rows])


def test_images_are_certified_as_they_are_and_the_saved_predictor_takes_them(tmp_path):
    result = certify(IMAGES[:400], KINDS[:400], KNN(3), test=(IMAGES[400:], KINDS[400:]))
    predictor, certificate = load_predictor(result.save(tmp_path)), certificate_of(load(tmp_path))
    wrong = predictor.predict(IMAGES) != KINDS
    assert certificate["errors"] == wrong[:400][held_out_rows(result)].sum()
    assert certificate["test_error"] == wrong[400:].mean()
    with pytest.raises(InputError, match=r"shape \(n, 3, 2\)"):
        predictor.predict(IMAGES.reshape(500, 2, 3))
    assert certificate_of(certify_model(predictor, IMAGES[400:], KINDS[400:]))["errors"] == wrong[400:].sum()


def test_files_data_sets_and_loaders_give_the_same_certificate(tmp_path):
    y = IMAGES[:, 0, 0] // 86
    np.savez(
        tmp_path / "images.npz", x_train=IMAGES[:400], y_train=y[:400], x_test=IMAGES[400:], y_test=y[400:]
    )
    train, test = (
        TensorDataset(torch.tensor(IMAGES[part]), torch.tensor(y[part]))
        for part in np.split(np.arange(500), [400])
    )
    results = [
        certify(IMAGES[:400], y[:400], KNN(), test=(IMAGES[400:], y[400:])),
        certify(tmp_path / "images.npz", learner=KNN()),
        certify(DataLoader(train, 32, shuffle=True), learner=KNN(), test=test),
    ]
    assert len({(each["upper"], each["test_error"]) for each in map(certificate_of, results)}) == 1


def test_a_regression_is_certified_under_a_clipped_loss():
    result = certify(X, VALUES, LeastSquares(), loss=CLIPPED, delta=0.01)
    rows = held_out_rows(result)
    losses = np.abs(load_predictor(result).predict(X) - VALUES)[rows].clip(max=2)
    assert certificate_of(result)["upper"] == pytest.approx(2 * betting(losses / 2, 0.01))
    assert "mean abs loss on new rows is at most" in repr(result)
    result.plot()
    for loss, message in (("squared", "range is not finite"), ("zero_one", "too many for class labels")):
        with pytest.raises(InputError, match=message):
            certify(X, VALUES, LeastSquares(), loss=loss)


def test_a_trained_regressor_is_certified_under_a_clipped_loss():
    estimator = pytest.importorskip("sklearn.linear_model").LinearRegression().fit(X[:200], VALUES[:200])
    module = nn.Linear(2, 1).double()
    module.load_state_dict(
        {"weight": torch.tensor(estimator.coef_[None]), "bias": torch.tensor([estimator.intercept_])}
    )
    losses = np.abs(estimator.predict(X[200:]) - VALUES[200:]).clip(max=2)
    for model in (estimator, module):
        upper = certificate_of(certify_model(model, X[200:], VALUES[200:], loss=CLIPPED))["upper"]
        assert upper == pytest.approx(2 * betting(losses / 2, 0.05))


def test_targets_0_and_1_are_never_turned_into_signs_unasked():
    module, y = nn.Sequential(nn.Linear(2, 1), nn.Sigmoid()), (VALUES > 0).astype(int)
    with pytest.raises(InputError, match="values or classes"):
        certify_model(module, X, y, loss=CLIPPED)
    total = (module(torch.tensor(X).float())[:, 0] - torch.tensor(y)).abs().sum().item()
    assert certificate_of(certify_model(module, X, y, loss=CLIPPED, regression=True))[
        "errors"
    ] == pytest.approx(total)


def test_a_cost_matrix_and_the_error_in_each_class():
    x, truth = IMAGES.reshape(500, -1), (IMAGES[:, 0, 0] // 86).astype(int)
    model = pytest.importorskip("sklearn.neighbors").KNeighborsClassifier().fit(x[:200], KINDS[:200])
    predicted = np.searchsorted(model.classes_, model.predict(x[200:]))
    losses = COSTS[truth[200:], predicted].double()
    upper = certificate_of(certify_model(model, x[200:], KINDS[200:], loss=COST))["upper"]
    assert upper == pytest.approx(4 * betting(losses / 4, 0.05))

    certificate = certificate_of(certify_model(model, x[200:], KINDS[200:], by_class=True))
    assert certificate["total_delta"] == 0.1
    for row in certificate["classes"]:
        own = KINDS[200:] == row["label"]
        errors = (predicted != truth[200:])[own].sum()
        assert row["upper"] == pytest.approx(stats.beta.ppf(1 - 0.05 / 3, errors + 1, own.sum() - errors))


def test_the_best_of_several_learners_is_kept_at_its_share_of_delta():
    learners, y = {"wide": KNN(150), "linear": Logistic(), "far": KNN(200)}, VALUES > 0
    result = certify(X, y, learners, by_class=True)
    alone = {
        name: certificate_of(certify(X, y, each, delta=0.05 / 3, by_class=True))
        for name, each in learners.items()
    }
    certificate = certificate_of(result)
    assert {row["learner"]: row["upper"] for row in certificate["learners"]} == {
        k: v["upper"] for k, v in alone.items()
    }
    assert certificate["upper"] == alone["linear"]["upper"] == min(each["upper"] for each in alone.values())
    for key in ("training_bounds", "classes"):
        assert certificate[key] == alone["linear"][key]
    assert (certificate["delta"], certificate["total_delta"]) == (0.05, pytest.approx(0.15))
    assert (load_predictor(result).predict(X) != y)[held_out_rows(result)].sum() == certificate["errors"]


def test_without_held_out_rows_the_certificate_is_the_training_set_bound():
    result = certify(X, VALUES > 0, Logistic(), holdout=0, bounds=["vapnik_relative"])
    certificate = certificate_of(result)
    errors = (load_predictor(result).predict(X) != (VALUES > 0)).sum()
    expected = shipped_bounds()["vapnik_relative"](growth=("halfspaces", 2), errors=errors, m=400, delta=0.05)
    assert (certificate["upper"], certificate["total_delta"]) == (pytest.approx(expected), 0.05)
    assert f"{errors} of 400 training rows" in repr(result)
    counted = certify(X, VALUES, Network([1], bits=4), holdout=0, loss=CLIPPED)
    assert certificate_of(counted)["method"] == "Occam, kl"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "must not see the training rows"),
        ({"data": X, "target": VALUES > 0, "learner": KNN()}, "no training-set bound"),
        ({"data": X, "target": VALUES > 0, "learner": ModuleLearner(nn.Linear)}, "no training-set bound"),
        ({"data": X, "target": VALUES > 0, "by_class": True}, "needs held-out rows"),
    ],
)
def test_what_needs_held_out_rows_is_refused_without_them(arguments, message):
    with pytest.raises(InputError, match=message):
        certify(**arguments, holdout=0)
