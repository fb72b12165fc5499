"""The four losses, point by point. Each maps scores (..., n) and targets (..., n) to losses (..., n)."""

from collections.abc import Callable

import torch
from torch import Tensor

from pacexp.errors import InputError
from pacexp.tasks import Task

__all__ = ["hinge", "logistic", "squared", "zero_one"]


def _require_aligned(scores: Tensor, y: Tensor) -> None:
    # Scores (n,) against y (n, 1) would broadcast to (n, n) and give a plausible, wrong mean.
    if scores.shape[-1:] != y.shape[-1:]:
        raise InputError(f"scores {tuple(scores.shape)} and y {tuple(y.shape)} differ in their last axis")


def zero_one(scores: Tensor, y: Tensor) -> Tensor:
    """1 where sign(score) differs from the label y = ±1, with sign(0) = +1.

    >>> zero_one(torch.tensor([0.0, 0.0, -3.0]), torch.tensor([1, -1, -1])).tolist()
    [0.0, 1.0, 0.0]
    """
    _require_aligned(scores, y)
    return ((scores >= 0) != (y > 0)).to(scores.dtype)


def hinge(scores: Tensor, y: Tensor) -> Tensor:
    """max(0, 1 − y·score) for y = ±1. It is never below the 0-1 loss.

    >>> hinge(torch.tensor([0.25, 2.0]), torch.tensor([1, 1])).tolist()
    [0.75, 0.0]
    """
    _require_aligned(scores, y)
    return torch.relu(1 - y * scores)


def logistic(scores: Tensor, y: Tensor) -> Tensor:
    """ln(1 + exp(−y·score)) for y = ±1. It lies above the 0-1 loss only once divided by ln 2.

    >>> round(logistic(torch.zeros(1), torch.ones(1)).item(), 4)
    0.6931
    """
    _require_aligned(scores, y)
    return torch.nn.functional.softplus(-y * scores, threshold=40)


def squared(scores: Tensor, y: Tensor) -> Tensor:
    """(score − y)².

    >>> squared(torch.tensor([3.0]), torch.tensor([1.0])).tolist()
    [4.0]
    """
    _require_aligned(scores, y)
    return (scores - y).square()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    loss.__name__: loss for loss in (zero_one, hinge, logistic, squared)
}


def losses_of(task: Task) -> list[str]:
    """The names of the losses that are defined on a task."""
    return list(LOSSES) if task.kind == "binary" else [task.loss]


def pointwise_loss(loss: str, scores: Tensor, y: Tensor, task: Task) -> Tensor:
    if task.kind == "multiclass":
        return (task.decide(scores) != y).to(scores.dtype)
    return LOSSES[loss](scores, y)
