"""Soft-SVM's bounds in expectation, from the stability of a strongly convex objective."""

import numpy as np

from pacexp._core.errors import NotApplicable
from pacexp.bounds.arrays import Numbers, counts, numbers, plain, positive
from pacexp.bounds.declaration import bound
from pacexp.facts import derived
from pacexp.models.kernels import FeatureMap


def soft_svm_excess(m: Numbers, rho: Numbers, lam: Numbers, w_norm: Numbers) -> Numbers:
    """λ|u|² + 2ρ²/(λm): how far soft-SVM's expected hinge risk can exceed that of a fixed u of norm `w_norm`.

    It needs |x| ≤ ρ surely, the exact and unnormalised minimiser, and no free bias. Arguments broadcast.

    >>> round(soft_svm_excess(1000, rho=2, lam=0.01, w_norm=3), 4)
    0.89
    """
    lam = positive("lam", lam)
    return plain(lam * numbers("w_norm", w_norm) ** 2 + 2 * numbers("rho", rho) ** 2 / (lam * counts("m", m)))


def soft_svm_tuned(m: Numbers, rho: Numbers, B: Numbers) -> tuple[Numbers, Numbers]:
    """The λ = √(2ρ²/(B²m)) that minimises `soft_svm_excess` against all |u| ≤ B, and the excess √(8ρ²B²/m).

    B is fixed before the data: a trained norm does not serve.

    >>> [round(value, 4) for value in soft_svm_tuned(10_000, rho=2, B=3)]
    [0.0094, 0.1697]
    """
    rate, B = numbers("rho", rho) * np.sqrt(2 / counts("m", m)), positive("B", B)
    return plain(rate / B), plain(2 * rate * B)


@derived(observed=False)
def feature_sq_radius(feature_map: FeatureMap, radius: float | None = None) -> float:
    """A number ρ² that |φ(x)|² surely never exceeds."""
    if (largest := feature_map.sup_sq_norm(radius)) is None:
        raise NotApplicable("needs a ρ that |φ(x)| never exceeds, and these features have no known bound")
    return largest


@derived(observed=False)
def feature_mean_sq_norm(
    feature_map: FeatureMap, mean_sq_norm: float | None = None, radius: float | None = None
) -> float:
    """An upper bound on E|φ(x)|²."""
    if (mean := feature_map.mean_sq_norm(mean_sq_norm, radius)) is None:
        raise NotApplicable("needs E|φ(x)|², which is not known for this distribution and kernel")
    return mean


def solver_reach(sq_norm: Numbers, objective_gap: np.ndarray, lam: float) -> np.ndarray:
    """How far a mean hinge loss can move between the solver's w and the minimiser, √(η/λ) away at most."""
    with np.errstate(invalid="ignore"):
        reach = np.sqrt(sq_norm * np.maximum(objective_gap, 0) / lam)
    return np.where(np.isnan(reach), np.inf, reach)


@bound(mode="EXP", loss="hinge", title="stability, 2ρ²", textbook=True)
def _stability(
    svm_lam: float,
    feature_sq_radius: float,
    feature_mean_sq_norm: float,
    svm_comparator: float,
    objective_gap: np.ndarray,
    m: int,
) -> Numbers:
    """Soft-SVM has E L_D^hinge ≤ inf_u [L_D^hinge(u) + λ|u|²] + 2ρ²/(λm) + E √(E|φ(x)|² η/λ).

    It needs |φ(x)| ≤ ρ surely and no free bias. η is the solver's certified excess objective. The
    hinge loss is never below the 0-1 loss, so the same value bounds the expected 0-1 risk.
    """
    slack = solver_reach(feature_mean_sq_norm, objective_gap, svm_lam)
    return svm_comparator + 2 * feature_sq_radius / (svm_lam * m) + slack


@bound(mode="EXP", loss="hinge", title="stability, E|x|²")
def _stability_sharp(
    svm_lam: float, feature_mean_sq_norm: float, svm_comparator: float, objective_gap: np.ndarray, m: int
) -> Numbers:
    """Soft-SVM has E L_D^hinge ≤ inf_u [L_D^hinge(u) + λ|u|²] + E|φ(x)|²/(λm) + E √(E|φ(x)|² η/λ).

    It needs no free bias, and allows unbounded inputs. η is the solver's certified excess objective.
    The hinge loss is never below the 0-1 loss, so the same value bounds the expected 0-1 risk.
    """
    slack = solver_reach(feature_mean_sq_norm, objective_gap, svm_lam)
    return svm_comparator + feature_mean_sq_norm / (svm_lam * m) + slack


@bound(mode="EXP", loss="hinge", title="stability, E|x|²/2")
def _stability_halved(
    svm_lam: float, feature_mean_sq_norm: float, svm_comparator: float, objective_gap: np.ndarray, m: int
) -> Numbers:
    """`stability_sharp` with E|φ(x)|²/(2λm) in place of E|φ(x)|²/(λm).

    Leaving one of m + 1 examples out raises its hinge loss by at most |φ(x)|²/(2λm), and the mean hinge loss
    of the solution on all of them is at most that of any u plus λ|u|².
    """
    slack = solver_reach(feature_mean_sq_norm, objective_gap, svm_lam)
    return svm_comparator + feature_mean_sq_norm / (2 * svm_lam * m) + slack


bound(mode="EXP", name="stability_zero_one", title="stability, 2ρ²")(_stability.formula)
bound(mode="EXP", name="stability_sharp_zero_one", title="stability, E|x|²")(_stability_sharp.formula)


@bound(mode="EXP", loss="hinge", title="stability, tuned λ")
def _stability_tuned(
    comparator_norm: float,
    svm_lam: float,
    feature_sq_radius: float,
    feature_mean_sq_norm: float,
    best_hinge_within_norm: float,
    objective_gap: np.ndarray,
    m: int,
) -> Numbers:
    """Soft-SVM at λ = √(2ρ²/(B²m)) has E L_D^hinge ≤ min over |u| ≤ B of L_D^hinge(u) + √(8ρ²B²/m).

    The last term is computed as λB² + 2ρ²/(λm) with the distribution's ρ, so it stays valid if λ was
    tuned for another. The solver's slack E √(E|φ(x)|² η/λ) is added.
    """
    excess = soft_svm_excess(m, np.sqrt(feature_sq_radius), svm_lam, comparator_norm)
    return best_hinge_within_norm + excess + solver_reach(feature_mean_sq_norm, objective_gap, svm_lam)


def _both_slacks(mean_sq_norm: float, sample_sq_norm: np.ndarray, gap: np.ndarray, lam: float) -> np.ndarray:
    # η varies with the sample, so the training loss moves by the sample's own norms, not by their mean.
    return solver_reach(mean_sq_norm, gap, lam) + solver_reach(sample_sq_norm, gap, lam)


@bound(mode="EXP", loss="hinge", title="L_S + 2ρ²/(λm)")
def _stability_empirical(
    svm_lam: float,
    feature_sq_radius: float,
    feature_mean_sq_norm: float,
    empirical_risk: np.ndarray,
    sum_sq_norms: np.ndarray,
    objective_gap: np.ndarray,
    m: int,
) -> Numbers:
    """Soft-SVM has E L_D^hinge ≤ E L_S^hinge + 2ρ²/(λm), if |φ(x)| ≤ ρ surely and there is no free bias.

    A solver within η of the optimum adds √(η/λ) times the sum of √(E|φ(x)|²) and √(Σ|φ(x_i)|²/m).
    """
    slack = _both_slacks(feature_mean_sq_norm, sum_sq_norms / m, objective_gap, svm_lam)
    return empirical_risk + 2 * feature_sq_radius / (svm_lam * m) + slack


@bound(mode="EXP", loss="hinge", title="L_S + E|x|²/(λm)")
def _stability_empirical_sharp(
    svm_lam: float,
    feature_mean_sq_norm: float,
    empirical_risk: np.ndarray,
    sum_sq_norms: np.ndarray,
    objective_gap: np.ndarray,
    m: int,
) -> Numbers:
    """Soft-SVM without a free bias has E L_D^hinge ≤ E L_S^hinge + E|φ(x)|²/(λm), even for unbounded inputs.

    A solver within η of the optimum adds √(η/λ) times the sum of √(E|φ(x)|²) and √(Σ|φ(x_i)|²/m).
    """
    slack = _both_slacks(feature_mean_sq_norm, sum_sq_norms / m, objective_gap, svm_lam)
    return empirical_risk + feature_mean_sq_norm / (svm_lam * m) + slack
