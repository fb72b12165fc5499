"""Regression: a known function plus Gaussian noise, whose variance may change with the input."""

import functools
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_number
from pacexp._core.fields import Between, Count, Finite, ListOf, NonNegative, Probability, set_fields
from pacexp._core.resources import CPU, require_memory
from pacexp.classes.functions import PolynomialFunctions
from pacexp.distributions.base import KNOWLEDGE, MOST_DEGREE, Dimension, Distribution, Nodes
from pacexp.distributions.linear_rules import coefficients, scores_like
from pacexp.distributions.quadrature import cached, cube_nodes
from pacexp.distributions.registry import register
from pacexp.losses import SQUARED, Loss, as_loss
from pacexp.models.base import Model
from pacexp.models.polynomial import Polynomial, legendre_features
from pacexp.tasks import REGRESSION

_MOST_GAUSS_POINTS = 2048
#: Larger values could overflow float32 once they are squared and summed.
_LARGEST = 1e12
_Scale = Annotated[float, Between(0, _LARGEST)]


class NoisyFunction(Distribution):
    """y = target(x) + Gaussian noise of variance noise²·(1 − v + v·profile(x)), v = `noise_variation`.

    The profile has mean 1, so the Bayes risk is noise² whatever v is.
    """

    dim: int
    noise: float
    noise_variation: float

    task = REGRESSION

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The nodes and the Bayes rule follow any target; the closed forms do not.
        cls._reset_stale(("facts", "risk", "best_risk"), ["target"])
        cls._reset_stale(("facts", "risk", "best_risk", "bayes_risk"), ["noise_variance"])
        cls._reset_stale(KNOWLEDGE, ["sample_targets"])

    @abstractmethod
    def target(self, x: Tensor) -> Tensor:
        """Return E[y | x], (..., n)."""

    @abstractmethod
    def _noise_profile(self, x: Tensor) -> Tensor:
        """Return the shape of the noise's variance at x, scaled to mean 1."""

    @abstractmethod
    def _inputs(self, shape: Sequence[int], generator: torch.Generator | None) -> Tensor:
        """Draw inputs (*shape, dim)."""

    @abstractmethod
    def _gauss_rule(self, degree: int) -> tuple[Tensor, Tensor] | None:
        """Return points and masses that integrate (polynomial of this degree − target)² to rounding."""

    @abstractmethod
    def _linear_error(self, w: Tensor, b: Tensor) -> Tensor:
        """Return E (w·x + b − target(x))²."""

    def noise_variance(self, x: Tensor) -> Tensor:
        """Return Var(y | x), (..., n)."""
        return self.noise**2 * (1 - self.noise_variation + self.noise_variation * self._noise_profile(x))

    def sample_targets(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Draw fresh targets (..., n) at the given inputs."""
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
        """Return the exact risk of a linear or polynomial model, by Gauss's rule."""
        if as_loss(loss) != SQUARED:
            return None
        if (linear := coefficients(model, self.dim)) is not None:
            return self._linear_error(*linear) + self.noise**2
        if not scores_like(model, Polynomial) or (rule := self._gauss_rule(model.degree)) is None:
            return None
        x, mass = (tensor.to(model.weight.device) for tensor in rule)
        return (model(x) - self.target(x)).square() @ mass + self.noise**2

    def _moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.target(x), self.noise_variance(x)


@functools.lru_cache(maxsize=64)
def _gauss_points(count: int, normal: bool) -> tuple[Tensor, Tensor]:
    """Return Gauss's rule for the standard normal law, or for the uniform one on [−1, 1]."""
    from scipy import special

    points, mass = (special.roots_hermitenorm if normal else special.roots_legendre)(count)
    return torch.from_numpy(points), torch.from_numpy(mass / mass.sum())


class _OnInterval(NoisyFunction):
    """x is uniform on [low, high], and the noise's profile rises as (x − low)²."""

    low: float
    high: float
    dim = 1

    @property
    @abstractmethod
    def _target_degree(self) -> int:
        """The degree of a polynomial that equals the target to rounding."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("high", self.high, self.low, ends="()")

    def _from_unit_interval(self, share: Tensor) -> Tensor:
        return self.low + (self.high - self.low) * share

    def _inputs(self, shape: Sequence[int], generator: torch.Generator | None) -> Tensor:
        # In float32, inputs far from the origin would coincide and the target would cancel to noise.
        return self._from_unit_interval(torch.rand(*shape, 1, generator=generator, dtype=torch.float64))

    def _noise_profile(self, x: Tensor) -> Tensor:
        return 3 * ((x[..., 0] - self.low) / (self.high - self.low)).square()

    def _gauss_rule(self, degree: int) -> tuple[Tensor, Tensor]:
        if degree > MOST_DEGREE:
            raise InputError(f"degree must be at most {MOST_DEGREE:,} for an exact risk, not {degree:,}")
        points, mass = _gauss_points(max(degree, self._target_degree) + 1, normal=False)
        return self._from_unit_interval((points[:, None] + 1) / 2), mass

    def _linear_error(self, w: Tensor, b: Tensor) -> Tensor:
        x, mass = (tensor.to(w.device) for tensor in self._gauss_rule(1))
        return (w @ x.T + b[..., None] - self.target(x)).square() @ mass

    def facts(self) -> dict[str, Any]:
        low, high = self.low, self.high
        sizes = {"radius": max(-low, high), "mean_sq_norm": (low**2 + low * high + high**2) / 3}
        return super().facts() | sizes

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "squared") -> float | None:
        """Return the least risk over `PolynomialFunctions`, which is that of the target's projection."""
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
        return cube_nodes(self._from_unit_interval, 1, moments=self._moments, points=256, dtype=torch.float64)


@register("noisy_polynomial")
@dataclass(frozen=True)
class NoisyPolynomial(_OnInterval):
    """Draws x uniformly from [low, high], and y = Σ_j coefficients[j]·x^j + Gaussian noise, in float64.

    The noise has mean variance `noise`², the Bayes risk. A share `noise_variation` of that variance
    grows as (x − low)², and the rest is constant. Linear and polynomial models have exact risks.

    >>> NoisyPolynomial(coefficients=(0, 0, 1), noise=0.5).bayes_risk()
    0.25
    """

    coefficients: Annotated[Sequence[float], ListOf(Between(), shortest=1, longest=MOST_DEGREE + 1)] = (
        -0.5,
        0.5,
        2.0,
    )
    noise: _Scale = 0.3
    _: KW_ONLY
    noise_variation: Probability = 0.0
    low: Finite = -1.0
    high: Finite = 1.0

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
    """Draws x uniformly from [low, high], and y = sin(π·frequency·x) + Gaussian noise, in float64.

    The noise is as for `NoisyPolynomial`. Linear and polynomial models have risks exact to rounding.

    >>> from pacexp.classes import PolynomialFunctions
    >>> round(NoisySine(noise=0).best_risk(PolynomialFunctions(degree=0)), 12)
    0.5
    """

    frequency: NonNegative = 1.0
    noise: _Scale = 0.3
    _: KW_ONLY
    noise_variation: Probability = 0.0
    low: Finite = -1.0
    high: Finite = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("frequency", self.frequency, 0, 500 / (self.high - self.low))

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
    """Draws x ~ N(0, I) in `dim` dimensions, and y = β·x + offset + Gaussian noise.

    β has equal entries and norm `signal`. The noise has mean variance `noise`², the Bayes risk. A share
    `noise_variation` of that variance is proportional to x₁². A linear model's risk is exact, and so is
    a polynomial's while (degree + 1)^dim is at most 2,048.

    >>> from pacexp.models import Linear
    >>> round(LinearGaussian(dim=3, signal=2, noise=1).risk(Linear(dim=3)).item(), 12)
    5.0
    """

    dim: Dimension = 10
    _: KW_ONLY
    signal: _Scale = 1.0
    offset: Annotated[float, Between(-_LARGEST, _LARGEST)] = 0.0
    noise: _Scale = 0.5
    noise_variation: Probability = 0.0

    @property
    def _slope(self) -> float:
        return self.signal / math.sqrt(self.dim)

    def target(self, x: Tensor) -> Tensor:
        return x.sum(-1) * self._slope + self.offset

    def _noise_profile(self, x: Tensor) -> Tensor:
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

    def _linear_error(self, w: Tensor, b: Tensor) -> Tensor:
        return (w - self._slope).square().sum(-1) + (b - self.offset).square()

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "squared") -> float | None:
        """Return the least risk over `PolynomialFunctions`."""
        if as_loss(loss) != SQUARED or not isinstance(hypothesis_class, PolynomialFunctions):
            return None
        missed = self.signal**2 * (hypothesis_class.degree == 0)
        return self.noise**2 + missed + self.offset**2 * (not hypothesis_class.bias)

    @cached
    def nodes(self) -> Nodes | None:
        if self.dim > 2:
            return None
        return cube_nodes(torch.special.ndtri, self.dim, moments=self._moments, dtype=torch.float64)


@register("ranked_features")
@dataclass(frozen=True, kw_only=True)
class RankedFeatures(LinearGaussian):
    """Draws y = β·x + noise over `total` standard normal features, and reveals only the first `dim`.

    This is the setting of double descent. |β| = 1, and β_j² is proportional to j^−decay. `label_noise` is the
    standard deviation of the noise. The hidden features act as further noise, so up to a rotation of the
    inputs this is a `LinearGaussian`, whose `signal` and `noise` are computed from these settings.

    >>> seen = RankedFeatures(dim=50, total=200, decay=0, label_noise=0)
    >>> round(seen.signal, 6), round(seen.bayes_risk(), 6)
    (0.5, 0.75)
    """

    total: Count = 160
    decay: NonNegative = 0.5
    label_noise: _Scale = 0.1
    signal: float = field(init=False, repr=False, default=1.0)
    noise: float = field(init=False, repr=False, default=0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim > self.total:
            raise InputError(
                f"dim, the features seen, must be at most total = {self.total:,}, not {self.dim:,}"
            )
        require_memory(f"total: a target of {self.total:,} features", 16 * self.total, CPU)
        shares = np.arange(1.0, self.total + 1) ** -self.decay
        unseen = shares[self.dim :].sum() / shares.sum()
        set_fields(self, signal=math.sqrt(1 - unseen), noise=math.sqrt(unseen + self.label_noise**2))
