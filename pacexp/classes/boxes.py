"""Intervals and axis-parallel boxes."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp._core.fields import CheckedFields, Count
from pacexp._core.resources import slices
from pacexp.backends.table import routine
from pacexp.classes.base import HypothesisClass, Minimizer, compressed
from pacexp.classes.changes import Changes, fewest_positives
from pacexp.models.regions import Box

_INTERVAL = Changes(2, signed=False)
_MOST_NOISY_POINTS = 4096
_CELLS_AT_ONCE = 2**24


def tightest_box(x: Tensor, y: Tensor, inside: Tensor) -> Minimizer:
    """Return the least box around the positive examples marked `inside`. Those on its faces determine it."""
    left_out = ~(inside & (y > 0))[..., None]
    low, lowest = x.masked_fill(left_out, math.inf).min(-2)
    high, highest = x.masked_fill(left_out, -math.inf).max(-2)
    faces = torch.cat([lowest, highest], -1).sort(-1).values
    kept = (1 + (faces[:, 1:] != faces[:, :-1]).sum(-1)) * (low[:, 0] < math.inf)
    return compressed(Box.of(low, high), kept, x, y)


def _in_best_interval(t: Tensor, weights: Tensor) -> Tensor:
    ends = _INTERVAL.best_rule(t, weights).above
    return (t >= ends[:, :1]) & (t < ends[:, 1:])


def _ranks(t: Tensor) -> Tensor:
    """Count, for each value, how many are smaller."""
    t = t.contiguous()
    return torch.searchsorted(t.sort(-1).values, t)


def best_strips(columns: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Return the bottom and top rows (trials, 2) of a heaviest box, in O(m³) on any device.

    Both rows hold a positive weight. Ties go to the lowest bottom, then the lowest top.
    """
    trials, m = rows.shape
    sums = weights.new_zeros(trials, (m + 1) ** 2).scatter_add(
        -1, (rows + 1) * (m + 1) + columns + 1, weights
    )
    sums = sums.view(trials, m + 1, m + 1).cumsum(1).cumsum(2)
    barred = torch.zeros_like(weights).scatter_add(-1, rows, weights.clamp_min(0)) == 0
    scores, tops = [], []
    for bottom in range(m):
        strips = sums[:, bottom + 1 :] - sums[:, bottom, None]
        heaviest = (strips - strips.cummin(-1).values).amax(-1).masked_fill(barred[:, bottom:], -1)
        scores.append(heaviest.amax(-1))
        tops.append(bottom + heaviest.argmax(-1))
    best = torch.stack(scores, -1).masked_fill(barred, -1).argmax(-1, keepdim=True)
    return torch.cat([best, torch.stack(tops, -1).gather(-1, best)], -1)


def _in_best_rectangle(x: Tensor, y: Tensor) -> Tensor:
    columns, rows, weights = _ranks(x[..., 0]), _ranks(x[..., 1]), fewest_positives(y)
    if fast := routine("best_strips", x):
        strips = fast(columns, rows, weights)
    else:
        parts = slices(len(y), _CELLS_AT_ONCE // (y.shape[-1] + 1) ** 2)
        strips = torch.cat([best_strips(columns[part], rows[part], weights[part]) for part in parts])
    in_strip = (rows >= strips[:, :1]) & (rows <= strips[:, 1:])
    return in_strip & _in_best_interval(x[..., 0], weights * in_strip)


@dataclass(frozen=True)
class Boxes(HypothesisClass, CheckedFields):
    """This class holds the closed axis-parallel boxes in R^dim, labelled +1 inside.

    The VC dimension is 2·dim. ERM returns the tightest box around the positive examples if that makes no
    error, in any dimension. If no box fits the labels, the search takes O(m log m) time on the line and O(m²
    log m) in the plane (O(m³) on a GPU), for m up to 4,096; in more dimensions it is refused. Among the best
    boxes it takes one that holds the fewest examples, the lowest and then the leftmost. At most 2·dim
    examples on its faces rebuild it, so the compression bound applies, with noise too.

    >>> Boxes(dim=2).vc_dim, Boxes(dim=2).shatters([[1, 0], [-1, 0], [0, 1], [0, -1]])
    (4, True)
    """

    dim: Count = 2
    vc_dim_is_exact = True

    @property
    def vc_dim(self) -> int:
        return 2 * self.dim

    def on_line(self) -> Changes | None:
        return _INTERVAL if self.dim == 1 else None

    def _fit_labelings(self, x: Tensor, y: Tensor) -> Box:
        outside = (y < 0)[..., None]
        return Box.of(torch.where(outside, math.inf, x).amin(-2), torch.where(outside, -math.inf, x).amax(-2))

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        self._require_samples(x, y)
        if self.dim == 1:
            return tightest_box(x, y, _in_best_interval(x[..., 0], fewest_positives(y)))
        tightest = tightest_box(x, y, y > 0)
        if not tightest.facts["compression_errors"].any():
            return tightest
        if self.dim > 2 or y.shape[-1] > _MOST_NOISY_POINTS:
            raise InputError(
                f"no box fits these labels, and exact ERM over boxes is then limited to dim ≤ 2 and "
                f"m ≤ {_MOST_NOISY_POINTS:,} in the plane; here dim = {self.dim} and m = {y.shape[-1]:,}"
            )
        return tightest_box(x, y, _in_best_rectangle(x, y))


@dataclass(frozen=True)
class Intervals(HypothesisClass):
    """This class holds the closed intervals of the line, labelled +1 inside.

    The VC dimension is 2, and τ(m) = C(m+1, 2) + 1. ERM takes O(m log m) time. Among the best intervals it
    takes the leftmost of those that hold the fewest examples. Its ends are examples, which determine it, so
    the compression bound applies.

    >>> Intervals().unrealizable_labeling([[1], [2], [3]]).tolist()
    [1.0, -1.0, 1.0]
    """

    dim: ClassVar[int] = 1
    vc_dim_is_exact = True

    @property
    def vc_dim(self) -> int:
        return 2

    def on_line(self) -> Changes:
        return _INTERVAL

    def minimize(self, x: Tensor, y: Tensor) -> Minimizer:
        return Boxes(1).minimize(x, y)
