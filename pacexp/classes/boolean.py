"""These finite classes read bits. A coordinate is set where it is at least ½, so bits may be 0/1 or ±1."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.fields import CheckedFields, Count, Within
from pacexp.classes.base import Minimizer
from pacexp.classes.boxes import tightest_box
from pacexp.classes.changes import fewest_positives
from pacexp.classes.finite import FiniteClass
from pacexp.models.regions import Box


def conjunction(must_be_set: Tensor, must_be_clear: Tensor) -> Box:
    """Return the conjunction of these literals (..., dim) as a box."""
    free = torch.full_like(must_be_set, math.inf, dtype=torch.float64)
    return Box.of(
        (-free).masked_fill(must_be_set, 0.5), free.masked_fill(must_be_clear, math.nextafter(0.5, 0))
    )


class _OnBits(FiniteClass, CheckedFields):
    dim: Count
    vc_dim_is_exact = True

    def random_points(self, m: int, generator: torch.Generator | None = None) -> Tensor:
        return torch.randint(2, (m, self.dim), generator=generator, dtype=torch.float64)


@dataclass(frozen=True)
class Conjunctions(_OnBits):
    """This class holds the conjunctions of `dim` bits and their negations.

    It has 3^dim rules, and one more that is never true. The VC dimension is dim, or 2 for a single bit. ERM
    keeps every literal that all positive examples satisfy, if that makes no error. If no conjunction fits the
    labels, the search takes O(3^dim) time, and is refused beyond 12 bits. Among the best rules it takes one
    that holds the fewest examples, with all the literals that those share, so the compression bound applies.

    >>> Conjunctions(3).size, Conjunctions(3).shatters([[0, 1, 1], [1, 0, 1], [1, 1, 0]])
    (28, True)
    """

    dim: Annotated[int, Within(1, 2**20)] = 8

    @property
    def size(self) -> int:
        return 3**self.dim + 1

    @property
    def vc_dim(self) -> int:
        return max(self.dim, 2)

    def rules(self, indices: Tensor) -> Box:
        """Read each base-3 digit of an index as a free, clear or set bit. The last rule is never true."""
        digits = torch.stack([indices // 3**place % 3 for place in reversed(range(self.dim))], -1)
        never = (indices == self.size - 1)[..., None]
        return conjunction((digits == 2) | never, (digits == 1) | never)

    def correlations(self, x: Tensor, weights: Tensor) -> Tensor:
        places = 2 ** torch.arange(self.dim - 1, -1, -1, device=x.device)
        weights = weights.double()
        held = weights.new_zeros(len(x), 2**self.dim).scatter_add(-1, ((x >= 0.5) * places).sum(-1), weights)
        for axis in range(self.dim):
            halves = held.reshape(len(x), 3**axis, 2, -1)
            held = torch.cat([halves[:, :, :1] + halves[:, :, 1:], halves], 2)
        return 2 * torch.nn.functional.pad(held.flatten(1), (0, 1)) - weights.sum(-1, keepdim=True)

    def require_erm(self, m: int, dim: int) -> None:
        self._require_dim(dim)

    def trial_bytes(self, m: int) -> int:
        return 24 * (self.size * self.listable + m * self.dim)

    def _shared_literals(self, x: Tensor, y: Tensor, inside: Tensor) -> Minimizer:
        best = tightest_box((x >= 0.5).to(x.dtype), y, inside)
        assert isinstance(best.model, Box)
        return replace(best, model=conjunction(best.model.low > 0, best.model.high < 1))

    def _fit_labelings(self, x: Tensor, y: Tensor) -> Box:
        positive = (y > 0)[..., None]
        return conjunction(~(positive & (x < 0.5)).any(-2), ~(positive & (x >= 0.5)).any(-2))

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        self._require_samples(x, y)
        tightest = self._shared_literals(x, y, y > 0)
        if not tightest.facts["compression_errors"].any():
            return tightest
        if not self.listable:
            raise InputError(
                "no conjunction fits these labels, and exact ERM over conjunctions is then limited to "
                f"dim ≤ 12; here dim = {self.dim}"
            )
        best = self.rules(self.correlations(x, fewest_positives(y)).argmax(-1))
        return self._shared_literals(x, y, best(x) > 0)


@dataclass(frozen=True)
class Coordinates(_OnBits):
    """This class has one rule for each of `dim` bits, which says +1 if that bit is set.

    The VC dimension is ⌊log₂ dim⌋. On fair bits the rules' errors are as independent as rules can be, so the
    union bound is nearly tight. ERM breaks ties in favour of the first bit.

    >>> Coordinates(4).shatters([[0, 0, 1, 1], [0, 1, 0, 1]])
    True
    """

    dim: int = 8

    @property
    def size(self) -> int:
        return self.dim

    def rules(self, indices: Tensor) -> Box:
        chosen = indices[..., None] == torch.arange(self.dim, device=indices.device)
        return conjunction(chosen, torch.zeros_like(chosen))

    def correlations(self, x: Tensor, weights: Tensor) -> Tensor:
        weights = weights.double()
        return 2 * (weights[:, None] @ (x >= 0.5).double())[:, 0] - weights.sum(-1, keepdim=True)
