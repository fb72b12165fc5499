"""Dual coordinate descent with shrinking for the linear soft-SVM, on the CPU.

Each round certifies the whole sample in one vectorised pass, then sweeps only the examples near the
margin or on its wrong side. A free bias is penalised around its last value (the method of
multipliers), so one coordinate at a time still serves.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from pacexp.backends.cpu.gradient_descent import (
    balanced_value,
    constant_rule,
    descend,
    prepare,
    start,
    unload,
)
from pacexp.backends.cpu.jit import compiled, merged
from pacexp.backends.cpu.passes import (
    BIAS_CODES,
    FREE,
    START,
    Inputs,
    as_arrays,
    combine,
    dot,
    shortfalls,
    solve_face,
)

#: With this many examples a dimension, a few gradient steps place most multipliers at their bounds.
_WARM_RATIO = 16
_WARM_TOL = 1e-3
_WARM_STEPS = 30
#: The work allowed, in passes over the sample; about what the interior-point method would cost.
_MOST_PASSES = 2000
_MOST_ROUNDS = 200


@merged
def _newton_steps(rows: ndarray, a: ndarray, w: ndarray, order: ndarray, cost: float, budget: float) -> float:
    """Solve for the multipliers in `order` together, and return the work that took."""
    n, width = len(order), len(w)
    gram, small = np.empty((n, n)), np.zeros((4, n))
    residual, point, low, high = small[0], small[1], small[2], small[3]
    for j in range(n):
        residual[j], point[j], high[j] = 1 - dot(rows[order[j]], w, width), a[order[j]], 1.0
        for k in range(j + 1):
            gram[j, k] = gram[k, j] = cost * dot(rows[order[j]], rows[order[k]], width)
    work = solve_face(gram, residual, point, low, high, np.bool_(False), budget)
    for j in range(n):
        change, a[order[j]] = cost * (point[j] - a[order[j]]), point[j]
        for i in range(width):
            w[i] += change * rows[order[j], i]
    return work


@merged
def _sweeps(rows: ndarray, a: ndarray, w: ndarray, cost: float, goal: float, budget: float) -> float:
    """Sweep the examples in `rows` until their summed gap is below `goal`; return the work done."""
    count, width = rows.shape
    order, steps = np.empty(count, np.int64), np.empty(count)
    for k in range(count):
        order[k], steps[k] = k, 1 / max(cost * dot(rows[k], rows[k], width), 1e-300)
    work = credit = 0.0
    threshold, state = np.inf, np.uint64(count)
    while count and work < budget:
        for k in range(count - 1, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64(((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32))
            order[k], order[other] = order[other], order[k]
        gap, worst, kept, free = 0.0, 0.0, 0, 0
        for position in range(count):
            k, shortfall = order[position], 1.0
            for j in range(width):
                shortfall -= rows[k, j] * w[j]
            old = a[k]
            if (old == 0 and shortfall < -threshold) or (old == 1 and shortfall > threshold):
                continue
            new = a[k] = min(max(old + shortfall * steps[k], 0.0), 1.0)
            order[kept], kept = k, kept + 1
            if new != old:
                gap += max(shortfall, 0.0) - old * shortfall
                worst = max(worst, abs(shortfall))
                for j in range(width):
                    w[j] += cost * (new - old) * rows[k, j]
                if 0 < new < 1:
                    order[kept - 1], order[free], free = order[free], k, free + 1
        work += count * (width + 30)
        credit += count * (width + 30)
        count, threshold = kept, worst
        if gap <= goal:
            break
        # Newton steps may use as much work as the sweeps have, so they can at most double the time.
        if free > 1 and credit > free * free * (free / 6 + 12 + width / 2):
            credit -= free * free * width / 2 + _newton_steps(rows, a, w, order[:free], cost, credit)
    return work


@merged
def _ascend(
    z: ndarray, lam: float, dim: int, free: bool, square: float, tol: float,
    best: ndarray, a: ndarray, per_example: ndarray,
) -> tuple[float, float]:  # fmt: skip
    """Put the best point in `best` and the multipliers in `a`; return the objective and a lower bound."""
    width, m = z.shape
    small, chosen = np.zeros((2, width)), np.empty(m, np.int64)
    w, pull, shortfall, cost = small[0], small[1], per_example[0], 1 / (2 * lam * m)
    held_bias, imbalance, work, budget = 0.0, 0.0, 0.0, _MOST_PASSES * m * (width + 30.0)
    if m >= _WARM_RATIO * dim:
        steps = np.int64(_WARM_STEPS)
        smoothing = start(z, lam, dim, free, square, _WARM_TOL, steps, w, per_example)
        _, _, slope = descend(z, lam, dim, free, square, _WARM_TOL, steps, smoothing, w, per_example)
        held_bias = w[dim] if free else 0.0
        for i in range(m):
            a[i] = slope[i]
    objective, lower = constant_rule(z, dim, free, best), 0.0
    for turn in range(_MOST_ROUNDS):
        combine(z, START, a, 1 / m, pull)
        for j in range(width):
            w[j] = pull[j] / (2 * lam)
        if free:
            imbalance, w[dim] = w[dim], held_bias
        shortfalls(z, START, w, 1.0, shortfall)
        hinge = mass = 0.0
        for i in range(m):
            hinge += max(shortfall[i], 0.0)
            mass += a[i]
        value = lam * dot(w, w, dim if free else width) + hinge / m
        bound = mass / m - lam * dot(w, w, width)
        if free:
            bound = balanced_value(z, a, lam, dim, per_example[1], pull)
        if value < objective:
            objective = value
            for j in range(width):
                best[j] = w[j]
        lower = bound if bound > lower else lower
        if (turn and objective - lower <= tol * lower) or objective == 0 or work >= budget:
            break

        count = 0
        for i in range(m):
            chosen[count] = i
            count += ((a[i] > 0) | (shortfall[i] > -0.05)) & ((a[i] < 1) | (shortfall[i] < 0.05))
        rows, part = np.empty((count, width)), np.empty(count)
        for k in range(count):
            part[k] = a[chosen[k]]
            for j in range(width):
                rows[k, j] = z[j, chosen[k]]
        if free:
            w[dim] += imbalance
        goal = m * max(0.25 * tol * lower, 1e-4 * (objective - lower))
        work += _sweeps(rows, part, w, cost, goal, budget / 20) + m * width
        for k in range(count):
            a[chosen[k]] = part[k]
        held_bias = w[dim] if free else 0.0
    return objective, lower


@compiled
def _ascend_all(
    x: Inputs,
    y: ndarray,
    z: ndarray,
    per_example: ndarray,
    lam: float,
    bias: int,
    tol: float,
    weights: ndarray,
    values: ndarray,
    dual: ndarray,
) -> None:
    """Fill `weights` with the bias last, `values` with the objective and its lower bound, and `dual`."""
    dim = x[0].shape[2]
    centre, best = np.zeros(dim), np.zeros(len(z))
    for t in range(len(y)):
        square = prepare(x, y, t, lam, bias, z, centre)
        values[t, 0], values[t, 1] = _ascend(
            z, lam, dim, bias == FREE, square, tol, best, dual[t], per_example
        )
        unload(best, square, bias, centre, weights[t])


def solve(x: Tensor, y: Tensor, lam: float, bias: str, tol: float) -> tuple[Tensor, ...]:
    """Return the fields of a `Solution`: weights, bias, objective, multipliers and the lower bound."""
    trials, m, dim = x.shape
    rules, values = (torch.empty(trials, width, dtype=torch.float64) for width in (dim + 1, 2))
    dual, code = values.new_zeros(trials, m), BIAS_CODES[bias]
    _ascend_all(*as_arrays(x, y, code), lam, code, tol, rules.numpy(), values.numpy(), dual.numpy())
    return rules[:, :-1], rules[:, -1], values[:, 0], dual, values[:, 1]
