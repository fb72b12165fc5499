"""The exact laws of no free lunch and of nearest neighbours read these facts."""

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp._core.seeding import generator_for
from pacexp.bounds.lower import NFL_RISK
from pacexp.distributions.base import Distribution, checked_draw
from pacexp.distributions.noise import ConstantNoise
from pacexp.facts import derived

_MOST_INPUTS = 2**17
_MOST_NUMBERS = 2**24


@derived(observed=False)
def fits_every_sample(
    loss: str,
    interpolates: bool = False,
    exact_erm: bool = False,
    positive_rates: Tensor | None = None,
    best_risk: float | None = None,
) -> bool:
    """A learner that surely makes no training error on this distribution."""
    noiseless = positive_rates is not None and bool(((positive_rates == 0) | (positive_rates == 1)).all())
    return (interpolates and noiseless) or (exact_erm and loss == "zero_one" and best_risk == 0)


@derived(observed=False)
def points_per_example(point_masses: Tensor, m: int) -> float:
    """The number of points in a finite support over the sample size, N/m."""
    return len(point_masses) / m


@derived(observed=True)
def risk_above_eighth(test_risk: Tensor) -> Tensor:
    """An indicator that is 1 where the true risk exceeds 1/8, and 0 elsewhere."""
    # A risk of exactly 1/8 is a sum that may round up.
    return (test_risk > NFL_RISK + 1e-12).double()


@derived(observed=False)
def constant_eta(distribution: Distribution) -> float:
    """The P(y = +1 | x) that all inputs share."""
    if type(distribution) is not ConstantNoise:
        raise NotApplicable("needs a P(y = +1 | x) that is the same at every input")
    return distribution.eta


@derived(observed=False)
def has_density(distribution: Distribution) -> bool:
    """Inputs with a density, so that no two distances are tied."""
    # Unless the distribution says so itself, repeated inputs are the evidence of atoms.
    nodes = distribution.nodes()
    if nodes is not None:
        return nodes.method == "quadrature"
    x = checked_draw(distribution, 1024, (), generator_for("atoms"))[0]
    return max(len(column.unique()) for column in x.T[:16]) > 1016


@derived(observed=False)
def posteriors(distribution: Distribution, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """The values of P(class | x) at weighted inputs that stand for the distribution."""
    if (nodes := distribution.nodes()) is not None and nodes.weights.ndim == 2:
        x, mass = nodes.x, nodes.weights.sum(0)
    else:
        count = min(_MOST_INPUTS, _MOST_NUMBERS // dim)
        x = checked_draw(distribution, count, (), generator_for("posteriors"))[0]
        mass = torch.full((count,), 1 / count, dtype=torch.float64)
    if (shares := distribution.posterior(x)) is None or shares.ndim != 2:
        raise NotApplicable("the distribution does not know P(class | x)")
    return shares.double().numpy(), mass.numpy()
