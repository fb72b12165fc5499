"""A union bound extends Hoeffding's inequality or the binomial tail to a finite class."""

import math
from numbers import Real

import numpy as np

from pacexp._core.errors import InputError
from pacexp.bounds.arrays import Numbers, counts, log_inverse, plain
from pacexp.bounds.declaration import bound
from pacexp.bounds.inversions import binomial_upper
from pacexp.facts import derived
from pacexp.losses import ZERO_ONE, Loss


def union_gap(m: Numbers, nats: Numbers, delta: Numbers) -> Numbers:
    """Return Hoeffding's two-sided bound on the gap at the failure probability δ·exp(−nats)."""
    return plain(np.sqrt((nats + math.log(2) + log_inverse(delta)) / (2 * counts("m", m))))


def if_minimised(excess: Numbers, converged: Numbers) -> Numbers:
    """Return ERM's bound on the excess risk, plus 1 in the trials that missed the least training error."""
    return excess + np.logical_not(converged)


def finite_class_gap(m: Numbers, size: float, delta: Numbers) -> Numbers:
    """Return √(ln(2|H|/δ)/(2m)). With probability 1 − δ, no rule among `size` has a larger gap.

    The loss lies in [0, 1]. `size` may be an integer far beyond the floats, and 1 gives Hoeffding's bound.

    >>> round(finite_class_gap(1000, 100, 0.05), 4), round(finite_class_gap(10**6, 2**2000, 0.05), 4)
    (0.0644, 0.0264)
    """
    sizes = np.asarray(size, dtype=object)
    if not all(isinstance(each, Real | int) and float(min(each, 2)) >= 1 for each in sizes.flat):
        raise InputError(f"size must be a number of rules, at least 1, not {size!r}")
    return union_gap(m, np.reshape([math.log(each) for each in sizes.flat], sizes.shape), delta)


@derived(observed=False)
def counted_loss(measured_loss: Loss, counted_scores: bool = False) -> bool:
    """The 0-1 loss, or a class or code that fixes the model's scores as well as their signs."""
    return measured_loss == ZERO_ONE or counted_scores


@bound(
    mode="HP",
    quantity="supremum",
    needs=["counted_loss"],
    title="finite class",
    textbook=True,
    any_bounded_loss=True,
)
def _finite_class(m: int, log_class_size: float, delta: float) -> Numbers:
    """Every rule of a finite class H has |L_D − L_S| ≤ √(ln(2|H|/δ)/(2m)), for any loss in [0, 1]."""
    return union_gap(m, log_class_size, delta)


@bound(mode="HP", title="finite class, binomial")
def _finite_class_binomial(errors: np.ndarray, m: int, log_class_size: float, delta: float) -> Numbers:
    """Every rule of a finite class H with k training errors has L_D ≤ U(k, m, δ/|H|).

    U is the exact binomial bound, `clopper_pearson_upper`.
    """
    return binomial_upper(errors, m, log_class_size + log_inverse(delta))


@bound(mode="HP", title="finite class, zero error")
def _finite_class_zero_error(errors: np.ndarray, m: int, log_class_size: float, delta: float) -> Numbers:
    """Every rule of a finite class H with no training error has L_D ≤ 1 − (δ/|H|)^(1/m).

    A trial with a training error gets 1.
    """
    return np.where(errors == 0, -np.expm1(-(log_class_size + log_inverse(delta)) / m), 1.0)


@bound(mode="HP", quantity="excess", needs=["exact_erm"], title="finite class, ERM")
def _finite_class_excess(m: int, log_class_size: float, delta: float, converged: Numbers = True) -> Numbers:
    """Exact 0-1 ERM over a finite class H has L_D − min_H L_D ≤ 2√(ln(2|H|/δ)/(2m))."""
    return if_minimised(2 * union_gap(m, log_class_size, delta), converged)


@bound(mode="SURE", quantity="excess", needs=["exact_erm"], title="2 × supremum gap")
def _erm_excess(sup_gap: np.ndarray, converged: Numbers = True) -> Numbers:
    """On every sample, exact 0-1 ERM has L_D − inf_H L_D ≤ 2 sup_H |L_D − L_S|."""
    return if_minimised(2 * sup_gap, converged)
