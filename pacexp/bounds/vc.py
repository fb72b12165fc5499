"""Bounds from the growth function, for the 0-1 loss of binary rules."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pacexp.bounds.arrays import Numbers, counts, log_inverse, numbers, part_of, plain
from pacexp.bounds.growth import LN2, Growth, log_growth

__all__ = [
    "srm_gap",
    "vapnik_relative",
    "vc_classic_gap",
    "vc_expected_gap",
    "vc_markov_gap",
    "vc_mcdiarmid_gap",
    "vc_zero_error",
]

AnyGrowth = Growth | Sequence[Any]


def vc_expected_gap(m: Numbers, growth: AnyGrowth) -> Numbers:
    """√(2 ln(2τ(m))/m), a bound on the mean over samples of sup_H |L_D − L_S|.

    >>> round(vc_expected_gap(1000, Growth("halfspaces", 2)), 4)
    0.1703
    """
    m = counts("m", m)
    return plain(np.sqrt(2 * (LN2 + log_growth(m, growth)) / m))


def vc_markov_gap(m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """√(2 ln(2τ(m))/m)/δ: by Markov's inequality, a very loose bound on sup_H |L_D − L_S|.

    >>> round(vc_markov_gap(1000, Growth("sauer", 3), 0.05), 2)
    3.96
    """
    return plain(vc_expected_gap(m, growth) / numbers("delta", delta, 0, 1, "()"))


def vc_mcdiarmid_gap(m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """√(2 ln(2τ(m))/m) + √(ln(1/δ)/(2m)): with probability 1 − δ, a bound on sup_H |L_D − L_S|.

    >>> round(vc_mcdiarmid_gap(1000, Growth("sauer", 3), 0.05), 3)
    0.237
    """
    return plain(vc_expected_gap(m, growth) + np.sqrt(log_inverse(delta) / (2 * counts("m", m))))


def srm_gap(m: Numbers, n: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """`vc_mcdiarmid_gap` at 6δ/(πn)², which holds for every class H_n, n = 1, 2, ..., at once.

    `growth` is that of H_n.

    >>> round(srm_gap(10_000, 3, Growth("sauer", 4), 0.05), 4)
    0.0998
    """
    weight = 6 / (math.pi * counts("n", n)) ** 2
    return vc_mcdiarmid_gap(m, growth, weight * numbers("delta", delta, 0, 1, "()"))


def _vapnik_term(m: Numbers, growth: AnyGrowth, delta: Numbers) -> np.ndarray:
    """ln(4τ(2m)/δ)/m."""
    m = counts("m", m)
    return (2 * LN2 + log_growth(2 * m, growth) + log_inverse(delta)) / m


def vc_classic_gap(m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """√(8 ln(4τ(2m)/δ)/m): with probability 1 − δ, a bound on sup_H |L_D − L_S|.

    >>> round(vc_classic_gap(1000, Growth("sauer", 3), 0.05), 3)
    0.451
    """
    return plain(np.sqrt(8 * _vapnik_term(m, growth, delta)))


def vapnik_relative(k: Numbers, m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """L_S + 2E + 2√(E² + E·L_S), with L_S = k/m and E = ln(4τ(2m)/δ)/m.

    With probability 1 − δ, no rule of the class with k errors has a larger risk.

    >>> round(vapnik_relative(100, 1000, Growth("sauer", 3), 0.05), 3)
    0.264
    """
    term, m = _vapnik_term(m, growth, delta), counts("m", m)
    empirical = part_of("k", k, m) / m
    return plain(empirical + 2 * term + 2 * np.sqrt(term * (term + empirical)))


def vc_zero_error(m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """(2/m) log₂(2τ(2m)/δ): with probability 1 − δ, no rule without a training error has a larger risk.

    >>> round(vc_zero_error(1000, Growth("sauer", 3), 0.05), 4)
    0.0713
    """
    m = counts("m", m)
    return plain(2 / m * (1 + (log_growth(2 * m, growth) + log_inverse(delta)) / LN2))
