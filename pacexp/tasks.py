"""A task says whether a sign, a class or a real value is predicted."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_choice, require_int
from pacexp._core.memory import free_host_memory, require_room

__all__ = ["BINARY", "REGRESSION", "Task"]


@dataclass(frozen=True)
class Task:
    """A task is a prediction problem with a number of `classes`, which is 0 for regression.

    Binary labels are ±1 in the inputs' dtype, with scores (..., n). Three or more classes are int64
    indices, with scores (..., n, classes). Regression has float targets, with scores (..., n).

    `BINARY` is `Task(2)`, and `REGRESSION` is `Task(0)`.

    >>> Task(3).kind, BINARY.decide(torch.tensor([-2.0, 0.0])).tolist()
    ('multiclass', [-1.0, 1.0])
    """

    classes: int

    def __post_init__(self) -> None:
        if self.classes != 0:
            require_int("classes", self.classes, 2)

    @property
    def kind(self) -> str:
        """Return "binary", "multiclass" or "regression"."""
        return {0: "regression", 2: "binary"}.get(self.classes, "multiclass")

    @property
    def loss(self) -> str:
        """Return the name of the task's default loss: "zero_one", or "squared" for regression."""
        return "zero_one" if self.classes else "squared"

    def decide(self, scores: Tensor) -> Tensor:
        """Turn scores into predictions. sign(0) is +1, and tied classes go to the lowest index."""
        if self.classes == 2:
            return sign(scores)
        return scores.argmax(-1) if self.classes else scores


BINARY = Task(2)
REGRESSION = Task(0)


def sign(scores: Tensor) -> Tensor:
    """Return ±1 with sign(0) = +1, where `torch.sign` gives 0."""
    return (scores >= 0).to(scores.dtype) * 2 - 1


def as_tensor(name: str, values: Any, borrowed: bool = False) -> Tensor:
    """Return a dense tensor. A `borrowed` one may share an array's memory, so do not change or keep it."""
    if isinstance(values, Tensor):
        return values
    if hasattr(values, "toarray"):
        rows, columns = values.shape
        needed = rows * columns * values.dtype.itemsize
        require_room(
            f"{name}: a dense copy of this {rows:,} × {columns:,} matrix", needed, free_host_memory()
        )
        return torch.from_numpy(values.toarray(order="C"))
    try:
        # A copy frees us of read-only arrays and negative strides, which torch cannot wrap.
        array = np.require(values, None, ["C", "A", "W"]) if borrowed else np.array(values, order="C")
        return torch.from_numpy(np.asarray(array, array.dtype.newbyteorder("=")))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers") from error


def require_finite(name: str, values: Tensor) -> None:
    # The sum is one fast pass; only an overflow or a real fault needs the second look.
    if not math.isfinite(abs(values.sum().item())) and not torch.isfinite(values).all():
        raise InputError(f"{name} holds NaN or infinite values")


def as_inputs(x: Any) -> Tensor:
    """Return finite float32 or float64 inputs of shape (..., m, d)."""
    x = as_tensor("x", x)
    if x.ndim < 2 or 0 in x.shape:
        raise InputError(f"x must have shape (..., m, d) with no empty axis, not {tuple(x.shape)}")
    if x.dtype not in (torch.float32, torch.float64):
        x = x.double()
    require_finite("x", x)
    return x


def flattened(x: Any, y: Any) -> tuple[Tensor, tuple[int, ...]]:
    """Merge the axes of x that y lacks, and return their shape too. A mismatched x stays as it is."""
    x, labels = as_tensor("x", x, borrowed=True), as_tensor("y", y, borrowed=True).shape
    # A column of labels (m, 1) would make one-channel images pass for m trials of one example.
    if (
        not labels
        or x.ndim < len(labels) + 2
        or x.shape[: len(labels)] != labels
        or (len(labels) > 1 and labels[-1] == 1)
    ):
        return x, tuple(x.shape[-1:])
    return x.flatten(len(labels)), tuple(x.shape[len(labels) :])


def infer_task(y: Tensor) -> Task:
    """Labels ±1 or 0/1 are binary, other non-negative integers are classes, and the rest is a regression."""
    if (y.abs() == 1).all() or ((y == 0) | (y == 1)).all():
        return BINARY
    if not y.is_floating_point() and y.min() >= 0:
        return Task(int(y.max()) + 1)
    return REGRESSION


def as_examples(x: Any, y: Any, task: Task | str | None = None) -> tuple[Tensor, Tensor, Task]:
    """Check x (..., m, d) against y (..., m), and put the labels in the task's form."""
    x, y = as_inputs(x), as_tensor("y", y)
    if y.shape != x.shape[:-1]:
        raise InputError(
            f"y must have shape {tuple(x.shape[:-1])} to match x {tuple(x.shape)}, not {tuple(y.shape)}"
        )
    y = y.to(x.device) if y.is_floating_point() else y.to(x.device, torch.int64)
    require_finite("y", y)
    if task is None:
        task = infer_task(y)
    elif isinstance(task, str):
        require_choice("task", task, ["binary", "multiclass", "regression"])
        task = Task({"binary": 2, "regression": 0}.get(task, max(int(y.max()) + 1, 2)))
    if task.classes > 2:
        if ((y < 0) | (y >= task.classes) | (y != y.long())).any():
            raise InputError(f"y must hold class indices from 0 to {task.classes - 1}")
        return x, y.long(), task
    y = y.to(x.dtype)
    # In place, the comparison vectorises.
    if task.classes == 2 and y.abs().ne_(1).sum():
        if not ((y == 0) | (y == 1)).all():
            raise InputError(f"binary labels must be ±1 or 0/1, but y holds {y.unique()[:5].tolist()}")
        y = 2 * y - 1
    return x, y, task
