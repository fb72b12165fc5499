"""Structural risk minimisation shares δ among a sequence of classes."""

import math

import numpy as np

from pacexp.bounds.arrays import Numbers, counts, numbers
from pacexp.bounds.declaration import bound
from pacexp.bounds.finite import union_gap
from pacexp.bounds.growth import AnyGrowth, Growth
from pacexp.bounds.vc import vc_mcdiarmid_gap


def srm_gap(m: Numbers, n: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """Return `vc_mcdiarmid_gap` at 6δ/(πn)², which holds for every class H_n, n = 1, 2, ..., at once.

    `growth` is that of H_n.

    >>> round(srm_gap(10_000, 3, Growth("sauer", 4), 0.05), 4)
    0.0998
    """
    weight = 6 / (math.pi * counts("n", n)) ** 2
    return vc_mcdiarmid_gap(m, growth, weight * numbers("delta", delta, 0, 1, "()"))


def class_gap(m: int, growth: Growth | None, log_size: float | None, delta: float) -> float:
    """Bound a class's largest gap by the lesser of two formulas. They ignore the data, so δ is not split."""
    gaps = [] if growth is None else [vc_mcdiarmid_gap(m, growth, delta)]
    return min(gaps if log_size is None else [*gaps, union_gap(m, log_size, delta)])


def oracle_slacks(gaps: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return how far SRM may fall short of each class's best rule: 2ε_n if the penalties are the gaps ε_n."""
    return gaps + penalties + (gaps - penalties).max()


@bound(mode="HP", quantity="gap", title="SRM", textbook=True)
def _srm(srm_gaps: np.ndarray, srm_index: np.ndarray) -> np.ndarray:
    """|L_D − L_S| ≤ ε_n(m, w(n)δ) for every n and every rule of H_n, so also for the pair that SRM chose.

    The classes and their weights w, which sum to at most 1, are fixed beforehand. ε_n is
    `vc_mcdiarmid_gap`, or `finite_class_gap` where that is smaller.
    """
    return srm_gaps[srm_index - 1]


@bound(mode="HP", title="SRM, oracle")
def _srm_oracle(
    srm_best_risks: np.ndarray, srm_gaps: np.ndarray, srm_penalties: np.ndarray, converged: np.ndarray
) -> np.ndarray:
    """L_D(SRM) ≤ min over n of [inf over H_n of L_D + 2ε_n(m, w(n)δ)].

    Where SRM's penalties p_n are not those ε_n (another δ, or a scale), 2ε_n becomes
    ε_n + p_n + max_k (ε_k − p_k). It needs exact ERM in every class.
    """
    return np.where(converged, (srm_best_risks + oracle_slacks(srm_gaps, srm_penalties)).min(), np.inf)
