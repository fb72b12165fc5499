"""Kernels, the feature maps they define, and accurate squared distances."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_int, require_number
from pacexp._core.fields import set_fields
from pacexp._core.resources import slices

KernelFunction = Callable[[Tensor, Tensor], Tensor]

#: Up to these dimensions, subtracting coordinates beats a matrix product: compiled, and in torch.
MOST_FUSED_DIMS = 64
_MOST_DIRECT_DIMS = 16
_DIAGONAL_BLOCK = 32
_LEAST_SYMMETRIC_ROWS = 64


def gram_of(rows: Tensor) -> Tensor:
    """rows · rowsᵀ of float64 rows. NumPy sees that it is symmetric, and so does half of torch's work."""
    if not rows.is_cpu or rows.requires_grad or min(rows.shape[-2:]) < _LEAST_SYMMETRIC_ROWS:
        return rows @ rows.mT
    array = rows.numpy()
    with np.errstate(all="ignore"):
        return torch.from_numpy(array @ array.mT)


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """|a_i − b_j|² of shape (..., n, k), from a (..., n, d) and b (..., k, d).

    Equal points are at distance exactly 0, and a common shift costs no accuracy. No float32 matrix
    product is used, so TF32 cannot reach the result.

    >>> x = torch.tensor([[1000.0, 1000.0], [1000.25, 1000.0]])
    >>> squared_distances(x, x).tolist()
    [[0.0, 0.0625], [0.0625, 0.0]]
    """
    dim = a.shape[-1]
    if dim <= _MOST_DIRECT_DIMS:
        rows, columns = a.mT.contiguous().unsqueeze(-1), b.mT.contiguous().unsqueeze(-2)
        total = (rows[..., 0, :, :] - columns[..., 0, :, :]).square()
        for axis in range(1, dim):
            difference = rows[..., axis, :, :] - columns[..., axis, :, :]
            total.addcmul_(difference, difference)
        return total
    centre = b.double().mean(-2, keepdim=True)
    right = b.double() - centre
    left = right if a is b else a.double() - centre
    norms = left.square().sum(-1).unsqueeze(-1) + right.square().sum(-1).unsqueeze(-2)
    total = (gram_of(left) if a is b else left @ right.mT).mul_(-2).add_(norms)
    rounding = norms.mul_(dim * torch.finfo(torch.float64).eps)
    return total.masked_fill_(total <= rounding, 0).to(torch.result_type(a, b))


class Kernel(ABC):
    """A positive semidefinite kernel K. Subclass it to tell the bounds how large K(x, x) can be.

    A plain function with the signature of `__call__` also serves as a learner's `kernel`.

    >>> class Laplace(Kernel):
    ...     def __call__(self, a, b):
    ...         return torch.exp(-torch.cdist(a, b))
    ...     def sup_diagonal(self, radius):
    ...         return 1.0
    >>> FeatureMap(Laplace(), bias=True).sup_sq_norm(None)
    2.0
    """

    @abstractmethod
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        """K(a_i, b_j) of shape (..., n, k), from a (..., n, d) and b (..., k, d) with equal leading axes."""

    def diagonal(self, x: Tensor) -> Tensor:
        """K(x_i, x_i) of shape (..., n)."""
        blocks = [x[..., part, :] for part in slices(x.shape[-2], _DIAGONAL_BLOCK)]
        return torch.cat([self(block, block).diagonal(dim1=-2, dim2=-1) for block in blocks], -1)

    def sup_diagonal(self, radius: float | None) -> float | None:
        """An upper bound on K(x, x) over |x| ≤ radius (over all x if None), or None if there is none."""
        return None


@dataclass(frozen=True)
class RBF(Kernel):
    """exp(−γ |x − x′|²)."""

    gamma: float = 1.0

    def __post_init__(self) -> None:
        set_fields(self, gamma=require_number("gamma", self.gamma, 0, ends="(]"))

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return squared_distances(a, b).mul_(-self.gamma).exp_()

    def diagonal(self, x: Tensor) -> Tensor:
        return x.new_ones(x.shape[:-1])

    def sup_diagonal(self, radius: float | None) -> float:
        return 1.0


@dataclass(frozen=True)
class PolynomialKernel(Kernel):
    """(1 + γ x·x′)^degree, in float64."""

    gamma: float = 1.0
    degree: int = 3

    def __post_init__(self) -> None:
        gamma = require_number("gamma", self.gamma, 0, ends="(]")
        set_fields(self, gamma=gamma, degree=require_int("degree", self.degree))

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return ((self.gamma * a.double()) @ b.double().mT).add_(1).pow_(self.degree)

    def diagonal(self, x: Tensor) -> Tensor:
        return (1 + self.gamma * x.double().square().sum(-1)).pow(self.degree)

    def sup_diagonal(self, radius: float | None) -> float | None:
        try:
            return None if radius is None else (1 + self.gamma * radius**2) ** self.degree
        except OverflowError:
            return None


@dataclass(frozen=True)
class _Function(Kernel):
    function: KernelFunction

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        expected = (*a.shape[:-1], b.shape[-2])
        rule = "kernel must map tensors a (..., n, d) and b (..., k, d) to K (..., n, k)"
        try:
            values = torch.as_tensor(self.function(a, b))
        except (RuntimeError, TypeError, ValueError) as error:
            shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
            raise InputError(f"{rule}, but on {shapes} it raised: {error}") from error
        if values.shape != expected:
            raise InputError(f"{rule}: here {expected}, not {tuple(values.shape)}")
        return values.to(a.device, a.dtype)


def make_kernel(kernel: Any, gamma: float = 1.0, degree: int = 3) -> Kernel | None:
    """The kernel that a learner's `kernel`, `gamma` and `degree` name; None for the linear one."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return _Function(kernel)
    if kernel not in (None, "linear", "rbf", "poly"):
        raise InputError(f"kernel must be None, linear, rbf, poly or a function K(a, b), not {kernel!r}")
    return RBF(gamma) if kernel == "rbf" else PolynomialKernel(gamma, degree) if kernel == "poly" else None


@dataclass(frozen=True)
class FeatureMap:
    """The map φ under which a rule's scores are w·φ(x): φ(x)·φ(x′) = K(x, x′) + bias.

    `kernel` is None for x·x′. `bias` says that a constant 1 is appended to the features.

    >>> FeatureMap(None, bias=True).sq_norms(torch.tensor([[3.0, 4.0]])).tolist()
    [26.0]
    """

    kernel: Kernel | None = None
    bias: bool = False

    def sq_norms(self, x: Tensor) -> Tensor:
        """|φ(x_i)|² in float64, of shape (..., n)."""
        x = x.double()
        plain = x.square() @ x.new_ones(x.shape[-1]) if self.kernel is None else self.kernel.diagonal(x)
        return plain + float(self.bias)

    def gram(self, x: Tensor) -> Tensor:
        """φ(x_i)·φ(x_j) in float64, of shape (..., n, n)."""
        x = x.double()
        if type(self.kernel) is RBF and x.is_cpu and x.ndim == 3 and x.shape[-1] <= MOST_FUSED_DIMS:
            from pacexp.backends.cpu.kernels import rbf_gram

            gram, x = x.new_empty(*x.shape[:-1], x.shape[-2]), x.detach().contiguous()
            rbf_gram(x.mT.contiguous().numpy(), x.numpy(), self.kernel.gamma, float(self.bias), gram.numpy())
            return gram
        plain = gram_of(x) if self.kernel is None else self.kernel(x, x)
        return plain + 1 if self.bias else plain

    def sup_sq_norm(self, radius: float | None) -> float | None:
        """An upper bound on |φ(x)|² given |x| ≤ radius, or None if none is known."""
        if self.kernel is None:
            return None if radius is None else radius**2 + self.bias
        plain = self.kernel.sup_diagonal(radius)
        return None if plain is None else plain + self.bias

    def mean_sq_norm(self, mean_sq_norm: float | None, radius: float | None) -> float | None:
        """An upper bound on E|φ(x)|² given E|x|² and a bound on |x|, or None if none is known."""
        kernel, largest = self.kernel, self.sup_sq_norm(radius)
        if mean_sq_norm is None:
            return largest
        if kernel is None:
            return mean_sq_norm + self.bias
        if isinstance(kernel, PolynomialKernel) and kernel.degree == 1:
            return 1 + kernel.gamma * mean_sq_norm + self.bias
        if isinstance(kernel, PolynomialKernel) and radius and largest is not None:
            # K(x, x) is convex in |x|², so it lies below its chord over [0, radius²].
            least = 1 + self.bias
            return least + (largest - least) * min(1.0, mean_sq_norm / radius**2)
        return largest
