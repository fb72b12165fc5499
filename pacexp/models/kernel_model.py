"""Scores that are a weighted sum of kernels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, require_int
from pacexp._core.resources import slices, without_autocast
from pacexp.backends.table import routine, tuning
from pacexp.models.base import Model, model_inputs
from pacexp.models.kernels import RBF, Kernel, KernelFunction, PolynomialKernel, make_kernel
from pacexp.tasks import Task, as_tensor


class KernelModel(Model):
    """Scores x by Σ_i c_i K(x_i, x) + b, over `size` stored points. Its parameters start at zero.

    `points` `(*batch, size, dim)` is a buffer; `coefficients` `(*batch, size)` and `bias` `(*batch,)` are
    parameters. They are float64, since the terms of a kernel sum often nearly cancel. A trained model keeps
    its support vectors first, padded with zero coefficients. On the CPU under `torch.no_grad()`, RBF scores
    of float32 inputs use float32 terms while Σ|c_i| ≤ 512. Three or more `classes` share the points, and
    `coefficients` and `bias` have a class axis after the batch.

    >>> model = KernelModel.of("rbf", torch.zeros(1, 2), torch.tensor([2.0]), torch.tensor(0.5))
    >>> model(torch.zeros(1, 2)).tolist()
    [2.5]
    """

    points: Tensor

    def __init__(
        self,
        dim: int,
        size: int,
        kernel: str | KernelFunction = "rbf",
        *,
        gamma: float = 1.0,
        degree: int = 3,
        classes: int = 2,
        batch: Sequence[int] = (),
    ) -> None:
        super().__init__()
        if (made := make_kernel(kernel, gamma, degree)) is None:
            raise InputError("kernel must be rbf, poly or a function K(a, b); a linear rule is a Linear")
        self.kernel, self.task = made, Task(require_int("classes", classes, 2))
        shape = (*batch, require_int("size", size), require_int("dim", dim))
        self.points = nn.Buffer(torch.zeros(shape, dtype=torch.float64))
        rules = (*batch, classes) if classes > 2 else tuple(batch)
        self.coefficients = nn.Parameter(self.points.new_zeros(*rules, size))
        self.bias = nn.Parameter(self.points.new_zeros(rules))

    @classmethod
    def of(
        cls, kernel: str | KernelFunction, points: Tensor, coefficients: Tensor, bias: Tensor
    ) -> "KernelModel":
        """Return the model that holds these tensors, on their device."""
        classes = bias.shape[-1] if coefficients.ndim == points.ndim else 2
        model = cls(points.shape[-1], 1, kernel, classes=classes)
        model.points = points.double()
        model.coefficients, model.bias = nn.Parameter(coefficients.double()), nn.Parameter(bias.double())
        return model

    @classmethod
    def of_support(cls, kernel: Kernel, x: Tensor, coefficients: Tensor, bias: Tensor) -> "KernelModel":
        """Do as `of` does, but store only as many points as the trial with the most support vectors needs.

        :meta private:
        """
        several = coefficients.ndim == x.ndim
        unused = (coefficients == 0).all(-2) if several else coefficients == 0
        size = max(1, int((~unused).sum(-1).max()))
        position = torch.arange(x.shape[-2], device=x.device)
        order = (position + len(position) * unused).topk(size, largest=False).indices
        points = x.gather(-2, order.unsqueeze(-1).expand(*order.shape, x.shape[-1]))
        order = order.unsqueeze(-2).expand(*bias.shape, size) if several else order
        return cls.of(kernel, points, coefficients.gather(-1, order), bias)

    @property
    def batch_shape(self) -> torch.Size:
        return self.points.shape[:-2]

    def config(self) -> dict[str, Any]:
        if type(self.kernel) not in (RBF, PolynomialKernel):
            raise InputError("kernel: a model with a kernel of your own cannot be saved; use rbf or poly")
        size, dim = self.points.shape[-2:]
        name = "rbf" if isinstance(self.kernel, RBF) else "poly"
        shape = {"dim": dim, "size": size, "batch": list(self.batch_shape)}
        if self.task.classes > 2:
            shape["classes"] = self.task.classes
        return shape | {"kernel": name} | vars(self.kernel)

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        size, dim = self.points.shape[-2:]
        single = as_tensor("x", x).dtype == torch.float32
        x = model_inputs(x, dim, self.points)
        batch, n = torch.broadcast_shapes(x.shape[:-2], self.batch_shape), x.shape[-2]
        trials = batch.numel()
        x = x.unsqueeze(0) if x.ndim == 2 else x.expand(*batch, n, dim).reshape(trials, n, dim)
        points = self.points.expand(*batch, size, dim).reshape(trials, size, dim)
        if (classes := self.task.classes) > 2:
            coefficients = self.coefficients.expand(*batch, classes, size).reshape(trials, classes, size)
            sums = self._sums(points, coefficients, x.expand(trials, n, dim))
            return sums.mT.reshape(*batch, n, classes) + self.bias.unsqueeze(-2)
        coefficients = self.coefficients.expand(*batch, size).reshape(trials, size)
        kernel = self.kernel
        if type(kernel) is RBF and (fast := routine("rbf_sums", x)):
            sums = fast(points, coefficients, x, kernel.gamma, single)
        elif type(kernel) is PolynomialKernel and (fast := routine("polynomial_sums", x)):
            sums = fast(points, coefficients, x, kernel.gamma, kernel.degree)
        else:
            sums = self._sums(points, coefficients.unsqueeze(-2), x.expand(trials, n, dim))
        return sums.reshape(*batch, n) + self.bias.unsqueeze(-1)

    @without_autocast
    def _sums(self, points: Tensor, coefficients: Tensor, x: Tensor) -> Tensor:
        """Return the sums (trials, rules, n), from coefficients (trials, rules, size)."""
        budget = tuning(x).kernel_tile
        size = points.shape[-2]
        inputs = max(1, min(x.shape[-2], budget // size))
        rows = []
        for trials in slices(len(points), budget // (size * inputs)):
            stored, weights, queries = points[trials], coefficients[trials], x[trials]
            parts = [
                weights @ self.kernel(stored, queries[:, part]).to(weights.dtype)
                for part in slices(x.shape[-2], inputs)
            ]
            rows.append(torch.cat(parts, -1))
        return torch.cat(rows)
