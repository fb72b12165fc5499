"""Batched least squares: the minimum-norm solution, the same on every call and device."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pacexp.models.kernels import gram_of

_EPSILON = torch.finfo(torch.float64).eps
#: Cholesky's method loses the condition number squared, so it serves only below this estimate of it.
_WORST_GRAM_CONDITION = 1e6
_LARGEST_ROUNDING = 1e-4
#: From this many features, the CPU tries the quicker methods that need more checks.
_MANY_FEATURES = 64

#: From features, targets, the ridge and whether features have their own units: w, and where it is accurate.
Method = Callable[[Tensor, Tensor, float, bool], tuple[Tensor, Tensor]]


def solve(features: Tensor, targets: Tensor, ridge: float, rounding: Tensor | None = None) -> Tensor:
    """The w of least norm that minimises |w·features − targets|² + ridge·|w|².

    `features` is (trials, p, m), `targets` (trials, outputs, m) and w (trials, outputs, p), in float64.
    `rounding` (trials, p) is the norm of each feature's rounding error, for features in their own
    units. Their rank is then judged at unit scale, and differences within rounding are no direction.
    """
    p, m = features.shape[-2:]
    methods: list[Method] = [_by_cholesky] if p <= m else []
    if p > m and p >= _MANY_FEATURES and features.is_cpu:
        methods = [_by_cholesky, _by_eigenvectors] if ridge else [_by_eigenvectors]
    return _in_turn(methods, features, targets, ridge, rounding)


def _in_turn(
    methods: Sequence[Method], features: Tensor, targets: Tensor, ridge: float, rounding: Tensor | None
) -> Tensor:
    """Each trial's weights by the first method that is sure of them, or else by the SVD."""
    if not methods:
        return _by_svd(features, targets, ridge, rounding)
    weights, sure = methods[0](features, targets, ridge, rounding is not None)
    if not len(doubtful := (~sure).nonzero()[:, 0]):
        return weights
    features, targets = features.index_select(0, doubtful), targets.index_select(0, doubtful)
    rounding = None if rounding is None else rounding.index_select(0, doubtful)
    return weights.index_copy(0, doubtful, _in_turn(methods[1:], features, targets, ridge, rounding))


def _by_cholesky(features: Tensor, targets: Tensor, ridge: float, own_units: bool) -> tuple[Tensor, Tensor]:
    """On the Gram matrix of the features, or of the examples if they are fewer."""
    p, m = features.shape[-2:]
    gram, many = gram_of(features if p <= m else features.mT), p >= _MANY_FEATURES and features.is_cpu
    sizes = gram.diagonal(dim1=-2, dim2=-1).add_(ridge)
    if many:
        # A feature of zeros, as a constant one is once centred, then gets the weight 0.
        sizes += (sizes == 0) * sizes.amax(-1, keepdim=True)
    factor, failed = torch.linalg.cholesky_ex(gram)
    pulls = targets @ features.mT if p <= m else targets
    if many and (sizes.sum(-1) < _WORST_GRAM_CONDITION * ridge).all():
        solved, sure = torch.cholesky_solve(pulls.mT, factor).mT, failed == 0
    else:
        identity = torch.eye(min(p, m), dtype=gram.dtype).to(gram.device)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        if own_units and p <= m:
            condition = (inverse.square().sum(-2) * sizes).sum(-1)
        else:
            condition = inverse.square().sum((-2, -1)) * sizes.amax(-1)
        solved, sure = pulls @ inverse.mT @ inverse, (failed == 0) & (condition < _WORST_GRAM_CONDITION)
    return solved if p <= m else solved @ features.mT, sure


def _by_eigenvectors(
    features: Tensor, targets: Tensor, ridge: float, own_units: bool
) -> tuple[Tensor, Tensor]:
    """On the examples' Gram matrix. It is sure if every feature vanishes on the dropped eigenvectors."""
    values, vectors = torch.linalg.eigh(gram_of(features.mT))
    kept = values * _WORST_GRAM_CONDITION > values[..., -1:]
    gains = torch.where(kept, 1 / (values + ridge), 0.0)
    dropped = (vectors * ~kept[..., None, :])[..., : int((~kept).sum(-1).max())]
    sure = ((features @ dropped).norm(dim=-1) <= 1e-10 * features.norm(dim=-1)).all(-1)
    return (targets @ vectors * gains[..., None, :]) @ vectors.mT @ features.mT, sure


def _by_svd(features: Tensor, targets: Tensor, ridge: float, rounding: Tensor | None) -> Tensor:
    p, m = features.shape[-2:]
    scale, floor = torch.ones_like(features[..., :1]), torch.zeros_like(features[..., 0, :1])
    if rounding is not None and not ridge:
        norms = features.norm(dim=-1, keepdim=True)
        scale = torch.where(norms > 0, norms, scale)
        relative = (rounding[..., None] / scale * (norms > 0)).norm(dim=-2)
        floor = relative.clamp_max(_LARGEST_ROUNDING)
    left, values, right = torch.linalg.svd((features / scale).mT, full_matrices=False)
    kept = values > floor + values[..., :1] * (_EPSILON * max(p, m, 16))
    gains = torch.where(kept, 1 / (values + ridge / values), torch.zeros_like(values))
    weights = (targets @ left * gains[..., None, :]) @ right / scale.mT
    if rounding is None or ridge:
        return weights
    # That norm was least at unit scale. Projecting on the span of the examples makes it least as given.
    span = torch.linalg.qr(right.mT * scale).Q * kept[..., None, :]
    deficient = kept.sum(-1) < (norms > 0).sum((-2, -1))
    return torch.where(deficient[..., None, None], weights @ span @ span.mT, weights)
