"""These functions check your own distribution, learner or bound. pacexp's own all pass them.

Each returns None, or raises `AssertionError` with what is wrong. They need no test framework.
"""

from pacexp.testing.bounds import check_bound
from pacexp.testing.distributions import check_distribution
from pacexp.testing.learners import check_learner

__all__ = ["check_bound", "check_distribution", "check_learner"]
