import functools

import pytest
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from pacexp import InputError, learning_curve
from pacexp.distributions import NoisyPolynomial, TwoGaussians
from pacexp.engine.sweep import expand, labelled, parameters_of
from pacexp.learners import KNN, EstimatorLearner, LeastSquares, ModuleLearner


class Net(nn.Sequential):
    def __init__(self, dim=2, width=2):
        super().__init__(nn.Linear(dim, width), nn.Tanh(), nn.Linear(width, 1))


def risks(learner, sweep=None):
    result = learning_curve(TwoGaussians(dim=2), learner, [16], 2, sweep=sweep, bounds=[], test_size=200)
    return result.keys[2:], result.trials["zero_one/test_risk"].tolist()


def learners(learner, sweep):
    return [variant.learner for _, group in expand(TwoGaussians(), learner, sweep) for variant in group]


def test_sweeping_a_factorys_argument_equals_separate_runs():
    apart = [risks(ModuleLearner(functools.partial(Net, width=width), steps=3))[1] for width in (1, 5)]
    assert apart[0] != apart[1]
    assert risks(ModuleLearner(Net, steps=3), {"factory.width": [1, 5]}) == (["width"], apart[0] + apart[1])


def test_sweeping_an_estimators_parameter_equals_separate_runs():
    own = SVC(C=3)
    apart = [risks(EstimatorLearner(SVC(C=c)))[1] for c in (0.01, 100)]
    assert apart[0] != apart[1]
    assert risks(EstimatorLearner(own), {"C": [0.01, 100]}) == (["C"], apart[0] + apart[1])
    assert own.C == 3


@pytest.mark.parametrize("key", ["C", "svc__C", "estimator.svc.C", "learner.estimator.svc__C", "learner.C"])
def test_a_pipelines_step_is_reached_by_any_end_of_its_path(key):
    learner = EstimatorLearner(make_pipeline(StandardScaler(), SVC()))
    assert [each.estimator[-1].C for each in learners(learner, {key: [2, 5]})] == [2, 5]


def test_an_optimisers_argument_is_reached():
    (learner,) = learners(ModuleLearner(Net, optimizer=torch.optim.SGD), {"momentum": [0.5]})
    assert learner.optimizer.keywords == {"momentum": 0.5}


def test_a_field_keeps_its_sweep_from_a_factory_and_an_estimator():
    assert [each.factory for each in learners(ModuleLearner(Net), {"dim": [3, 4]})] == [Net, Net]
    squares, svc = learners([LeastSquares(), EstimatorLearner(SVC())], {"degree": [7]})
    assert (squares.degree, svc.estimator.degree) == (7, 3)


def test_an_int_and_an_equal_float_are_two_points():
    def run(values):
        tree = EstimatorLearner(DecisionTreeClassifier(max_depth=1))
        sweep = {"max_features": values}
        return learning_curve(TwoGaussians(dim=10), tree, [100], 3, sweep=sweep, bounds=[], test_size=200)

    alone = [run([value]).trials["zero_one/test_risk"].mean() for value in (1, 1.0)]
    together = run([1, 1.0, 1]).where(quantity="test_risk").summary
    assert alone[0] != alone[1]
    assert together["max_features"].tolist() == ["1", "1.0"]
    assert together["mean"].tolist() == pytest.approx(alone)


def test_objects_that_print_alike_stay_apart_and_equal_learners_merge():
    factories = [lambda width=width: Net(width=width) for width in (1, 5)]
    ((_, variants),) = expand(TwoGaussians(), ModuleLearner(Net), {"factory": factories})
    first, second = (each.keys["factory"] for each in variants)
    assert [each.learner.factory for each in variants] == factories
    assert second == f"{first} #2" and "0x" not in first
    assert list(labelled([EstimatorLearner(SVC()), EstimatorLearner(SVC())])) == ["SVC", "SVC #2"]
    assert list(labelled([KNN(k=3), KNN(k=3)])) == ["KNN"]


def test_a_column_keeps_its_whole_key_in_a_clash():
    learner = EstimatorLearner(make_pipeline(StandardScaler(), SVC()))
    ((_, (variant,)),) = expand(TwoGaussians(), learner, {"svc.tol": [0.1]}, reserved=["tol"])
    assert variant.keys == {"learner": "Pipeline", "svc.tol": 0.1}


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("lam", "must map parameters"),
        ({"factory.widht": [1]}, "they have factory, dim, width"),
        ({"width": [1], "factory.width": [2]}, "give width once"),
        ({"width": []}, "at least one value"),
        ({"m": [1]}, "a column 'm' of their own"),
    ],
)
def test_a_wrong_sweep_is_refused(sweep, message):
    with pytest.raises(InputError, match=message):
        learners(ModuleLearner(Net), sweep)


def test_parameters_are_listed_by_their_full_keys():
    found = parameters_of(NoisyPolynomial(noise=0.5), [EstimatorLearner(SVC()), KNN(k=3)])
    assert (found["distribution.noise"], found["learner.estimator.C"], found["compare.0.k"]) == (0.5, 1.0, 3)
