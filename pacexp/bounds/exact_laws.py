"""Closed forms give the risks and limits of memorising, nearest neighbours and least squares."""

import math
from typing import Any

import numpy as np
from scipy import special

from pacexp._core.errors import InputError, NotApplicable, require_choice, require_int, require_number
from pacexp._core.fields import Within
from pacexp.bounds.arrays import Numbers, counts, log_inverse, numbers, plain
from pacexp.bounds.declaration import bound
from pacexp.bounds.lower import MOST_VOTES, all_miss, majority_against, vote_counts
from pacexp.tasks import Task

#: The risk has moments only of order below (|m − d| + 1) / 2, and a test of its mean needs several.
_LEAST_SPARE_EXAMPLES = 12


def _masses(probs: Numbers) -> np.ndarray:
    masses = numbers("probs", probs, 0, 1)
    if masses.ndim != 1 or abs(masses.sum() - 1) > 1e-6:
        raise InputError("probs must be a list of probabilities that sum to 1")
    return masses


def memorize_expected_risk(m: int, probs: Numbers, etas: Numbers, default: int = 1) -> float:
    """Return the mean risk of the majority vote at each point, with `default` on ties and unseen points.

    Point i has mass probs[i] and P(y = +1) = etas[i]; `default` is 1, or −1 or 0 for the negative label.
    Without noise it is Σ p(1 − p)^m over the points whose label is not the default.

    >>> round(memorize_expected_risk(5, [0.5, 0.25, 0.125, 0.125], [1, 0, 1, 0]), 4)
    0.1234
    """
    m, masses, rates = require_int("m", m, 0), _masses(probs), numbers("etas", etas, 0, 1)
    require_choice("default", default, [-1, 0, 1])
    if rates.shape != masses.shape:
        raise InputError(f"etas must hold one probability for each of the {len(masses)} probs")
    against = 1 - rates if default > 0 else rates
    stays = np.where(against == 0, 1.0, all_miss(m, masses))
    for rate in np.unique(against[(against > 0) & (against < 1)]):
        distinct, where = np.unique(masses[against == rate], return_inverse=True)
        laws = [vote_counts(m, mass) for mass in distinct.tolist()]
        votes = np.unique(np.concatenate([n for n, _ in laws]))
        outvoted = majority_against(votes, rate, tie=1.0)
        chances = np.array([law @ outvoted[np.searchsorted(votes, n)] for n, law in laws])
        stays[against == rate] = chances[where]
    return float(masses @ (stays * against + (1 - stays) * (1 - against)))


def memorize_consistency(m: int, probs: Numbers, delta: float) -> float:
    """Return a bound, with probability 1 − δ, on the risk of any rule that fits a noiseless sample.

    Point i has mass probs[i]. The n heaviest points, the lightest of them of mass q, are all seen except with
    probability n·exp(−mq). The bound is the mass outside them, for the largest n with n·exp(−mq) ≤ δ.

    >>> memorize_consistency(20, [0.5, 0.25, 0.125, 0.125], 0.05)
    0.25
    """
    masses = np.sort(_masses(probs))[::-1]
    surely_seen = np.log(np.arange(1, len(masses) + 1)) + log_inverse(delta) <= counts("m", m, 0) * masses
    return min(1.0, math.fsum(masses[~surely_seen]))


def threshold_erm_expected_risk(m: Numbers, theta: Numbers) -> Numbers:
    """Return (1 − θ^(m+1))/(m + 1), the mean risk of the threshold at the least positive example.

    x is uniform on [0, 1] and y = +1 iff x ≥ θ. With no positive example, every point is negative.

    >>> round(threshold_erm_expected_risk(10, 0.5), 4)
    0.0909
    """
    m = counts("m", m, 0)
    return plain((1 - numbers("theta", theta, 0, 1) ** (m + 1)) / (m + 1))


def coins_expected_sup_gap(m: int, size: int) -> float:
    """Return E max |L_S − ½| over `size` rules whose losses on m examples are independent fair coins.

    >>> round(coins_expected_sup_gap(100, 1000), 4)
    0.1702
    """
    m = Within(1, MOST_VOTES).check("m", m)
    rules = float(numbers("size", require_int("size", size), 1, 1e250))
    reach = math.sqrt(m / 2 * (math.log(rules) + 60))
    heads = np.arange(max(0, math.floor(m / 2 - reach)), m // 2)
    one_strays = 2 * special.betainc(m - heads, heads + 1, 0.5)
    some_strays = -np.expm1(special.xlog1py(rules, -one_strays))
    # With m odd, every rule is at least half an error from m/2.
    return float(some_strays.sum() + m % 2 / 2) / m


@bound(mode="EXACT", title="Memorize, exact")
def _memorize_exact(
    memorize_default: int, point_masses: np.ndarray, positive_rates: np.ndarray, random_target: bool, m: int
) -> float:
    """Memorize's mean risk on a finite support follows from the law of each point's majority vote.

    Without noise it is Σ p(1 − p)^m over the points whose label is not the default.
    """
    targets = [positive_rates, 1 - positive_rates] if random_target else [positive_rates]
    return float(
        np.mean([memorize_expected_risk(m, point_masses, each, memorize_default) for each in targets])
    )


@bound(mode="HP", needs=["point_masses", "fits_every_sample"], title="consistency")
def _memorize_consistency(point_masses: np.ndarray, m: int, delta: float) -> float:
    """On a countable domain without noise, a rule that fits the sample errs only on points it has not seen.

    L_D is at most the mass outside the n heaviest points, where n·exp(−mq) ≤ δ and q is the n-th mass.
    """
    return memorize_consistency(m, point_masses, delta)


def knn_constant_eta(k: int, eta: Any) -> Any:
    """Return the expected risk of k-NN, at any m ≥ k, where P(y = +1 | x) = eta everywhere.

    An even k has the risk of k − 1, as either class is equally likely to win a tie. The inputs must
    have no tied distances. `eta` may be an array.

    >>> round(float(knn_constant_eta(1, 0.9)), 12)
    0.18
    """
    half, eta = (require_int("k", k) + 1) // 2, np.asarray(eta, dtype=np.float64)
    if not ((eta >= 0) & (eta <= 1)).all():
        raise InputError(f"eta must be a number in [0, 1], not {eta}")
    return eta * special.betainc(half, half, 1 - eta) + (1 - eta) * special.betainc(half, half, eta)


def one_nn_limit_two_gaussians(distance: float) -> float:
    """Return E[2η(1 − η)], the limit of the 1-NN risk on two equally likely Gaussians `distance` apart.

    >>> round(one_nn_limit_two_gaussians(2.0), 6)
    0.2248
    """
    distance = require_number("distance", distance, 0)
    # ∫ f₀f₁/(f₀ + f₁) is smooth and even, so the trapezoid rule converges geometrically.
    step = 0.25 / max(1.0, distance)
    t = np.arange(-400, 401) * step
    integrand = np.exp(-(t**2) / 2 - np.logaddexp(distance * t / 2, -distance * t / 2) - distance**2 / 8)
    return float(integrand.sum() * step / math.sqrt(2 * math.pi))


def knn_regression_risk(k: int, noise_var: float, bias: Any = 0.0) -> Any:
    """Return σ² + bias² + σ²/k, the expected squared error of k-NN at x₀, given the training inputs.

    `bias` is f(x₀) less the mean of f at the k neighbours. Random inputs add variance.

    >>> knn_regression_risk(4, 1.0, bias=0.5)
    1.5
    """
    return require_number("noise_var", noise_var, 0) * (1 + 1 / require_int("k", k)) + bias**2


@bound(mode="EXACT", needs=["neighbours", "has_density"], name="knn_constant_eta", title="k-NN law")
def _knn_constant_eta(neighbours: int, constant_eta: float, m: int) -> float:
    """E L_D = η·P(the vote is −1) + (1 − η)·P(the vote is +1), the votes being k coins of bias η.

    For k-NN where P(y = +1 | x) = η at every input, and the inputs have a density.
    It is audited up to m = 10,000, beyond which single-precision inputs begin to coincide.
    """
    if m > 10_000:
        raise NotApplicable("needs untied distances, and so many single-precision inputs begin to coincide")
    return float(knn_constant_eta(neighbours, constant_eta))


@bound(mode="ASY", needs=["fixed_k", "has_density"], title="Cover–Hart limit", textbook=True)
def _knn_limit(fixed_k: int, task: Task, posteriors: tuple[np.ndarray, np.ndarray]) -> float:
    """As m grows, the risk of 1-NN tends to 1 − E Σ_g P(g | x)², which is E[2η(1 − η)] for two classes.

    For two classes and any fixed k, it tends to the mean over x of the risk under constant noise η(x).
    The inputs must have a density. The mean is by quadrature, or over 131,072 sampled inputs.
    """
    shares, mass = posteriors
    if task.classes == 2:
        return float(knn_constant_eta(fixed_k, shares[:, 1].clip(0, 1)) @ mass)
    if fixed_k > 1:
        raise NotApplicable("is known here only for k = 1 or two classes")
    return float(1 - (shares**2).sum(-1) @ mass)


@bound(mode="ASY", needs=["fixed_k"], title="2R*(1 − R*)")
def _cover_hart(fixed_k: int, bayes_risk: float, task: Task) -> float:
    """As m grows, the risk of 1-NN ends up at most R*(2 − R*·K/(K − 1)), for K classes and Bayes risk R*.

    For two classes that is 2R*(1 − R*). It is a ceiling on the limit, not the limit.
    """
    if fixed_k > 1:
        raise NotApplicable("needs k = 1")
    return bayes_risk * (2 - bayes_risk * task.classes / (task.classes - 1))


@bound(mode="LOW", loss="squared", needs=["neighbours", "has_density"], title="σ²(1 + 1/k)")
def _knn_noise_floor(neighbours: int, noise_var: float) -> float:
    """E L_D ≥ σ²(1 + 1/k), with equality for a constant target.

    For k-NN regression under constant noise, on any inputs with a density.
    """
    return knn_regression_risk(neighbours, noise_var)


def ols_expected_risks(m: int, d: int, noise_var: float, intercept: bool) -> tuple[float, float]:
    """Return the mean training and true squared error of well-specified least squares on Gaussian inputs.

    With d features they are σ²(1 − d/m) and σ²(1 + d/(m − d − 1)). With an intercept they are
    σ²(1 − (d + 1)/m) and σ²(1 + 1/m)(m − 2)/(m − d − 2). m must be at least the number of parameters; with
    fewer than two examples to spare, the expected true error under noise is infinite.

    >>> [round(risk, 4) for risk in ols_expected_risks(50, 10, 1.0, False)]
    [0.8, 1.2564]
    """
    parameters = require_int("d", d) + bool(intercept)
    m, noise_var = require_int("m", m, parameters), require_number("noise_var", noise_var, 0)
    training = noise_var * (1 - parameters / m)
    if m < parameters + 2:
        return training, float("inf") if noise_var else 0.0
    inflation = (1 + 1 / m) * (m - 2) if intercept else m - 1
    return training, noise_var * inflation / (m - parameters - 1)


def min_norm_expected_risk(m: int, d: int, noise_var: float, beta_sq_norm: float) -> float:
    """Return σ² + |β|²(1 − m/d) + σ²m/(d − m − 1), the mean squared error of the minimum-norm interpolator.

    It needs x ~ N(0, I_d), y = β·x + noise of variance σ², no intercept, and d ≥ m + 2.

    >>> round(min_norm_expected_risk(20, 50, 0.25, 1.0), 4)
    1.0224
    """
    m = require_int("m", m)
    d, noise_var = require_int("d", d, m + 2), require_number("noise_var", noise_var, 0)
    return noise_var * (1 + m / (d - m - 1)) + require_number("beta_sq_norm", beta_sq_norm, 0) * (1 - m / d)


def _require_linear(least_squares: Any, target_offset: float) -> None:
    if least_squares.degree != 1:
        raise NotApplicable("needs least squares at degree 1")
    if target_offset and not least_squares.bias:
        raise NotApplicable("needs a target in the class, and this one has an offset")


def _require_light_tails(spare: int, relation: str) -> None:
    if spare < _LEAST_SPARE_EXAMPLES:
        why = ": nearer, the risk is too heavy-tailed for a mean to be tested" if spare > 0 else ""
        raise NotApplicable(f"needs {relation} by at least {_LEAST_SPARE_EXAMPLES}{why}")


@bound(mode="EXACT", loss="squared", needs=["beta_sq_norm"], title="Least-squares law", textbook=True)
def _ols_risk(least_squares: Any, noise_var: float, target_offset: float, m: int, dim: int) -> float:
    """E L_D = σ²(1 + d/(m − d − 1)), or σ²(1 + 1/m)(m − 2)/(m − d − 2) with an intercept.

    For unpenalised least squares on d Gaussian features, a linear target and constant noise. It is
    audited where m exceeds the number of parameters by 12, as the risk is heavy-tailed nearer.
    """
    _require_linear(least_squares, target_offset)
    _require_light_tails(m - least_squares.parameters, "m above the number of parameters")
    return ols_expected_risks(m, dim, noise_var, least_squares.bias)[1]


@bound(mode="EXACT", loss="squared", title="Minimum-norm law", textbook=True)
def _min_norm_risk(
    least_squares: Any, noise_var: float, beta_sq_norm: float, target_offset: float, m: int, dim: int
) -> float:
    """E L_D = σ² + |β|²(1 − m/d) + σ²m/(d − m − 1).

    For the minimum-norm interpolator without an intercept, on d standard normal features, a linear
    target and constant noise. It is audited where d exceeds m by 12, as the risk is heavy-tailed nearer.
    """
    _require_linear(least_squares, target_offset)
    if least_squares.bias:
        raise NotApplicable("needs least squares with bias=none")
    _require_light_tails(dim - m, "the dimension above m")
    return min_norm_expected_risk(m, dim, noise_var, beta_sq_norm)


@bound(
    mode="EXACT",
    quantity="empirical_risk",
    loss="squared",
    needs=["has_density"],
    title="Least-squares training law",
)
def _ols_training_risk(least_squares: Any, noise_var: float, best_risk: float, m: int) -> float:
    """E L_S = σ²(1 − p/m).

    For unpenalised least squares with p < m parameters, a target in its class, constant noise, and
    inputs with a density.
    """
    if best_risk > noise_var * (1 + 1e-12) + 1e-24:
        raise NotApplicable("needs a target in the class")
    if m <= least_squares.parameters:
        raise NotApplicable("needs more examples than parameters")
    if least_squares.degree > 10 and m < least_squares.degree**2:
        raise NotApplicable("needs full rank, which rounding can deny at this degree")
    return noise_var * (1 - least_squares.parameters / m)
