"""Users' own modules and estimators, one for each trial, behind the `Model` interface."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.fingerprints import fingerprints
from pacexp._core.inputs import as_array, as_batch, as_rows, count_rows, is_array
from pacexp._core.resources import slices
from pacexp._core.seeding import isolated
from pacexp.models.base import Model, model_inputs
from pacexp.models.calling import Cast, batches, call_module, deep_copy, logits_of
from pacexp.models.output_kinds import SCORES, module_scores, output_kind
from pacexp.tasks import BINARY, Task, as_tensor

_POINTS_AT_ONCE = 2**13
#: Images are scored in parts of this many numbers, whose activations stay near the cache.
_PIXELS_AT_ONCE = 2**17


def call_ready(module: nn.Module, inputs: Any) -> Any:
    """Return the module's raw scores for a batch that is already on its device and needs no cast."""
    if isinstance(inputs, Tensor):
        # The copy protects the inputs from a first layer that works in place.
        return logits_of(module(inputs.clone()))
    return call_module(module, inputs, Cast.NONE)


class _Members(Model):
    """A model that holds a separate object for each trial, and scores them one after another."""

    members: Any
    #: An empty tensor with the trial axes, which follows `.to()` whatever the members hold.
    anchor: Tensor
    #: The shape of one input, where it has several axes.
    shape: tuple[int, ...] = ()
    #: Whether the members draw at random. Each row is then scored alone, so that it gets a draw of its own.
    random = False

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

    def _scores(self, member: Any, inputs: Any) -> Tensor:
        """Return one member's scores for a batch of what `member_inputs` gives."""
        raise NotImplementedError

    def member_inputs(self, flat: Tensor) -> Any:
        """Return flat rows (n, dim) as the members take them.

        :meta private:
        """
        return self.form.restore(flat)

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

    def forward(self, x: Any) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        if self.form.numbered and not self.form.holds_positions(x):
            batch, owners = self.batch_shape, list(range(len(self.members)))
            inputs = [x := as_rows(x)] * len(owners)
        else:
            x = self._flat(as_tensor("x", x))
            # The user's own inputs must reach the members unrounded, whatever the weights' dtype.
            given = self.form.numbered or self.form.dtype is not None
            x = model_inputs(x, self.dim, x.new_empty(0, device=self.anchor.device) if given else self.anchor)
            batch = torch.broadcast_shapes(self.batch_shape, x.shape[:-2])
            owners = (
                torch.arange(len(self.members)).reshape(self.batch_shape).expand(batch).flatten().tolist()
            )
            rows = x.expand(*batch, -1, -1).reshape(-1, *x.shape[-2:])
            inputs = (self.member_inputs(rows[trial]) for trial in range(len(owners)))  # type: ignore[assignment]
        # Even a model that draws at random must not disturb a fit in another thread.
        seed = int(fingerprints(x).sum()) % 2**32 if self.random else 0
        with nullcontext() if self.training else isolated(seed):
            scores = [
                torch.cat([self._scores(self.members[owner], part) for part in self._batches(own)])
                for owner, own in zip(owners, inputs, strict=True)
            ]
        return torch.stack(scores).reshape(batch + scores[0].shape)

    def _batches(self, inputs: Any) -> Iterable[Any]:
        if self.random or not isinstance(inputs, Tensor):
            return batches(inputs, by_row=self.random)
        at_once = max(16, _PIXELS_AT_ONCE // self.dim) if self.shape else _POINTS_AT_ONCE
        return (inputs[part] for part in slices(len(inputs), at_once))


class ModuleModel(_Members):
    """Holds one of your `nn.Module`s for each trial, in evaluation mode. `model[7].module` is one of them.

    Each maps (n, dim) to (n,) or (n, 1); to two logits (n, 2) on a binary task; or to (n, classes).
    Probabilities, as from a sigmoid or a softmax, become the logits behind them. `batch` gives the trial
    axes: by default one axis, and () for a single module. If `shape` is given, the model takes inputs of that
    shape as well as flat ones. The modules get each input in the shape `layout`, which is by default `shape`.

    >>> model = ModuleModel([nn.Linear(3, 1), nn.Linear(3, 1)], dim=3)
    >>> model(torch.ones(5, 3)).shape, model[1].module
    (torch.Size([2, 5]), Linear(in_features=3, out_features=1, bias=True))
    """

    # A saved predictor may lack these attributes, and the defaults then keep its predictions.
    #: What the modules' outputs are, or None until that is first needed.
    kind: str | None = SCORES
    layout: tuple[int, ...] = ()
    cast = Cast.FLOATS
    #: The names of the layers that stay in evaluation mode while the others train.
    frozen: tuple[str, ...] = ()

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
        """Return the module of a model that holds one trial."""
        return self._only_member()

    def holding(self, modules: Sequence[nn.Module]) -> "ModuleModel":
        """Return a model of other modules that are called as these are.

        :meta private:
        """
        model = ModuleModel(modules, self.dim, self.task, shape=self.shape, layout=self.layout)
        model.call_like(self)
        return model

    def call_like(self, other: "ModuleModel") -> None:
        """Copy the other model's way of calling its modules.

        :meta private:
        """
        for name in ("form", "cast", "kind", "random", "frozen"):
            setattr(self, name, getattr(other, name))

    def member_inputs(self, flat: Tensor) -> Any:
        inputs = self.form.restore(flat)
        return inputs if self.form.numbered else inputs.reshape(len(flat), *self.layout or (self.dim,))

    def _scores(self, member: nn.Module, inputs: Any) -> Tensor:
        if self.kind is None:
            self.kind = output_kind(member, inputs, self.cast)
        ready = self.cast is Cast.NONE and not self.form.numbered
        output = call_ready(member, inputs) if ready else call_module(member, inputs, self.cast)
        return module_scores(output, count_rows(inputs), self.task, self.kind)


class TrialModels(_Members):
    """Holds models that were fitted one trial at a time, and may differ in size."""

    def __init__(self, models: Sequence[Model], like: Tensor, task: Task) -> None:
        super().__init__(len(models), like.shape[-1], task, None)
        self.members, self.form, self.shape = nn.ModuleList(models), models[0].form, models[0].form.shape
        self.anchor = self.anchor.to(like.device, like.dtype)
        self.eval()

    def map_trials(self, function: Callable[[Tensor], Tensor]) -> Any:
        mapped = super().map_trials(function)
        return mapped if mapped.batch_shape else mapped.members[0]

    def member_inputs(self, flat: Tensor) -> Tensor:
        return flat.clone()

    def _scores(self, member: Model, inputs: Any) -> Tensor:
        return member(inputs)


@dataclass(frozen=True)
class Recoded:
    """Holds a fitted estimator and how its data was encoded. It predicts class indices, or values.

    Arrays reach it in `dtype`, if one is given, and flattened if `flat`. `labels` lists the labels that it
    was given for the classes in `classes`; without `labels` it was given their ranks.
    """

    estimator: Any
    dtype: type | None
    classes: np.ndarray | None
    labels: np.ndarray | None = None
    flat: bool = True

    def given(self, inputs: Any) -> Any:
        """Return a copy of the inputs as the estimator takes them, since it may write to them."""
        if not is_array(inputs):
            return as_batch(inputs)
        x = np.array(as_array(inputs), dtype=self.dtype)
        return x.reshape(len(x), -1) if self.flat else x

    def predict(self, inputs: Any) -> np.ndarray:
        predicted = np.asarray(self.estimator.predict(self.given(inputs))).ravel()
        if self.classes is None:
            return predicted
        ranks = predicted.astype(int) if self.labels is None else pd.Index(self.labels).get_indexer(predicted)
        if (ranks < 0).any():
            raise InputError(
                f"the estimator predicts {predicted[ranks < 0][0]!r}, which is none of its labels"
            )
        return self.classes[ranks]


class EstimatorModel(_Members):
    """Holds one fitted scikit-learn estimator for each trial. `model[7].estimator` is one of them.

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
        """Return the estimator of a model that holds one trial."""
        member = self._only_member()
        return member.estimator if isinstance(member, Recoded) else member

    def get_extra_state(self) -> list[Any]:
        """Return the estimators, which torch puts in the `state_dict`."""
        return self.members

    def set_extra_state(self, state: list[Any]) -> None:
        """Restore the estimators from a `state_dict`."""
        self.members = list(state)

    @torch.enable_grad()
    def _scores(self, member: Any, inputs: Any) -> Tensor:
        member = member if isinstance(member, Recoded) else Recoded(member, None, None)
        scores = np.asarray(member.predict(inputs), dtype=np.float64).reshape(count_rows(inputs))
        if self.task.classes > 2:
            scores = scores[:, None] == np.arange(self.task.classes)
        elif self.task.classes == 2:
            decide = getattr(member.estimator, "decision_function", None)
            size = np.asarray(decide(member.given(inputs)) if decide else 1.0, dtype=np.float64)
            # A score of 0 would count as +1, whatever the estimator predicts.
            scores = (
                np.where(scores > 0, 1, -1) * np.abs(size).clip(torch.finfo(self.anchor.dtype).tiny).ravel()
            )
        return torch.from_numpy(scores).to(self.anchor.device, self.anchor.dtype)
