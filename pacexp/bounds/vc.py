"""The growth function or the Rademacher complexity bounds the 0-1 loss uniformly over binary rules."""

import functools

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
_fitting_signs = functools.partial(bound, needs=["binary_task", "exact_class"], affordable="affordable_signs")


def vc_expected_gap(m: Numbers, growth: AnyGrowth) -> Numbers:
    """Return √(2 ln(2τ(m))/m), a bound on the mean over samples of sup_H |L_D − L_S|.

    >>> round(vc_expected_gap(1000, Growth("halfspaces", 2)), 4)
    0.1703
    """
    m = counts("m", m)
    return plain(np.sqrt(2 * (LN2 + log_growth(m, growth)) / m))


def vc_markov_gap(m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """Return √(2 ln(2τ(m))/m)/δ, a very loose bound on sup_H |L_D − L_S| from Markov's inequality.

    >>> round(vc_markov_gap(1000, Growth("sauer", 3), 0.05), 2)
    3.96
    """
    return plain(vc_expected_gap(m, growth) / numbers("delta", delta, 0, 1, "()"))


def vc_mcdiarmid_gap(m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """Return √(2 ln(2τ(m))/m) + √(ln(1/δ)/(2m)), which bounds sup_H |L_D − L_S| with probability 1 − δ.

    >>> round(vc_mcdiarmid_gap(1000, Growth("sauer", 3), 0.05), 3)
    0.237
    """
    return plain(vc_expected_gap(m, growth) + np.sqrt(log_inverse(delta) / (2 * counts("m", m))))


def _vapnik_term(m: Numbers, growth: AnyGrowth, delta: Numbers) -> np.ndarray:
    """Return ln(4τ(2m)/δ)/m."""
    m = counts("m", m)
    return (2 * LN2 + log_growth(2 * m, growth) + log_inverse(delta)) / m


def vc_classic_gap(m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """Return √(8 ln(4τ(2m)/δ)/m), which bounds sup_H |L_D − L_S| with probability 1 − δ.

    >>> round(vc_classic_gap(1000, Growth("sauer", 3), 0.05), 3)
    0.451
    """
    return plain(np.sqrt(8 * _vapnik_term(m, growth, delta)))


def vapnik_relative(k: Numbers, m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """Return the relative VC bound L_S + 2E + 2√(E² + E·L_S), with L_S = k/m and E = ln(4τ(2m)/δ)/m.

    With probability 1 − δ, no rule of the class with k errors has a larger risk.

    >>> round(vapnik_relative(100, 1000, Growth("sauer", 3), 0.05), 3)
    0.264
    """
    term, m = _vapnik_term(m, growth, delta), counts("m", m)
    empirical = part_of("k", k, m) / m
    return plain(empirical + 2 * term + 2 * np.sqrt(term * (term + empirical)))


def vc_zero_error(m: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """Return (2/m) log₂(2τ(2m)/δ). With probability 1 − δ, no rule with L_S = 0 has a larger risk.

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


@_fitting_signs(mode="HP", title="Rademacher")
def _rademacher(
    empirical_risk: np.ndarray, rademacher_complexity: np.ndarray, m: int, delta: float
) -> Numbers:
    """Every rule of a class H has L_D ≤ L_S + R̂ + 3√(ln(1/δ)/(2m)).

    R̂ is the mean of the exact max over H of Σσ_i h(x_i)/m, over four draws of random signs σ. The last term
    pays for the signs too: one example with its signs moves the largest L_D − L_S − R̂ by at most 3/m.
    """
    return empirical_risk + rademacher_complexity + 3 * np.sqrt(log_inverse(delta) / (2 * m))


@_fitting_signs(mode="EXP", quantity="one_sided_sup_gap", title="Rademacher complexity")
def _symmetrization(rademacher_complexity: np.ndarray) -> Numbers:
    """E sup_H (L_D − L_S) ≤ E R̂.

    The gap is one-sided: a class of one rule has E R̂ = 0, though E |L_D − L_S| > 0.
    """
    return rademacher_complexity


@_fitting_signs(mode="EXP", quantity="rademacher_complexity", title="Massart")
def _massart(growth: Growth, m: int) -> Numbers:
    """A class with growth function τ has E R̂ ≤ √(2 ln τ(m)/m)."""
    return np.sqrt(2 * log_growth(m, growth) / m)
