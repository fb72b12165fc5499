"""A fixed feature map φ, and the models and kernels that sit behind one."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp._core.fields import CheckedFields, Count, Natural, Positive
from pacexp._core.inputs import as_rows, count_rows, take_rows
from pacexp._core.resources import slices
from pacexp._core.seeding import generator_for, isolated
from pacexp.models.base import Model
from pacexp.models.calling import (
    CALL_FAILURES,
    Cast,
    batches,
    call_module,
    describe_inputs,
    evaluating,
    find_cast,
    logits_of,
)
from pacexp.models.input_form import FLAT, InputForm, exact_floats
from pacexp.models.kernels import Kernel
from pacexp.models.probes import probe_module
from pacexp.tasks import as_tensor, require_finite

_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True)
class RandomFourier(CheckedFields):
    """Maps inputs to random Fourier features, so that φ(x)·φ(x′) is about exp(−γ|x − x′|²).

    They are the cosines and sines of `features` / 2 random projections, which depend on `seed` alone. Their
    norm is at most 1. Use it as the `phi` of `Mapped`.

    >>> phi = RandomFourier(features=4096, gamma=0.5)
    >>> a, b = phi(torch.tensor([[0.0, 0.0], [1.0, 1.0]]))
    >>> round(float(a @ a), 4), round(float(a @ b), 1)  # 1 and 1/e
    (1.0, 0.4)
    """

    features: Count = 256
    gamma: Positive = 1.0
    seed: Natural = 0

    #: A number that |φ(x)| never exceeds, rounding included.
    radius = 1 + 1e-6

    def __call__(self, x: Tensor) -> Tensor:
        pairs, rows = -(-self.features // 2), x.flatten(1).double()
        angles = (
            rows @ _directions(pairs, rows.shape[-1], self.seed).to(x.device).T * math.sqrt(2 * self.gamma)
        )
        waves = torch.stack([angles.cos(), angles.sin()], -1).flatten(1)
        return (waves[:, : self.features] / math.sqrt(pairs)).to(exact_floats(x[:0]).dtype)


@functools.lru_cache(maxsize=8)
def _directions(count: int, dim: int, seed: int) -> Tensor:
    return torch.randn(count, dim, generator=generator_for(seed, "Fourier"), dtype=torch.float64)


class _Called(nn.Module):
    """Makes a module of φ, so that it is called and probed as any module is."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any, **named: Any) -> Tensor:
        features = as_tensor("what phi gives", logits_of(self.function(*inputs, **named)))
        features = features if features.is_floating_point() else features.double()
        return features.reshape(count_rows(inputs or named), -1)


class FixedMap:
    """Applies a user's φ to flat rows (..., n, d), giving (..., n, k). Copies of a model share it."""

    # A saved predictor may lack these attributes, and the defaults then keep its predictions.
    form = FLAT
    cast: Cast | None = Cast.FLOATS

    def __init__(self, phi: Callable[..., Any], form: InputForm = FLAT) -> None:
        self.module, self.form, self.shape = _Called(phi), form, form.shape
        if form.numbered or form.dtype is not None:
            self.cast = None  # The first call finds the cast under which φ takes the user's inputs.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def _restored(self, x: Tensor) -> Any:
        inputs = self.form.restore(x.reshape(-1, x.shape[-1]))
        return inputs.reshape(-1, *self.shape) if self.shape else inputs

    def __call__(self, x: Tensor) -> Tensor:
        return self.of_inputs(self._restored(x)).to(x.device, x.dtype).unflatten(0, x.shape[:-1])

    def of_inputs(self, inputs: Any) -> Tensor:
        """Return the features (n, k) of inputs in the user's own form."""
        if isinstance(inputs, Tensor) and inputs.is_floating_point():
            parts: Any = (inputs[part] for part in slices(len(inputs), _NUMBERS_AT_ONCE // inputs[0].numel()))
        else:
            parts = batches(inputs)
        with isolated(0), evaluating(self.module):
            try:
                self.cast = self.cast or find_cast(self.module, take_rows(inputs, np.zeros(2, np.int64)))[0]
                features = torch.cat([call_module(self.module, part, self.cast) for part in parts])
            except CALL_FAILURES as error:
                given = describe_inputs(inputs)
                raise InputError(f"phi must map {given} to features (n, ...), but: {error}") from error
        require_finite("what phi gives", features)
        return features

    def require_fixed(self, x: Tensor) -> None:
        """Refuse a φ that is random, or that looks at other rows as a standardisation does."""
        repeatable = torch.equal(self(x[:8]), self(x[:8]))
        if not repeatable or probe_module(self.module, self._restored(x), self.cast or Cast.NONE):
            raise InputError("phi gives other features each time that it is called, and it must be fixed")


class MappedModel(Model):
    """Applies `model` to `features(x)`, and is what `Mapped` returns.

    Inputs may be flattened, or have the shape that φ takes.

    >>> from pacexp.learners import Logistic, Mapped
    >>> fitted = Mapped(RandomFourier(8), Logistic()).fit([[0.0], [1.0]], [0, 1]).model
    >>> fitted.features(torch.zeros(5, 1)).shape, fitted.model.weight.shape
    (torch.Size([5, 8]), torch.Size([8]))
    """

    def __init__(self, features: FixedMap, model: Model) -> None:
        super().__init__()
        self.features, self.model, self.task, self.form = features, model, model.task, features.form

    @property
    def batch_shape(self) -> torch.Size:
        return self.model.batch_shape

    def map_trials(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(self.features, self.model.map_trials(function))

    def forward(self, x: Any) -> Tensor:
        """Return the scores of the inputs x (..., n, d) under every trial's rule."""
        if self.form.numbered and not self.form.holds_positions(x):
            return self.model(self.features.of_inputs(as_rows(x)).double())
        x, shape = as_tensor("x", x), self.features.shape
        x = x.flatten(-len(shape)) if shape and x.shape[-len(shape) :] == shape else x
        return self.model(self.features(x if x.is_floating_point() else x.double()))


@dataclass(frozen=True, eq=False)
class MappedKernel(Kernel):
    """K(φ(x), φ(x′)), where a `kernel` of None is the inner product. `radius` bounds |φ(x)|, if known."""

    features: FixedMap
    kernel: Kernel | None
    radius: float | None

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = self.features(a), self.features(b)
        return a @ b.mT if self.kernel is None else self.kernel(a, b)

    def diagonal(self, x: Tensor) -> Tensor:
        x = self.features(x)
        return x.square().sum(-1) if self.kernel is None else self.kernel.diagonal(x)

    def sup_diagonal(self, radius: float | None) -> float | None:
        if self.kernel is not None:
            return self.kernel.sup_diagonal(self.radius)
        return None if self.radius is None else self.radius**2
