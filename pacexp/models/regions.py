"""These rules label regions: pieces of the line, boxes, and the points of a finite domain.

Their scores are ±1 and they only compare, in float64, so no rounding moves a point across a border.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import require_choice, require_int
from pacexp._core.resources import slices
from pacexp.models.base import Model, model_inputs

_COMPARISONS_AT_ONCE = 2**22


class SignChanges(Model):
    """Labels the line, starting from `first` on the far left and changing sign at each of its `cuts`.

    A cut belongs to the piece on its right, and an unused cut is +∞. One cut is a threshold; n cuts are the
    sign of a polynomial of degree n, which needs no coefficients and so is exact at any degree. `cuts` is
    `(*batch, changes)` in ascending order and `first` is `(*batch,)`.

    >>> rule = SignChanges.of(torch.tensor([0.0, 1.0]), torch.tensor(-1))
    >>> rule(torch.tensor([[-0.5], [0.0], [1.0]])).tolist()
    [-1.0, 1.0, -1.0]
    """

    cuts: Tensor
    first: Tensor

    def __init__(self, changes: int = 1, *, batch: Sequence[int] = ()) -> None:
        super().__init__()
        shape = (*batch, require_int("changes", changes, 0))
        self.cuts = nn.Buffer(torch.full(shape, math.inf, dtype=torch.float64))
        self.first = nn.Buffer(torch.ones(tuple(batch), dtype=torch.float64))

    @classmethod
    def of(cls, cuts: Tensor, first: Tensor) -> "SignChanges":
        """Build the model from these tensors, on their device."""
        model = cls(cuts.shape[-1])
        model.cuts, model.first = cuts.double(), first.double()
        return model

    @property
    def batch_shape(self) -> torch.Size:
        return self.first.shape

    def config(self) -> dict[str, Any]:
        return {"changes": self.cuts.shape[-1], "batch": list(self.batch_shape)}

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        t = model_inputs(x, 1, self.cuts)[..., 0]
        positive = torch.broadcast_tensors(self.first[..., None] > 0, t)[0]
        for cut in range(self.cuts.shape[-1]):
            positive = positive != (t >= self.cuts[..., cut, None])
        return 2 * positive.to(t.dtype) - 1


class Box(Model):
    """Labels the closed box low ≤ x ≤ high +1, and everything outside it −1.

    The corners `low` and `high` are `(*batch, dim)`. A side may be infinite. The box is empty where low >
    high, as it is when first built.

    >>> Box.of(torch.zeros(2), torch.ones(2))(torch.tensor([[1.0, 0.5], [1.5, 0.5]])).tolist()
    [1.0, -1.0]
    """

    low: Tensor
    high: Tensor

    def __init__(self, dim: int, *, batch: Sequence[int] = ()) -> None:
        super().__init__()
        self.low = nn.Buffer(torch.full((*batch, require_int("dim", dim)), math.inf, dtype=torch.float64))
        self.high = nn.Buffer(-self.low)

    @classmethod
    def of(cls, low: Tensor, high: Tensor) -> "Box":
        """Build the model from these tensors, on their device."""
        model = cls(low.shape[-1])
        model.low, model.high = low.double(), high.double()
        return model

    @property
    def batch_shape(self) -> torch.Size:
        return self.low.shape[:-1]

    def config(self) -> dict[str, Any]:
        return {"dim": self.low.shape[-1], "batch": list(self.batch_shape)}

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        x = model_inputs(x, self.low.shape[-1], self.low)
        inside = x.new_ones((), dtype=torch.bool)
        scores = torch.broadcast_shapes((*self.batch_shape, 1), x.shape[:-1]).numel()
        # A reduction is slow over a few axes, and a loop over many.
        step = 1 if x.shape[-1] <= 8 else _COMPARISONS_AT_ONCE // max(1, scores)
        for axes in slices(x.shape[-1], step):
            t, low, high = x[..., axes], self.low[..., None, axes], self.high[..., None, axes]
            inside = inside & ((t >= low) & (t <= high)).all(-1)
        return 2 * inside.to(x.dtype) - 1


def domain_index(x: Tensor, points: int) -> Tensor:
    """Return each input of x (..., n, 1) as an index, or as `points` if it is none of 0, ..., points − 1."""
    t = x[..., 0]
    return torch.where((t >= 0) & (t < points) & (t == t.floor()), t, points).long()


class LookupTable(Model):
    """Stores a label for each of the integers 0, 1, ..., points − 1, and predicts `default` elsewhere.

    `labels` is `(*batch, points)` and holds ±1. Inputs are (..., n, 1).

    >>> LookupTable.of(torch.tensor([1, -1, 1]), default=-1)(torch.tensor([[2], [1], [7]])).tolist()
    [1.0, -1.0, -1.0]
    """

    labels: Tensor

    def __init__(self, points: int, default: int = -1, *, batch: Sequence[int] = ()) -> None:
        super().__init__()
        require_choice("default", default, [-1, 1])
        self.default = int(default)
        self.labels = nn.Buffer(torch.full((*batch, require_int("points", points)), float(default)))

    @classmethod
    def of(cls, labels: Tensor, default: int = -1) -> "LookupTable":
        """Build the model from these labels, on their device."""
        model = cls(labels.shape[-1], default)
        model.labels = labels.float()
        return model

    @property
    def batch_shape(self) -> torch.Size:
        return self.labels.shape[:-1]

    def config(self) -> dict[str, Any]:
        return {"points": self.labels.shape[-1], "default": self.default, "batch": list(self.batch_shape)}

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        points = self.labels.shape[-1]
        index = domain_index(model_inputs(x, 1, self.labels.new_empty(0, dtype=torch.float64)), points)
        batch = torch.broadcast_shapes(self.batch_shape, index.shape[:-1])
        found = self.labels.expand(*batch, -1).gather(-1, index.clamp_max(points - 1).expand(*batch, -1))
        return torch.where(index < points, found, self.default)
