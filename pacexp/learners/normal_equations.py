"""Batched least squares: the minimum-norm solution, the same on every call and device."""

import torch
from torch import Tensor

_EPSILON = torch.finfo(torch.float64).eps
#: Cholesky's method loses the condition number squared, so it serves only below this estimate of it.
_WORST_GRAM_CONDITION = 1e6
_LARGEST_ROUNDING = 1e-4


def solve(features: Tensor, targets: Tensor, ridge: float, rounding: Tensor | None = None) -> Tensor:
    """The w of least norm that minimises |w·features − targets|² + ridge·|w|².

    `features` is (trials, p, m), `targets` (trials, outputs, m) and w (trials, outputs, p), in float64.
    `rounding` (trials, p) is the norm of each feature's rounding error, for features in their own
    units. Their rank is then judged at unit scale, and differences within rounding are no direction.
    """
    p, m = features.shape[-2:]
    if p > m:
        return _by_svd(features, targets, ridge, rounding)
    gram = features @ features.mT
    identity = torch.eye(p, dtype=gram.dtype).to(gram.device)
    gram.add_(identity, alpha=ridge)
    sizes = gram.diagonal(dim1=-2, dim2=-1)
    factor, failed = torch.linalg.cholesky_ex(gram)
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    weights = targets @ features.mT @ inverse.mT @ inverse
    if rounding is None:
        condition = inverse.square().sum((-2, -1)) * sizes.amax(-1)
    else:
        condition = (inverse.square().sum(-2) * sizes).sum(-1)
    doubtful = ((failed != 0) | ~(condition < _WORST_GRAM_CONDITION)).nonzero()[:, 0]
    if not len(doubtful):
        return weights
    features, targets = features.index_select(0, doubtful), targets.index_select(0, doubtful)
    rounding = None if rounding is None else rounding.index_select(0, doubtful)
    return weights.index_copy(0, doubtful, _by_svd(features, targets, ridge, rounding))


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
