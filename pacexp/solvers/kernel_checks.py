"""Refuse a function that is not a kernel fixed before the data, since no gap or bound would hold for it."""

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp.models.kernels import RBF, FeatureMap, Kernel, PolynomialKernel, values_as_given

_PROBED_POINTS = 256


def _is_users(kernel: Kernel | None) -> bool:
    return kernel is not None and type(kernel) not in (RBF, PolynomialKernel)


def require_no_overflow(sq_norms: Tensor) -> None:
    if not sq_norms.isfinite().all():
        raise InputError(
            "x: the kernel overflows on these inputs; standardise them, or lower gamma or degree"
        )


def require_valid_gram(gram: Tensor, kernel: Kernel | None) -> None:
    """Require a user's Gram matrix to be positive semidefinite. Ours are, unless they overflow."""
    diagonal = gram.diagonal(dim1=-2, dim2=-1)
    if not _is_users(kernel):
        require_no_overflow(diagonal)
        return
    # A user's function may well compute in float32.
    noise = 1e-6 * gram.shape[-1] ** 0.5 * diagonal.abs().amax(-1, keepdim=True) + 1e-150
    symmetric = ((gram - gram.mT).abs().amax(-1) <= noise).all()
    if (
        not symmetric
        or torch.linalg.cholesky_ex(gram + torch.diag_embed(noise.expand_as(diagonal))).info.any()
    ):
        raise InputError(
            "kernel must be finite, symmetric and positive semidefinite; on this sample it is not"
        )


def probe_kernel(kernel: Kernel | None, x: Tensor) -> None:
    """Try a user's kernel on the first points of the first trial of x (trials, m, d)."""
    if not _is_users(kernel):
        return
    features = FeatureMap(kernel)
    gram = features.gram(x[:1, :_PROBED_POINTS])
    require_valid_gram(gram, kernel)
    few = max(1, min(4, gram.shape[-1] // 2))
    # Distances taken through a float32 matrix product are good to about three digits.
    if (features.gram(x[:1, :few]) - gram[:, :few, :few]).abs().amax() > 1e-2 * gram.abs().amax():
        raise InputError(
            "kernel: K(a_i, b_j) changes with the other points that it is given, so the features are not "
            "fixed before the data; set its bandwidth or scale beforehand"
        )


def require_double(kernel: Kernel | None, x: Tensor) -> None:
    """Require a user's kernel to give float64. Coarser values would fail the hard SVM's equations."""
    if kernel is None or not _is_users(kernel):
        return
    point = x[:1, :1].double()
    dtype = values_as_given(kernel, point, point).dtype
    if dtype.is_floating_point and dtype != torch.float64:
        raise InputError(
            f"kernel: HardSVM needs values in float64, like the arguments it passes, but got {dtype}; "
            "compute in the arguments' type, or use SoftSVM"
        )
