"""Soft-SVM's stability bounds compare it with a fixed rule u, which this module searches for.

Any u that does not depend on the training sample is valid, so a rough search costs only tightness.
Its risk, though, must never be understated.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp._core.resources import CPU
from pacexp._core.seeding import generator_for
from pacexp.distributions.base import Distribution, Nodes
from pacexp.distributions.linear_rules import coefficients
from pacexp.facts import derived
from pacexp.learners.base import Samples
from pacexp.learners.svm import SoftSVM
from pacexp.losses import HINGE, Loss
from pacexp.measures.risk import Risk, true_risks
from pacexp.measures.support import fresh_examples
from pacexp.models.base import Model
from pacexp.models.kernels import FeatureMap
from pacexp.models.linear import Linear
from pacexp.tasks import BINARY

#: An estimated risk is raised by this many standard errors.
_STANDARD_ERRORS = 5
_MOST_NUMBERS = 2**22


class _Rule(NamedTuple):
    model: Model
    norm: float


def _sample(distribution: Distribution, size: int, purpose: str) -> tuple[Tensor, Tensor]:
    return fresh_examples(distribution, size, generator_for("comparator", purpose))


def _hinge_risk(distribution: Distribution, model: Model, dim: int) -> Risk:
    def nodes() -> Nodes:
        if (known := distribution.nodes()) is not None:
            return known
        size = min(2**17 if isinstance(model, Linear) else 2**14, max(2**12, _MOST_NUMBERS // dim))
        x, y = _sample(distribution, size, "test")
        return Nodes(x, y[None], torch.full((1, size), 1 / size, dtype=torch.float64), "sample")

    return true_risks([model], [HINGE], BINARY, distribution, nodes, CPU)[0]["hinge"]


def _linear(u: Tensor, bias: bool) -> Linear:
    return Linear.of(u[None, :-1], u[-1:]) if bias else Linear.of(u[None])


def _descend(distribution: Distribution, start: Tensor, bias: bool, lam: float, dim: int) -> _Rule:
    """Minimise L_D^hinge(u) + λ|u|² by L-BFGS on the exact risk."""
    from scipy.optimize import minimize

    def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
        model = _linear(torch.tensor(u), bias)
        with torch.enable_grad():
            risk = _hinge_risk(distribution, model, dim).value.sum()
            slopes = torch.autograd.grad(risk, list(model.parameters()))
        return risk.item() + lam * u @ u, torch.cat([each.ravel() for each in slopes]).numpy() + 2 * lam * u

    options = {"maxfun": 200, "ftol": 1e-12, "gtol": 1e-8}
    u = torch.from_numpy(minimize(objective, start.numpy(), jac=True, method="L-BFGS-B", options=options).x)
    return _Rule(_linear(u, bias), float(u.norm()))


def _has_exact_gradient(distribution: Distribution, probe: Linear) -> bool:
    with torch.enable_grad():
        try:
            risk = distribution.risk(probe, "hinge")
        except RuntimeError:  # A risk computed in NumPy refuses parameters that want a gradient.
            return False
    return risk is not None and risk.requires_grad


def _search(distribution: Distribution, features: FeatureMap, lam: float, dim: int) -> _Rule:
    linear, bias = features.kernel is None, features.bias
    size = min(2**13, max(2**9, _MOST_NUMBERS // dim)) if linear else 2**9
    x, y = _sample(distribution, size, "train")
    if linear:
        direction = torch.cat([y.double() @ x.double(), y.double().sum().expand(int(bias))]) / size
        if _has_exact_gradient(distribution, _linear(direction, bias)):
            return _descend(
                distribution, direction / features.sq_norms(x).mean().clamp_min(lam), bias, lam, dim
            )
    learner = SoftSVM(lam, bias="penalized" if bias else "none", kernel=features.kernel, max_steps=1000)
    fit = learner.train(Samples(x[None].double(), y[None].double(), BINARY, [0]))
    return _Rule(fit.model, float(fit.facts["w_norm"]))


_cached_search = functools.lru_cache(maxsize=512)(_search)


@torch.no_grad()
def _best_rule(distribution: Distribution, features: FeatureMap, lam: float, dim: int) -> _Rule:
    """Return an approximate minimiser of L_D^hinge(u) + λ|u|². It is cached, as no sample size changes it."""
    try:
        hash((distribution, features))
    except TypeError:
        return _search(distribution, features, lam, dim)
    return _cached_search(distribution, features, lam, dim)


@torch.no_grad()
def _hinge_upper_limit(distribution: Distribution, rule: _Rule, dim: int) -> float:
    risk = _hinge_risk(distribution, rule.model, dim)
    return float(risk.value + _STANDARD_ERRORS * risk.error)


@derived(observed=False)
def svm_comparator(svm_lam: float, feature_map: FeatureMap, distribution: Distribution, dim: int) -> float:
    """An upper bound on inf_u L_D^hinge(u) + λ|u|²."""
    rule = _best_rule(distribution, feature_map, svm_lam, dim)
    # u = 0 reaches 1, which also stands in where the search gave NaN.
    return min(1.0, _hinge_upper_limit(distribution, rule, dim) + svm_lam * rule.norm**2)


@derived(observed=False)
def best_hinge_within_norm(
    comparator_norm: float, feature_map: FeatureMap, distribution: Distribution, dim: int
) -> float:
    """An upper bound on the least hinge risk over |u| ≤ B."""
    # The penalised minimiser has λ|u|² ≤ 1, and its norm falls as λ grows.
    high = -2 * math.log(comparator_norm)
    low = high - 12
    for _ in range(14):
        middle = (low + high) / 2
        inside = _best_rule(distribution, feature_map, math.exp(middle), dim).norm <= comparator_norm
        low, high = (low, middle) if inside else (middle, high)
    rule = _best_rule(distribution, feature_map, math.exp(high), dim)
    return min(1.0, _hinge_upper_limit(distribution, rule, dim)) if rule.norm <= comparator_norm else 1.0


def _balancing_lam(
    distribution: Distribution, features: FeatureMap, constant: float, m: int, dim: int
) -> float:
    """Return the λ that minimises inf_u [L_D^hinge(u) + λ|u|²] + constant/(λm), at λ|u| = √(constant/m)."""
    from scipy.optimize import brentq

    def imbalance(log_lam: float) -> float:
        lam = math.exp(log_lam)
        return lam * _best_rule(distribution, features, lam, dim).norm - math.sqrt(constant / m)

    # λ|u| grows with λ. It is at most √λ, and levels off once λ passes the features' squared norm.
    if constant == 0 or imbalance(high := math.log(4 * constant)) <= 0:
        raise NotApplicable("no λ brings the stability bound below 1 at this sample size")
    return math.exp(brentq(imbalance, math.log(constant / m / 2), high, xtol=1e-3))


@derived(observed=False)
def tuned_lam(
    svm_lam: float,
    feature_sq_radius: float,
    feature_map: FeatureMap,
    distribution: Distribution,
    m: int,
    dim: int,
) -> float:
    """The λ = √(2ρ²/(B²m)) that minimises the stability bound, B being the norm of the best comparator."""
    return _balancing_lam(distribution, feature_map, 2 * feature_sq_radius, m, dim)


@derived(observed=False)
def tuned_lam_sharp(
    svm_lam: float,
    feature_mean_sq_norm: float,
    feature_map: FeatureMap,
    distribution: Distribution,
    m: int,
    dim: int,
) -> float:
    """The λ that minimises the stability bound with E|φ(x)|² in place of 2ρ²."""
    return _balancing_lam(distribution, feature_map, feature_mean_sq_norm, m, dim)


@derived(observed=True)
def unit_norm_risk(
    model: Model, w_norm: Tensor, truth: Distribution, measured_loss: Loss, dim: int
) -> Tensor:
    """The exact risk of w/|w|, a linear rule rescaled to unit norm."""
    if (linear := coefficients(model, dim)) is None or model.task != BINARY:
        raise NotApplicable("rescales a linear rule, and this model is not one")
    scale = torch.where(w_norm > 0, 1 / w_norm, 0)
    unit = Linear.of(linear[0] * scale[:, None], linear[1] * scale)

    def exact_nodes() -> Nodes:
        if (nodes := truth.nodes()) is None or nodes.method != "exact":
            raise NotApplicable("needs the exact risk of w/|w|, which this distribution does not know")
        return nodes

    (risks,) = true_risks([unit], [measured_loss], BINARY, truth, exact_nodes, w_norm.device)
    return risks[measured_loss.name].value
