import numpy as np
import pytest
import torch

from pacexp import InputError, training_curve
from pacexp.bounds import descent, shipped_bounds
from pacexp.distributions import TwoGaussians
from pacexp.learners import Perceptron, SoftSVM
from pacexp.testing import check_learner

pytestmark = pytest.mark.filterwarnings("ignore::pacexp.ConvergenceWarning")
GAUSSIANS = TwoGaussians(3)
X, Y = GAUSSIANS.sample(40, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("bias", ["penalized", "none"])
def test_it_is_the_textbooks_recursion_and_its_gap_covers_its_excess(bias):
    lam, steps, y = 0.1, 50, Y.double().numpy()
    x = np.c_[X.double().numpy(), np.full(len(y), bias == "penalized")]
    iterates = [np.zeros(4)]
    for t in range(1, steps):
        w = iterates[-1]
        iterates.append(w - (2 * lam * w - (y * (y * (x @ w) < 1)) @ x / len(y)) / (2 * lam * t))
    mean = np.mean(iterates, 0)
    with torch.inference_mode():
        fit = SoftSVM(lam, bias=bias, solver="subgradient", max_steps=steps).fit(X.double(), Y)
    np.testing.assert_allclose([*fit.model.weight.tolist(), fit.model.bias.item()], mean, atol=1e-12)
    least = SoftSVM(lam, bias=bias, solver="gd", tol=1e-7).fit(X, Y).facts["objective"].item()
    excess = lam * mean @ mean + np.maximum(0, 1 - y * (x @ mean)).mean() - least
    assert excess - 1e-12 <= fit.facts["objective_gap"] <= excess + 1e-5
    assert excess <= descent.subgradient_excess(steps, np.linalg.norm(x, axis=1).max(), lam)


def test_minibatches_keep_the_trials_apart_and_serve_many_classes():
    check_learner(SoftSVM(0.1, solver="subgradient", max_steps=5, batch_size=2))


@pytest.mark.parametrize(("batch_size", "name"), [(None, "subgradient_descent"), (2, "stochastic_descent")])
def test_its_guarantee_is_audited_at_each_step(batch_size, name):
    learner, both = (
        SoftSVM(1.0, solver="subgradient", batch_size=batch_size),
        ["subgradient_descent", "stochastic_descent"],
    )
    result = training_curve(
        GAUSSIANS, learner, 16, 40, steps=[0, 10, 200], bounds=[shipped_bounds()[n] for n in both]
    )
    verdicts = result.audit.groupby("bound")["verdict"].agg(set).to_dict()
    assert verdicts.pop(name) == {"consistent"} and list(verdicts.values()) == [{"not_applicable"}]
    start, early, late = result.where(quantity="objective_gap").summary["mean"]
    assert late < early / 5 and early < start


@pytest.mark.parametrize("options", [{"bias": "free"}, {"kernel": "rbf"}, {"solver": "gd", "batch_size": 4}])
def test_it_refuses_what_the_textbook_does_not_cover(options):
    with pytest.raises(InputError, match="subgradient"):
        SoftSVM(**{"solver": "subgradient"} | options)


def test_the_perceptrons_steps_are_its_updates():
    trials = training_curve(
        TwoGaussians(2, distance=0), Perceptron(), 30, 2, steps=[0, 1, 7], bounds=[]
    ).trials
    assert trials["updates"].tolist() == trials["step"].tolist() == [0, 0, 1, 1, 7, 7]
