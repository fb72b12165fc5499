"""Polynomial scores in several variables."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pacexp.errors import require_int
from pacexp.models.base import Model, model_inputs

__all__ = ["Monomials"]


def monomials(z: Tensor, degree: int) -> Tensor:
    """Every product of at most `degree` coordinates of z (..., n, dim), the constant first."""
    columns: dict[tuple[int, ...], Tensor] = {(): torch.ones_like(z[..., 0])}
    for power in range(1, degree + 1):
        for axes in itertools.combinations_with_replacement(range(z.shape[-1]), power):
            columns[axes] = columns[axes[:-1]] * z[..., axes[-1]]
    return torch.stack(list(columns.values()), -1)


class Monomials(Model):
    """A polynomial in z = (x − centre) / scale, in float64: the scores are weight·(1, z₁, z₂, ..., z₁², ...).

    `weight` is (*batch, C(dim + degree, degree)). `centre` and `scale` are (dim,), shared by all trials.

    >>> circle = Monomials(dim=2, degree=2)
    >>> circle.weight.data = torch.tensor([1.0, 0, 0, -1, 0, -1], dtype=torch.float64)
    >>> circle.predict([[0.5, 0.5], [1.0, 0.5]]).tolist()
    [1.0, -1.0]
    """

    shared = ("centre", "scale")
    centre: Tensor
    scale: Tensor

    def __init__(self, dim: int, degree: int, batch: Sequence[int] = ()) -> None:
        super().__init__()
        dim, self.degree = require_int("dim", dim), require_int("degree", degree, 0)
        self.weight = nn.Parameter(
            torch.zeros(*batch, math.comb(dim + self.degree, dim), dtype=torch.float64)
        )
        self.centre = nn.Buffer(torch.zeros(dim, dtype=torch.float64))
        self.scale = nn.Buffer(torch.ones(dim, dtype=torch.float64))

    @property
    def batch_shape(self) -> torch.Size:
        return self.weight.shape[:-1]

    def config(self) -> dict[str, Any]:
        return {"dim": len(self.centre), "degree": self.degree, "batch": list(self.batch_shape)}

    def forward(self, x: Tensor) -> Tensor:
        z = (model_inputs(x, len(self.centre), self.weight) - self.centre) / self.scale
        rows = max(1, 2**22 // (self.weight.shape[-1] * z.shape[:-2].numel()))
        parts = [monomials(part, self.degree) @ self.weight[..., None] for part in z.split(rows, -2)]
        return torch.cat(parts, -2)[..., 0]
