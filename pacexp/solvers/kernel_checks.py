"""Duality gaps and bounds mean nothing for a function that is not a kernel fixed before the data."""

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp.models.kernels import RBF, FeatureMap, Kernel, KernelFunction, PolynomialKernel

_PROBED_POINTS = 256


def is_users(kernel: Kernel | None) -> bool:
    return kernel is not None and type(kernel) not in (RBF, PolynomialKernel)


def require_semidefinite(gram: Tensor) -> None:
    diagonal = gram.diagonal(dim1=-2, dim2=-1)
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
    if not is_users(kernel):
        return
    features = FeatureMap(kernel)
    require_semidefinite(gram := features.gram(x[:1, :_PROBED_POINTS]))
    few = max(1, min(4, gram.shape[-1] // 2))
    # Distances taken through a float32 matrix product are good to about three digits.
    if (features.gram(x[:1, :few]) - gram[:, :few, :few]).abs().amax() > 1e-2 * gram.abs().amax():
        raise InputError(
            "kernel: K(a_i, b_j) changes with the other points that it is given, so the features are not "
            "fixed before the data; set its bandwidth or scale beforehand"
        )


def require_double(function: KernelFunction, x: Tensor) -> None:
    """Coarser rounding would make separable samples fail the hard SVM's equations."""
    point = x[:1, :1].double()
    dtype = torch.as_tensor(function(point, point)).dtype
    if dtype.is_floating_point and dtype != torch.float64:
        raise InputError(
            f"kernel: HardSVM needs values in float64, like the arguments it passes, but got {dtype}; "
            "compute in the arguments' type, or use SoftSVM"
        )
