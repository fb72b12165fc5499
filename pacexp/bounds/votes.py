"""The chance that the majority of the labels seen at one point is wrong."""

import math

import numpy as np
from scipy import special


def majority_against(votes: np.ndarray, agreement: float, tie: float) -> np.ndarray:
    """P(fewer than half of n votes agree) + tie · P(exactly half), each agreeing with that probability."""
    n = np.asarray(votes, dtype=np.float64)

    def at_most(k: np.ndarray) -> np.ndarray:
        tail = special.betaincc(np.maximum(k + 1, 1), np.maximum(n - k, 1), agreement)
        return np.where(k < 0, 0.0, np.where(k >= n, 1.0, tail))

    return (1 - tie) * at_most((n - 1) // 2) + tie * at_most(n // 2)


def vote_counts(m: int, mass: float) -> tuple[np.ndarray, np.ndarray]:
    """The values of Bin(m, mass) with their probabilities, less tails below 1e-30."""
    if mass in (0, 1):
        return np.array([int(m * mass)]), np.ones(1)
    reach = 12 * math.sqrt(m * mass * (1 - mass)) + 50
    n = np.arange(max(0, math.floor(m * mass - reach)), min(m, math.ceil(m * mass + reach)) + 1)
    # Ratios of neighbouring terms stay accurate at m = 1e9, where log-gamma differences do not.
    steps = np.log((m - n[:-1]) / n[1:]) + special.logit(mass)
    return n, special.softmax(np.concatenate([[0.0], steps.cumsum()]))
