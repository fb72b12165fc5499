"""The base class of distributions on finitely many points, where every risk is an exact sum."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_choice
from pacexp._core.fields import set_fields
from pacexp.distributions.base import Distribution, Nodes
from pacexp.losses import ZERO_ONE, Loss, as_loss
from pacexp.tasks import BINARY, as_inputs

Layout = str | Sequence[Sequence[float]]

# Every trial's model is scored at every point, and a random target adds a number for each point and trial.
_MOST_POINTS = 2**16
_MOST_RANDOM_POINTS = 2**12
_MOST_ONE_HOT_POINTS = 2**10


def _checked_layout(layout: Layout, points: int) -> Layout:
    """Return the name of a layout, or `points` distinct rows of coordinates as nested tuples."""
    if isinstance(layout, str):
        require_choice("layout, unless it lists coordinates,", layout, ["integers", "one_hot"])
        if layout == "one_hot" and points > _MOST_ONE_HOT_POINTS:
            raise InputError(
                f"points must be at most {_MOST_ONE_HOT_POINTS:,} in the one_hot layout, not {points:,}"
            )
        return layout
    try:
        rows = as_inputs(layout)
    except InputError as error:
        raise InputError(
            f"layout must be integers, one_hot or {points} rows of finite coordinates"
        ) from error
    if rows.ndim != 2 or len(rows) != points or len(rows.unique(dim=0)) != points:
        raise InputError(f"layout must hold points = {points} distinct rows of coordinates")
    return tuple(map(tuple, rows.tolist()))


def _least_excess(hypothesis_class: Any, x: Tensor, stakes: Tensor) -> float | None:
    """Return the least excess 0-1 risk in a class, where `stakes` is P(x, +1) − P(x, −1) at each point.

    A rule pays |stakes| at each point where it differs from their sign.
    """
    if not len(x):
        return 0.0
    agreements = hypothesis_class.max_correlation(x[None], stakes.sign()[None])
    if agreements is None:
        return 0.0 if len(x) <= _MOST_ONE_HOT_POINTS and hypothesis_class.realizes(x, stakes.sign()) else None
    # Whole numbers decide whether it is 0, so that rounding neither makes nor hides a realizable target.
    if int(agreements) == len(x):
        return 0.0
    excess = (stakes.abs().sum() - hypothesis_class.max_correlation(x[None], stakes[None])) / 2
    return max(float(excess), float(stakes.abs().min()))


@dataclass(frozen=True, eq=False)
class LabelledPoints(Distribution):
    """`points` (N, d) with `masses` (N,), and P(y = +1) in `rates`, which is (N,) or (trials, N)."""

    points: Tensor
    masses: Tensor
    rates: Tensor

    task = BINARY

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        return self._examples(m, batch, generator)

    def _examples(
        self, m: int, batch: Sequence[int], generator: torch.Generator | None
    ) -> tuple[Tensor, Tensor]:
        """Draw without the check of the size, which `FiniteSupport` has already made."""
        shape = (*torch.broadcast_shapes(tuple(batch), self.rates.shape[:-1]), m)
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
    """Gives binary labels to finitely many points. A random target is a fair coin at each point."""

    points: int
    layout: Layout

    task = BINARY

    def __post_init__(self) -> None:
        super().__post_init__()
        points, most = self.points, _MOST_RANDOM_POINTS if self.random_target else _MOST_POINTS
        if points > most:
            raise InputError(f"points must be at most {most:,} for {type(self).__name__}, not {points:,}")
        set_fields(self, layout=_checked_layout(self.layout, points))

    @property
    def random_target(self) -> bool:
        """Return whether each trial draws its own target."""
        return True

    @abstractmethod
    def point_masses(self) -> Tensor:
        """Return the probability of each point, (points,)."""

    def positive_rates(self) -> Tensor:
        """Return P(y = +1) at each point, (points,). A random target flips it at about half of them."""
        return torch.ones(self.points, dtype=torch.float64)

    def support(self) -> Tensor:
        """Return the points' coordinates, (points, d)."""
        if self.layout == "integers":
            return torch.arange(self.points, dtype=torch.float64)[:, None]
        if self.layout == "one_hot":
            return torch.eye(self.points, dtype=torch.float64)
        return torch.tensor(self.layout, dtype=torch.float64)

    def given(self, targets: Tensor | None = None) -> LabelledPoints:
        """Return the distribution with the targets that `draw` gave: (..., points), and True for +1."""
        rates = self.positive_rates()
        rates = rates if targets is None else torch.where(targets, rates, 1 - rates)
        return LabelledPoints(self.support(), self.point_masses(), rates)

    def draw(
        self, m: int, batch: Sequence[int], generator: torch.Generator | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        targets = None
        if self.random_target:
            targets = torch.randint(2, (*batch, self.points), generator=generator, dtype=torch.bool)
        return *self.given(targets)._examples(m, batch, generator), targets

    def sample(
        self, m: int, batch: Sequence[int] = (), generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        return self.draw(m, batch, generator)[:2]

    def nodes(self) -> Nodes | None:
        return None if self.random_target else self.given().nodes()

    def posterior(self, x: Tensor) -> Tensor | None:
        return None if self.random_target else self.given().posterior(x)

    def bayes_risk(self, loss: str | Loss = "zero_one") -> float | None:
        # Flipping a point's labels leaves the least risk there unchanged.
        return self.given().bayes_risk(loss)

    def best_risk(self, hypothesis_class: Any, loss: str | Loss = "zero_one") -> float | None:
        """Return the least 0-1 risk in the class, or None if it is not known.

        With a random target, it is known only for a class that shatters the points.
        """
        support = self.support()
        if as_loss(loss) != ZERO_ONE or hypothesis_class.input_dim not in (None, support.shape[-1]):
            return None
        try:
            if self.random_target:
                excess = 0.0 if hypothesis_class.shatters(support) else None
            else:
                stakes = self.point_masses() * (2 * self.positive_rates() - 1)
                excess = _least_excess(hypothesis_class, support[stakes != 0], stakes[stakes != 0])
        except InputError:
            return None
        return None if excess is None else excess + (self.bayes_risk() or 0.0)

    def facts(self) -> dict[str, Any]:
        masses, rates, sq_norms = self.point_masses(), self.positive_rates(), self.support().square().sum(-1)
        facts = {
            "radius": float(sq_norms.max().sqrt()),
            "mean_sq_norm": float(masses @ sq_norms),
            "point_masses": masses,
            "positive_rates": rates,
            "random_target": self.random_target,
        }
        if self.layout == "one_hot" and ((rates == 0) | (rates == 1)).all():
            # The labels themselves, as a weight vector, separate the points.
            facts["margin"] = self.points**-0.5
        return facts
