"""A learner is an algorithm that fits a model to each of many samples at once."""

from pacexp.learners.base import Fit, Learner, Samples
from pacexp.learners.disagreement import Disagreement
from pacexp.learners.erm import ERM
from pacexp.learners.estimator import EstimatorLearner
from pacexp.learners.function import FunctionLearner
from pacexp.learners.hard_svm import HardSVM
from pacexp.learners.held_out import HeldOut
from pacexp.learners.hinge import HingeMinimizer
from pacexp.learners.knn import KNN
from pacexp.learners.least_squares import LeastSquares
from pacexp.learners.logistic import Logistic
from pacexp.learners.mapped import Mapped
from pacexp.learners.mdl import MDL
from pacexp.learners.memorize import Memorize
from pacexp.learners.module import ModuleLearner
from pacexp.learners.network import Network
from pacexp.learners.pac_bayes import PACBayes
from pacexp.learners.perceptron import Perceptron
from pacexp.learners.pick_to_learn import PickToLearn
from pacexp.learners.srm import SRM
from pacexp.learners.svm import SoftSVM, TunedLam

__all__ = [
    "ERM",
    "KNN",
    "MDL",
    "SRM",
    "Disagreement",
    "EstimatorLearner",
    "Fit",
    "FunctionLearner",
    "HardSVM",
    "HeldOut",
    "HingeMinimizer",
    "Learner",
    "LeastSquares",
    "Logistic",
    "Mapped",
    "Memorize",
    "ModuleLearner",
    "Network",
    "PACBayes",
    "Perceptron",
    "PickToLearn",
    "Samples",
    "SoftSVM",
    "TunedLam",
]
