"""Learning algorithms, batched over trials."""

from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.estimator import EstimatorLearner
from pacexp.learners.module import ModuleLearner

__all__ = ["EstimatorLearner", "Fit", "Learner", "ModuleLearner", "Samples"]
