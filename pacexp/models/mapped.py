"""A fixed feature map φ, and the models and kernels that sit behind one."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError, require_int, require_number
from pacexp._core.fields import set_fields
from pacexp._core.resources import slices
from pacexp._core.seeding import generator_for
from pacexp.models.base import Model
from pacexp.models.foreign import evaluating, require_rowwise_module
from pacexp.models.kernels import Kernel
from pacexp.tasks import as_tensor, require_finite

_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True)
class RandomFourier:
    """Random Fourier features: φ(x)·φ(x′) is about exp(−γ|x − x′|²), and |φ(x)| ≤ 1.

    They are the cosines and sines of `features` / 2 random projections, which depend on `seed` alone.

    >>> phi = RandomFourier(features=4096, gamma=0.5)
    >>> a, b = phi(torch.tensor([[0.0, 0.0], [1.0, 1.0]]))
    >>> round(float(a @ a), 4), round(float(a @ b), 1)  # 1 and 1/e
    (1.0, 0.4)
    """

    features: int = 256
    gamma: float = 1.0
    seed: int = 0

    #: A number that |φ(x)| never exceeds, rounding included.
    radius = 1 + 1e-6

    def __post_init__(self) -> None:
        gamma, seed = require_number("gamma", self.gamma, 0, ends="(]"), require_int("seed", self.seed, 0)
        set_fields(self, features=require_int("features", self.features), gamma=gamma, seed=seed)

    def __call__(self, x: Tensor) -> Tensor:
        pairs, rows = -(-self.features // 2), x.flatten(1).double()
        angles = (
            rows @ _directions(pairs, rows.shape[-1], self.seed).to(x.device).T * math.sqrt(2 * self.gamma)
        )
        waves = torch.stack([angles.cos(), angles.sin()], -1).flatten(1)
        return (waves[:, : self.features] / math.sqrt(pairs)).to(x.dtype)


@functools.lru_cache(maxsize=8)
def _directions(count: int, dim: int, seed: int) -> Tensor:
    return torch.randn(count, dim, generator=generator_for(seed, "Fourier"), dtype=torch.float64)


class _Called(nn.Module):
    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.function(x), device=x.device).reshape(len(x), -1)


class FixedMap:
    """Applies a user's φ to flattened inputs (..., n, d), giving (..., n, k). Its holders share it."""

    def __init__(self, phi: Callable[[Tensor], Any], shape: tuple[int, ...] = ()) -> None:
        self.module, self.shape = _Called(phi), shape

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def _shaped(self, x: Tensor) -> Tensor:
        """The rows as φ takes them: in their shape, and where a module has its weights, in their type."""
        rows = x.reshape(-1, *self.shape or x.shape[-1:])
        like = next((each for each in self.module.parameters() if each.is_floating_point()), rows)
        return rows.to(like.device, like.dtype, copy=True)

    @torch.no_grad()
    def __call__(self, x: Tensor) -> Tensor:
        flat = x.reshape(-1, x.shape[-1])
        with evaluating(self.module):
            try:
                parts = [
                    self.module(self._shaped(flat[part]))
                    for part in slices(len(flat), _NUMBERS_AT_ONCE // x.shape[-1])
                ]
            except (RuntimeError, TypeError, ValueError) as error:
                shape = ", ".join(map(str, self.shape or x.shape[-1:]))
                raise InputError(
                    f"phi must map a tensor (n, {shape}) to features (n, ...), but: {error}"
                ) from error
        features = torch.cat(parts).to(x.device, x.dtype)
        require_finite("what phi gives", features)
        return features.unflatten(0, x.shape[:-1])

    def require_fixed(self, x: Tensor) -> None:
        """Refuse a φ that is random, or that looks at other rows as a standardisation does."""
        rows = self._shaped(x)
        if not torch.equal(self(x[:8]), self(x[:8])) or _varies_with_seed(self.module, rows[:8]):
            raise InputError("phi gives other features each time that it is called, and it must be fixed")
        require_rowwise_module(self.module, rows)


@torch.no_grad()
def _varies_with_seed(module: nn.Module, rows: Tensor) -> bool:
    outputs = []
    for seed in (1, 2):
        with evaluating(module, seed):
            outputs.append(module(rows.clone()))
    return not torch.equal(*outputs)


class MappedModel(Model):
    """`model` applied to `features(x)`. Inputs may be flattened, or have the shape that φ takes.

    >>> from pacexp.learners import Logistic, Mapped
    >>> fitted = Mapped(RandomFourier(8), Logistic()).fit([[0.0], [1.0]], [0, 1]).model
    >>> fitted.features(torch.zeros(5, 1)).shape, fitted.model.weight.shape
    (torch.Size([5, 8]), torch.Size([8]))
    """

    def __init__(self, features: FixedMap, model: Model) -> None:
        super().__init__()
        self.features, self.model, self.task = features, model, model.task

    @property
    def batch_shape(self) -> torch.Size:
        return self.model.batch_shape

    def map_trials(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(self.features, self.model.map_trials(function))

    def forward(self, x: Any) -> Tensor:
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
