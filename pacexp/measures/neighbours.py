"""What the nearest-neighbour laws need to know of a distribution."""

import numpy as np
import torch

from pacexp._core.errors import NotApplicable
from pacexp._core.seeding import generator_for
from pacexp.distributions.base import Distribution, checked_draw
from pacexp.distributions.noise import ConstantNoise
from pacexp.facts import derived

_MOST_INPUTS = 2**17
_MOST_NUMBERS = 2**24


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
