"""Least squares and ridge regression: the solution of least norm, the same on every call and device.

The normal equations (XᵀX + λmI) w = Xᵀy are solved by Cholesky's method where they are well conditioned.
The other trials are solved by the singular value decomposition of X.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pacexp._core.resources import float64_copy
from pacexp.backends.table import tuning
from pacexp.models.kernels import gram_of
from pacexp.solvers.linear_algebra import EPS

#: Cholesky's method loses the condition number squared, so it serves only below this estimate of it.
_WORST_GRAM_CONDITION = 1e6
_LARGEST_ROUNDING = 1e-4
#: From this many features, it pays to try the quicker methods that need more checks.
_MANY_FEATURES = 64
#: Long rows are quick to sum, but with this many inputs the transposition costs more than it saves.
_LEAST_UNTRANSPOSED = 16

#: Takes features, targets, the ridge and whether the features have their own units. Returns w, and
#: whether each trial's is accurate.
Method = Callable[[Tensor, Tensor, float, bool], tuple[Tensor, Tensor]]


def regress_on_inputs(x: Tensor, targets: Tensor, lam: float, bias: bool) -> Tensor:
    """Apply `regress` to inputs x (trials, m, d), whose own rounding is not taken for a direction."""
    features = float64_copy(x.mT) if x.shape[-1] < _LEAST_UNTRANSPOSED else float64_copy(x).mT
    # With a ridge, no rank has to be judged.
    sizes = torch.zeros_like(features[..., 0]) if lam else features.norm(dim=-1)
    return regress(features, targets, lam, bias, sizes * torch.finfo(x.dtype).eps)


def regress(
    features: Tensor, targets: Tensor, lam: float, bias: bool, rounding: Tensor | None = None
) -> Tensor:
    """Minimise mean (w·features + b − targets)² + λ|w|², and return b and then w, (trials, outputs, 1 + p).

    Without `bias`, b is 0. The arguments are as for `_least_norm`, and `features` is overwritten.
    """
    ridge = lam * features.shape[-1]
    if not bias:
        return torch.nn.functional.pad(_least_norm(features, targets, ridge, rounding), (1, 0))
    # Taking away the first example before the mean leaves a constant column exactly 0.
    first = features[..., :1].clone()
    centred = features.sub_(first)
    shift, level = centred.mean(-1, keepdim=True), targets.mean(-1, keepdim=True)
    weights = _least_norm(centred.sub_(shift), targets - level, ridge, rounding)
    return torch.cat([level - weights @ (first + shift), weights], -1)


def _least_norm(features: Tensor, targets: Tensor, ridge: float, rounding: Tensor | None) -> Tensor:
    """Return the w of least norm that minimises |w·features − targets|² + ridge·|w|².

    `features` is (trials, p, m), `targets` (trials, outputs, m) and w (trials, outputs, p), in float64.
    `rounding` (trials, p) is the norm of each feature's rounding error, for features in their own
    units. Their rank is then judged at unit scale, and differences within rounding are no direction.
    """
    p, m = features.shape[-2:]
    methods: list[Method] = [_by_cholesky] if p <= m else []
    if p > m and _worth_checking(features):
        methods = [_by_cholesky, _by_eigenvectors] if ridge else [_by_eigenvectors]
    return _in_turn(methods, features, targets, ridge, rounding)


def _worth_checking(features: Tensor) -> bool:
    return features.shape[-2] >= _MANY_FEATURES and tuning(features).cheap_checks


def _in_turn(
    methods: Sequence[Method], features: Tensor, targets: Tensor, ridge: float, rounding: Tensor | None
) -> Tensor:
    """Solve each trial by the first method that is accurate on it, or else by the SVD."""
    if not methods:
        return _by_svd(features, targets, ridge, rounding)
    weights, accurate = methods[0](features, targets, ridge, rounding is not None)
    if not len(doubtful := (~accurate).nonzero()[:, 0]):
        return weights
    features, targets = features.index_select(0, doubtful), targets.index_select(0, doubtful)
    rounding = None if rounding is None else rounding.index_select(0, doubtful)
    return weights.index_copy(0, doubtful, _in_turn(methods[1:], features, targets, ridge, rounding))


def _by_cholesky(features: Tensor, targets: Tensor, ridge: float, own_units: bool) -> tuple[Tensor, Tensor]:
    """Factorise the Gram matrix of the features, or of the examples if they are fewer."""
    p, m = features.shape[-2:]
    gram, many = gram_of(features if p <= m else features.mT), _worth_checking(features)
    sizes = gram.diagonal(dim1=-2, dim2=-1).add_(ridge)
    if many:
        # A feature of zeros, as a constant one is once centred, then gets the weight 0.
        sizes += (sizes == 0) * sizes.amax(-1, keepdim=True)
    factor, failed = torch.linalg.cholesky_ex(gram)
    pulls = targets @ features.mT if p <= m else targets
    if many and (sizes.sum(-1) < _WORST_GRAM_CONDITION * ridge).all():
        solved, accurate = torch.cholesky_solve(pulls.mT, factor).mT, failed == 0
    else:
        identity = torch.eye(min(p, m), dtype=gram.dtype).to(gram.device)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        if own_units and p <= m:
            condition = (inverse.square().sum(-2) * sizes).sum(-1)
        else:
            condition = inverse.square().sum((-2, -1)) * sizes.amax(-1)
        solved, accurate = pulls @ inverse.mT @ inverse, (failed == 0) & (condition < _WORST_GRAM_CONDITION)
    return solved if p <= m else solved @ features.mT, accurate


def _by_eigenvectors(
    features: Tensor, targets: Tensor, ridge: float, own_units: bool
) -> tuple[Tensor, Tensor]:
    """Diagonalise the examples' Gram matrix, which is accurate if the features vanish on what is dropped."""
    values, vectors = torch.linalg.eigh(gram_of(features.mT))
    kept = values * _WORST_GRAM_CONDITION > values[..., -1:]
    gains = torch.where(kept, 1 / (values + ridge), 0.0)
    dropped = (vectors * ~kept[..., None, :])[..., : int((~kept).sum(-1).max())]
    accurate = ((features @ dropped).norm(dim=-1) <= 1e-10 * features.norm(dim=-1)).all(-1)
    return (targets @ vectors * gains[..., None, :]) @ vectors.mT @ features.mT, accurate


def _by_svd(features: Tensor, targets: Tensor, ridge: float, rounding: Tensor | None) -> Tensor:
    p, m = features.shape[-2:]
    scale, floor = torch.ones_like(features[..., :1]), torch.zeros_like(features[..., 0, :1])
    if rounding is not None and not ridge:
        norms = features.norm(dim=-1, keepdim=True)
        scale = torch.where(norms > 0, norms, scale)
        relative = (rounding[..., None] / scale * (norms > 0)).norm(dim=-2)
        floor = relative.clamp_max(_LARGEST_ROUNDING)
    left, values, right = torch.linalg.svd((features / scale).mT, full_matrices=False)
    kept = values > floor + values[..., :1] * (EPS * max(p, m, 16))
    gains = torch.where(kept, 1 / (values + ridge / values), torch.zeros_like(values))
    weights = (targets @ left * gains[..., None, :]) @ right / scale.mT
    if rounding is None or ridge:
        return weights
    # That norm was least at unit scale. Projecting on the span of the examples makes it least as given.
    span = torch.linalg.qr(right.mT * scale).Q * kept[..., None, :]
    deficient = kept.sum(-1) < (norms > 0).sum((-2, -1))
    return torch.where(deficient[..., None, None], weights @ span @ span.mT, weights)
