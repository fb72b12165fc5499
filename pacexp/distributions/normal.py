"""The normal law: fast draws, and the expected losses of a normally distributed margin."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pacexp.backends.table import cpu_routine
from pacexp.losses import HINGE, SQUARED, ZERO_ONE, Loss

# Below this spread the logistic loss is smooth on the Gaussian's scale; above it, the reverse holds.
_NARROW = 1.5
_QUADRATURE_POINTS = 64
#: Beyond this margin, ln(1 + e^−|t|) is below float64's rounding.
_REACH = 36.0


def _seed_from(generator: torch.Generator | None) -> np.random.SeedSequence:
    return np.random.SeedSequence(int(torch.randint(2**63 - 1, (), generator=generator)))


def fast_bits(generator: torch.Generator | None) -> np.random.SFC64:
    """Return a faster stream of random bits, seeded from `generator`."""
    return np.random.SFC64(_seed_from(generator))


def labelled_normals(
    shape: Sequence[int], prior: float, shift: float, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Draw standard normals moved by y · shift along e₁, and y, which is +1 with probability `prior`."""
    return cpu_routine("labelled_normals")(shape, prior, shift, _seed_from(generator))


def standard_normal(shape: Sequence[int], bits: np.random.SFC64) -> Tensor:
    """Draw float32 normals by Box and Muller's method, a pair from each 64 random bits."""
    return cpu_routine("standard_normal")(shape, bits)


def normal_cdf(z: Tensor) -> Tensor:
    """Return Φ(z), with full relative accuracy in the lower tail."""
    return torch.erfc(z * -math.sqrt(0.5)) / 2


def normal_density(z: Tensor) -> Tensor:
    return torch.exp(z.square() / -2) / math.sqrt(2 * math.pi)


def margin_risk(loss: Loss, mean: Tensor, variance: Tensor, positive: Tensor) -> Tensor:
    """Return the expected loss where the margin y·score is normal with this mean and variance.

    `positive` says where y = +1, which decides the 0-1 loss of a score that is surely 0.
    """
    constant = variance == 0
    spread = torch.where(constant, 1.0, variance).sqrt()
    if loss == ZERO_ONE:
        wrong = (mean < 0) | ((mean == 0) & ~positive)
        return torch.where(constant, wrong.to(mean.dtype), normal_cdf(-mean / spread))
    if loss == HINGE:
        return torch.where(constant, torch.relu(1 - mean), _positive_part(1 - mean, spread))
    if loss == SQUARED:
        return (1 - mean).square() + variance
    return torch.where(constant, _softplus(-mean), _logistic_risk(mean, spread))


def _positive_part(mean: Tensor, spread: Tensor) -> Tensor:
    """Return E max(0, X) for a normal X."""
    z = mean / spread
    return mean * normal_cdf(z) + spread * normal_density(z)


def _softplus(values: Tensor) -> Tensor:
    return torch.nn.functional.softplus(values, threshold=40)


@functools.cache
def _quadrature_rules() -> tuple[np.ndarray, ...]:
    z, normal_mass = np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS)
    t, width = np.polynomial.legendre.leggauss(_QUADRATURE_POINTS)
    t = (t + 1) * _REACH / 2
    bump = width * _REACH / 2 * np.log1p(np.exp(-t))
    return z, normal_mass / normal_mass.sum(), t, bump


def _logistic_risk(mean: Tensor, spread: Tensor) -> Tensor:
    z, normal_mass, t, bump = (torch.from_numpy(each).to(mean.device) for each in _quadrature_rules())
    centre, scale = mean[..., None], spread[..., None]
    narrow = _softplus(-centre - scale * z) @ normal_mass
    # ln(1 + e^−t) is max(0, −t), whose mean is known, plus an even bump that dies out by |t| = 36.
    folded = normal_density((t - centre) / scale) + normal_density((t + centre) / scale)
    wide = _positive_part(-mean, spread) + folded @ bump / spread
    return torch.where(spread < _NARROW, narrow, wide)
