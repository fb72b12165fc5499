"""These classes are on the line: thresholds, and any such class with its cuts held to a grid."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from pacexp._core.errors import InputError, require_number
from pacexp._core.fields import CheckedFields, Count, Finite
from pacexp.bounds.growth import Growth
from pacexp.classes.base import HypothesisClass, Minimizer, compressed
from pacexp.classes.changes import Changes, fewest_positives
from pacexp.models.regions import SignChanges


@dataclass(frozen=True)
class Thresholds(HypothesisClass, CheckedFields):
    """This class holds the rules on the line that say +1 where x ≥ θ.

    The VC dimension is 1 and τ(m) = m + 1. `both_directions` adds their negations, which makes those 2 and
    2m. ERM takes O(m log m). Among the best rules it labels the fewest examples +1. In one direction it cuts
    at the least of those, so that one example rebuilds the rule; in both, it cuts midway between examples.

    >>> Thresholds().labelings([[0.2], [0.7]]).tolist()
    [[-1.0, -1.0], [-1.0, 1.0], [1.0, 1.0]]
    """

    both_directions: Literal[False, True] = False
    dim: ClassVar[int] = 1
    vc_dim_is_exact = True

    @property
    def vc_dim(self) -> int:
        return 2 if self.both_directions else 1

    @property
    def growth(self) -> Growth:
        return Growth("halfspaces", 1) if self.both_directions else Growth("thresholds")

    def on_line(self) -> Changes:
        return Changes(1, bool(self.both_directions))

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        self._require_samples(x, y)
        best = self.on_line().best_rule(x[..., 0], fewest_positives(y))
        if self.both_directions:
            return Minimizer(SignChanges.of(best.midpoints(), best.first))
        return compressed(SignChanges.of(best.above, best.first), (best.above < math.inf).sum(-1), x, y)


@dataclass(frozen=True)
class Grid(HypothesisClass, CheckedFields):
    """This class restricts a class on the line, `of`, to the rules that change sign only on a grid.

    The grid divides [low, high] into `cells` equal cells. Each includes its left edge, and the two outer
    cells reach to ±∞. The class is finite: thresholds have cells + 1 rules. ERM takes O(m log m) however fine
    the grid. Among the best rules it takes the fewest sign changes, and puts each at the left edge of the
    cell that holds the next example.

    >>> grid = Grid(Thresholds(), cells=4)
    >>> grid.size, grid.realizing_rule([[0.3], [0.6]], [-1, 1]).cuts.tolist()
    (5, [0.5])
    """

    of: HypothesisClass = Thresholds()
    cells: Count = 64
    _: KW_ONLY
    low: Finite = 0.0
    high: Finite = 1.0
    dim: ClassVar[int] = 1
    vc_dim_is_exact = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.of, HypothesisClass) or self.of.on_line() is None:
            raise InputError(
                f"of must be a class on the line (thresholds, intervals or polynomial signs), not {self.of!r}"
            )
        low, high = self.low, require_number("high", self.high, self.low, ends="()")
        if self.cells > (most := int((high - low) / max(abs(low), abs(high)) * 2**48)):
            raise InputError(f"cells must be at most {most:,}, the finest grid that float64 resolves here")

    @property
    def _changes(self) -> Changes:
        changes = self.of.on_line()
        assert changes is not None
        return Changes(min(changes.most, self.cells), changes.signed)

    @property
    def size(self) -> int:
        """Return the number of rules."""
        return self._changes.count(self.cells)

    @property
    def log_size(self) -> float:
        return math.log(self.size)

    @property
    def vc_dim(self) -> int:
        return min(self.cells, self._changes.most + self._changes.signed)

    @property
    def growth(self) -> Growth | None:
        return self.of.growth if self.vc_dim < self.cells else Growth("sauer", self.cells)

    def trial_bytes(self, m: int) -> int:
        return self.of.trial_bytes(m)

    def _edge(self, cell: Tensor) -> Tensor:
        # CUDA divides by a Python number through its reciprocal, which would move edges off the CPU's.
        edge = self.low + (self.high - self.low) * (cell / cell.new_full((), self.cells))
        return edge.masked_fill(cell <= 0, -math.inf).masked_fill(cell >= self.cells, math.inf)

    def _cell(self, t: Tensor) -> Tensor:
        t = t.double()
        cell = ((t - self.low) / (self.high - self.low) * self.cells).floor().clamp(0, self.cells - 1)
        # The rules compare with the rounded edges, so a point that rounding put across one is moved back.
        return cell - (t < self._edge(cell)).double() + (t >= self._edge(cell + 1)).double()

    def borders_near(self, t: Tensor) -> Tensor:
        cell = self._cell(t)
        return self._edge(torch.cat([cell, cell + 1], -1))

    def random_points(self, m: int, generator: torch.Generator | None = None) -> Tensor:
        return self.low + (self.high - self.low) * torch.rand(m, 1, dtype=torch.float64, generator=generator)

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        self._require_samples(x, y)
        best = self._changes.best_rule(self._cell(x[..., 0]), y)
        return Minimizer(SignChanges.of(self._edge(best.above), best.first))

    def max_correlation(self, x: Tensor, weights: Tensor) -> Tensor:
        return self._changes.best_score(self._cell(x[..., 0]), weights)

    def unrealizable_labeling(self, x: Any) -> Tensor | None:
        return self._unrealizable_alternation(self._points(x))

    def _known_count(self, x: Tensor) -> int:
        return self._changes.count(len(self._cell(x).unique()))
