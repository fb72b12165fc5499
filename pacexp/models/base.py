"""What every model shares: predictions from scores, and leading trial axes."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.inheritance import is_ours
from pacexp._core.resources import without_autocast
from pacexp.models.input_form import FLAT, InputForm
from pacexp.tasks import BINARY, Task, as_inputs, as_tensor


class Model(nn.Module):
    """A model is an `nn.Module` that maps inputs (..., n, d) to scores (..., n), or (..., n, classes).

    It may hold many trials. Its parameters and buffers then have leading trial axes, except those named in
    the class attribute `shared`. Inputs broadcast against those axes, so (n, d) scores the same points under
    every trial. `model[7]` is one trial. A model keeps its own working memory bounded, however many points it
    scores.

    >>> from pacexp.models import Linear
    >>> model = Linear(dim=3, batch=(10,))
    >>> model.predict(torch.ones(5, 3)).shape, model[7].batch_shape
    (torch.Size([10, 5]), torch.Size([]))
    """

    task: Task = BINARY
    shared: ClassVar[tuple[str, ...]] = ()
    #: The user's label for each class, which `predict` gives. None stands for ±1 or class indices.
    class_labels: np.ndarray | None = None
    #: The inputs that a user's own module, estimator or feature map inside this model is given.
    form: InputForm = FLAT

    @property
    def batch_shape(self) -> torch.Size:
        """Return the shape of the leading trial axes, which is empty for a single model."""
        raise NotImplementedError

    def config(self) -> dict[str, Any]:
        """Return JSON-ready constructor arguments for a model that accepts this one's `state_dict`."""
        raise NotImplementedError

    @torch.no_grad()
    def predict(self, x: Any) -> Any:
        """Return labels or values of shape (..., n).

        A model from `Learner.fit` returns the labels that it was fitted on, as a tensor, or as an array if
        they are text. Any other model returns ±1 or class indices.
        """
        if not self.form.numbered:
            x = as_inputs(as_tensor("x", x, borrowed=is_ours(type(self))))
        decided = self.task.decide(self(x))
        if self.class_labels is None:
            return decided
        labels = self.class_labels[decided.clamp_min(0).long().cpu().numpy()]
        return torch.from_numpy(labels).to(decided.device) if labels.dtype.kind in "biuf" else labels

    def to_torch(self) -> nn.Module:
        """Return a copy of one trial's linear or layered model, built from plain `torch.nn` layers.

        It maps (n, dim) to the scores (n, 1), or (n, classes) for three or more classes. A binary score of
        0 or more stands for the second class.

        >>> from pacexp.models import Linear
        >>> Linear(dim=3, batch=(10,))[7].to_torch()
        Linear(in_features=3, out_features=1, bias=True)
        """
        if self.batch_shape:
            raise InputError(
                f"to_torch converts one trial, and this model has trial axes {tuple(self.batch_shape)}; "
                "pick one first, as in model[0]"
            )
        return self._torch_layers()

    def _torch_layers(self) -> nn.Module:
        raise InputError(f"to_torch converts linear and layered models, and not a {type(self).__name__}")

    @classmethod
    def forward_many(cls, models: Sequence[Self], x: Tensor) -> list[Tensor]:
        """Return the scores of several models on the same inputs. Override it where they can share work."""
        return [model(x) for model in models]

    def map_trials(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Return a copy with `function`, which acts on leading axes, applied to each per-trial tensor."""
        replaced = empty_tables(self)
        for name, tensor in [*self.named_parameters(), *self.named_buffers()]:
            value = tensor.detach() if name in self.shared else function(tensor.detach())
            is_parameter = isinstance(tensor, nn.Parameter)
            replaced[id(tensor)] = (
                nn.Parameter(value.clone(), tensor.requires_grad) if is_parameter else value
            )
        return copy.deepcopy(self, replaced)

    def __getitem__(self, index: Any) -> Self:
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) > len(self.batch_shape):
            raise IndexError(f"too many indices for a model with trial axes {tuple(self.batch_shape)}")
        # An index on the CPU serves tensors on any device, and one on a GPU only those beside it.
        on_cpu = tuple(part.cpu() if isinstance(part, Tensor) else part for part in parts)
        picked = self.map_trials(lambda tensor: tensor[on_cpu])
        picked.class_labels = self.class_labels
        return picked


def empty_tables(original: Any) -> dict[int, Any]:
    """Return a memo for `copy.deepcopy` that spares it a module's empty tables of hooks, most of its work."""
    layers = original.modules() if isinstance(original, nn.Module) else ()
    tables = (each for layer in layers for each in vars(layer).values())
    return {id(each): type(each)() for each in tables if type(each) in (dict, set, OrderedDict) and not each}


def torch_linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    """Return an `nn.Linear` that holds copies of the weights (outputs, inputs) and biases (outputs,)."""
    # On the meta device it draws no starting weights from the caller's generator.
    layer = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    layer.weight = nn.Parameter(weight.detach().contiguous().clone())
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach().contiguous().clone())
    return layer


def model_inputs(x: Any, dim: int, like: Tensor) -> Tensor:
    """Return the inputs (..., n, dim) in the dtype and on the device of one of the model's tensors."""
    x = as_tensor("x", x)
    if x.ndim < 2 or x.shape[-1] != dim:
        raise InputError(f"x must have shape (..., n, {dim}), not {tuple(x.shape)}")
    return x.to(like.device, like.dtype)


@without_autocast
def full_matmul(a: Tensor, b: Tensor) -> Tensor:
    """Multiply without TF32 or bfloat16, so that errors are counted for the rule whose risk is exact."""
    # A compiled graph cannot read the backend's settings. pacexp measures models without compiling them.
    if torch.compiler.is_compiling():
        return a @ b
    backend: Any = torch.backends.mkldnn if a.is_cpu else torch.backends.cuda
    if a.dtype == torch.float32 and backend.matmul.fp32_precision in ("tf32", "bf16"):
        return (a.double() @ b.double()).float()
    return a @ b
