"""Learning algorithms, batched over trials."""

from pacexp.learners.base import Fit, Learner, Samples

__all__ = ["Fit", "Learner", "Samples"]
