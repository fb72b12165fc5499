"""A batch of soft-SVMs as the learner states it, and the three forms in which a method can solve it.

A torch method takes a `Problem` on the features or on the Gram matrix, and a fast routine takes the inputs
as they are. In every case the solution that comes back has the rule's whole offset as its `bias`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.resources import free_memory, slices
from pacexp.backends.table import tuning
from pacexp.classes.halfspace_facts import Bias
from pacexp.models.kernels import FeatureMap, Kernel
from pacexp.solvers.duality import Features, Gram, Problem, Solution
from pacexp.solvers.kernel_checks import require_valid_gram
from pacexp.solvers.linear_algebra import dot, matvec, with_constant

#: The Gram matrix and, at the interior-point method's peak, three more of its size, in float64.
_BYTES_PER_GRAM_ENTRY = 32
#: Gram matrices up to this size are formed a few at a time, in a fixed amount of memory.
_SMALL_GRAM_ENTRIES = 2**20
#: Up to this many numbers, a copy of the inputs for each labeling costs less than a call for each.
_MOST_REPEATED = 2**17

#: A method returns a solution for each step at which it was asked to report: usually only the last.
Method = Callable[[Problem], Sequence[Solution]]


class Solved(NamedTuple):
    """The solution for one labeling. Under a kernel, its weights are coefficients and `norm` is |w|."""

    solution: Solution
    norm: Tensor | None = None


def gram_bytes(m: int) -> int:
    """Return the memory that each trial's Gram matrix adds to a chunk of trials."""
    return _BYTES_PER_GRAM_ENTRY * m * m if m * m > _SMALL_GRAM_ENTRIES else 0


@dataclass(frozen=True)
class SoftMargin:
    """Minimise λ|w|² + mean max(0, 1 − y (w·φ(x) + b)) on x (trials, m, d), for each y in `labelings`.

    Each y is (trials, m) and holds ±1. Two classes have one labeling, and more have one for each class.
    """

    x: Tensor
    labelings: Sequence[Tensor]
    lam: float
    bias: Bias
    kernel: Kernel | None = None

    def solve_on_inputs(self, solve: Callable[[Tensor, Tensor], Solution]) -> list[Solved]:
        """Apply a linear solver that takes x and y themselves to each labeling."""
        count = len(self.labelings)
        if count == 1 or count * self.x.numel() > _MOST_REPEATED:
            return [Solved(solve(self.x, y)) for y in self.labelings]
        together = solve(self.x.repeat(count, 1, 1), torch.cat(list(self.labelings)))
        parts = (field.unflatten(0, (count, -1)).unbind() for field in together)
        return [Solved(Solution(*fields)) for fields in zip(*parts, strict=True)]

    def solve_on_features(self, method: Method) -> list[list[Solved]]:
        """Apply a method to the linear problem. The result is indexed by reported step, then by labeling."""
        x, centre = self._centred()
        features = with_constant(x) if self.bias == "penalized" else x

        def on_inputs(found: Solution) -> Solved:
            if self.bias == "penalized":
                return Solved(found._replace(weights=found.weights[:, :-1], bias=found.weights[:, -1]))
            return Solved(found._replace(bias=found.bias - dot(found.weights, centre)))

        paths = (
            method(Features(features, y.double(), self.lam, self.bias == "free")) for y in self.labelings
        )
        return [[on_inputs(found) for found in step] for step in zip(*paths, strict=True)]

    def solve_on_gram(self, method: Method) -> list[list[Solved]]:
        """Do as `solve_on_features` does, on Gram matrices that are formed a few trials at a time."""
        x, centre = self._centred() if self.kernel is None else (self.x, None)

        def joined(parts: Sequence[tuple[Tensor, ...]]) -> Solved:
            *fields, norm = map(torch.cat, zip(*parts, strict=True))
            found = Solution(*fields)
            if self.bias == "penalized":
                found = found._replace(bias=found.weights.sum(-1))
            if centre is None:
                return Solved(found, norm)
            weights = matvec(x.mT, found.weights)
            return Solved(found._replace(weights=weights, bias=found.bias - dot(weights, centre)))

        parts = [self._solve_part(method, x, trials) for trials in _trials_at_once(x)]
        return [list(map(joined, zip(*step, strict=True))) for step in zip(*parts, strict=True)]

    def _solve_part(self, method: Method, x: Tensor, trials: slice) -> list[tuple[tuple[Tensor, ...], ...]]:
        """Return each solution's fields followed by its norm, by reported step and then by labeling."""
        gram = FeatureMap(self.kernel, self.bias == "penalized").gram(x[trials])
        require_valid_gram(gram, self.kernel)
        paths = []
        for y in self.labelings:
            problem = Gram(gram, y[trials].double(), self.lam, self.bias == "free")
            paths.append([(*found, problem.sq_norm(found.weights).sqrt()) for found in method(problem)])
        return list(zip(*paths, strict=True))

    def _centred(self) -> tuple[Tensor, Tensor]:
        """Return the inputs, centred for accuracy if a free bias can absorb the shift, and their centre."""
        centre = self.x.double().mean(-2) * (self.bias == "free")
        return self.x - centre.unsqueeze(-2), centre

    def cost_of_rounding(self, found: Solution, weights: Tensor, bias: Tensor, norm: Tensor) -> Tensor:
        """Bound the rise in a linear solution's objective when it is stored as these rounded values."""
        in_weights, in_bias = (weights - found.weights).norm(dim=-1), (bias - found.bias).abs()
        typical_norm = torch.linalg.vector_norm(self.x, dim=(-2, -1)) / math.sqrt(self.x.shape[-2])
        typical_norm = typical_norm.unsqueeze(-1) if in_bias.ndim > 1 else typical_norm
        return in_weights * typical_norm + in_bias + 2 * (self.lam * norm) * (in_weights + in_bias)


def _trials_at_once(x: Tensor) -> list[slice]:
    m = x.shape[-2]
    if (needed := gram_bytes(m)) and needed > (free := free_memory(x.device)):
        raise InputError(
            f"the Gram matrix of m = {m:,} examples takes {8 * m * m / 1e9:,.1f} GB and solving needs "
            f"{needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB of memory is free; "
            "use fewer examples, or no kernel"
        )
    return slices(len(x), tuning(x).gram_tile // (m * m))
