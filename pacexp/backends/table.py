"""The table that picks a fast routine by method, device and shape, and the sizes that suit each device.

Solvers and models are written in torch, which runs anywhere. Each first asks for something faster:

    if fast := routine("perceptron", x):
        return fast(x, y, bias, max_updates)

A routine takes and returns tensors, and is tested against the torch code that asks for it. To add one for
another device, give its method another entry in `ROUTINES`.

The Triton kernels in `KERNELS` are never trusted. A solver reaches one through `run_kernel`, with a function
that checks its result.
"""

import itertools
import math
import pkgutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from pacexp._core.resources import is_out_of_memory
from pacexp.backends.constants import LEAST_BLOCK

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Routine:
    """A function at "module:name" in this package, and a test of the inputs (..., m, d) that it is for."""

    address: str
    serves: Callable[..., bool] = lambda x: True

    @cached_property
    def function(self) -> Callable[..., Any]:
        """Import the function at its first use, since numba and Triton are slow to import."""
        return pkgutil.resolve_name(f"pacexp.backends.{self.address}")


def _narrow(x: Tensor) -> bool:
    """With more columns than this, a matrix product by BLAS beats a fused loop."""
    return x.shape[-1] <= 64


def _small(x: Tensor) -> bool:
    """On a sample this small, a pass over all of it at each step beats working sets."""
    return _narrow(x) and x.shape[-2] * x.shape[-1] <= 2**16


def _narrow_batch(x: Tensor) -> bool:
    return x.ndim == 3 and _narrow(x)


def _narrow_without_gradients(x: Tensor) -> bool:
    return x.dtype == torch.float64 and _narrow(x) and not torch.is_grad_enabled()


def _one_column_without_gradients(x: Tensor) -> bool:
    return x.shape[-1] == 1 and not torch.is_grad_enabled()


def _large_without_gradients(x: Tensor) -> bool:
    return min(x.shape[-2:]) >= 64 and not x.requires_grad


def _long_without_gradients(x: Tensor) -> bool:
    return x.dtype == torch.float32 and x.shape[-2:].numel() >= 2**10 and not x.requires_grad


def _single_on_few_threads(x: Tensor) -> bool:
    """Serve float32 unless torch can spread the work over many threads. A run's worker has one."""
    return x.dtype == torch.float32 and torch.get_num_threads() <= 2


def _contiguous_single_on_few_threads(x: Tensor) -> bool:
    return x.is_contiguous() and _single_on_few_threads(x)


#: For each method, the fast routine on each type of device that has one.
ROUTINES: dict[str, dict[str, Routine]] = {
    # For pacexp.solvers.
    "gradient_descent": {"cpu": Routine("cpu.gradient_descent:solve")},
    "coordinate_descent": {"cpu": Routine("cpu.coordinate_descent:solve")},
    "gram_descent": {"cpu": Routine("cpu.gram_descent:solve")},
    "active_set": {"cpu": Routine("cpu.active_set:solve")},
    "active_set_on_features": {"cpu": Routine("cpu.active_set:solve_on_features", _small)},
    "newton": {"cpu": Routine("cpu.newton:solve", _narrow)},
    "lbfgs": {"cpu": Routine("cpu.lbfgs:solve")},
    "perceptron": {"cpu": Routine("cpu.perceptron:solve")},
    "network_adam": {"cpu": Routine("cpu.network:train")},
    # For pacexp.models.
    "gram": {"cpu": Routine("cpu.symmetric_product:gram", _large_without_gradients)},
    "sq_norms": {"cpu": Routine("cpu.kernels:sq_norms", _long_without_gradients)},
    "rbf_gram": {"cpu": Routine("cpu.kernels:rbf_gram", _narrow_batch)},
    "rbf_sums": {"cpu": Routine("cpu.kernels:rbf_sums", _narrow_without_gradients)},
    "polynomial_sums": {"cpu": Routine("cpu.kernels:polynomial_sums", _narrow_without_gradients)},
    "legendre_series": {"cpu": Routine("cpu.polynomial:evaluate", _one_column_without_gradients)},
    "neighbour_votes": {"cpu": Routine("cpu.votes:fill_scores")},
    # For pacexp.learners.
    "stacked_product": {"cpu": Routine("cpu.stacked:product", _single_on_few_threads)},
    "stacked_tanh": {"cpu": Routine("cpu.stacked:tanh", _contiguous_single_on_few_threads)},
    # For pacexp.classes.
    "best_strips": {"cpu": Routine("cpu.strips:best_strips")},
    # For pacexp.distributions, which always draw on the CPU, so that a seed gives the same sample anywhere.
    "standard_normal": {"cpu": Routine("cpu.normal:standard_normal")},
    "into_ball": {"cpu": Routine("cpu.ball:into_ball")},
    "labelled_normals": {"cpu": Routine("cpu.normal:labelled_normals")},
}


def routine(method: str, x: Tensor) -> Callable[..., Any] | None:
    """Return the fast routine for a method on inputs like x, or None if the torch code should run.

    >>> routine("newton", torch.zeros(1, 10, 1000)) is None
    True
    """
    found = ROUTINES[method].get(x.device.type)
    return found.function if found is not None and found.serves(x) else None


def cpu_routine(method: str) -> Callable[..., Any]:
    """Return the routine of a method that runs only on the CPU."""
    return ROUTINES[method]["cpu"].function


def _fits_one_program(x: Tensor) -> bool:
    """One program streams all of a trial's examples. Torch can spread a larger trial over the whole GPU."""
    return x.shape[-1] < 128 and x.shape[-2] * x.shape[-1] <= 2**20


def _fits_registers(x: Tensor, widths: Sequence[int]) -> bool:
    """One program holds a network's padded weights, and streams all of its examples."""
    padded = [max(LEAST_BLOCK, 1 << (width - 1).bit_length()) for width in widths]
    weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(padded))
    return max(padded) <= 128 and weights <= 6144 and x.shape[-2] * weights <= 2**25


#: For each method, the kernel on each type of device that has one.
KERNELS: dict[str, dict[str, Routine]] = {
    "gradient_descent": {"cuda": Routine("cuda.gradient_descent:solve", _fits_one_program)},
    "network_adam": {"cuda": Routine("cuda.network:train", _fits_registers)},
}
_KERNELS_ALLOWED = ContextVar("kernels_allowed", default=True)
#: The methods whose kernel has failed in this process, and is not tried again.
_FAILED: set[str] = set()


class KernelMismatch(Exception):
    """A kernel's result differs from what torch computes."""


@contextmanager
def without_kernels() -> Iterator[None]:
    """Keep the solvers that this thread runs in the block from using `KERNELS`."""
    token = _KERNELS_ALLOWED.set(False)
    try:
        yield
    finally:
        _KERNELS_ALLOWED.reset(token)


def run_kernel(
    method: str, run_and_check: Callable[[Callable[..., Any]], _Result], x: Tensor, *shape: Any
) -> _Result | None:
    """Return `run_and_check(kernel)`, or None if the torch code should run. A failure gives one warning.

    `shape` is whatever the kernel's entry needs to know besides the inputs x.
    """
    found = KERNELS[method].get(x.device.type)
    if found is None or method in _FAILED or not _KERNELS_ALLOWED.get() or not found.serves(x, *shape):
        return None
    try:
        return run_and_check(found.function)
    except Exception as error:  # Triton may be missing, or lack a C compiler, or not know this card.
        if is_out_of_memory(error):
            raise
        cause = f"{type(error).__name__}: " + str(error).strip().rpartition("\n")[2][:200]
    _FAILED.add(method)
    message = f"the Triton kernel for {method} failed ({cause}), so the slower torch code runs instead"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return None


@dataclass(frozen=True)
class Tuning:
    """How the torch code sizes its work. A CPU wants it to fit the cache, and a GPU wants few launches."""

    #: Whether a solver can read a value, and branch on it, without waiting for the device.
    cheap_checks: bool
    #: Finished trials leave a batch once at most this share of it is still running.
    running_share: float
    #: The steps of gradient descent between two looks at which trials have finished.
    descent_check_every: int
    #: Above this many inputs, the soft-SVM's dual solver is much faster than gradient descent.
    most_descent_dims: float
    #: The numbers computed at once in: Gram matrices, kernel sums, a network's layer, a polynomial's
    #: basis, softmax regression's Hessians, the float64 copies that give feature norms, and the
    #: scores of which a risk is the sum.
    gram_tile: int
    kernel_tile: int
    network_tile: int
    polynomial_tile: int
    hessian_tile: int
    norm_tile: int
    score_tile: int


_CPU = Tuning(
    cheap_checks=True,
    running_share=1.0,
    descent_check_every=8,
    most_descent_dims=32,
    gram_tile=2**20,
    kernel_tile=2**18,
    network_tile=2**18,
    polynomial_tile=2**19,
    hessian_tile=2**23,
    norm_tile=2**19,
    score_tile=2**20,
)
_GPU = Tuning(
    cheap_checks=False,
    running_share=0.75,
    descent_check_every=16,
    most_descent_dims=math.inf,
    gram_tile=2**25,
    kernel_tile=2**24,
    network_tile=2**26,
    polynomial_tile=2**25,
    hessian_tile=2**27,
    norm_tile=2**27,
    score_tile=2**23,
)


def tuning(x: Tensor) -> Tuning:
    """Return the sizes that suit x's device."""
    return _CPU if x.is_cpu else _GPU
