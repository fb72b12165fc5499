"""The Bayes risk of a mixture of Gaussians, to a small relative error however little its classes overlap."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pacexp.distributions.components import Components
from pacexp.distributions.estimate import Estimate
from pacexp.distributions.quadrature import REPLICATES
from pacexp.losses import LOGISTIC, SQUARED, ZERO_ONE, Loss

#: About how many points are spread over the components, or over the overlaps of rivals,
#: which are pairs of components with different classes.
_OWN_POINTS, _RIVAL_POINTS = 2**18, 2**15
#: An integral that is this accurate, relative to its value, counts as exact.
_EXACT = 1e-9
#: Below this overlap, too few of the components' own points fall where the classes meet.
_SMALL_OVERLAP = 0.02
_MOST_PAIRS = 1024
#: Under each loss, the least risk at a point is at most this multiple of Σ √(p_i p_j) over pairs of classes.
_CEILINGS = {ZERO_ONE: 1.0, LOGISTIC: 2.0, SQUARED: 2.0}


def two_gaussians_error(distance: float, prior: float) -> float:
    """Return the Bayes error of two standard Gaussians at this distance, one of them of weight `prior`."""
    if distance == 0 or prior in (0, 1):
        return min(prior, 1 - prior)
    shift = math.log(prior / (1 - prior)) / distance
    missed, false_alarm = (math.erfc((distance / 2 + side * shift) / math.sqrt(2)) / 2 for side in (1, -1))
    return prior * missed + (1 - prior) * false_alarm


def least_risk(parts: Components, loss: Loss) -> float:
    """Return the Bayes risk under the 0-1, logistic or squared loss, as an `Estimate` unless it is exact."""
    if len(parts.classes.unique()) == 1:
        return 0.0
    parts = _on_span_of_means(parts)
    if len(parts.weights) == 2:
        return _risk_of_two(parts, loss)
    first, second = torch.triu_indices(len(parts.weights), len(parts.weights), 1)
    rivals = parts.classes[first] != parts.classes[second]
    first, second = first[rivals], second[rivals]
    log_overlaps = _log_overlaps(parts, first, second)
    if log_overlaps.exp().sum() < _SMALL_OVERLAP:
        return _risk_from_overlaps(parts, loss, first, second, log_overlaps)
    return _sobol_mean(
        parts,
        lambda x: _log_risk_density(parts.log_densities(x).log_softmax(-1), loss).exp(),
        1.0,
        _OWN_POINTS,
    )


def _on_span_of_means(parts: Components) -> Components:
    """Project components that share a covariance on the span of their means, where alone they differ."""
    count, dim = parts.means.shape
    if dim < count or not (parts.roots == parts.roots[0]).all():
        return parts
    root, offsets = parts.roots[0], (parts.means - parts.means[0]).T
    white = torch.linalg.solve_triangular(root, offsets, upper=False) if root.ndim else offsets / root
    directions, lengths, _ = torch.linalg.svd(white, full_matrices=False)
    span = directions[:, : max(1, int((lengths > 1e-13 * lengths[0]).sum()))]
    return replace(parts, means=white.T @ span, roots=torch.ones_like(parts.weights))


def _risk_of_two(parts: Components, loss: Loss) -> float:
    """Return the Bayes risk of two components p and q.

    By Mellin's inversion, it is one integral of ∫ p^s q^(1−s) dx along a vertical line in the complex s.
    """
    from scipy import integrate, optimize

    roots, offset, weights = parts.roots, parts.means[1] - parts.means[0], parts.weights.tolist()
    if roots.ndim == 1:
        spreads, offset = (roots[1] / roots[0]).expand_as(offset), offset / roots[0]
    else:
        axes, spreads, _ = torch.linalg.svd(torch.linalg.solve(roots[0], roots[1]))
        offset = torch.linalg.solve(roots[0], offset) @ axes
    # Now the first component is standard, and the second has these variances along the axes.
    variances, squares = spreads.square().numpy(), offset.square().numpy()
    if loss == ZERO_ONE and (variances == 1).all():
        return two_gaussians_error(math.sqrt(squares.sum()), min(weights))

    def log_integrand(s: complex) -> complex:
        blend = s * variances + 1 - s
        overlap = (s * np.log(variances) - np.log(blend) - s * (1 - s) * squares / blend).sum() / 2
        kernel = 0 if loss == SQUARED else -np.log(s * (1 - s))
        if loss != ZERO_ONE:
            # ln(π / sin πs), in a form that does not overflow.
            kernel += np.log(-2j * math.pi / (1 - np.exp(2j * math.pi * s))) + 1j * math.pi * s
        return s * math.log(weights[0]) + (1 - s) * math.log(weights[1]) + overlap + kernel

    # Through the saddle point, the integrand hardly cancels.
    saddle = optimize.minimize_scalar(lambda s: log_integrand(s).real, bounds=(0, 1), method="bounded")
    area, error = integrate.quad(
        lambda t: np.exp(log_integrand(saddle.x + 1j * t) - saddle.fun).real,
        0,
        math.inf,
        epsabs=0,
        epsrel=_EXACT / 10,
        limit=400,
        full_output=True,
    )[:2]
    factor = math.exp(saddle.fun) / math.pi * (4 if loss == SQUARED else 1)
    return factor * area if error <= _EXACT * area else Estimate(factor * area, factor * error)


def _log_overlaps(parts: Components, first: Tensor, second: Tensor) -> Tensor:
    """Return ln ∫ √(p q) dx, the log of Bhattacharyya's coefficient, for pairs of weighted components."""
    offsets, dim = parts.means[first] - parts.means[second], parts.means.shape[-1]
    if parts.roots.ndim == 1:
        pooled = (parts.roots[first].square() + parts.roots[second].square()) / 2
        squares, volumes = offsets.square().sum(-1) / pooled, dim * pooled.log() / 2
    else:
        covariances = parts.roots @ parts.roots.mT
        squares, volumes = offsets.new_empty(2, len(first))
        for index, offset in enumerate(offsets):
            root = torch.linalg.cholesky((covariances[first[index]] + covariances[second[index]]) / 2)
            squares[index] = torch.linalg.solve_triangular(root, offset[:, None], upper=False).square().sum()
            volumes[index] = root.diagonal().log().sum()
    own = (parts.weights.log() + parts.log_volumes()) / 2
    return own[first] + own[second] - volumes - squares / 8


def _geometric_means(parts: Components, first: Tensor, second: Tensor, weights: Tensor) -> Components:
    """Return, for each pair, the Gaussian whose density is proportional to √(p q)."""
    if parts.roots.ndim == 1:
        precisions = parts.roots**-2
        pooled = (precisions[first] + precisions[second]) / 2
        pulls = precisions[:, None] * parts.means / 2
        return Components(weights, first, (pulls[first] + pulls[second]) / pooled[:, None], pooled.rsqrt())
    precisions = torch.cholesky_inverse(parts.roots)
    covariances = torch.linalg.inv((precisions[first] + precisions[second]) / 2)
    pulls = precisions @ parts.means[..., None] / 2
    means = (covariances @ (pulls[first] + pulls[second]))[..., 0]
    return Components(weights, first, means, torch.linalg.cholesky(covariances))


def _risk_from_overlaps(
    parts: Components, loss: Loss, first: Tensor, second: Tensor, log_overlaps: Tensor
) -> Estimate:
    """Estimate the Bayes risk by importance sampling from Σ √(p q) over the rival pairs.

    The least risk's density is a bounded multiple of that sum, however little the classes overlap.
    """
    overlaps, order = log_overlaps.exp().sort(descending=True, stable=True)
    count = min(_MOST_PAIRS, int((overlaps >= 1e-9 * overlaps[0]).sum()))
    classes = parts.task.classes
    one, other = torch.triu_indices(classes, classes, 1)

    def ratio(x: Tensor) -> Tensor:
        halves = parts.log_densities(x, power=0.5)
        sampled = (halves[:, one] + halves[:, other]).logsumexp(-1)
        return (_log_risk_density(parts.log_densities(x), loss) - sampled).exp()

    kept = _geometric_means(parts, first[order[:count]], second[order[:count]], overlaps[:count])
    found = _sobol_mean(kept, ratio, _CEILINGS[loss], _RIVAL_POINTS)
    return Estimate(found, found.error + _CEILINGS[loss] * float(overlaps[count:].sum()))


def _log_risk_density(log_densities: Tensor, loss: Loss) -> Tensor:
    """Return the log of the least risk's density, from each class's log density (n, classes)."""
    ordered = log_densities.sort(-1, descending=True).values
    top, rest = ordered[:, 0], ordered[:, 1:].logsumexp(-1)
    if loss == ZERO_ONE:
        return rest
    if loss == SQUARED:
        return math.log(4) + top + rest - torch.logaddexp(top, rest)
    # The entropy of two classes, over the lesser's density.
    odds = (rest - top).exp().clamp_min(1e-300)
    return rest + (odds.log1p() / odds + odds.log1p() + top - rest).log()


def _sobol_mean(
    parts: Components, function: Callable[[Tensor], Tensor], ceiling: float, points: int
) -> Estimate:
    """Estimate Σ weight · E function(x), for values in [0, ceiling], by Sobol points in each component."""
    count, dim = parts.means.shape
    each = 1 << (max(points // 1024, points // max(count, count * dim // 32)).bit_length() - 1)
    engine = torch.quasirandom.SobolEngine(dim, scramble=True, seed=0)
    blocks = torch.zeros(count, REPLICATES, dtype=torch.float64)
    for index in range(count):
        # Sobol points are multiples of 2⁻³⁰, and may be 0.
        noise = torch.special.ndtri(engine.draw(each, dtype=torch.float64) + 2.0**-31)
        blocks[index] = (
            function(parts.from_normals(torch.full((each,), index), noise)).view(REPLICATES, -1).mean(-1)
        )
    # The blocks may all miss a small region, so the error includes one misjudged point of each component.
    errors = parts.weights * (blocks.var(-1) / REPLICATES + (ceiling / each) ** 2).sqrt()
    return Estimate(float(parts.weights @ blocks.mean(-1)), math.hypot(*errors.tolist()))
