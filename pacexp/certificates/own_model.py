"""A user's model and examples, in the form in which risks and bounds are measured."""

import itertools
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.resources import require_float64
from pacexp.certificates.model_facts import as_linear, ties_to_first
from pacexp.models.base import Model
from pacexp.models.foreign import (
    SCORES,
    module_outputs,
    module_scores,
    output_kind,
    require_rowwise_module,
)
from pacexp.tasks import BINARY, REGRESSION, Task, as_examples, as_tensor, infer_task, require_finite

#: Whole targets with so few values are labels.
_FEW_VALUES = 10


class Sample(NamedTuple):
    """Flat inputs (..., n, dim), and labels (..., n) in the task's form."""

    x: Tensor
    y: Tensor


class Subject(NamedTuple):
    """The user's model with one trial axis, its name, the shape of one input, and its kind of output."""

    model: Model
    name: str
    shape: torch.Size
    kind: str = SCORES

    @property
    def device(self) -> torch.device:
        return next(itertools.chain(self.model.parameters(), self.model.buffers()), torch.empty(0)).device

    def sample(self, name: str, x: Any, y: Any, batch: tuple[int, ...] = ()) -> Sample:
        """Checked examples. Inputs (*batch, n, dim) keep their trial axes, as one."""
        x, y = as_tensor(name, x).detach(), as_tensor(f"the labels of {name}", y).detach()
        rows = x.shape[: x.ndim - len(self.shape)]
        if x.shape[len(rows) :] != self.shape or not rows or rows[:-1] not in ((), batch) or 0 in x.shape:
            wanted = ", ".join(map(str, ["n", *self.shape]))
            raise InputError(f"{name} must hold inputs of shape ({wanted}) with n ≥ 1, not {tuple(x.shape)}")
        if y.shape not in (rows, (*rows, 1)):
            raise InputError(
                f"{name} needs one label for each input, shape {tuple(rows)}, not {tuple(y.shape)}"
            )
        leading = (-1, rows[-1]) if rows[:-1] else rows
        y = as_examples(torch.zeros(*rows, 1, dtype=torch.float64), y.reshape(rows), self.model.task)[1]
        x = x.reshape(*leading, self.shape.numel())
        if not isinstance(self.model, _Opaque):
            require_finite(name, x)
        return Sample(x, y.reshape(leading))


class _Opaque(Model):
    """A module of unknown form as a model of one trial, which takes its inputs flat."""

    def __init__(self, module: nn.Module, shape: torch.Size, task: Task, kind: str) -> None:
        super().__init__()
        # In a tuple it is no submodule, so nothing that is done to this model reaches it.
        self.held, self.shape, self.task, self.kind = (module,), shape, task, kind

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size([1])

    def forward(self, x: Tensor) -> Tensor:
        outputs = _outputs(self.held[0], x.reshape(-1, *self.shape))
        scores = module_scores(outputs, len(outputs), self.task, self.kind)
        return (ties_to_first(scores) if outputs.shape[1] == 2 else scores)[None]


def _outputs(module: nn.Module, x: Tensor) -> Tensor:
    if (outputs := module_outputs(module, x)).isnan().any():
        raise InputError("the module gives NaN on some inputs, so it predicts nothing there")
    return outputs.double()


#: Finding a module's kind of output can take many passes, and training does not change it.
_KINDS: WeakKeyDictionary[nn.Module, str] = WeakKeyDictionary()


def subject_of(model: Any, x: Any, y: Any, task: Task | None) -> Subject:
    """`task` is the distribution's, if there is one."""
    if not isinstance(model, nn.Module):
        raise InputError(
            f"model must be an nn.Module, not {type(model).__name__}; certify_model takes estimators"
        )
    x, name = as_tensor("x", x).detach(), type(model).__name__
    for tensor in (x, *model.parameters()):
        require_float64("x" if tensor is x else "model", tensor.device)
    if x.ndim < (2 if isinstance(model, Model) else 1) or 0 in x.shape:
        raise InputError(f"x must hold a row for each example, not shape {tuple(x.shape)}")
    if isinstance(model, Model):
        axes, trials = len(model.batch_shape), model.batch_shape.numel()
        if not axes and x.ndim == 2:
            require_rowwise_module(model, x)
        flat = model.map_trials(lambda tensor: tensor.reshape(trials, *tensor.shape[axes:]))
        return Subject(flat.eval(), name, x.shape[-1:])
    try:
        outputs = _outputs(model, x[:2]).shape[1]
    except RuntimeError as error:
        raise InputError(f"the module fails on x of shape {tuple(x.shape)}: {error}") from error
    task = Task(outputs) if outputs > 1 else _task_of_one_output(as_tensor("y", y), task)
    require_rowwise_module(model, x)
    if task.classes and model not in _KINDS:
        _KINDS[model] = output_kind(model, x)
    kind, shape = _KINDS[model] if task.classes else SCORES, x.shape[1:]
    linear = as_linear(model, shape.numel(), task)
    return Subject(_Opaque(model, shape, task, kind) if linear is None else linear, name, shape, kind)


def _task_of_one_output(y: Tensor, given: Task | None) -> Task:
    if given is not None:
        return BINARY if given.classes else REGRESSION
    if infer_task(y.double()) == BINARY:
        return BINARY
    if (y.double() % 1 == 0).all() and len(values := y.unique()) <= _FEW_VALUES:
        raise InputError(
            f"the module has one output, so its labels must be 0/1 or ±1, but y holds {values.tolist()}"
        )
    return REGRESSION
