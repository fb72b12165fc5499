from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import ExtraTreeClassifier

from pacexp import ConvergenceWarning, InputError
from pacexp.distributions import XOR
from pacexp.learners import EstimatorLearner
from pacexp.testing import check_learner

X, Y = XOR().sample(100, batch=(3,), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(copy=False), ExtraTreesClassifier(2)),
        QuadraticDiscriminantAnalysis(),
        KNeighborsClassifier(5),
        SVC(),
        Ridge(),
    ],
)
def test_estimators_pass_the_checks(estimator):
    check_learner(EstimatorLearner(estimator))


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(2), SVC()])
def test_predictions_are_the_estimators_own_ties_included(estimator):
    model = EstimatorLearner(estimator).fit(X, Y).model
    assert not hasattr(estimator, "classes_")
    estimator.fit(X[1].double(), Y[1])
    assert model.predict(X[0])[1].tolist() == estimator.predict(X[0].double()).tolist()
    if isinstance(estimator, SVC):
        np.testing.assert_allclose(model[1](X[0]), estimator.decision_function(X[0].double()), atol=1e-9)


def test_each_trial_is_seeded_unless_the_user_fixed_the_seed():
    def states(estimator):
        model = EstimatorLearner(make_pipeline(estimator)).fit(X, Y).model
        return {each.estimator[0].random_state for each in model}

    assert len(states(ExtraTreeClassifier())) == 3
    assert states(ExtraTreeClassifier(random_state=7)) == {7}


def test_one_class_gives_that_class_and_a_missing_class_keeps_its_index():
    learner = EstimatorLearner(LogisticRegression())
    labels = torch.stack([torch.ones(100), -torch.ones(100)])
    assert torch.equal(learner.fit(X[:2], labels).model.predict(X[2]).float(), labels)
    model = learner.fit([[-9.0], [9.0]], [0, 3]).model
    assert model([[9.0]]).tolist() == [[0, 0, 0, 1]]


def test_non_convergence_and_too_small_samples_are_reported():
    with pytest.warns(ConvergenceWarning, match="3 of 3 trials"):
        EstimatorLearner(LogisticRegression(max_iter=1)).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="constant rule"):
        fit = EstimatorLearner(KNeighborsClassifier(5)).fit([[0.0], [1.0], [2.0]], [-1, -1, 1])
    assert fit.model.predict([[2.0]]).tolist() == [-1]


@pytest.mark.parametrize(("k", "m"), [(25, 24), (51, 3), (500, 100)])
def test_more_neighbours_than_examples_give_the_majority(k, m):
    y = torch.where(torch.arange(m) <= m // 2, -1, 1)
    with pytest.warns(ConvergenceWarning, match="constant rule"):
        model = EstimatorLearner(KNeighborsClassifier(k)).fit(X[0, :m], y).model
    assert (model.predict(X[1]) == -1).all()


def test_a_fault_of_the_data_is_not_blamed_on_its_size():
    with pytest.raises(InputError, match="fails at m = 100"):
        EstimatorLearner(QuadraticDiscriminantAnalysis()).fit(X[..., [0, 0]], Y)


class WithoutHoles(LogisticRegression):
    def fit(self, x, y):
        if y.max() >= len(set(y)):
            raise ValueError("labels must be 0, 1, ... without a hole")
        return super().fit(x, y)


def test_an_estimator_that_refuses_an_absent_class_still_predicts_the_others():
    x, y = np.repeat([[-9.0], [9.0], [30.0]], 20, 0), np.repeat([1, 3, 4], 20)
    model = EstimatorLearner(WithoutHoles()).fit(x, y).model
    assert model.predict(x).tolist() == y.tolist()
    assert type(model.estimator) is WithoutHoles


class TorchInside(ClassifierMixin, BaseEstimator):
    """Float32 weights, inputs as they come, and gradients as torch has them by default."""

    def fit(self, x, y):
        self.weight_ = torch.zeros(x.shape[1], requires_grad=True)
        (torch.as_tensor(x) @ self.weight_ * torch.as_tensor(2 * y - 1)).mean().backward()
        return self

    def decision_function(self, x):
        return (torch.as_tensor(x) @ self.weight_.grad).numpy()

    def predict(self, x):
        return (self.decision_function(x) > 0).astype(int)


def test_neither_our_dtype_nor_no_grad_reaches_an_estimator_with_torch_inside():
    scores = EstimatorLearner(TorchInside()).fit(X.double(), Y).model(X)
    torch.testing.assert_close(scores.float(), (X @ (Y[..., None] * X).mean(1)[..., None])[..., 0])


def test_liblinear_fits_do_not_depend_on_other_threads():
    def scores(seed):
        return EstimatorLearner(LinearSVC(dual=True, tol=0.5)).fit(X, Y, seed=seed).model(X)

    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, list(pool.map(scores, range(4))), map(scores, range(4))))


@pytest.mark.parametrize(
    ("estimator", "m", "message"),
    [
        (SVC, 100, "an instance"),
        (StandardScaler(), 100, "an instance"),
        (Ridge(), 100, "needs a classifier"),
        (SVC(C=-1), 8, "'C' parameter"),
        (LogisticRegression(l1_ratio=1, solver="lbfgs"), 8, "fails at m = 8: .*lbfgs"),
        (MultinomialNB(), 8, "Negative values"),
        (SVC(class_weight={0: 1, 2: 5}), 8, "class_weight"),
        (make_pipeline(FunctionTransformer(lambda x: x - x.mean(0)), SVC()), 100, "rest of the batch"),
    ],
)
def test_bad_estimators_are_named(estimator, m, message):
    with pytest.raises(InputError, match=message):
        EstimatorLearner(estimator).fit(X[:, :m], Y[:, :m])
