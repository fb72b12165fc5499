"""Users' own modules and estimators, one for each trial, behind the `Model` interface."""

import copy
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pacexp.errors import InputError
from pacexp.models.base import Model, model_inputs
from pacexp.resources import slices
from pacexp.seeding import global_seed
from pacexp.tasks import BINARY, Task

__all__ = ["EstimatorModel", "ModuleModel"]

_POINTS_AT_ONCE = 2**13


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run foreign code one thread at a time, with torch's, NumPy's and Python's generators seeded."""
    with global_seed(seed):
        numpy_state, python_state = np.random.get_state(), random.getstate()
        np.random.seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def module_scores(output: Any, n: int, task: Task) -> Tensor:
    """A module's output on n points as scores. Two binary logits become their difference."""
    shape = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    allowed = {0: [(n,), (n, 1)], 2: [(n,), (n, 1), (n, 2)]}.get(task.classes, [(n, task.classes)])
    if shape == () and (1,) in allowed:  # `squeeze()` on a single point
        return output[None]
    if shape not in allowed:
        raise InputError(
            f"on this {task.kind} task the module must map {n} points to a tensor of shape "
            f"{' or '.join(map(str, allowed))}, not {shape}"
        )
    if task.classes > 2 or output.ndim == 1:
        return output
    return output[:, 1] - output[:, 0] if shape == (n, 2) else output[:, 0]


class _Members(Model):
    """Separate objects, one for each trial, scored in turn."""

    members: Any
    #: An empty tensor with the trial axes, which follows `.to()` whatever the members hold.
    anchor: Tensor

    def __init__(self, count: int, dim: int, task: Task, batch: Sequence[int] | None) -> None:
        super().__init__()
        batch = (count,) if batch is None else tuple(batch)
        if math.prod(batch) != count:
            raise InputError(f"batch {batch} needs {math.prod(batch)} members, not {count}")
        self.dim, self.task = dim, task
        self.anchor = nn.Buffer(torch.zeros(*batch, 0), persistent=False)

    @property
    def batch_shape(self) -> torch.Size:
        return self.anchor.shape[:-1]

    def _only_member(self) -> Any:
        if len(self.members) != 1:
            raise InputError(f"this model holds {len(self.members)} trials; pick one first, as in model[0]")
        return self.members[0]

    def _scores(self, member: Any, x: Tensor) -> Tensor:
        raise NotImplementedError

    def map_trials(self, function: Callable[[Tensor], Tensor]) -> Self:
        picked = function(torch.arange(len(self.members)).reshape(self.batch_shape))
        members = [copy.deepcopy(self.members[index]) for index in picked.flatten().long().tolist()]
        anchor = self.anchor.new_zeros(*picked.shape, 0)
        replaced = {id(self.members): type(self.members)(members), id(self.anchor): anchor}
        return copy.deepcopy(self, replaced).train(self.training)

    def forward(self, x: Tensor) -> Tensor:
        x = model_inputs(x, self.dim, self.anchor)
        batch = torch.broadcast_shapes(self.batch_shape, x.shape[:-2])
        owners = torch.arange(len(self.members)).reshape(self.batch_shape).expand(batch).flatten().tolist()
        inputs = x.expand(*batch, -1, -1).reshape(-1, *x.shape[-2:])
        parts = slices(x.shape[-2], _POINTS_AT_ONCE)
        # Even a model that draws at random must not disturb a fit in another thread.
        with nullcontext() if self.training else isolated(0):
            scores = [
                torch.cat([self._scores(self.members[owner], inputs[trial, part]) for part in parts])
                for trial, owner in enumerate(owners)
            ]
        return torch.stack(scores).reshape(batch + scores[0].shape)


class ModuleModel(_Members):
    """One of the user's `nn.Module`s for each trial, in evaluation mode. `model[7].module` is one of them.

    Each maps (n, dim) to (n,) or (n, 1); to two logits (n, 2) on a binary task; or to (n, classes).
    `batch` gives the trial axes: by default one axis, and () for a single module.

    >>> model = ModuleModel([nn.Linear(3, 1), nn.Linear(3, 1)], dim=3)
    >>> model(torch.ones(5, 3)).shape, model[1].module
    (torch.Size([2, 5]), Linear(in_features=3, out_features=1, bias=True))
    """

    def __init__(
        self,
        modules: Sequence[nn.Module],
        dim: int,
        task: Task = BINARY,
        *,
        batch: Sequence[int] | None = None,
    ) -> None:
        super().__init__(len(modules), dim, task, batch)
        self.members = nn.ModuleList(modules)
        if (like := next(self.parameters(), None)) is not None:
            self.anchor = self.anchor.to(like.device, like.dtype)
        self.eval()

    @property
    def module(self) -> nn.Module:
        """The module of a model that holds one trial."""
        return self._only_member()

    def _scores(self, member: nn.Module, x: Tensor) -> Tensor:
        # The copy protects the sample from a first layer that works in place.
        return module_scores(member(x.clone()), len(x), self.task)


class EstimatorModel(_Members):
    """One fitted scikit-learn estimator for each trial. `model[7].estimator` is one of them.

    Its predictions are exactly the estimator's own, ties included. A binary score has the sign of
    `predict` (labels 0/1 or ±1) and the size of `decision_function`, or 1 where there is none.
    Multiclass scores are one-hot. Scores are computed on the CPU and carry no gradient.

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[0.0], [1.0]], [0, 1])
    >>> EstimatorModel([tree], dim=1, batch=()).predict([[0.1], [0.9]]).tolist()
    [-1.0, 1.0]
    """

    def __init__(
        self, estimators: Sequence[Any], dim: int, task: Task = BINARY, *, batch: Sequence[int] | None = None
    ) -> None:
        super().__init__(len(estimators), dim, task, batch)
        self.members = list(estimators)
        self.double().eval()

    @property
    def estimator(self) -> Any:
        """The estimator of a model that holds one trial."""
        return self._only_member()

    def get_extra_state(self) -> list[Any]:
        return self.members

    def set_extra_state(self, state: list[Any]) -> None:
        self.members = list(state)

    def _scores(self, member: Any, x: Tensor) -> Tensor:
        points = x.detach().cpu().numpy().copy()
        scores = np.asarray(member.predict(points), dtype=np.float64).reshape(len(points))
        if self.task.classes > 2:
            scores = scores[:, None] == np.arange(self.task.classes)
        elif self.task.classes == 2:
            size = member.decision_function(points) if hasattr(member, "decision_function") else 1.0
            # A score of 0 would count as +1, whatever the estimator predicts.
            scores = np.where(scores > 0, 1, -1) * np.abs(size).clip(torch.finfo(x.dtype).tiny).ravel()
        return torch.from_numpy(scores).to(x.device, x.dtype)
