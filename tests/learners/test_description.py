import dataclasses
import functools

import pytest
import torch
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pacexp.learners import (
    KNN,
    EstimatorLearner,
    FunctionLearner,
    HardSVM,
    HeldOut,
    Learner,
    Logistic,
    Mapped,
    ModuleLearner,
    Network,
    PickToLearn,
    SoftSVM,
)


def fine_tune(x, y, seed=0):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("learner", "text"),
    [
        (SoftSVM(gamma=2, degree=5), "SoftSVM(lam=0.01)"),
        (HardSVM(kernel="rbf"), "HardSVM(kernel='rbf', gamma=1.0)"),
        (HeldOut(Logistic(bias="free")), "HeldOut(Logistic(lam=0.001, bias='free'), fraction=0.3)"),
        (FunctionLearner(fine_tune), "FunctionLearner(fine_tune)"),
        (EstimatorLearner(SVC(C=2)), "EstimatorLearner(SVC(C=2))"),
        (ModuleLearner(fine_tune, epochs=10), "ModuleLearner(factory=fine_tune, lr=0.03, epochs=10)"),
        (
            ModuleLearner(functools.partial(fine_tune, seed=1), optimizer=torch.optim.SGD),
            "ModuleLearner(factory=partial(fine_tune, seed=1), steps=300, lr=0.03, "
            "optimizer=torch.optim.sgd.SGD)",
        ),
        (Mapped(lambda x: x, KNN()), "Mapped(phi=<lambda>, learner=KNN(k=5))"),
    ],
)
def test_a_repr_shows_the_settings_that_govern_the_learner(learner, text):
    assert repr(learner) == text


@pytest.mark.parametrize(
    ("learner", "hidden"),
    [
        (SoftSVM(), {"gamma": 3.0, "degree": 2}),
        (SoftSVM(kernel="rbf"), {"degree": 2}),
        (SoftSVM(kernel="poly"), {}),
        (Network([2], steps=3), {}),
        (ModuleLearner(torch.nn.Linear, epochs=2), {"steps": 7}),
        (PickToLearn(KNN(1)), {"final": 3}),
    ],
)
def test_a_number_that_the_repr_hides_does_not_change_the_fit(learner, hidden):
    numbers = {name: value for name, value in vars(learner).items() if type(value) in (int, float)}
    changed = {name: value + (1 if type(value) is int else 0.5) for name, value in numbers.items()}
    same = {
        name
        for name in numbers
        if repr(dataclasses.replace(learner, **{name: changed[name]})) == repr(learner)
    }
    assert same == set(hidden)
    if hidden:
        x = torch.randn(12, 2, generator=torch.Generator().manual_seed(0))
        fits = [each.fit(x, x[:, 0] > 0) for each in (learner, dataclasses.replace(learner, **hidden))]
        assert torch.equal(fits[0].model(x), fits[1].model(x))


def test_users_learners_that_differ_have_different_reprs():
    class Plain(Learner):
        def __init__(self, rate):
            self.rate = rate

        def train(self, samples):
            raise NotImplementedError

    class OwnUse(SoftSVM):
        def train(self, samples):
            raise NotImplementedError

    def long_pipeline(with_mean):
        steps = [
            (f"scaler_{i}", StandardScaler(copy=False, with_mean=with_mean or i != 14)) for i in range(28)
        ]
        return EstimatorLearner(Pipeline([*steps, ("svc", SVC())]))

    assert repr(Plain(2)) == "Plain(rate=2)"
    assert repr(OwnUse(gamma=2)) == "OwnUse(lam=0.01, gamma=2.0)"
    assert repr(long_pipeline(True)) != repr(long_pipeline(False))
