"""Bounds from the growth function, for the 0-1 loss of binary rules."""

import math

import numpy as np

from pacexp.bounds.arrays import Numbers, counts, log_inverse, numbers, part_of, plain
from pacexp.bounds.declaration import bound
from pacexp.bounds.finite import if_minimised
from pacexp.bounds.growth import LN2, AnyGrowth, Growth, log_growth
from pacexp.bounds.hypergeometric import hypergeometric_vc
from pacexp.facts import derived
from pacexp.tasks import Task

#: The ghost sample's size over m. It must be fixed before the number of errors is seen.
GHOST_RATIO = 4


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


@derived(observed=False)
def binary_task(task: Task) -> bool:
    """A task with two classes."""
    return task.classes == 2


@bound(mode="HP", quantity="supremum", needs=["binary_task"], title="VC, classic", textbook=True)
def _vc_classic(growth: Growth, m: int, delta: float) -> Numbers:
    """Every rule of a class with growth function τ has |L_D − L_S| ≤ √(8 ln(4τ(2m)/δ)/m)."""
    return vc_classic_gap(m, growth, delta)


@bound(mode="EXP", quantity="supremum", needs=["binary_task"], title="VC, in expectation")
def _vc_expected(growth: Growth, m: int) -> Numbers:
    """A class with growth function τ has E sup_H |L_D − L_S| ≤ √(2 ln(2τ(m))/m)."""
    return vc_expected_gap(m, growth)


@bound(mode="HP", quantity="supremum", needs=["binary_task"], title="VC, Markov")
def _vc_markov(growth: Growth, m: int, delta: float) -> Numbers:
    """Every rule of a class with growth function τ has |L_D − L_S| ≤ √(2 ln(2τ(m))/m)/δ."""
    return vc_markov_gap(m, growth, delta)


@bound(mode="HP", quantity="supremum", needs=["binary_task"], title="VC, McDiarmid")
def _vc_mcdiarmid(growth: Growth, m: int, delta: float) -> Numbers:
    """Every rule of a class with growth function τ has |L_D − L_S| ≤ √(2 ln(2τ(m))/m) + √(ln(1/δ)/(2m))."""
    return vc_mcdiarmid_gap(m, growth, delta)


@bound(mode="HP", needs=["binary_task"], title="VC, relative")
def _vapnik_relative(growth: Growth, errors: np.ndarray, m: int, delta: float) -> Numbers:
    """Every rule of a class with growth function τ has L_D ≤ L_S + 2E + 2√(E² + E·L_S).

    Here E = ln(4τ(2m)/δ)/m.
    """
    return vapnik_relative(errors, m, growth, delta)


@bound(mode="HP", needs=["binary_task"], title="VC, zero error")
def _vc_zero_error(growth: Growth, errors: np.ndarray, m: int, delta: float) -> Numbers:
    """In a class with growth function τ, every rule with L_S = 0 has L_D ≤ (2/m) log₂(2τ(2m)/δ).

    A trial with a training error gets 1.
    """
    return np.where(errors == 0, vc_zero_error(m, growth, delta), 1.0)


@bound(mode="HP", needs=["binary_task"], title="VC, hypergeometric")
def _hypergeometric_vc(growth: Growth, errors: np.ndarray, m: int, delta: float) -> Numbers:
    """In a class with growth function τ, every rule with k errors has L_D ≤ max(1, K − 1 − k)/(4m).

    K is the least number of marked items among 5m such that m draws without replacement hold at
    most k of them with probability at most δ/(4τ(5m)).
    """
    return hypergeometric_vc(errors, m, GHOST_RATIO * m, growth, delta)


@bound(mode="HP", quantity="excess", needs=["exact_erm", "binary_task"], title="VC, ERM")
def _vc_excess(growth: Growth, m: int, delta: float, converged: Numbers = True) -> Numbers:
    """Exact 0-1 ERM has L_D − inf_H L_D ≤ 2√(2 ln(2τ(m))/m) + 2√(ln(1/δ)/(2m))."""
    return if_minimised(2 * vc_mcdiarmid_gap(m, growth, delta), converged)


@bound(mode="EXP", quantity="excess", needs=["exact_erm", "binary_task"], title="VC, ERM in expectation")
def _vc_expected_excess(growth: Growth, m: int, converged: Numbers = True) -> Numbers:
    """Exact 0-1 ERM has E L_D − inf_H L_D ≤ √(2 ln(2τ(m))/m).

    The usual factor 2 is not needed in expectation, since E L_S(ERM) ≤ inf_H L_D.
    """
    return if_minimised(vc_expected_gap(m, growth), converged)
