"""Greedy dual coordinate descent on a Gram matrix, on the CPU; in pairs (SMO) under a free bias.

It works on libsvm's signed multipliers c_i = y_i a_i / (2λm), and keeps residual = y − gram · c.
"""

from typing import Any

import numpy as np
from numpy import float64, int64, ndarray
from torch import Tensor

from pacexp.backends.cpu.jit import compiled, inner, merged
from pacexp.backends.cpu.passes import solve_face

_INDEX = 2**20 - 1
_LOWEST = -(2**63)


@inner
def _key(value: float, index: int) -> Any:
    """Return an integer that sorts as `value` and ends in `index`. A maximum vectorises; argmax does not."""
    bits = float64(value).view(int64)
    return (bits ^ ((bits >> 63) & (2**63 - 1))) & ~_INDEX | index


@merged
def _single_steps(gram: ndarray, c: ndarray, work: ndarray, steps: int) -> None:
    residual, low, high, diagonal, inverse = work[0], work[1], work[2], work[3], work[4]
    k, change = 0, 0.0
    for step in range(steps + 1):
        top = _LOWEST
        for i in range(len(c)):
            r = residual[i] = residual[i] - change * gram[k, i]
            move = min(max(r * inverse[i], low[i] - c[i]), high[i] - c[i])
            top = max(top, _key(move * (2 * r - move * diagonal[i]), i))
        if step < steps:
            k = top & _INDEX
            new = min(max(c[k] + residual[k] * inverse[k], low[k]), high[k])
            change, c[k] = new - c[k], new


@merged
def _pair_steps(gram: ndarray, c: ndarray, work: ndarray, steps: int) -> None:
    """Raise the multiplier with the largest residual, and lower the partner that gains most."""
    residual, low, high, diagonal = work[0], work[1], work[2], work[3]
    up, down, change = 0, 0, 0.0
    for step in range(steps + 1):
        top = _LOWEST
        for i in range(len(c)):
            r = residual[i] = residual[i] - change * (gram[up, i] - gram[down, i])
            top = max(top, _key(r if c[i] < high[i] else -np.inf, i))
        up, top = top & _INDEX, _LOWEST
        if step == steps or c[up] == high[up]:
            return
        rising, own = residual[up], diagonal[up]
        floor = 1e-14 * own + 1e-150
        for i in range(len(c)):
            pull = max(rising - residual[i], 0.0) if c[i] > low[i] else 0.0
            top = max(top, _key(pull * pull / max(own + diagonal[i] - 2 * gram[up, i], floor), i))
        down = top & _INDEX
        bend = max(own + diagonal[down] - 2 * gram[up, down], floor)
        room_up, room_down = high[up] - c[up], c[down] - low[down]
        change = min((rising - residual[down]) / bend, room_up, room_down)
        if not change > 0:
            return
        c[up] = high[up] if change == room_up else c[up] + change
        c[down] = low[down] if change == room_down else c[down] - change


@merged
def _free_bias(c: ndarray, work: ndarray) -> float:
    """Return the mean residual of the examples on the margin, or else the middle of the optimal range."""
    residual, low, high = work[0], work[1], work[2]
    total, count, least, most = 0.0, 0, -np.inf, np.inf
    for i in range(len(c)):
        if c[i] == low[i]:
            least = max(least, residual[i])
        elif c[i] == high[i]:
            most = min(most, residual[i])
        else:
            total, count = total + residual[i], count + 1
    if count:
        return total / count
    return most if least == -np.inf else least if most == np.inf else (least + most) / 2


@merged
def _newton_steps(
    gram: ndarray, c: ndarray, work: ndarray, free: ndarray, balanced: bool, budget: float
) -> float:
    """Solve for the multipliers in `free` together, and return the work that took."""
    n, residual = len(free), work[0]
    face, small = np.empty((n, n)), np.empty((4, n))
    for j in range(n):
        k = free[j]
        small[0, j], small[1, j], small[2, j], small[3, j] = residual[k], c[k], work[1, k], work[2, k]
        for i in range(n):
            face[j, i] = gram[k, free[i]]
    spent = solve_face(face, small[0], small[1], small[2], small[3], balanced, budget)
    for j in range(n):
        k = free[j]
        change, c[k] = small[1, j] - c[k], small[1, j]
        for i in range(len(c)):
            residual[i] -= change * gram[k, i]
    return spent + n * len(c)


@compiled
def _solve_all(
    grams: ndarray, y: ndarray, lam: float, free_bias: bool, tol: float, coefficients: ndarray, bias: ndarray
) -> None:
    """Fill `coefficients` (trials, m), which start at 0, and `bias` (trials,)."""
    trials, m = y.shape
    cost, work, free = 1 / (2 * lam * m), np.empty((5, m)), np.empty(m, int64)
    residual, steps = work[0], max(8, m // 8)
    for t in range(trials):
        gram, c, credit = grams[t], coefficients[t], 0.0
        for i in range(m):
            residual[i], work[1, i], work[2, i] = y[t, i], cost * min(y[t, i], 0.0), cost * max(y[t, i], 0.0)
            work[3, i], work[4, i] = gram[i, i], 1 / max(gram[i, i], 1e-150)
        # After this many rounds the interior-point method would have been cheaper.
        for _ in range(2000 + 2 * m):
            if free_bias:
                _pair_steps(gram, c, work, steps)
            else:
                _single_steps(gram, c, work, steps)
            count = 0
            for i in range(m):
                free[count] = i
                count += (work[1, i] < c[i]) & (c[i] < work[2, i])
            credit += steps * (m + 30.0)
            if count > 1 and credit > count * (m + count * (count / 6 + 12)):
                credit -= _newton_steps(gram, c, work, free[:count], free_bias, credit)
            b = bias[t] = _free_bias(c, work) if free_bias else 0.0
            sq_norm = hinge = mass = 0.0
            for i in range(m):
                sq_norm += c[i] * (y[t, i] - residual[i])
                hinge += max(y[t, i] * (residual[i] - b), 0.0)
                mass += abs(c[i])
            lower = lam * (2 * mass - sq_norm)
            if not lam * sq_norm + hinge / m - lower > tol * lower:
                break


def solve(gram: Tensor, y: Tensor, lam: float, free_bias: bool, tol: float) -> tuple[Tensor, Tensor]:
    """Return the coefficients c (trials, m) and the free bias, from float64 Gram matrices and labels."""
    coefficients, bias = y.new_zeros(y.shape), y.new_zeros(len(y))
    arrays = gram.contiguous().numpy(), y.contiguous().numpy()
    _solve_all(*arrays, lam, free_bias, tol, coefficients.numpy(), bias.numpy())
    return coefficients, bias
