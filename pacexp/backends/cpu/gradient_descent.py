"""The method of solvers/gradient_descent.py, step for step, for a linear soft-SVM on the CPU.

A sample too large for the cache starts from the solution on a subsample, which saves most passes over it.
"""

import numpy as np
import torch
from numpy import ndarray, uint64
from torch import Tensor

from pacexp.backends.constants import CURVATURE_DECAY, FIRST_WIDTH, NARROWING
from pacexp.backends.cpu.jit import compiled, inner, merged
from pacexp.backends.cpu.passes import (
    BIAS_CODES,
    FREE,
    NONE,
    START,
    TILE,
    Inputs,
    as_arrays,
    combine,
    dot,
    load,
    shortfalls,
)

#: The subsample has this many examples a feature, and serves where that is at most an eighth of them all.
_SUBSAMPLE = 8192
_WARM_WIDTH = 0.05
_FUSED_ROWS = 6


@inner
def prepare(x: Inputs, y: ndarray, t: int, lam: float, bias: int, z: ndarray, centre: ndarray) -> float:
    """Load a trial, with a free bias in units of a typical feature; return that unit's square."""
    square = load(x, y, t, bias, z, centre) + 2 * lam
    if bias == FREE:
        row, unit = z[len(centre)], np.sqrt(square)
        for i in range(len(row)):
            row[i] *= unit
    return square


@inner
def unload(w: ndarray, square: float, bias: int, centre: ndarray, out: ndarray) -> None:
    """Write the rule's weights on the original inputs to `out`, and then its bias."""
    dim = len(centre)
    for j in range(dim):
        out[j] = w[j]
    offset = 0.0 if bias == NONE else w[dim] * (np.sqrt(square) if bias == FREE else 1.0)
    out[dim] = offset - dot(w, centre, dim)


@inner
def balanced_value(z: ndarray, a: ndarray, lam: float, dim: int, scratch: ndarray, pull: ndarray) -> float:
    """Return the dual value under a free bias, after shrinking the heavier class's multipliers."""
    positive = negative = 0.0
    for i in range(len(a)):
        positive += a[i] if z[dim, i] > 0 else 0.0
        negative += a[i] if z[dim, i] < 0 else 0.0
    least = min(positive, negative)
    if least == 0:
        return 0.0
    for_positive, for_negative = least / positive, least / negative
    for i in range(len(a)):
        scratch[i] = a[i] * (for_positive if z[dim, i] > 0 else for_negative)
    combine(z, START, scratch, 1 / len(a), pull)
    return 2 * least / len(a) - dot(pull, pull, dim) / (4 * lam)


@inner
def constant_rule(z: ndarray, dim: int, free: bool, best: ndarray) -> float:
    """Put the best constant rule in `best`, and return its objective."""
    m, votes = z.shape[1], 0
    for j in range(len(best)):
        best[j] = 0.0
    if free:
        for i in range(m):
            votes += 1 if z[dim, i] > 0 else -1
        best[dim] = np.sign(votes) / abs(z[dim, 0])
    return 1 - abs(votes) / m


@inner
def _slopes(
    z: ndarray, first: uint64, w: ndarray, rest: ndarray, centre: ndarray, steepness: float, slope: ndarray
) -> tuple[float, float, float]:
    """Fill a tile's `slope`; return its shares of the hinge, of slope · shortfall and of the smoothed hinge.

    The one loop also scores the first six rows. `rest` is the shortfall under any others. Summing the
    gradient here too would be slower, for want of registers.
    """
    second = uint64(3 if len(z) > 3 else 0)
    r3, r4, r5, more = second, second + uint64(1), second + uint64(2), len(z) > _FUSED_ROWS
    w0, w1, w2 = w[0], w[1], w[2]
    w3, w4, w5 = (w[3], w[4], w[5]) if second else (0.0, 0.0, 0.0)
    hinge = tangent = spread = 0.0
    share = 1 / z.shape[1]
    for i in range(uint64(len(slope))):
        at, c = first + i, centre[i]
        z0, z1, z2, z3, z4, z5 = z[0, at], z[1, at], z[2, at], z[r3, at], z[r4, at], z[r5, at]
        u = (rest[i] if more else 1.0) - (w0 * z0 + w1 * z1 + w2 * z2 + w3 * z3 + w4 * z4 + w5 * z5)
        a = slope[i] = min(max(c + u * steepness, 0.0), 1.0)
        hinge, tangent, spread = hinge + max(u, 0.0), tangent + a * u, spread + (a - c) * (a - c)
    return hinge * share, tangent * share, (tangent - spread / (2 * steepness)) * share


@inner
def descend(
    z: ndarray, lam: float, dim: int, free: bool, square: float, tol: float, max_steps: int,
    width: float, best: ndarray, per_example: ndarray,
) -> tuple[float, float, ndarray]:  # fmt: skip
    """Move `best` to the best point; return its objective, the best lower bound and the last slopes."""
    rows, m = z.shape
    penalised = dim if free else rows
    shortfall, slope, centre = per_example[0][:m], per_example[1][:m], per_example[2][:m]
    small = np.zeros((7, rows))
    point, descended, anchor, kept = small[0], small[1], small[2], small[3]
    gradient, pull, other_pull = small[4], small[5], small[6]
    for i in range(m):
        centre[i] = slope[i] = 0.5
    for j in range(rows):
        point[j] = descended[j] = best[j]
    objective, lower = constant_rule(z, dim, free, best), 0.0
    # Were the width kept, the compiler would divide by it at every example.
    steepness, curvature, kept_value, streak = 1 / width, square, np.inf, 0.0
    for _ in range(max_steps if objective > 0 else 0):
        hinge = tangent = smoothed = 0.0
        for first in range(0, m, TILE):
            part, at = slope[first : first + TILE], uint64(first)
            if rows > _FUSED_ROWS:
                shortfalls(z[_FUSED_ROWS:], at, point[_FUSED_ROWS:], 1.0, shortfall[: len(part)])
            sums = _slopes(z, at, point, shortfall, centre[first:], steepness, part)
            hinge, tangent, smoothed = hinge + sums[0], tangent + sums[1], smoothed + sums[2]
            combine(z, at, part, 1 / m, pull)
        penalty = lam * dot(point, point, penalised)
        if free:
            bound = balanced_value(z, slope, lam, dim, shortfall, other_pull)
        else:
            bound = tangent + dot(point, pull, rows) - dot(pull, pull, rows) / (4 * lam)
        if penalty + hinge < objective:
            objective = penalty + hinge
            for j in range(rows):
                best[j] = point[j]
        lower = bound if bound > lower else lower
        if objective - lower <= tol * lower:
            break

        for j in range(rows):
            gradient[j] = (2 * lam * point[j] if j < penalised else 0.0) - pull[j]
        narrow = penalty + hinge - bound <= 2 * (hinge - tangent)
        if free:
            narrow &= dot(gradient, gradient, rows) <= 4 * lam * (hinge - tangent)
        if narrow or penalty + smoothed <= kept_value:
            bend = turn = 0.0
            for j in range(rows):
                bend += (gradient[j] - kept[j]) * (point[j] - anchor[j])
                turn += (gradient[j] - kept[j]) ** 2
                anchor[j], kept[j] = point[j], gradient[j]
            seen = turn / bend if bend > 0 and kept_value < np.inf else curvature
            curvature = max(CURVATURE_DECAY * curvature, min(seen, 2 * curvature))
            kept_value = penalty + smoothed
        else:
            curvature, streak = curvature if streak > 1 else 2 * curvature, 0.0
        if narrow:
            slope, centre = centre, slope
            steepness, kept_value, streak = steepness / NARROWING, np.inf, 0.0
        momentum = streak / (streak + 3)
        for j in range(rows):
            stepped = anchor[j] - kept[j] / curvature
            point[j], descended[j] = stepped + momentum * (stepped - descended[j]), stepped
        streak += 1
    return objective, lower, slope


@merged
def start(
    z: ndarray, lam: float, dim: int, free: bool, square: float, tol: float, max_steps: int,
    best: ndarray, per_example: ndarray,
) -> float:  # fmt: skip
    """Put a first point in `best`: 0, or for a large sample a subsample's solution. Return its width."""
    stride = z.shape[1] // (_SUBSAMPLE * len(z))
    few = np.empty((len(z), _SUBSAMPLE * len(z) if stride >= 8 else 0))
    for j in range(len(z)):
        best[j] = 0.0
        for i in range(few.shape[1]):
            few[j, i] = z[j, i * stride]
    if few.size:
        descend(few, lam, dim, free, square, tol, max_steps, FIRST_WIDTH, best, per_example)
    return _WARM_WIDTH if few.size else FIRST_WIDTH


@compiled
def _descend_all(
    x: Inputs,
    y: ndarray,
    z: ndarray,
    per_example: ndarray,
    lam: float,
    bias: int,
    tol: float,
    max_steps: int,
    weights: ndarray,
    values: ndarray,
) -> None:
    """Fill weights (trials, dim + 1), the bias last, and values (trials, 2): objective and lower bound."""
    dim, free = x[0].shape[2], bias == FREE
    centre, best = np.zeros(dim), np.zeros(len(z))
    for t in range(len(y)):
        square = prepare(x, y, t, lam, bias, z, centre)
        width = start(z, lam, dim, free, square, tol, max_steps, best, per_example)
        values[t, 0], values[t, 1], _ = descend(
            z, lam, dim, free, square, tol, max_steps, width, best, per_example
        )
        unload(best, square, bias, centre, weights[t])


def solve(x: Tensor, y: Tensor, lam: float, bias: str, tol: float, max_steps: int) -> tuple[Tensor, ...]:
    """Return the fields of a `Solution`: weights, bias, objective, no multipliers, and the lower bound."""
    trials, _, dim = x.shape
    rules, values = (torch.empty(trials, width, dtype=torch.float64) for width in (dim + 1, 2))
    code = BIAS_CODES[bias]
    _descend_all(*as_arrays(x, y, code), lam, code, tol, max_steps, rules.numpy(), values.numpy())
    return rules[:, :-1], rules[:, -1], values[:, 0], values.new_zeros(trials, 0), values[:, 1]
