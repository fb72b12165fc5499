"""These bounds rest on a linear learner's algorithm: SVM stability, leave-one-out and perceptron updates."""

import numpy as np

from pacexp._core.errors import NotApplicable
from pacexp.bounds.arrays import Numbers, counts, numbers, plain, positive
from pacexp.bounds.declaration import bound
from pacexp.facts import derived
from pacexp.models.kernels import FeatureMap

_LEFT_OUT_NEEDS = ("svm_lam", "refittable_svm", "spare_examples")


def soft_svm_excess(m: Numbers, rho: Numbers, lam: Numbers, w_norm: Numbers) -> Numbers:
    """Return λ|u|² + 2ρ²/(λm), the most by which soft-SVM's mean hinge risk exceeds that of a rule u.

    u is fixed before the data and has norm `w_norm`. Every input must have |x| ≤ ρ. The SVM must have no free
    bias, and its weights must be the exact minimiser, not rescaled to unit norm. Arguments broadcast.

    >>> round(soft_svm_excess(1000, rho=2, lam=0.01, w_norm=3), 4)
    0.89
    """
    lam = positive("lam", lam)
    return plain(lam * numbers("w_norm", w_norm) ** 2 + 2 * numbers("rho", rho) ** 2 / (lam * counts("m", m)))


def soft_svm_tuned(m: Numbers, rho: Numbers, B: Numbers) -> tuple[Numbers, Numbers]:
    """Return the λ = √(2ρ²/(B²m)) that is best against all |u| ≤ B, and its `soft_svm_excess`, √(8ρ²B²/m).

    B must be fixed before the data, so it cannot be the norm of the trained weights.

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


def _solver_slack(sq_norm: Numbers, objective_gap: np.ndarray, lam: float) -> np.ndarray:
    """Bound the change in a mean hinge loss between the solver's w and the exact minimiser.

    An objective within η of its least value puts w within √(η/λ) of the minimiser.
    """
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
    slack = _solver_slack(feature_mean_sq_norm, objective_gap, svm_lam)
    return svm_comparator + 2 * feature_sq_radius / (svm_lam * m) + slack


@bound(mode="EXP", loss="hinge", title="stability, E|x|²")
def _stability_sharp(
    svm_lam: float, feature_mean_sq_norm: float, svm_comparator: float, objective_gap: np.ndarray, m: int
) -> Numbers:
    """Soft-SVM has E L_D^hinge ≤ inf_u [L_D^hinge(u) + λ|u|²] + E|φ(x)|²/(λm) + E √(E|φ(x)|² η/λ).

    It needs no free bias, and allows unbounded inputs. η is the solver's certified excess objective.
    The hinge loss is never below the 0-1 loss, so the same value bounds the expected 0-1 risk.
    """
    slack = _solver_slack(feature_mean_sq_norm, objective_gap, svm_lam)
    return svm_comparator + feature_mean_sq_norm / (svm_lam * m) + slack


@bound(mode="EXP", loss="hinge", title="stability, E|x|²/2")
def _stability_halved(
    svm_lam: float, feature_mean_sq_norm: float, svm_comparator: float, objective_gap: np.ndarray, m: int
) -> Numbers:
    """This is `stability_sharp` with E|φ(x)|²/(2λm) in place of E|φ(x)|²/(λm).

    Leaving one of m + 1 examples out raises its hinge loss by at most |φ(x)|²/(2λm), and the mean hinge loss
    of the solution on all of them is at most that of any u plus λ|u|².
    """
    slack = _solver_slack(feature_mean_sq_norm, objective_gap, svm_lam)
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
    return best_hinge_within_norm + excess + _solver_slack(feature_mean_sq_norm, objective_gap, svm_lam)


def _both_slacks(mean_sq_norm: float, sample_sq_norm: np.ndarray, gap: np.ndarray, lam: float) -> np.ndarray:
    # η varies with the sample, so the training loss moves by the sample's own norms, not by their mean.
    return _solver_slack(mean_sq_norm, gap, lam) + _solver_slack(sample_sq_norm, gap, lam)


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


@bound(mode="SURE", quantity="updates", needs=["mistake_driven"], title="(R/γ)²", textbook=True)
def _perceptron_updates(sample_radius: np.ndarray, sample_margin: np.ndarray) -> np.ndarray:
    """The perceptron makes at most (R/γ)² updates, in any order (Novikoff).

    R is the sample's largest norm and γ its largest margin, both after appending the bias coordinate.
    A sample that is not separable gets ∞.
    """
    separable = sample_margin > 0
    return np.where(separable, (sample_radius / np.where(separable, sample_margin, 1)) ** 2, np.inf)


@bound(mode="EXP", needs=["support_size"], title="leave-one-out")
def _leave_one_out(support_with_one_more: np.ndarray, m: int) -> np.ndarray:
    """E L_D(SVM on m points) ≤ E[support vectors on m + 1 points] / (m + 1).

    Each trial draws its own extra point. For a hard SVM, every point of a sample that is not separable
    counts. A soft SVM needs the dual solver and no free bias; it is refitted with the same
    C = 1/(2λm), and every point counts that the solver's duality gap cannot rule out.
    """
    return support_with_one_more / (m + 1)


@bound(mode="EXP", needs=_LEFT_OUT_NEEDS, affordable="affordable_left_out", title="leave-one-out margins")
def _leave_one_out_margins(left_out_error: np.ndarray) -> np.ndarray:
    """E L_D(soft SVM on m points) ≤ E[share of m + 1 points with y_i f(x_i) − a_i K(x_i, x_i) ≤ 0].

    f is the solution on all m + 1 with the same C = 1/(2λm) and no free bias; a_i ≤ C, and it is 0 beyond
    the margin (Jaakkola and Haussler). Where Cρ² ≤ 0.05, or no further example can be drawn, the extra
    point's largest effect replaces the refit. Both duality gaps are paid for, so a smaller `tol` tightens it.
    """
    return left_out_error


@bound(
    mode="EXP",
    loss="hinge",
    needs=[*_LEFT_OUT_NEEDS, "feature_mean_sq_norm"],
    affordable="affordable_left_out",
    title="leave-one-out margins",
)
def _leave_one_out_hinge(
    left_out_hinge: np.ndarray, feature_mean_sq_norm: float, objective_gap: np.ndarray, svm_lam: float
) -> np.ndarray:
    """E L_D^hinge ≤ E[mean hinge loss at the margins of `leave_one_out_margins`] + E √(E|φ(x)|² η/λ)."""
    return left_out_hinge + _solver_slack(feature_mean_sq_norm, objective_gap, svm_lam)
