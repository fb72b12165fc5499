"""These functions do exact ERM over halfspaces on the line and in the plane."""

import math

import torch
from torch import Tensor

from pacexp._core.resources import slices
from pacexp.classes.base import Minimizer
from pacexp.classes.changes import Changes
from pacexp.models.linear import Linear

#: The sign of w·x + b is reliable at this distance from the line, relative to the largest coordinate.
_RESOLUTION = 2.0**-48
_PAIRS_AT_ONCE = 2**18


def _pick(values: Tensor, index: Tensor) -> Tensor:
    return values.gather(-1, index[..., None])[..., 0]


def _with_attained(model: Linear, x: Tensor, y: Tensor, correlation: Tensor) -> Minimizer:
    return Minimizer(model, attained=(model.task.decide(model(x)) * y).sum(-1) >= correlation)


def best_ray(x: Tensor, y: Tensor) -> Minimizer:
    """Find the best affine rule on the line. It has w = ±1 or 0, so the sign of w·x + b is exact."""
    best = Changes(1, signed=True).best_rule(x[..., 0], y)
    slope = torch.where(best.above < math.inf, -best.first[:, None], 0)
    cut = best.midpoints()
    # The cut itself is labelled +1, so it must not be a point of the negative side.
    cut = torch.where((slope < 0) & (cut == best.above), best.below, cut)
    return Minimizer(Linear.of(slope, torch.where(slope == 0, best.first[:, None], -slope * cut)[:, 0]))


def best_through_origin(x: Tensor, y: Tensor) -> Minimizer:
    """Find the best line through the origin in O(m²), among w = 0 and lines between or through examples."""
    x, y = x.double(), y.double()
    candidates = x.new_ones(len(x), 1, 1)
    if x.shape[-1] == 2:
        scale = _scale(x)[:, None]
        z = x / scale
        angles = (torch.atan2(z[..., 1], z[..., 0]) % math.pi).sort(-1).values
        between = (angles + torch.cat([angles[:, 1:], angles[:, :1] + math.pi], -1)) / 2
        along = torch.cat([torch.stack([between.cos(), between.sin()], -1), z], 1)
        candidates = torch.stack([-along[..., 1], along[..., 0]], -1) / scale
    candidates = torch.stack([candidates, -candidates], 2).flatten(1, 2)
    candidates = torch.cat([torch.zeros_like(candidates[:, :1]), candidates], 1)
    # Products rounded one by one cancel exactly for a point on the line, where fused ones need not.
    parts = slices(candidates.shape[1], _PAIRS_AT_ONCE // y.numel())
    sides = ((candidates[:, part, None] * x[:, None]).sum(-1) >= 0 for part in parts)
    correlations = torch.cat([torch.where(side, y[:, None], -y[:, None]).sum(-1) for side in sides], -1)
    weight = _pick(candidates.mT, correlations.argmax(-1)[:, None].expand(-1, x.shape[-1]))
    return _with_attained(Linear.of(weight), x, y, correlations.amax(-1))


def _scale(x: Tensor) -> Tensor:
    """Return a power of two near each axis's largest coordinate, since dividing by it is exact."""
    largest = x.abs().amax(-2)
    return torch.exp2(largest.masked_fill(largest == 0, 1).log2().floor())


def _turn(z: Tensor, y: Tensor, pivots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Turn a line about each pivot, which it labels +1, and return its best correlation, merit and angle.

    The merit is the correlation plus a tie-break that prefers a wide range of angles. The positive side is
    to the left of the angle's direction. All three results are (trials, pivots).
    """
    across, up = (z[:, None, :, axis] - pivots[..., axis, None] for axis in range(2))
    distance = torch.maximum(across.abs(), up.abs())
    at_pivot = distance <= 2 * _RESOLUTION
    angle = torch.atan2(up, across)
    behind = angle < 0
    angle, order = (angle + math.pi * behind.double()).sort(-1)
    passed = (
        torch.where(behind, -y[:, None], y[:, None]).masked_fill(at_pivot, 0).gather(-1, order).cumsum(-1)
    )
    left = passed[..., -1:] - 2 * passed

    # A line may stop only where it clears every point by more than rounding.
    blur = (_RESOLUTION / distance).masked_fill(at_pivot, -math.inf).gather(-1, order)
    low, high = (angle + blur).cummax(-1).values, (angle - blur).flip(-1).cummin(-1).values.flip(-1)
    low = torch.maximum(low, low[..., -1:] - math.pi)
    high = torch.minimum(high[..., :1] + math.pi, torch.cat([high[..., 1:], high[..., :1] + math.pi], -1))
    width = high - low
    correlation = left.abs() + (y[:, None] * at_pivot).sum(-1, keepdim=True)
    merit = torch.where((width > 0) & (width < math.inf), correlation + width / 4, -math.inf)
    best = merit.argmax(-1)
    middle = (_pick(low, best) + _pick(high, best)) / 2 + math.pi * (_pick(left, best) < 0).double()
    return _pick(correlation, best), _pick(merit, best), middle.nan_to_num(0)


def best_halfplane(x: Tensor, y: Tensor) -> Minimizer:
    """Find the best affine rule in the plane, in O(m² log m).

    A best line can slide until it touches a single positive example. So turn a line about each of
    those, stopping between the others: ties and collinear points then need no cases of their own.
    """
    x, y = x.double(), y.double()
    scale = _scale(x)
    z = x / scale[:, None]
    positives = y.sort(dim=-1, descending=True, stable=True).indices[:, : max(1, int((y > 0).sum(-1).max()))]
    pivots = z.gather(1, positives[..., None].expand(-1, -1, 2))
    turned = [_turn(z, y, pivots[:, part]) for part in slices(pivots.shape[1], _PAIRS_AT_ONCE // y.numel())]
    correlation, merit, angle = (torch.cat(parts, -1) for parts in zip(*turned, strict=True))
    merit = merit.masked_fill(y.gather(-1, positives) < 0, -math.inf)
    best = merit.argmax(-1)
    correlation = torch.where(merit.amax(-1) > -math.inf, _pick(correlation, best), -math.inf)

    angle = _pick(angle, best)
    normal = torch.stack([-angle.sin(), angle.cos()], -1)
    pivot = _pick(pivots.mT, best[:, None].expand(-1, 2))
    offsets = z - pivot[:, None]
    heights = (offsets * normal[:, None]).sum(-1)
    below = (heights < 0) & (offsets.abs().amax(-1) > 2 * _RESOLUTION)
    bias = -(pivot * normal).sum(-1) - heights.masked_fill(~below, -math.inf).amax(-1) / 2

    total = y.sum(-1)
    constant = total.abs() >= correlation
    weight = (normal / scale).masked_fill(constant[:, None], 0)
    model = Linear.of(weight, torch.where(constant, 2 * (total > 0).double() - 1, bias))
    return _with_attained(model, x, y, torch.maximum(correlation, total.abs()))
