"""Kernels, the feature maps they define, and accurate squared distances."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.fields import CheckedFields, Count, Positive
from pacexp._core.resources import slices, without_autocast
from pacexp.backends.table import routine

KernelFunction = Callable[[Any, Any], Any]

#: Up to this dimension, subtracting coordinates beats a matrix product.
_MOST_DIRECT_DIMS = 16
_DIAGONAL_BLOCK = 32
_MOST_DEGREE = 1000


def gram_of(rows: Tensor) -> Tensor:
    """Return rows · rowsᵀ, for float64 rows."""
    return fast(rows) if (fast := routine("gram", rows)) else rows @ rows.mT


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return |a_i − b_j|² of shape (..., n, k), from a (..., n, d) and b (..., k, d).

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
    """A kernel is a positive semidefinite function K. Subclass it to tell bounds how large K(x, x) can be.

    A plain function of two matrices, in torch or NumPy, also serves as a learner's `kernel`.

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
        """Return K(a_i, b_j), (..., n, k), from a (..., n, d) and b (..., k, d) with equal leading axes."""

    def diagonal(self, x: Tensor) -> Tensor:
        """Return K(x_i, x_i), of shape (..., n)."""
        blocks = [x[..., part, :] for part in slices(x.shape[-2], _DIAGONAL_BLOCK)]
        return torch.cat([self(block, block).diagonal(dim1=-2, dim2=-1) for block in blocks], -1)

    def sup_diagonal(self, radius: float | None) -> float | None:
        """Bound K(x, x) over |x| ≤ radius, or over all x if that is None. Return None if unknown."""
        return None


@dataclass(frozen=True)
class RBF(Kernel, CheckedFields):
    """The Gaussian kernel, exp(−γ |x − x′|²)."""

    gamma: Positive = 1.0

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return squared_distances(a, b).mul_(-self.gamma).exp_()

    def diagonal(self, x: Tensor) -> Tensor:
        return x.new_ones(x.shape[:-1])

    def sup_diagonal(self, radius: float | None) -> float:
        return 1.0


@dataclass(frozen=True)
class PolynomialKernel(Kernel, CheckedFields):
    """The kernel (1 + γ x·x′)^degree, computed in float64."""

    gamma: Positive = 1.0
    degree: Count = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.degree > _MOST_DEGREE:
            raise InputError(f"degree must be at most {_MOST_DEGREE:,} in a polynomial kernel")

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
    """A user's function of two matrices. It sees one trial's points at a time, and never a trial axis."""

    function: KernelFunction

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return self.values(a, b).to(a.device, a.dtype)

    def values(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the values in the function's own dtype, by the first way of calling it that works."""
        shape, failures = (*a.shape[:-1], b.shape[-2]), {}
        a, b = (each.reshape(each.shape[:-2].numel(), *each.shape[-2:]) for each in (a, b))
        # vmap is the fastest. It refuses NumPy code and branches on values, which get a loop instead.
        for kind, apply in (
            ("tensors", self._vmapped),
            ("arrays", self._on_arrays),
            ("tensors", self._on_tensors),
        ):
            try:
                # The copies keep the sample safe from a function that works in place.
                values = apply(a.clone(), b.clone())
            except (MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:
                failures[kind] = f"raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"
                continue
            if values.shape[1:] == shape[-2:]:
                return values.reshape(shape)
            failures[kind] = f"returned shape {tuple(values.shape[1:])}"
        raise InputError(
            f"kernel must map matrices a (n, d) and b (k, d) to K (n, k), but for {tuple(a.shape[1:])} and "
            f"{tuple(b.shape[1:])} it "
            + ", and ".join(f"{what} on {kind}" for kind, what in failures.items())
        )

    def _vmapped(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.vmap(self.function)(a, b)

    def _on_arrays(self, a: Tensor, b: Tensor) -> Tensor:
        pairs = zip(a.numpy(force=True), b.numpy(force=True), strict=True)
        return torch.from_numpy(np.stack([np.asarray(self.function(*pair)) for pair in pairs]))

    def _on_tensors(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.stack([torch.as_tensor(self.function(a[trial], b[trial])) for trial in range(len(a))])


def values_as_given(kernel: Kernel, a: Tensor, b: Tensor) -> Tensor:
    """Return a kernel's values in the dtype in which its author computed them."""
    return kernel.values(a, b) if isinstance(kernel, _Function) else kernel(a, b)


def make_kernel(kernel: Any, gamma: float = 1.0, degree: int = 3) -> Kernel | None:
    """Return the kernel that a learner's `kernel`, `gamma` and `degree` name, or None for the linear one."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return _Function(kernel)
    if kernel not in (None, "linear", "rbf", "poly"):
        raise InputError(f"kernel must be None, linear, rbf, poly or a function K(a, b), not {kernel!r}")
    return RBF(gamma) if kernel == "rbf" else PolynomialKernel(gamma, degree) if kernel == "poly" else None


def kernel_settings(kernel: Any) -> dict[str, bool]:
    """Return whether `make_kernel` reads `gamma` and `degree` for this kernel."""
    return {"gamma": kernel in ("rbf", "poly"), "degree": kernel == "poly"}


@dataclass(frozen=True)
class FeatureMap:
    """Describes the features φ in which a rule's scores are w·φ(x), by φ(x)·φ(x′) = K(x, x′) + bias.

    `kernel` is None for x·x′. `bias` says that a constant 1 is appended to the features.

    >>> FeatureMap(None, bias=True).sq_norms(torch.tensor([[3.0, 4.0]])).tolist()
    [26.0]
    """

    kernel: Kernel | None = None
    bias: bool = False

    @without_autocast
    def sq_norms(self, x: Tensor) -> Tensor:
        """Return |φ(x_i)|² in float64, of shape (..., n)."""
        if self.kernel is None and (fast := routine("sq_norms", x)):
            return fast(x, float(self.bias))
        x = x.double()
        plain = x.square() @ x.new_ones(x.shape[-1]) if self.kernel is None else self.kernel.diagonal(x)
        return plain + float(self.bias)

    @without_autocast
    def gram(self, x: Tensor) -> Tensor:
        """Return φ(x_i)·φ(x_j) in float64, of shape (..., n, n)."""
        x = x.double()
        if type(self.kernel) is RBF and (fast := routine("rbf_gram", x)):
            return fast(x, self.kernel.gamma, float(self.bias))
        plain = gram_of(x) if self.kernel is None else self.kernel(x, x)
        return plain + 1 if self.bias else plain

    def sup_sq_norm(self, radius: float | None) -> float | None:
        """Return an upper bound on |φ(x)|² given |x| ≤ radius, or None if none is known."""
        if self.kernel is None:
            return None if radius is None else radius**2 + self.bias
        plain = self.kernel.sup_diagonal(radius)
        return None if plain is None else plain + self.bias

    def mean_sq_norm(self, mean_sq_norm: float | None, radius: float | None) -> float | None:
        """Return an upper bound on E|φ(x)|² given E|x|² and a bound on |x|, or None if none is known."""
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
