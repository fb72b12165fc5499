"""What the distributions on finitely many points share: sampling, exact nodes and known facts."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pacexp.distributions.base import Distribution, Nodes
from pacexp.errors import InputError, require_choice, require_int, settle
from pacexp.tasks import BINARY, Task, as_inputs

Points = str | Sequence[Sequence[float]]

# Every trial scores every point, and a random target is a further number a point and trial.
_MOST_POINTS = 2**16
_MOST_RANDOM_POINTS = 2**12
_MOST_ONE_HOT_POINTS = 2**10


def _checked_points(points: Points, size: int) -> Points:
    """The name of a layout, or `size` distinct rows of coordinates as nested tuples."""
    if isinstance(points, str):
        require_choice("points, unless it lists coordinates,", points, ["integers", "one_hot"])
        if points == "one_hot" and size > _MOST_ONE_HOT_POINTS:
            raise InputError(f"size must be at most {_MOST_ONE_HOT_POINTS:,} on one_hot points, not {size:,}")
        return points
    try:
        rows = as_inputs(points)
    except InputError as error:
        raise InputError(f"points must be integers, one_hot or {size} rows of finite coordinates") from error
    if rows.ndim != 2 or len(rows) != size or len(rows.unique(dim=0)) != size:
        raise InputError(f"points must hold size = {size} distinct rows of coordinates")
    return tuple(map(tuple, rows.tolist()))


@dataclass(frozen=True, eq=False)
class Labelled(Distribution):
    """`points` (N, d) with `masses` (N,) and P(y = +1) in `rates`: (N,), or (trials, N) a trial."""

    points: Tensor
    masses: Tensor
    rates: Tensor

    @property
    def task(self) -> Task:
        return BINARY

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        shape = (*torch.broadcast_shapes(tuple(batch), self.rates.shape[:-1]), require_int("m", m))
        where, coin = torch.rand(2, *shape, dtype=torch.float64, generator=generator)
        cumulative = self.masses.cumsum(0)
        index = torch.searchsorted(cumulative[:-1] / cumulative[-1], where, right=True)
        positive = coin < self.rates.expand(*shape[:-1], -1).gather(-1, index)
        return self.points[index], positive.double() * 2 - 1

    def nodes(self) -> Nodes:
        labels = torch.tensor([[-1.0], [1.0]], dtype=torch.float64).expand(2, len(self.points))
        return Nodes(self.points, labels, torch.stack([1 - self.rates, self.rates], -2) * self.masses)

    def posterior(self, x: Tensor) -> Tensor:
        # Off the support any value serves; the nearest point's makes the clearest pictures.
        points, rows = self.points.to(x.device), x.double().reshape(-1, x.shape[-1])
        blocks = rows.split(max(1, 2**22 // len(points)))
        exactly = "donot_use_mm_for_euclid_dist"
        nearest = torch.cat([torch.cdist(block, points, compute_mode=exactly).argmin(-1) for block in blocks])
        batch = torch.broadcast_shapes(x.shape[:-2], self.rates.shape[:-1])
        index = nearest.reshape(x.shape[:-1]).expand(*batch, -1)
        rates = self.rates.to(x.device).expand(*batch, -1).gather(-1, index)
        return torch.stack([1 - rates, rates], -1)


class FiniteSupport(Distribution):
    """Binary labels on `size` points. With a random target, each trial flips a fair coin at each point."""

    size: int
    points: Points

    def _settle_support(self, least: int = 1) -> None:
        size = require_int("size", self.size, least)
        most = _MOST_RANDOM_POINTS if self.random_target else _MOST_POINTS
        if size > most:
            raise InputError(f"size must be at most {most:,} for {type(self).__name__}, not {size:,}")
        settle(self, size=size, points=_checked_points(self.points, size))

    @property
    def random_target(self) -> bool:
        return True

    @abstractmethod
    def point_masses(self) -> Tensor:
        """The probability of each point, (size,)."""

    def positive_rates(self) -> Tensor:
        """P(y = +1) at each point, (size,). A random target exchanges it with its complement."""
        return torch.ones(self.size, dtype=torch.float64)

    @property
    def task(self) -> Task:
        return BINARY

    def support(self) -> Tensor:
        """The points, (size, d)."""
        if self.points == "integers":
            return torch.arange(self.size, dtype=torch.float64)[:, None]
        if self.points == "one_hot":
            return torch.eye(self.size, dtype=torch.float64)
        return torch.tensor(self.points, dtype=torch.float64)

    def given(self, targets: Tensor | None = None) -> Labelled:
        """The distribution whose targets, True for +1 and of shape (..., size), are those `draw` gave."""
        rates = self.positive_rates()
        rates = rates if targets is None else torch.where(targets, rates, 1 - rates)
        return Labelled(self.support(), self.point_masses(), rates)

    def draw(
        self, m: int, batch: Sequence[int], generator: torch.Generator | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        targets = None
        if self.random_target:
            targets = torch.randint(2, (*batch, self.size), generator=generator, dtype=torch.bool)
        return *self.given(targets).sample(m, batch, generator), targets

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        return self.draw(m, batch, generator)[:2]

    def nodes(self) -> Nodes | None:
        return None if self.random_target else self.given().nodes()

    def posterior(self, x: Tensor) -> Tensor | None:
        return None if self.random_target else self.given().posterior(x)

    def bayes_risk(self, loss: str = "zero_one") -> float | None:
        # Flipping a point's labels leaves the least risk there unchanged.
        return self.given().bayes_risk(loss)

    def best_risk(self, hypothesis_class: Any, loss: str = "zero_one") -> float | None:
        """The Bayes risk if the class holds the Bayes rule of every target that can be drawn."""
        try:
            holds_every_target = loss == "zero_one" and hypothesis_class.shatters(self.support())
        except InputError:
            return None
        return self.bayes_risk() if holds_every_target else None

    def facts(self) -> dict[str, Any]:
        masses, rates, sq_norms = self.point_masses(), self.positive_rates(), self.support().square().sum(-1)
        facts = {
            "radius": float(sq_norms.max().sqrt()),
            "mean_sq_norm": float(masses @ sq_norms),
            "point_masses": masses,
            "positive_rates": rates,
            "random_target": self.random_target,
        }
        if self.points == "one_hot" and ((rates == 0) | (rates == 1)).all():
            # The labels themselves, as a weight vector, separate the points.
            facts["margin"] = self.size**-0.5
        return facts
