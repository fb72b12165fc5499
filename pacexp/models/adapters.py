"""Users' own modules and estimators, one for each trial, behind the `Model` interface."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.resources import slices
from pacexp.models.base import Model, model_inputs
from pacexp.models.foreign import SCORES, deep_copy, isolated, module_scores, output_kind
from pacexp.tasks import BINARY, Task, as_tensor

_POINTS_AT_ONCE = 2**13
#: Images are scored in parts of this many numbers, whose activations stay near the cache.
_PIXELS_AT_ONCE = 2**17


class _Members(Model):
    """Separate objects, one for each trial, scored in turn."""

    members: Any
    #: An empty tensor with the trial axes, which follows `.to()` whatever the members hold.
    anchor: Tensor
    #: The shape of one input, where it has several axes.
    shape: tuple[int, ...] = ()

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
        originals = [self.members[index] for index in picked.flatten().long().tolist()]
        # A member that cannot be copied is shared.
        members = [each if (copied := deep_copy(each)) is None else copied for each in originals]
        anchor = self.anchor.new_zeros(*picked.shape, 0)
        replaced = {id(self.members): type(self.members)(members), id(self.anchor): anchor}
        return copy.deepcopy(self, replaced).train(self.training)

    def _flat(self, x: Tensor) -> Tensor:
        axes = len(self.shape)
        # With trials, (trials, 1, dim) is one flat input each, and not several of the shape (1, dim).
        flat = self.batch_shape and x.shape[-1:] == (self.dim,) and x.ndim <= len(self.batch_shape) + 2
        return x.flatten(-axes) if x.ndim > axes > 0 and x.shape[-axes:] == self.shape and not flat else x

    def forward(self, x: Tensor) -> Tensor:
        x = model_inputs(self._flat(as_tensor("x", x)), self.dim, self.anchor)
        batch = torch.broadcast_shapes(self.batch_shape, x.shape[:-2])
        owners = torch.arange(len(self.members)).reshape(self.batch_shape).expand(batch).flatten().tolist()
        inputs = x.expand(*batch, -1, -1).reshape(-1, *x.shape[-2:])
        parts = slices(x.shape[-2], max(16, _PIXELS_AT_ONCE // self.dim) if self.shape else _POINTS_AT_ONCE)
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
    Probabilities, as from a sigmoid or a softmax, become the logits behind them.
    `batch` gives the trial axes: by default one axis, and () for a single module. With a `shape`, it
    takes inputs of that shape as well as flat ones, and gives them to the modules so, or as `layout`.

    >>> model = ModuleModel([nn.Linear(3, 1), nn.Linear(3, 1)], dim=3)
    >>> model(torch.ones(5, 3)).shape, model[1].module
    (torch.Size([2, 5]), Linear(in_features=3, out_features=1, bias=True))
    """

    #: What the modules' outputs are. A model that was pickled without it was certified on its raw outputs.
    kind: str | None = SCORES
    layout: tuple[int, ...] = ()

    def __init__(
        self,
        modules: Sequence[nn.Module],
        dim: int,
        task: Task = BINARY,
        *,
        batch: Sequence[int] | None = None,
        shape: Sequence[int] = (),
        layout: Sequence[int] = (),
    ) -> None:
        super().__init__(len(modules), dim, task, batch)
        self.shape, self.layout = tuple(shape), tuple(layout or shape or (dim,))
        if math.prod(self.layout) != dim or (shape and math.prod(shape) != dim):
            raise InputError(
                f"an input of shape {self.shape or self.layout} does not have dim = {dim} numbers"
            )
        self.members, self.kind = nn.ModuleList(modules), None if task.classes else SCORES
        if (like := next(self.parameters(), None)) is not None:
            self.anchor = self.anchor.to(like.device, like.dtype)
        self.eval()

    @property
    def module(self) -> nn.Module:
        """The module of a model that holds one trial."""
        return self._only_member()

    def holding(self, modules: Sequence[nn.Module]) -> "ModuleModel":
        """A model of other modules that take and give the same as these.

        :meta private:
        """
        model = ModuleModel(modules, self.dim, self.task, shape=self.shape, layout=self.layout)
        model.kind = self.kind
        return model

    def _scores(self, member: nn.Module, x: Tensor) -> Tensor:
        x = x.reshape(len(x), *self.layout or (self.dim,))
        self.kind = self.kind or output_kind(member, x)
        # The copy protects the sample from a first layer that works in place.
        return module_scores(member(x.clone()), len(x), self.task, self.kind)


class TrialModels(_Members):
    """Models that were fitted one trial at a time, and may differ in size. `model[7]` is one of them."""

    def __init__(self, models: Sequence[Model], like: Tensor, task: Task, shape: tuple[int, ...]) -> None:
        super().__init__(len(models), like.shape[-1], task, None)
        self.members, self.shape = nn.ModuleList(models), shape
        self.anchor = self.anchor.to(like.device, like.dtype)
        self.eval()

    def map_trials(self, function: Callable[[Tensor], Tensor]) -> Any:
        mapped = super().map_trials(function)
        return mapped if mapped.batch_shape else mapped.members[0]

    def _scores(self, member: Model, x: Tensor) -> Tensor:
        return member(x.clone())


@dataclass(frozen=True)
class Recoded:
    """An estimator fitted on inputs in `dtype` and, if `classes` are given, on the labels' ranks in them."""

    estimator: Any
    dtype: type
    classes: np.ndarray | None

    def predict(self, x: np.ndarray) -> np.ndarray:
        predicted = np.asarray(self.estimator.predict(x.astype(self.dtype)))
        return predicted if self.classes is None else self.classes[predicted.astype(int)]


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
        member = self._only_member()
        return member.estimator if isinstance(member, Recoded) else member

    def get_extra_state(self) -> list[Any]:
        return self.members

    def set_extra_state(self, state: list[Any]) -> None:
        self.members = list(state)

    @torch.enable_grad()
    def _scores(self, member: Any, x: Tensor) -> Tensor:
        points = x.detach().cpu().numpy().copy()
        scores = np.asarray(member.predict(points), dtype=np.float64).reshape(len(points))
        if self.task.classes > 2:
            scores = scores[:, None] == np.arange(self.task.classes)
        elif self.task.classes == 2:
            if isinstance(member, Recoded):
                member, points = member.estimator, points.astype(member.dtype)
            size = member.decision_function(points) if hasattr(member, "decision_function") else 1.0
            size = np.asarray(size, dtype=np.float64)
            # A score of 0 would count as +1, whatever the estimator predicts.
            scores = np.where(scores > 0, 1, -1) * np.abs(size).clip(torch.finfo(x.dtype).tiny).ravel()
        return torch.from_numpy(scores).to(x.device, x.dtype)
