"""Vectorised passes over one trial's signed features, and the small dense solves between them.

`z` is (rows, m) in float64: z[j, i] = y_i · feature j of example i. Its rows are padded with zeros
to a multiple of three, since the passes take three rows at a time. A step makes all its passes over
one tile of examples before the next, so that a large sample is read from memory once.
"""

import numpy as np
from numpy import ndarray, uint64
from torch import Tensor

from pacexp.backends.cpu.jit import inner, merged

PENALIZED, FREE, NONE = range(3)
BIAS_CODES = {"penalized": PENALIZED, "free": FREE, "none": NONE}
TILE = 512
#: Positions are unsigned, since the test for a negative index would stop loops from vectorising.
START = uint64(0)

#: The inputs (trials, m, dim) as float32 and as float64, one with no trials: one compilation serves both.
Inputs = tuple[ndarray, ndarray]


def as_arrays(x: Tensor, y: Tensor, bias: int) -> tuple[Inputs, ndarray, ndarray, ndarray]:
    """Return the inputs, the labels, and one trial's work space: z, and three numbers for each example."""
    given, (m, dim) = x.contiguous().numpy(), x.shape[1:]
    single, double = (given if given.dtype == kind else given[:0].astype(kind) for kind in ("f4", "f8"))
    rows = (dim + (bias != NONE) + 2) // 3 * 3 + 3
    # NumPy asks for huge pages, which numba's allocator does not. Loads are faster within a cache line.
    spare = np.empty(rows * m + 8)
    room = spare[-spare.ctypes.data % 64 // 8 :][: rows * m].reshape(rows, m)
    room[dim:-3] = 0
    return (single, double), y.float().contiguous().numpy(), room[:-3], room[-3:]


@inner
def dot(u: ndarray, v: ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += u[i] * v[i]
    return total


@inner
def _load(x: ndarray, y: ndarray, bias: int, z: ndarray, centre: ndarray) -> float:
    m, dim = x.shape
    for j in range(dim):
        mean = 0.0
        for i in range(m if bias == FREE else 0):
            mean += x[i, j]
        centre[j] = mean / m
    for i in range(m if bias != NONE else 0):
        z[dim, i] = y[i]
    total = float(m) if bias == PENALIZED else 0.0
    for first in range(0, m, TILE):
        start, stop = uint64(first), uint64(min(first + TILE, m))
        for j in range(uint64(dim)):
            mean = centre[j]
            for k in range(start, stop):
                z[j, k] = x[k, j]
            # The loop above reads with a stride and does not vectorise, so it does no arithmetic.
            for k in range(start, stop):
                value = z[j, k] = (z[j, k] - mean) * y[k]
                total += value * value
    return total / (m * (dim + (bias == PENALIZED)))


@merged
def load(x: Inputs, y: ndarray, t: int, bias: int, z: ndarray, centre: ndarray) -> float:
    """Fill z from trial t, centred under a free bias, and return the features' mean square."""
    return _load(x[0][t], y[t], bias, z, centre) if len(x[0]) else _load(x[1][t], y[t], bias, z, centre)


@inner
def shortfalls(z: ndarray, first: uint64, w: ndarray, goal: float, out: ndarray) -> None:
    """Set out_i = goal − w·z_i, for len(out) examples from `first` on."""
    count, a, b, c = uint64(len(out)), w[0], w[1], w[2]
    for i in range(count):
        out[i] = goal - (a * z[0, first + i] + b * z[1, first + i] + c * z[2, first + i])
    for j in range(3, len(z), 3):
        a, b, c = w[j], w[j + 1], w[j + 2]
        for i in range(count):
            out[i] -= a * z[j, first + i] + b * z[j + 1, first + i] + c * z[j + 2, first + i]


@inner
def combine(z: ndarray, first: uint64, amounts: ndarray, share: float, out: ndarray) -> None:
    """Set out = share · Σ amounts_i z_i in its len(out) rows. Tiles after the first add to it."""
    for j in range(0, len(out), 3):
        a = b = c = 0.0
        for i in range(uint64(len(amounts))):
            a += amounts[i] * z[j, first + i]
            b += amounts[i] * z[j + 1, first + i]
            c += amounts[i] * z[j + 2, first + i]
        out[j] = a * share + (out[j] if first else 0.0)
        out[j + 1] = b * share + (out[j + 1] if first else 0.0)
        out[j + 2] = c * share + (out[j + 2] if first else 0.0)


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

    Coordinate descent finds which multipliers are at a bound long before the others converge, and this
    solves for those others. `balanced` keeps Σδ = 0. It updates `point` and `residual`, and returns a
    count of the operations spent, which stops near `budget`.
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
