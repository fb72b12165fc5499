"""`Memory` looks its input up among stored examples."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import require_choice, require_int
from pacexp.models.base import Model, model_inputs


def _ranks(stored: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """Rank the m stored values and the queries. Equal values share a rank, and an absent query gets m."""
    m, ordered = stored.shape[-1], stored.sort(-1).values.contiguous()
    place = torch.searchsorted(ordered, queries.contiguous())
    found = ordered.gather(-1, place.clamp_max(m - 1)) == queries
    return torch.searchsorted(ordered, stored.contiguous()), place.masked_fill(~found, m)


class Memory(Model):
    """Predicts the majority label of the stored examples that equal the input, or else `default`.

    `x` is `(*batch, m, dim)` and `y` is `(*batch, m)`. Scores are ±1. Looking up n inputs takes O(dim·(n +
    m)·log m).

    >>> memory = Memory.of(torch.tensor([[0.5], [0.5], [2.0]]), torch.tensor([1, -1, 1]), default=-1)
    >>> memory(torch.tensor([[2.0], [0.5], [2.001]])).tolist()
    [1.0, -1.0, -1.0]
    """

    x: Tensor
    y: Tensor

    def __init__(self, dim: int, m: int, default: int = -1, *, batch: Sequence[int] = ()) -> None:
        super().__init__()
        require_choice("default", default, [-1, 1])
        self.default = int(default)
        shape = (*batch, require_int("m", m), require_int("dim", dim))
        self.x = nn.Buffer(torch.zeros(shape, dtype=torch.float64))
        self.y = nn.Buffer(torch.zeros(shape[:-1], dtype=torch.float64))

    @classmethod
    def of(cls, x: Tensor, y: Tensor, default: int = -1) -> "Memory":
        """Build the model from a copy of these examples, on their device."""
        model = cls(1, 1, default)
        model.x, model.y = x.to(torch.float64, copy=True), y.to(torch.float64, copy=True)
        return model

    @property
    def batch_shape(self) -> torch.Size:
        return self.y.shape[:-1]

    def config(self) -> dict[str, Any]:
        m, dim = self.x.shape[-2:]
        return {"m": m, "dim": dim, "default": self.default, "batch": list(self.batch_shape)}

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        m, dim = self.x.shape[-2:]
        x = model_inputs(x, dim, self.x)
        batch = torch.broadcast_shapes(self.batch_shape, x.shape[:-2])
        columns = ((self.x[..., i].expand(*batch, -1), x[..., i].expand(*batch, -1)) for i in range(dim))
        stored, queries = _ranks(*next(columns))
        # Ranking the pairs (rank so far, next coordinate) tells rows apart exactly, with no hashing.
        for column in columns:
            stored_next, queries_next = _ranks(*column)
            stored, queries = _ranks(stored * (m + 1) + stored_next, queries * (m + 1) + queries_next)
        votes = x.new_zeros(*batch, m + 1).scatter_add(-1, stored, self.y.expand(*batch, -1))
        return (votes + self.default / 2).sign().gather(-1, queries)
