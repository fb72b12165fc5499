"""Exact risks and limits of nearest-neighbour rules."""

import math
from typing import Any

import numpy as np
from scipy import special

from pacexp._core.errors import InputError, NotApplicable, require_int, require_number
from pacexp.bounds.declaration import bound
from pacexp.tasks import Task


def knn_constant_eta(k: int, eta: Any) -> Any:
    """The expected risk of k-NN, at any m ≥ k, where P(y = +1 | x) = eta everywhere.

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
    """E[2η(1 − η)], the limit of the 1-NN risk on two equally likely Gaussians `distance` apart.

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
    """σ² + bias² + σ²/k: the expected squared error of k-NN at x₀, given the training inputs.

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
        raise NotApplicable("speaks of k = 1")
    return bayes_risk * (2 - bayes_risk * task.classes / (task.classes - 1))


@bound(mode="LOW", loss="squared", needs=["neighbours", "has_density"], title="σ²(1 + 1/k)")
def _knn_noise_floor(neighbours: int, noise_var: float) -> float:
    """E L_D ≥ σ²(1 + 1/k), with equality for a constant target.

    For k-NN regression under constant noise, on any inputs with a density.
    """
    return knn_regression_risk(neighbours, noise_var)
