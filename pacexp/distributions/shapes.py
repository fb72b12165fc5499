"""Blurred shapes in the plane that no halfspace separates: moons, circles and XOR."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from pacexp._core.fields import Between, Positive
from pacexp.distributions.components import Components
from pacexp.distributions.mixture import Mixture
from pacexp.distributions.registry import register
from pacexp.tasks import BINARY

#: A curve needs about 1 / noise components, so a sharper one would be slow.
_Blur = Annotated[float, Between(0.02)]


class _Curves(Mixture):
    """A uniform point on one of two curves, plus Gaussian noise.

    Samples follow the curves exactly. For the posterior and the risks, each curve is a quadrature rule
    of Gaussians, so close together that they agree with it to 1e-9.
    """

    noise: float

    task = BINARY

    @abstractmethod
    def _curve(self, position: Tensor, y: Tensor) -> Tensor:
        """Return the points (..., 2) at a position in [0, 1] along the curve of the label y."""

    @abstractmethod
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions in [0, 1] and the masses of a quadrature rule along a curve."""

    def components(self) -> Components:
        position, mass = (torch.from_numpy(each).repeat(2) for each in self._quadrature())
        classes = torch.arange(2).repeat_interleave(len(mass) // 2)
        means = self._curve(position, 2.0 * classes.double() - 1)
        return Components(mass / 2, classes, means, torch.full_like(mass, self.noise))

    def _raised_weights(self) -> Tensor:
        # No weight needs raising, since a light component lies among its neighbours on the curve.
        return self._components.weights

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        position, coin = torch.rand(2, *batch, m, generator=generator)
        y = 2 * (coin < 0.5).float() - 1
        return self._curve(position, y) + self.noise * torch.randn(*batch, m, 2, generator=generator), y


def _on_circle(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], -1)


@register("moons")
@dataclass(frozen=True)
class Moons(_Curves):
    """Draws two interleaved half circles of radius 1, plus Gaussian noise of standard deviation `noise`.

    They are those of scikit-learn's `make_moons`, moved by (−½, −¼) to centre them on the origin.
    A linear model's risk is exact.

    >>> round(Moons(noise=0.25).bayes_risk(), 3)
    0.056
    """

    noise: _Blur = 0.25

    def _curve(self, position: Tensor, y: Tensor) -> Tensor:
        return y[..., None] * (position.new_tensor([0.5, 0.25]) - _on_circle(math.pi * position))

    def _quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        points, weights = np.polynomial.legendre.leggauss(12 + math.ceil(5.5 / self.noise))
        return (points + 1) / 2, weights / 2


@register("circles")
@dataclass(frozen=True)
class Circles(_Curves):
    """Draws the unit circle (y = −1) around one of radius `factor` (y = +1), plus Gaussian noise.

    `noise` is its standard deviation, as in scikit-learn's `make_circles`. A linear model's risk is exact.

    >>> round(Circles(noise=0.15, factor=0.5).bayes_risk(), 3)
    0.05
    """

    noise: _Blur = 0.15
    factor: Annotated[float, Between(0, 1, "[)")] = 0.5

    def _curve(self, position: Tensor, y: Tensor) -> Tensor:
        return (1 + (self.factor - 1) * (y[..., None] + 1) / 2) * _on_circle(2 * math.pi * position)

    def _quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        count = 12 + math.ceil(7 / self.noise)
        return np.arange(count) / count, np.full(count, 1 / count)

    def _bayes_degree(self) -> int:
        # The likelihood ratio is monotone in |x|.
        return 2


@register("xor")
@dataclass(frozen=True)
class XOR(Mixture):
    """Draws Gaussians at the corners (±1, ±1), each labelled by the product of its corner's coordinates.

    Their standard deviation is `noise`. The Bayes rule is sign(x₁x₂), with risk 2p(1 − p) for p =
    Φ(−1/noise). A linear model's risk is exact.

    >>> round(XOR(noise=0.5).bayes_risk(), 6)
    0.044465
    """

    noise: Positive = 0.5

    def components(self) -> Components:
        corners = torch.tensor([[1, 1], [-1, -1], [1, -1], [-1, 1]])
        return Components.spherical(corners, [1, 1, 0, 0], self.noise)

    def _bayes_degree(self) -> int:
        return 2

    def _bayes_error(self) -> float:
        crossed = math.erfc(1 / (self.noise * math.sqrt(2))) / 2
        return 2 * crossed * (1 - crossed)
