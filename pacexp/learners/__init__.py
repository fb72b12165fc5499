"""Learning algorithms, batched over trials."""

from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.estimator import EstimatorLearner
from pacexp.learners.hinge import HingeMinimizer
from pacexp.learners.logistic import Logistic
from pacexp.learners.module import ModuleLearner
from pacexp.learners.network import Network
from pacexp.learners.svm import SoftSVM, TunedLam

__all__ = [
    "EstimatorLearner",
    "Fit",
    "HingeMinimizer",
    "Learner",
    "Logistic",
    "ModuleLearner",
    "Network",
    "Samples",
    "SoftSVM",
    "TunedLam",
]
