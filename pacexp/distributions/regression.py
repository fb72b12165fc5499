"""Regression: a known function plus Gaussian noise, whose variance may change with the input."""

import functools
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_number
from pacexp._core.fields import set_fields
from pacexp._core.memory import require_dim
from pacexp.classes.functions import PolynomialFunctions
from pacexp.distributions.base import KNOWLEDGE, Distribution, Nodes, register
from pacexp.distributions.quadrature import cached, cube_nodes
from pacexp.losses import SQUARED, Loss, as_loss
from pacexp.models.base import Model
from pacexp.models.linear import Linear
from pacexp.models.polynomial import Polynomial, legendre_features
from pacexp.tasks import REGRESSION

_MOST_GAUSS_POINTS = 2048


class NoisyFunction(Distribution):
    """y = target(x) + Gaussian noise of variance noise²·(1 − v + v·profile(x)), v = `noise_variation`.

    The profile has mean 1, so the Bayes risk is noise² whatever v is.
    """

    noise: float
    noise_variation: float

    task = REGRESSION

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The nodes and the Bayes rule follow any target; the closed forms do not.
        cls._forget(("facts", "risk", "best_risk"), ["target"])
        cls._forget(("facts", "risk", "best_risk", "bayes_risk"), ["noise_variance"])
        cls._forget(KNOWLEDGE, ["sample_targets"])

    @abstractmethod
    def target(self, x: Tensor) -> Tensor:
        """E[y | x], (..., n)."""

    @abstractmethod
    def _profile(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def _inputs(self, shape: Sequence[int], generator: torch.Generator | None) -> Tensor: ...

    @abstractmethod
    def _gauss_rule(self, degree: int) -> tuple[Tensor, Tensor] | None:
        """Points and masses that integrate (polynomial of this degree − target)² to rounding."""

    def _settle_noise(self) -> None:
        variation = require_number("noise_variation", self.noise_variation, 0, 1)
        set_fields(self, noise=require_number("noise", self.noise, 0, 1e12), noise_variation=variation)

    def noise_variance(self, x: Tensor) -> Tensor:
        """Var(y | x), (..., n)."""
        return self.noise**2 * (1 - self.noise_variation + self.noise_variation * self._profile(x))

    def sample_targets(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Fresh targets (..., n) at the given inputs."""
        spread = self.noise_variance(x).sqrt() if self.noise_variation else self.noise
        return torch.randn(x.shape[:-1], generator=generator).to(x.dtype) * spread + self.target(x)

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        x = self._inputs((*batch, m), generator)
        return x, self.sample_targets(x, generator)

    def facts(self) -> dict[str, Any]:
        return {"has_density": True} | ({} if self.noise_variation else {"noise_var": self.noise**2})

    def bayes_rule(self, x: Tensor) -> Tensor:
        return self.target(x)

    def bayes_risk(self, loss: str | Loss = "squared") -> float | None:
        return self.noise**2 if as_loss(loss) == SQUARED else None

    def risk(self, model: Model, loss: str | Loss = "squared") -> Tensor | None:
        """Exact for linear and polynomial models, by Gauss's rule."""
        degree = _degree(model)
        if as_loss(loss) != SQUARED or degree is None or (rule := self._gauss_rule(degree)) is None:
            return None
        x, mass = (tensor.to(next(model.parameters()).device) for tensor in rule)
        if isinstance(model, Linear):
            values = model.weight.double() @ x.T + model.bias.double()[..., None]
        else:
            values = model(x)
        return (values - self.target(x)).square() @ mass + self.noise**2

    def _moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.target(x), self.noise_variance(x)


def _degree(model: Model) -> int | None:
    """The degree of a model whose scores are known to be a polynomial."""
    if type(model).forward is Linear.forward:
        return 1
    return (
        model.degree if isinstance(model, Polynomial) and type(model).forward is Polynomial.forward else None
    )


@functools.lru_cache(maxsize=64)
def _gauss_points(count: int, normal: bool) -> tuple[Tensor, Tensor]:
    """Gauss's rule for the standard normal law, or the uniform one on [−1, 1]."""
    from scipy import special

    points, mass = (special.roots_hermitenorm if normal else special.roots_legendre)(count)
    return torch.from_numpy(points), torch.from_numpy(mass / mass.sum())


class _OnInterval(NoisyFunction):
    """x is uniform on [low, high], and the noise's profile rises as (x − low)²."""

    low: float
    high: float

    @property
    @abstractmethod
    def _target_degree(self) -> int:
        """The degree of a polynomial that equals the target to rounding."""

    def _settle_interval(self) -> None:
        low = require_number("low", self.low)
        set_fields(self, low=low, high=require_number("high", self.high, low, ends="()"))
        self._settle_noise()

    def _place(self, share: Tensor) -> Tensor:
        return self.low + (self.high - self.low) * share

    def _inputs(self, shape: Sequence[int], generator: torch.Generator | None) -> Tensor:
        # In float32, inputs far from the origin would coincide and the target would cancel to noise.
        return self._place(torch.rand(*shape, 1, generator=generator, dtype=torch.float64))

    def _profile(self, x: Tensor) -> Tensor:
        return 3 * ((x[..., 0] - self.low) / (self.high - self.low)).square()

    def _gauss_rule(self, degree: int) -> tuple[Tensor, Tensor]:
        points, mass = _gauss_points(max(degree, self._target_degree) + 1, normal=False)
        return self._place((points[:, None] + 1) / 2), mass

    def facts(self) -> dict[str, Any]:
        low, high = self.low, self.high
        sizes = {"radius": max(-low, high), "mean_sq_norm": (low**2 + low * high + high**2) / 3}
        return super().facts() | sizes

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "squared") -> float | None:
        """Exact for `PolynomialFunctions`: the target's distance from its projection."""
        if as_loss(loss) != SQUARED or not isinstance(hypothesis_class, PolynomialFunctions):
            return None
        x, mass = self._gauss_rule(hypothesis_class.degree)
        centre, radius = x.new_tensor([[self.high + self.low], [self.high - self.low]]) / 2
        basis = (
            legendre_features(x, centre, radius, hypothesis_class.degree) if hypothesis_class.bias else x.T
        )
        target = self.target(x)
        projection = ((basis * target) @ mass / (basis.square() @ mass)) @ basis
        return float((target - projection).square() @ mass) + self.noise**2

    @cached
    def nodes(self) -> Nodes:
        return cube_nodes(self._place, 1, moments=self._moments, points=256, dtype=torch.float64)


@register("noisy_polynomial")
@dataclass(frozen=True)
class NoisyPolynomial(_OnInterval):
    """y = Σ_j coefficients[j]·x^j + Gaussian noise, with x uniform on [low, high], in float64.

    The noise has mean variance `noise`², the Bayes risk. A share `noise_variation` of that variance
    grows as (x − low)², and the rest is constant. Linear and polynomial models have exact risks.

    >>> NoisyPolynomial(coefficients=(0, 0, 1), noise=0.5).bayes_risk()
    0.25
    """

    coefficients: tuple[float, ...] = (-0.5, 0.5, 2.0)
    noise: float = 0.3
    _: KW_ONLY
    noise_variation: float = 0.0
    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if np.ndim(np.asarray(self.coefficients, dtype=object)) != 1 or not len(self.coefficients):
            raise InputError(f"coefficients must be a list such as [1, 0, 2], not {self.coefficients!r}")
        set_fields(
            self, coefficients=tuple(require_number("each of coefficients", c) for c in self.coefficients)
        )
        self._settle_interval()

    @property
    def _target_degree(self) -> int:
        return len(self.coefficients) - 1

    def target(self, x: Tensor) -> Tensor:
        values = torch.zeros_like(x[..., 0])
        for coefficient in reversed(self.coefficients):
            values = values * x[..., 0] + coefficient
        return values


@register("noisy_sine")
@dataclass(frozen=True)
class NoisySine(_OnInterval):
    """y = sin(π·frequency·x) + Gaussian noise, with x uniform on [low, high], in float64.

    The noise is as for `NoisyPolynomial`. Linear and polynomial models have risks exact to rounding.

    >>> from pacexp.classes import PolynomialFunctions
    >>> round(NoisySine(noise=0).best_risk(PolynomialFunctions(degree=0)), 12)
    0.5
    """

    frequency: float = 1.0
    noise: float = 0.3
    _: KW_ONLY
    noise_variation: float = 0.0
    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        self._settle_interval()
        fastest = 500 / (self.high - self.low)
        set_fields(self, frequency=require_number("frequency", self.frequency, 0, fastest))

    @property
    def _target_degree(self) -> int:
        # The Legendre series of sin(ωt) falls faster than geometrically beyond degree ω.
        half_angle = math.pi * self.frequency * (self.high - self.low) / 2
        return math.ceil(1.5 * half_angle) + 20

    def target(self, x: Tensor) -> Tensor:
        return torch.sin(math.pi * self.frequency * x[..., 0])


@register("linear_gaussian")
@dataclass(frozen=True)
class LinearGaussian(NoisyFunction):
    """y = β·x + offset + Gaussian noise, with x ~ N(0, I) in `dim` dimensions.

    β has equal entries and norm `signal`. The noise has mean variance `noise`², the Bayes risk. A share
    `noise_variation` of that variance is proportional to x₁². A linear model's risk is exact, and so is
    a polynomial's while (degree + 1)^dim is at most 2,048.

    >>> from pacexp.models import Linear
    >>> round(LinearGaussian(dim=3, signal=2, noise=1).risk(Linear(dim=3)).item(), 12)
    5.0
    """

    dim: int = 10
    _: KW_ONLY
    signal: float = 1.0
    offset: float = 0.0
    noise: float = 0.5
    noise_variation: float = 0.0

    def __post_init__(self) -> None:
        set_fields(
            self,
            dim=require_dim(self.dim),
            signal=require_number("signal", self.signal, 0, 1e12),
            offset=require_number("offset", self.offset, -1e12, 1e12),
        )
        self._settle_noise()

    @property
    def _slope(self) -> float:
        return self.signal / math.sqrt(self.dim)

    def target(self, x: Tensor) -> Tensor:
        return x.sum(-1) * self._slope + self.offset

    def _profile(self, x: Tensor) -> Tensor:
        return x[..., 0].square()

    def _inputs(self, shape: Sequence[int], generator: torch.Generator | None) -> Tensor:
        return torch.randn(*shape, self.dim, generator=generator, dtype=torch.float64)

    def _gauss_rule(self, degree: int) -> tuple[Tensor, Tensor] | None:
        count = max(degree, 1) + 1
        if count**self.dim > _MOST_GAUSS_POINTS:
            return None
        points, mass = (
            torch.cartesian_prod(*[axis] * self.dim).reshape(-1, self.dim)
            for axis in _gauss_points(count, normal=True)
        )
        return points, mass.prod(-1)

    def facts(self) -> dict[str, Any]:
        target = {"beta_sq_norm": self.signal**2, "target_offset": self.offset}
        return super().facts() | target | {"mean_sq_norm": float(self.dim)}

    def risk(self, model: Model, loss: str | Loss = "squared") -> Tensor | None:
        if as_loss(loss) != SQUARED or not isinstance(model, Linear) or _degree(model) is None:
            return super().risk(model, loss)
        missed = (model.weight.double() - self._slope).square().sum(-1)
        return missed + (model.bias.double() - self.offset).square() + self.noise**2

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "squared") -> float | None:
        """Exact for `PolynomialFunctions`."""
        if as_loss(loss) != SQUARED or not isinstance(hypothesis_class, PolynomialFunctions):
            return None
        missed = self.signal**2 * (hypothesis_class.degree == 0)
        return self.noise**2 + missed + self.offset**2 * (not hypothesis_class.bias)

    @cached
    def nodes(self) -> Nodes | None:
        if self.dim > 2:
            return None
        return cube_nodes(torch.special.ndtri, self.dim, moments=self._moments, dtype=torch.float64)
