"""A `Loss` is a named function with a range. The shipped losses are also plain functions.

This module does not import torch, so that a finished run can be read without it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import TYPE_CHECKING

from pacexp._core.errors import InputError, as_list, require_choice
from pacexp._core.fields import set_fields
from pacexp._core.schema import KINDS

if TYPE_CHECKING:
    from torch import Tensor

    from pacexp.tasks import Task

__all__ = ["Loss", "cross_entropy", "hinge", "logistic", "margins", "squared", "zero_one"]

_TASKS = ("binary", "multiclass", "regression")
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Loss:
    """A loss has a name, a range, and a `function(scores, y)` that gives one number for each example.

    Scores are (..., n), or (..., n, classes) for three or more classes. y is (..., n), and holds ±1, class
    indices or real targets. `range` is fixed beforehand, and a value outside it is refused. With a finite
    range the loss gets the bounds that hold for any bounded loss. `trivial_risk` is the risk at and above
    which an upper bound says nothing, and is by default the top of the range. `tasks` lists the kinds of task
    on which the loss is defined, and `title` is its name in figures.

    >>> import torch
    >>> clipped = Loss("clipped", lambda score, y: (score - y).abs().clamp(max=1), range=(0, 1))
    >>> clipped(torch.tensor([0.25, 7.0]), torch.zeros(2)).tolist()
    [0.25, 1.0]
    """

    name: str
    function: Callable[[Tensor, Tensor], Tensor]
    range: tuple[float, float] = (-math.inf, math.inf)
    _: KW_ONLY
    tasks: Sequence[str] = _TASKS
    title: str = ""
    trivial_risk: float = math.nan

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name in ("", *KINDS) or set(self.name) & set("/|"):
            raise InputError(f"a loss needs a name without / or |, other than {', '.join(KINDS)}")
        if not callable(self.function):
            raise InputError(f"the loss {self.name} needs a function of scores and y, not {self.function!r}")
        ends = as_list(self.range)
        if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not ends[0] < ends[1]:
            raise InputError(f"range must be (low, high) with low < high, not {self.range!r}")
        for task in as_list(self.tasks):
            require_choice("each of tasks", task, _TASKS)
        set_fields(
            self,
            range=(float(ends[0]), float(ends[1])),
            tasks=tuple(as_list(self.tasks)),
            title=self.title or f"{self.name} loss",
            trivial_risk=float(ends[1]) if math.isnan(self.trivial_risk) else self.trivial_risk,
        )

    @property
    def bounded(self) -> bool:
        """Return whether both ends of the range are finite."""
        return math.isfinite(self.width)

    @property
    def width(self) -> float:
        """Return the length of the range."""
        return self.range[1] - self.range[0]

    @property
    def shipped(self) -> bool:
        """Return whether it is one of the four losses for which distributions may know exact risks.

        :meta private:
        """
        return LOSSES.get(self.name) == self

    def require_task(self, task: Task) -> None:
        """Raise `InputError` unless the loss is defined on this kind of task."""
        if task.kind not in self.tasks:
            defined = ", ".join(loss.name for loss in losses_of(task))
            raise InputError(
                f"the {self.name} loss is not defined on a {task.kind} task, which has {defined}"
            )

    def __call__(self, scores: Tensor, y: Tensor, task: Task | None = None) -> Tensor:
        """Return the loss on each example. With three or more classes, `task` must be given."""
        if task is not None:
            self.require_task(task)
        many = task is not None and task.classes > 2
        first = scores[..., 0] if many else scores
        _require_aligned(first, y)
        if self.shipped:
            return (scores.argmax(-1) != y).to(scores.dtype) if many else self.function(scores, y)
        # A user's function gets copies, since it may write to tensors that others read.
        return self._checked(self.function(scores.clone(), y.expand_as(first).clone()), first)

    def _checked(self, values: Tensor, like: Tensor) -> Tensor:
        if (shape := getattr(values, "shape", None)) != like.shape:
            raise InputError(
                f"the loss {self.name} must give one number an example, shape {tuple(like.shape)}, not "
                f"{type(values).__name__ if shape is None else tuple(shape)}; do not average in it"
            )
        values = like.new_tensor(values) if not hasattr(values, "is_floating_point") else values
        values, (low, high) = values if values.is_floating_point() else values.to(like.dtype), self.range
        clamped = values.clamp(low, high)
        inside = (values == clamped) | (
            (values - clamped).abs() <= _ROUNDING * (clamped.abs() + min(self.width, 1))
        )
        if not inside.all():
            raise InputError(
                f"the loss {self.name} gave {values[~inside][0].item():g}, which is outside its range "
                f"[{low:g}, {high:g}]; clamp it, or declare the range that it has"
            )
        return clamped


def _require_aligned(scores: Tensor, y: Tensor) -> None:
    # Scores (n,) against y (n, 1) would broadcast to (n, n) and give a plausible, wrong mean.
    if scores.shape[-1:] != y.shape[-1:]:
        raise InputError(f"scores {tuple(scores.shape)} and y {tuple(y.shape)} differ in their last axis")


def _zero_one(scores: Tensor, y: Tensor) -> Tensor:
    # torch turns booleans into floats six times as fast by way of bytes.
    return ((scores >= 0) != (y > 0)).byte().to(scores.dtype)


def _hinge(scores: Tensor, y: Tensor) -> Tensor:
    return (1 - y * scores).relu()


def _logistic(scores: Tensor, y: Tensor) -> Tensor:
    from torch.nn.functional import softplus

    return softplus(-y * scores, threshold=40)


def _squared(scores: Tensor, y: Tensor) -> Tensor:
    return (scores - y).square()


def _own_scores(scores: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return the score (..., n) of each example's own class, and a mask (..., n, classes) of that class."""
    if scores.ndim < 2 or scores.shape[-1] < 2 or scores.shape[-2:-1] != y.shape[-1:]:
        raise InputError(
            f"scores must be (..., n, classes) and y (..., n), not {tuple(scores.shape)} and {tuple(y.shape)}"
        )
    own = y[..., None] == y.new_ones(scores.shape[-1]).cumsum(0) - 1
    # Under vmap, branching on a value raises, so the check is skipped there.
    with suppress(RuntimeError):
        if not own.any(-1).all():
            raise InputError(f"y must hold class indices from 0 to {scores.shape[-1] - 1}")
    return scores.where(own, 0).sum(-1), own


def cross_entropy(scores: Tensor, y: Tensor) -> Tensor:
    """Return −ln softmax(scores)[y], for scores (..., n, classes) and class indices y (..., n).

    >>> import torch
    >>> round(cross_entropy(torch.zeros(1, 3), torch.tensor([2])).item(), 4)
    1.0986
    """
    return scores.logsumexp(-1) - _own_scores(scores, y)[0]


def margins(scores: Tensor, y: Tensor) -> Tensor:
    """Return the score of each example's own class less the best other score. It is negative at an error.

    Scores are (..., n, classes), and y holds class indices (..., n).

    >>> import torch
    >>> margins(torch.tensor([[3.0, 1.0, 0.0], [3.0, 1.0, 0.0]]), torch.tensor([0, 2])).tolist()
    [2.0, -3.0]
    """
    right, own = _own_scores(scores, y)
    return right - scores.where(~own, -math.inf).amax(-1)


def _multiclass_hinge(scores: Tensor, y: Tensor) -> Tensor:
    return (1 - margins(scores, y)).relu()


_NON_NEGATIVE = (0, math.inf)
ZERO_ONE = Loss("zero_one", _zero_one, (0, 1), tasks=["binary", "multiclass"], title="0-1 loss")
HINGE = Loss("hinge", _hinge, _NON_NEGATIVE, tasks=["binary"], trivial_risk=1.0)
LOGISTIC = Loss("logistic", _logistic, _NON_NEGATIVE, tasks=["binary"], trivial_risk=math.log(2))
SQUARED = Loss("squared", _squared, _NON_NEGATIVE, tasks=["binary", "regression"])
LOSSES = {loss.name: loss for loss in (ZERO_ONE, HINGE, LOGISTIC, SQUARED)}
CROSS_ENTROPY = Loss(
    "cross_entropy", cross_entropy, _NON_NEGATIVE, tasks=["multiclass"], title="cross-entropy"
)
MULTICLASS_HINGE = Loss(
    "multiclass_hinge",
    _multiclass_hinge,
    _NON_NEGATIVE,
    tasks=["multiclass"],
    title="multiclass hinge loss",
    trivial_risk=1.0,
)
#: No distribution has a closed form for the last two, so they are measured as a user's own losses are.
_BY_NAME = LOSSES | {loss.name: loss for loss in (CROSS_ENTROPY, MULTICLASS_HINGE)}


def as_loss(loss: str | Loss) -> Loss:
    """Return the shipped loss of that name, or a user's own `Loss` unchanged."""
    if not isinstance(loss, Loss):
        if not isinstance(loss, str) or loss not in _BY_NAME:
            raise InputError(
                f"loss must be one of {', '.join(_BY_NAME)} or a pacexp.losses.Loss, not {loss!r}"
            )
        return _BY_NAME[loss]
    if loss.name in LOSSES and not loss.shipped:
        raise InputError(f"{loss.name} is a shipped loss, whose bounds would not hold for yours: rename it")
    return loss


def shipped_loss(loss: str | Loss, task: Task | None = None) -> Loss:
    """Return `as_loss(loss)`, but refuse a user's own loss, or one that is not defined on `task`."""
    if not (loss := as_loss(loss)).shipped:
        raise InputError(f"this is known under the losses {', '.join(LOSSES)}, and not under {loss.name}")
    if task is not None:
        loss.require_task(task)
    return loss


def losses_of(task: Task) -> list[Loss]:
    """Return the shipped losses that are defined on a task."""
    return [loss for loss in LOSSES.values() if task.kind in loss.tasks]


def _signs(y: Tensor) -> Tensor:
    """Convert labels that are ±1 or 0/1 to ±1."""
    # Under vmap, branching on a value raises, so the check is skipped there.
    with suppress(RuntimeError):
        if not (((y == 1) | (y == 0)).all() or (y.is_signed() and (y.abs() == 1).all())):
            raise InputError(f"binary labels must be ±1 or 0/1, but y holds {y.unique()[:5].tolist()}")
    signs = (y > 0) * 2 - 1
    return signs.to(y.dtype) if y.is_floating_point() else signs


def zero_one(scores: Tensor, y: Tensor) -> Tensor:
    """Return 1 where sign(score) differs from the label, with sign(0) = +1. Labels are ±1 or 0/1.

    >>> import torch
    >>> zero_one(torch.tensor([0.0, 0.0, -3.0]), torch.tensor([1, -1, -1])).tolist()
    [0.0, 1.0, 0.0]
    """
    return ZERO_ONE(scores, _signs(y))


def hinge(scores: Tensor, y: Tensor) -> Tensor:
    """Return max(0, 1 − y·score) for y = ±1; a label 0 counts as −1. It is never below the 0-1 loss.

    >>> import torch
    >>> hinge(torch.tensor([0.25, 2.0]), torch.tensor([1, 0])).tolist()
    [0.75, 3.0]
    """
    return HINGE(scores, _signs(y))


def logistic(scores: Tensor, y: Tensor) -> Tensor:
    """Return ln(1 + exp(−y·score)) for y = ±1 or 0/1. Divided by ln 2, it bounds the 0-1 loss.

    >>> import torch
    >>> round(logistic(torch.zeros(1), torch.ones(1)).item(), 4)
    0.6931
    """
    return LOGISTIC(scores, _signs(y))


def squared(scores: Tensor, y: Tensor) -> Tensor:
    """Return (score − y)².

    >>> import torch
    >>> squared(torch.tensor([3.0]), torch.tensor([1.0])).tolist()
    [4.0]
    """
    return SQUARED(scores, y)
