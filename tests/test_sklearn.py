import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from pacexp import InputError
from pacexp.learners import EstimatorLearner, HeldOut, Perceptron, SoftSVM
from pacexp.sklearn import Classifier, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::pacexp.ConvergenceWarning")


@pytest.mark.parametrize(
    "estimator", [Classifier(), Classifier(Perceptron(max_updates=300)), Regressor()], ids=repr
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(each["status"] == "passed" for each in results) > 40


def test_a_grid_search_reaches_the_learners_fields():
    x = np.random.default_rng(0).normal(5, 3, (120, 2))
    y = np.where(((x - 5) ** 2).sum(1) > 12, "far", "near")
    learner = HeldOut(SoftSVM(lam=0.001))
    grid = {"classifier__learner__learner__kernel": [None, "rbf"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), Classifier(learner)), grid, cv=2).fit(x, y)
    assert search.best_estimator_[-1].learner.learner.kernel == "rbf" and search.score(x, y) > 0.85
    assert learner.learner.kernel is None


def test_parameters_change_together_and_reach_a_wrapped_estimator():
    both = Classifier(SoftSVM()).set_params(learner__batch_size=4, learner__solver="subgradient")
    assert both.learner == SoftSVM(solver="subgradient", batch_size=4)
    wrapped = Classifier(EstimatorLearner(SVC())).set_params(learner__estimator__C=7)
    assert wrapped.get_params()["learner__estimator__C"] == 7
    with pytest.raises(InputError, match="lam"):
        both.set_params(learner__lamda=1)
