"""A fixed target on finitely many points with uniform, geometric, Zipf or listed masses."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_choice, unwrapped
from pacexp._core.fields import Between, Count, ListOf, NonNegative, set_fields
from pacexp.distributions.finite_support import FiniteSupport, Layout
from pacexp.distributions.noise import FlipChance
from pacexp.distributions.registry import register


@register("discrete")
@dataclass(frozen=True)
class Discrete(FiniteSupport):
    """Draws from the points i = 0, ..., points − 1, so that every risk is an exact sum.

    `masses` is "uniform", "geometric" (∝ ratio^i), "zipf" (∝ (i + 1)^−exponent) or a list that sums
    to 1; the named laws are cut off at that many points. `target` is "alternating" (+1 at even i),
    "halves" (+1 from points/2 on), "random" (fair coins, fresh in each trial) or a list of P(y = +1).
    Each label is then flipped with probability `noise`. `layout` places point i at "integers"
    (x = [i]), at "one_hot" vectors, or at listed coordinates.

    >>> coins = Discrete(points=2, masses=[0.75, 0.25], target=[0.9, 0.4])
    >>> round(coins.bayes_risk(), 3), Discrete(masses="zipf").sample(5, batch=(3,))[0].shape
    (0.175, torch.Size([3, 5, 1]))
    """

    points: Count = 64
    masses: str | Sequence[float] = "uniform"
    _: KW_ONLY
    target: str | Sequence[float] = "alternating"
    noise: FlipChance = 0.0
    ratio: Annotated[float, Between(0, 1, "(]")] = 0.9
    exponent: NonNegative = 1.5
    layout: Layout = "integers"

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(
            self,
            masses=self._named_or_listed("masses", self.masses, ["uniform", "geometric", "zipf"]),
            target=self._named_or_listed("target", self.target, ["alternating", "halves", "random"]),
        )
        if not isinstance(self.masses, str) and abs(math.fsum(self.masses) - 1) > 1e-6:
            raise InputError(f"masses must sum to 1, not {math.fsum(self.masses):g}")

    def _named_or_listed(self, key: str, value: Any, names: list[str]) -> str | tuple[float, ...]:
        value = unwrapped(value)
        if not isinstance(value, list | tuple):
            require_choice(f"{key}, unless it is a list,", value, names)
            return value
        if len(value) != self.points:
            raise InputError(f"{key} must list points = {self.points} probabilities, not {len(value)}")
        return ListOf(Between(0, 1)).check(key, value)

    @property
    def random_target(self) -> bool:
        """Return whether each trial draws its own target."""
        return isinstance(self.target, str) and self.target == "random"

    def point_masses(self) -> Tensor:
        rank = torch.arange(self.points, dtype=torch.float64)
        if self.masses == "uniform":
            weights = torch.ones_like(rank)
        elif self.masses == "geometric":
            weights = self.ratio**rank
        elif self.masses == "zipf":
            weights = (rank + 1) ** -self.exponent
        else:
            weights = rank.new_tensor(self.masses)
        return weights / weights.sum()

    def positive_rates(self) -> Tensor:
        rank = torch.arange(self.points, dtype=torch.float64)
        if self.target == "alternating":
            clean = 1 - rank % 2
        elif self.target == "halves":
            clean = (2 * rank >= self.points).double()
        elif self.target == "random":
            clean = torch.ones_like(rank)
        else:
            clean = rank.new_tensor(self.target)
        return clean * (1 - self.noise) + (1 - clean) * self.noise

    def facts(self) -> dict[str, Any]:
        is_no_free_lunch = self.masses == "uniform" and self.random_target and self.noise == 0
        return super().facts() | ({"nfl_points": self.points} if is_no_free_lunch else {})
