"""The method of solvers/gradient_descent.py, step for step, for linear soft-SVMs on a GPU, in float64.

A program keeps its weights in registers, and reads its examples a tile at a time. Each trial has three rows
of slopes in memory, which take turns as the smoothing's centre, the best dual point and the row to write.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pacexp.backends import constants

FIRST_WIDTH = tl.constexpr(constants.FIRST_WIDTH)
NARROWING = tl.constexpr(constants.NARROWING)
CURVATURE_DECAY = tl.constexpr(constants.CURVATURE_DECAY)
INFINITY = tl.constexpr(float("inf"))
#: The numbers in a tile of examples.
_TILE_NUMBERS = 1024


@triton.jit
def _slopes(
    signed, centres, slopes, point, width, m, dim, free: tl.constexpr, rows: tl.constexpr, tile: tl.constexpr
):
    """Write the slopes at `point`. Return the pull, a feasible dual point's mean and pull, and three means.

    Those are the means of the hinge, of slope · shortfall, and of (slope − centre)².
    """
    row, column = tl.arange(0, rows), tl.arange(0, tile)
    pulls, positive_pulls = tl.zeros([rows, tile], tl.float64), tl.zeros([rows, tile], tl.float64)
    zeros = tl.zeros([tile], tl.float64)
    masses, positive_masses, hinges, tangents, spreads = zeros, zeros, zeros, zeros, zeros
    for first in range(0, m, tile):
        example = first + column
        inside = example < m
        z = tl.load(signed + row[:, None] * m + example[None, :], (row[:, None] < dim) & inside[None, :], 0.0)
        centre = tl.load(centres + example, inside, 0.0)
        shortfall = tl.where(inside, 1 - tl.sum(z * point[:, None], 0), 0.0)
        slope = tl.minimum(tl.maximum(centre + shortfall / width, 0.0), 1.0)
        tl.store(slopes + example, slope, inside)
        pulls += z * slope[None, :]
        masses += slope
        hinges += tl.maximum(shortfall, 0.0)
        tangents += slope * shortfall
        spreads += (slope - centre) * (slope - centre)
        if free:
            positive_slope = tl.where(tl.load(signed + (dim - 1) * m + example, inside, 0.0) > 0, slope, 0.0)
            positive_pulls += z * positive_slope[None, :]
            positive_masses += positive_slope
    # Other threads may read these slopes in the next step.
    tl.debug_barrier()
    pull, mass = tl.sum(pulls, 1) / m, tl.sum(masses) / m
    feasible_pull = pull
    if free:
        # Shrink the heavier class's slopes until the two classes balance.
        positive_pull, positive = tl.sum(positive_pulls, 1) / m, tl.sum(positive_masses) / m
        negative = tl.maximum(mass - positive, 0.0)
        least = tl.minimum(positive, negative)
        feasible_pull = positive_pull * (least / tl.where(positive > 0, positive, 1.0))
        feasible_pull += (pull - positive_pull) * (least / tl.where(negative > 0, negative, 1.0))
        mass = 2 * least
    return pull, mass, feasible_pull, tl.sum(hinges) / m, tl.sum(tangents) / m, tl.sum(spreads) / m


@triton.jit(do_not_specialize=["m", "dim", "max_steps"])
def descend(
    signed, slopes, settings, curvatures, objectives, lowers, points, best_rows, m, dim, max_steps,
    free: tl.constexpr, rows: tl.constexpr, tile: tl.constexpr,
):  # fmt: skip
    """Solve one trial. `signed` is (trials, dim, m) and holds y·φ(x), with a free bias's feature last."""
    trial = tl.program_id(0).to(tl.int64)
    signed, slopes = signed + trial * dim * m, slopes + trial * 3 * m
    # They come through memory, because a float argument would be rounded to float32.
    lam, tol = tl.load(settings), tl.load(settings + 1)
    row = tl.arange(0, rows)
    penalised = (row < dim - free).to(tl.float64)
    origin, zero = tl.zeros([rows], tl.float64), lam * 0
    point, descended, anchor, anchor_gradient, best = origin, origin, origin, origin, origin
    curvature, width, anchor_value, k = tl.load(curvatures + trial), zero + FIRST_WIDTH, zero + INFINITY, zero
    objective, lower = tl.load(objectives + trial), zero
    centre_row, best_row, step = tl.full([], 0, tl.int32), tl.full([], 1, tl.int32), tl.full([], 0, tl.int32)
    while (step < max_steps) & (objective - lower > tol * lower):
        spare_row = tl.where(centre_row == best_row, (centre_row + 1) % 3, 3 - centre_row - best_row)
        pull, mass, feasible_pull, hinge, tangent, spread = _slopes(
            signed, slopes + centre_row * m, slopes + spare_row * m, point, width, m, dim, free, rows, tile
        )
        gradient = 2 * lam * penalised * point - pull

        # The duality gap, and whether the smoothing causes at least half of it.
        penalty = lam * tl.sum(penalised * point * point)
        bound = mass - tl.sum(penalised * feasible_pull * feasible_pull) / (4 * lam)
        better = penalty + hinge < objective
        best, objective = tl.where(better, point, best), tl.where(better, penalty + hinge, objective)
        best_row, lower = tl.where(bound > lower, spare_row, best_row), tl.where(bound > lower, bound, lower)
        narrow = penalty + tangent - bound <= hinge - tangent
        if free:
            narrow &= tl.sum(gradient * gradient) <= 4 * lam * (hinge - tangent)

        # Accept the step and follow its curvature, or go back to the anchor.
        value = penalty + tangent - width * spread / 2
        if narrow | (value <= anchor_value):
            change = gradient - anchor_gradient
            along_step = tl.sum(change * (point - anchor))
            measured = curvature
            if (along_step > 0) & (anchor_value < INFINITY):
                measured = tl.sum(change * change) / along_step
            curvature = tl.maximum(curvature * CURVATURE_DECAY, tl.minimum(measured, 2 * curvature))
            anchor, anchor_gradient, anchor_value = point, gradient, value
        else:
            curvature, k = tl.where(k > 1, curvature, 2 * curvature), zero
        if narrow:
            centre_row, width, anchor_value, k = spare_row, width * NARROWING, zero + INFINITY, zero

        stepped = anchor - anchor_gradient / curvature
        point, descended = stepped + k / (k + 3) * (stepped - descended), stepped
        k, step = k + 1, step + 1
    tl.store(points + trial * dim + row, best, row < dim)
    tl.store(objectives + trial, objective)
    tl.store(lowers + trial, lower)
    tl.store(best_rows + trial, best_row)


def solve(
    features: Tensor, y: Tensor, lam: float, free: bool, square: Tensor, constant_objective: Tensor,
    tol: float, max_steps: int,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Return the fields of a `Solution`, unchecked. The point stays 0 unless it beats `constant_objective`.

    `square` is each trial's first curvature, and its root is the unit of a free bias.
    """
    (trials, m, _), unit = features.shape, square.sqrt()
    if free:
        features = torch.cat([features, unit[:, None, None].expand(-1, m, 1)], -1)
    signed, dim = (features * y[..., None]).mT.contiguous(), features.shape[-1]
    slopes, points = signed.new_zeros(trials, 3, m), signed.new_empty(trials, dim)
    slopes[:, 0] = 0.5
    objectives, lowers = constant_objective.clone(), torch.empty_like(square)
    best_rows = torch.empty_like(square, dtype=torch.int64)
    rows = max(8, triton.next_power_of_2(dim))
    with torch.cuda.device_of(signed):
        descend[(trials,)](
            signed, slopes, signed.new_tensor([lam, tol]), square, objectives, lowers, points, best_rows,
            m, dim, min(max_steps, 2**31 - 1), free=int(free), rows=rows, tile=max(16, _TILE_NUMBERS // rows),
            num_warps=8 if rows > 64 else 4, enable_fp_fusion=True,
        )  # fmt: skip
    weights, bias = (points[:, :-1], points[:, -1] * unit) if free else (points, torch.zeros_like(unit))
    return weights, bias, objectives, slopes.take_along_dim(best_rows[:, None, None], 1)[:, 0], lowers
