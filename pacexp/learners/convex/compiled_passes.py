"""Vectorised passes over one trial's signed features, and the small dense solves between them.

`z` is (rows, m) in float64: z[j, i] = y_i · feature j of example i. Its rows are padded with zeros
to a multiple of three, since the passes take three rows at a time.

numba's cache does not notice a change in a function called from another file: after editing this one,
compiled_descent.py or pacexp/models/compiled.py, delete this folder's __pycache__.
"""

import numpy as np
from numpy import ndarray
from torch import Tensor

from pacexp.models.compiled import inner, merged

PENALIZED, FREE, NONE = range(3)

#: The inputs (trials, m, dim) as float32 and as float64, one with no trials: one compilation serves both.
Inputs = tuple[ndarray, ndarray]


def as_arrays(x: Tensor, y: Tensor) -> tuple[Inputs, ndarray]:
    given = x.contiguous().numpy()
    single, double = (given if given.dtype == kind else given[:0].astype(kind) for kind in ("f4", "f8"))
    return (single, double), y.float().contiguous().numpy()


@inner
def padded_rows(dim: int, bias: int) -> int:
    return (dim + (bias != NONE) + 2) // 3 * 3


@inner
def dot(u: ndarray, v: ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += u[i] * v[i]
    return total


@inner
def _load(x: ndarray, y: ndarray, bias: int, z: ndarray, centre: ndarray) -> float:
    m, dim = x.shape
    for i in range(m):
        z[dim if bias != NONE else 0, i] = y[i]
    total = float(m) if bias == PENALIZED else 0.0
    for j in range(dim):
        mean = 0.0
        if bias == FREE:
            for i in range(m):
                mean += x[i, j]
        centre[j] = mean = mean / m
        for i in range(m):
            z[j, i] = (x[i, j] - mean) * y[i]
        total += dot(z[j], z[j], m)
    return total / (m * (dim + (bias == PENALIZED)))


@merged
def load(x: Inputs, y: ndarray, t: int, bias: int, z: ndarray, centre: ndarray) -> float:
    """Fill z from trial t, centred under a free bias, and return the features' mean square."""
    return _load(x[0][t], y[t], bias, z, centre) if len(x[0]) else _load(x[1][t], y[t], bias, z, centre)


@inner
def shortfalls(z: ndarray, w: ndarray, start: float, out: ndarray) -> None:
    """out_i = start − w·z_i, for the first len(out) examples."""
    first, second, third = w[0], w[1], w[2]
    for i in range(len(out)):
        out[i] = start - (first * z[0, i] + second * z[1, i] + third * z[2, i])
    for j in range(3, len(z), 3):
        first, second, third = w[j], w[j + 1], w[j + 2]
        for i in range(len(out)):
            out[i] -= first * z[j, i] + second * z[j + 1, i] + third * z[j + 2, i]


@inner
def combine(z: ndarray, amounts: ndarray, out: ndarray) -> None:
    """out = the mean of amounts_i · z_i, for the first len(out) rows."""
    share = 1 / len(amounts)
    for j in range(0, len(out), 3):
        first = second = third = 0.0
        for i in range(len(amounts)):
            first += amounts[i] * z[j, i]
            second += amounts[i] * z[j + 1, i]
            third += amounts[i] * z[j + 2, i]
        out[j], out[j + 1], out[j + 2] = first * share, second * share, third * share


@inner
def factorise(matrix: ndarray, n: int, nudge: float) -> None:
    """Overwrite the lower triangle with its Cholesky factor, no pivot below `nudge` of its diagonal."""
    for j in range(n):
        for k in range(j + 1):
            total = matrix[j, k]
            for i in range(k):
                total -= matrix[j, i] * matrix[k, i]
            if k < j:
                matrix[j, k] = total / matrix[k, k]
            else:
                matrix[j, j] = np.sqrt(max(total, 0.0) + nudge * matrix[j, j] + 1e-290)


@inner
def substitute(factor: ndarray, n: int, vector: ndarray) -> None:
    """Overwrite `vector` with the solution of factor · factorᵀ · solution = vector."""
    for j in range(n):
        total = vector[j]
        for i in range(j):
            total -= factor[j, i] * vector[i]
        vector[j] = total / factor[j, j]
    for j in range(n - 1, -1, -1):
        solved = vector[j] = vector[j] / factor[j, j]
        for i in range(j):
            vector[i] -= factor[j, i] * solved


@inner
def solve_face(
    gram: ndarray,
    residual: ndarray,
    point: ndarray,
    low: ndarray,
    high: ndarray,
    balanced: bool,
    budget: float,
) -> float:
    """Raise residual·δ − δᵀ gram δ / 2 by Newton steps, fixing each variable that meets its bound.

    Coordinate descent finds which multipliers are at a bound long before it settles the others; this
    settles them. `balanced` keeps Σδ = 0. It updates `point` and `residual`, and returns its work.
    """
    n, work = len(point), 0.0
    free, factor, move, response = np.empty(n, np.int64), np.empty((n, n)), np.empty(n), np.empty(n)
    for j in range(n):
        free[j] = j
    while n > balanced and work < budget:
        work += n * n * (n / 6 + 12)
        for j in range(n):
            move[j], response[j] = residual[free[j]], 1.0
            for k in range(j + 1):
                factor[j, k] = gram[free[j], free[k]]
        factorise(factor, n, 1e-11)
        substitute(factor, n, move)
        if balanced:
            substitute(factor, n, response)
            excess = total = 0.0
            for j in range(n):
                excess += move[j]
                total += response[j]
            drift = 0.0
            for j in range(n):
                move[j] -= excess / total * response[j]
                drift += move[j]
            move[0] -= drift
        length, blocking = 1.0, -1
        for j in range(n):
            room = (high[free[j]] if move[j] > 0 else low[free[j]]) - point[free[j]]
            if move[j] != 0 and room / move[j] < length:
                length, blocking = room / move[j], j
        slope = 0.0
        for j in range(n):
            slope += move[j] * residual[free[j]]
        if not 0 < slope < np.inf:
            break
        for j in range(n):
            k, change = free[j], length * move[j]
            bound = high[k] if move[j] > 0 else low[k]
            point[k] = bound if j == blocking else min(max(point[k] + change, low[k]), high[k])
            for i in range(len(point)):
                residual[i] -= change * gram[k, i]
        if blocking < 0:
            break
        n -= 1
        free[blocking] = free[n]
    return work
