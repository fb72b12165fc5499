"""Affine scores."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import require_int
from pacexp.models.base import Model, full_matmul, model_inputs, torch_linear
from pacexp.tasks import Task


class Linear(Model):
    """Scores x by w·x + b, which for a binary task is a halfspace. Its parameters start at zero.

    `weight` is `(*batch, dim)` and `bias` is `(*batch,)`. With `bias=False`, b is a buffer that stays 0.

    >>> Linear.of(torch.tensor([1.0, -1.0]), torch.tensor(0.5))(torch.tensor([[2.0, 1.0]])).tolist()
    [1.5]
    """

    bias: Tensor

    def __init__(self, dim: int, bias: bool = True, *, batch: Sequence[int] = ()) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(*batch, require_int("dim", dim)))
        offset = torch.zeros(tuple(batch))
        self.bias = nn.Parameter(offset) if bias else nn.Buffer(offset)

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None = None) -> "Linear":
        """Return the model that holds these tensors, on their device."""
        model = cls(weight.shape[-1], bias is not None)
        model.weight = nn.Parameter(weight)
        model.bias = weight.new_zeros(weight.shape[:-1]) if bias is None else nn.Parameter(bias)
        return model

    @property
    def batch_shape(self) -> torch.Size:
        return self.weight.shape[:-1]

    def config(self) -> dict[str, Any]:
        has_bias = isinstance(self.bias, nn.Parameter)
        return {"dim": self.weight.shape[-1], "bias": has_bias, "batch": list(self.batch_shape)}

    def _torch_layers(self) -> nn.Module:
        has_bias = isinstance(self.bias, nn.Parameter) or self.bias != 0
        return torch_linear(self.weight[None], self.bias[None] if has_bias else None)

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        x = model_inputs(x, self.weight.shape[-1], self.weight)
        return full_matmul(self.weight.unsqueeze(-2), x.mT).squeeze(-2) + self.bias.unsqueeze(-1)


class MulticlassLinear(Model):
    """Picks the class k with the largest score w_k·x + b_k. Its parameters start at zero.

    `weight` is `(*batch, classes, dim)` and `bias` is `(*batch, classes)`, for three or more classes.

    >>> MulticlassLinear.of(torch.eye(3), torch.zeros(3)).predict([[0.1, 0.7, 0.2]]).tolist()
    [1]
    """

    def __init__(self, dim: int, classes: int, *, batch: Sequence[int] = ()) -> None:
        super().__init__()
        self.task = Task(require_int("classes", classes, 3))
        self.weight = nn.Parameter(torch.zeros(*batch, classes, require_int("dim", dim)))
        self.bias = nn.Parameter(torch.zeros(*batch, classes))

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor) -> "MulticlassLinear":
        """Return the model that holds these tensors, on their device."""
        model = cls(weight.shape[-1], weight.shape[-2])
        model.weight, model.bias = nn.Parameter(weight), nn.Parameter(bias)
        return model

    @property
    def batch_shape(self) -> torch.Size:
        return self.bias.shape[:-1]

    def config(self) -> dict[str, Any]:
        return {"dim": self.weight.shape[-1], "classes": self.task.classes, "batch": list(self.batch_shape)}

    def _torch_layers(self) -> nn.Module:
        return torch_linear(self.weight, self.bias)

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        x = model_inputs(x, self.weight.shape[-1], self.weight)
        return full_matmul(x, self.weight.mT) + self.bias.unsqueeze(-2)
