"""These bounds say how near the textbook's subgradient descent comes to the soft-SVM's least objective."""

import numpy as np

from pacexp.bounds.arrays import Numbers, counts, numbers, plain, positive
from pacexp.bounds.declaration import bound


def subgradient_excess(steps: Numbers, rho: Numbers, lam: Numbers) -> Numbers:
    """Return ρ²(1 + ln T)/(λT), which bounds the excess soft-SVM objective after T subgradient steps.

    It holds for the mean of the T = `steps` iterates. ρ bounds the norms of the sample's inputs, with the
    constant 1 of a penalised bias. Arguments broadcast.

    >>> round(subgradient_excess(1000, rho=2, lam=0.1), 4)
    0.3163
    """
    steps = counts("steps", steps)
    return plain(numbers("rho", rho) ** 2 * (1 + np.log(steps)) / (positive("lam", lam) * steps))


@bound(mode="SURE", quantity="objective_gap", title="ρ²(1 + ln T)/(λT)", textbook=True)
def _subgradient_descent(
    descent_steps: np.ndarray, svm_lam: float, sample_radius: np.ndarray, gap_slack: np.ndarray
) -> Numbers:
    """The mean of T subgradient iterates has a soft-SVM objective within ρ²(1 + ln T)/(λT) of the least.

    The steps have size 1/(2λt), and ρ is the sample's largest norm after appending the bias coordinate.
    The duality gap overstates the objective's excess a little, and the most by which it can is added.
    """
    return subgradient_excess(descent_steps, sample_radius, svm_lam) + gap_slack


@bound(mode="EXP", quantity="objective_gap", title="ρ²(1 + ln T)/(λT)", textbook=True)
def _stochastic_descent(
    minibatch_steps: np.ndarray, svm_lam: float, sample_radius: np.ndarray, gap_slack: np.ndarray
) -> Numbers:
    """`subgradient_descent` holds in expectation if each step's minibatch is drawn independently."""
    return subgradient_excess(minibatch_steps, sample_radius, svm_lam) + gap_slack
