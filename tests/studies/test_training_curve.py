from dataclasses import replace

import numpy as np
import pytest
import torch

from pacexp import ConvergenceWarning, InputError, draw_training, learning_curve, training_curve
from pacexp.distributions import BallHalfspace, TwoGaussians
from pacexp.learners import KNN, Logistic, Network, SoftSVM
from pacexp.solvers import gradient_descent

GAUSSIANS = TwoGaussians(dim=3)


@pytest.mark.filterwarnings("ignore::pacexp.ConvergenceWarning")
@pytest.mark.parametrize(
    ("learner", "field"),
    [
        (SoftSVM(), "max_steps"),
        (SoftSVM(bias="free"), "max_steps"),
        (SoftSVM(kernel="rbf", solver="gd"), "max_steps"),
        (Network([4]), "steps"),
    ],
)
def test_each_step_is_the_learner_stopped_there(learner, field):
    common = {"trials": 4, "bounds": ["margin"], "test_size": 200}
    watched = training_curve(GAUSSIANS, learner, 32, steps=[2, 9], **common)
    for step in (2, 9):
        stopped = learning_curve(
            GAUSSIANS, replace(learner, **{field: step + (field == "max_steps")}), [32], **common
        ).trials
        numbers = stopped.select_dtypes("float").columns
        assert watched.where(step=step).trials[numbers].to_numpy() == pytest.approx(
            stopped[numbers], rel=1e-4
        )


def test_it_is_one_pass(monkeypatch):
    calls, step = [], gradient_descent._step
    monkeypatch.setattr(gradient_descent, "_step", lambda *given: calls.append(1) or step(*given))
    training_curve(GAUSSIANS, SoftSVM(tol=1e-9), 32, 3, steps=range(12), bounds=[], workers=1)
    assert len(calls) == 12


@pytest.mark.parametrize("learner", [SoftSVM(tol=1e-5), Logistic(lam=0.01), Logistic(lam=0.01, bias="none")])
def test_the_gap_bounds_the_objectives_excess_until_every_trial_stops(learner):
    result = training_curve(BallHalfspace(noise=0.1), learner, 64, 40)
    assert "violated" not in set(result.audit["verdict"])
    objective, gap = (
        result.trials.pivot(index="trial", columns="step", values=name)
        for name in ("objective", "objective_gap")
    )
    assert objective.columns[0] == 0 and objective.columns[-1] < learner.last_step
    assert (objective.diff(axis=1).iloc[:, 1:] <= 1e-7).all().all()

    x, y = draw_training(BallHalfspace(noise=0.1), 64, 40)
    fit = learner.fit(x, y)
    margins = (y * fit.model(x)).detach().double()
    loss = torch.relu(1 - margins) if isinstance(learner, SoftSVM) else torch.log1p(torch.exp(-margins))
    least = (loss.mean(-1) + 0.01 * fit.facts["w_norm"] ** 2).detach().numpy()
    assert objective.iloc[:, -1].to_numpy() == pytest.approx(least, rel=1e-4)
    assert np.all(objective.to_numpy() - least[:, None] <= gap.to_numpy() + 1e-6)


def test_only_the_last_step_warns_and_sweeps_keep_their_columns():
    with pytest.warns(ConvergenceWarning, match="6 of 6 trials"):
        result = training_curve(GAUSSIANS, SoftSVM(max_steps=5), 32, 3, sweep={"lam": [0.01, 0.1]}, bounds=[])
    assert result.keys == ["learner", "m", "lam", "step"]
    assert result.summary["step"].unique().tolist() == [0, 1, 2, 3, 4]


def test_a_learner_without_steps_is_refused():
    class Own(SoftSVM):
        def train(self, samples):
            return Logistic().train(samples)

    for learner in (KNN(), SoftSVM(solver="dual"), Own()):
        with pytest.raises(InputError, match="no steps to watch"):
            training_curve(GAUSSIANS, learner)
    with pytest.raises(InputError, match="from 0 to 300"):
        training_curve(GAUSSIANS, Network(), steps=[301])


def test_the_experiment_runs(run_exp):
    result = run_exp("+exp=descent", "trials=3", "m=32", "steps=8")
    assert result.summary["step"].unique().tolist() == [0, 1, 2, 3, 4, 6, 8]
