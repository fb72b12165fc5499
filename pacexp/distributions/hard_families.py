"""The families behind the lower bounds. Each trial draws its own target, uniformly at random."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import torch
from torch import Tensor

from pacexp._core.errors import require_int
from pacexp._core.fields import AtLeast, Between, Count, Probability
from pacexp.distributions.finite_support import FiniteSupport, Layout
from pacexp.distributions.registry import register


@register("random_target")
@dataclass(frozen=True)
class RandomTarget(FiniteSupport):
    """Draws equally likely `points` and labels them by a random target, as in the no-free-lunch theorem.

    There is no noise. `layout` is "integers" (x = [i]), "one_hot" (which halfspaces shatter) or listed
    coordinates. Every entry of a batch has its own target; `draw` returns them and `given` fixes them.

    >>> x, y, targets = RandomTarget(points=4, layout="one_hot").draw(6, (3,), None)
    >>> x.shape, targets.shape, RandomTarget().bayes_risk()
    (torch.Size([3, 6, 4]), torch.Size([3, 4]), 0.0)
    """

    points: Count = 64
    layout: Layout = "integers"

    def point_masses(self) -> Tensor:
        return torch.full((self.points,), 1 / self.points, dtype=torch.float64)

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"nfl_points": self.points}


@register("minimax_realizable")
@dataclass(frozen=True)
class MinimaxRealizable(FiniteSupport):
    """Draws one heavy point and many light ones, which a random target labels without noise.

    Point 0 is the heavy one, and the others share `mass` equally. A light point that the sample misses is a
    coin toss for any learner. `layout` is as in `RandomTarget`. `hardest(points, m)` gives the distribution
    on which samples of size m do worst.

    >>> MinimaxRealizable.hardest(points=3, m=9).point_masses().tolist()
    [0.8, 0.1, 0.1]
    """

    points: Annotated[int, AtLeast(2)] = 16
    mass: Annotated[float, Between(0, 1, "(]")] = 0.25
    layout: Layout = "integers"

    @classmethod
    def hardest(cls, points: int, m: int, layout: Layout = "integers") -> Self:
        """Return the distribution with mass 1/max(m + 1, points − 1) on each light point."""
        light = require_int("points", points, 2) - 1
        return cls(points, light / max(require_int("m", m) + 1, light), layout)

    def point_masses(self) -> Tensor:
        return torch.tensor(
            [1 - self.mass] + [self.mass / (self.points - 1)] * (self.points - 1), dtype=torch.float64
        )

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"light_mass": self.mass / (self.points - 1)}


@register("minimax_agnostic")
@dataclass(frozen=True)
class MinimaxAgnostic(FiniteSupport):
    """Draws equally likely `points` with P(y = +1) = (1 ± edge)/2, and a random sign at each point.

    The Bayes risk is (1 − edge)/2, and each wrong sign adds edge/points. For samples of size m the
    hardest edge is near 0.75·√(points/m). `layout` is as in `RandomTarget`.

    >>> round(MinimaxAgnostic(points=5, edge=0.2).bayes_risk(), 3)
    0.4
    """

    points: Count = 16
    edge: Probability = 0.15
    layout: Layout = "integers"

    def point_masses(self) -> Tensor:
        return torch.full((self.points,), 1 / self.points, dtype=torch.float64)

    def positive_rates(self) -> Tensor:
        return torch.full((self.points,), (1 + self.edge) / 2, dtype=torch.float64)

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"label_edge": self.edge}
