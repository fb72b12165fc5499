"""A risk can be so heavy-tailed over samples that its mean misleads. These functions detect that."""

import math

import numpy as np

from pacexp._core.inheritance import is_ours
from pacexp.distributions.base import Distribution
from pacexp.distributions.regression import LinearGaussian, NoisyFunction
from pacexp.learners.base import Learner
from pacexp.learners.least_squares import LeastSquares

_DOMINANT_SHARE = 0.25
_LEAST_TRIALS_TO_JUDGE = 100
_ROUNDING = 1e-9


def tail_index(distribution: Distribution, learner: Learner, m: int, dim: int) -> float:
    """Return the order from which the risk's moments over samples are infinite, or inf if none is known."""
    # A user's subclass may draw or train in another way than the theory assumes.
    ours = is_ours(type(distribution)) and is_ours(type(learner))
    if not (ours and isinstance(learner, LeastSquares) and isinstance(distribution, NoisyFunction)):
        return math.inf
    has_bias = learner.bias == "free"
    free = m - has_bias
    if not (distribution.noise and learner.degree and free) or (learner.lam and learner.degree == 1):
        return math.inf
    if dim == 1 and has_bias:
        # All inputs fall within ε of each other with chance ε^(m − 1), and the risk is then ε^(−2·degree).
        return free / (2 * learner.degree)
    if isinstance(distribution, LinearGaussian) and learner.degree == 1:
        return (abs(free - dim) + 1) / 2
    return math.inf


def tails(index: float, excess: np.ndarray, loss: str) -> str:
    """Classify the risk as "infinite mean", "heavy" (its variance is or looks infinite) or "ordinary"."""
    if index <= 1:
        return "infinite mean"
    return "heavy" if index <= 2 or (loss != "zero_one" and _looks_heavy(excess)) else "ordinary"


def _looks_heavy(excess: np.ndarray) -> bool:
    """Say whether one trial dominates the sum, or Hill's estimate of the tail index is clearly below 2."""
    if len(excess) < _LEAST_TRIALS_TO_JUDGE:
        return False
    count = math.isqrt(len(excess))
    threshold, *largest = np.sort(excess)[-count - 1 :]
    if threshold <= _ROUNDING:
        return bool(largest[-1] > _ROUNDING)
    inverse_index = np.log(largest).mean() - math.log(threshold)
    return largest[-1] > _DOMINANT_SHARE * np.abs(excess).sum() or inverse_index > 0.5 + 1 / math.sqrt(count)
