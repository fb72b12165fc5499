"""Kernel values and kernel sums on the CPU, fused so that no matrix of distances is ever stored."""

import numpy as np
from numpy import float32, int64, ndarray

from pacexp.backends.cpu.jit import compiled, exp_minus, exp_minus32, inner

_TILE = 512


@inner
def _distances(point: ndarray, columns: ndarray, start: int, out: ndarray) -> None:
    """Squared distances to len(out) of the points stored in `columns` (dim, n), from `start` on."""
    part, coordinate = columns[0][start:], point[0]
    for i in range(len(out)):
        difference = part[i] - coordinate
        out[i] = difference * difference
    for axis in range(1, len(point)):
        part, coordinate = columns[axis][start:], point[axis]
        for i in range(len(out)):
            difference = part[i] - coordinate
            out[i] += difference * difference


@compiled
def rbf_gram(columns: ndarray, rows: ndarray, gamma: float, offset: float, out: ndarray) -> None:
    """out (trials, m, m) = RBF + offset, from the same points as (trials, dim, m) and (trials, m, dim)."""
    trials, m, _ = rows.shape
    for t in range(trials):
        for k in range(m):
            row = out[t, k]
            _distances(rows[t, k], columns[t], int64(0), row)
            for i in range(m):
                row[i] = exp_minus(gamma * row[i]) + offset


@compiled
def rbf_sums(points: ndarray, amounts: ndarray, x: ndarray, gamma: float, out: ndarray) -> None:
    """Add Σ_k amounts_k exp(−γ |points_k − x_i|²) to out (trials, n); x is (trials or 1, dim, n).

    The arguments are all float32 or all float64.
    """
    trials, size, _ = points.shape
    tile = np.empty(_TILE, out.dtype)
    for t in range(trials):
        columns = x[min(t, len(x) - 1)]
        for start in range(0, out.shape[1], _TILE):
            sums = out[t][start : start + _TILE]
            work = tile[: len(sums)]
            for k in range(size):
                amount = amounts[t, k]
                if amount == 0:
                    continue
                _distances(points[t, k], columns, start, work)
                for i in range(len(sums)):
                    if isinstance(gamma, float32):  # type: ignore[misc]
                        sums[i] += amount * exp_minus32(gamma * work[i])
                    else:
                        sums[i] += amount * exp_minus(gamma * work[i])


@compiled
def polynomial_sums(
    points: ndarray, amounts: ndarray, x: ndarray, gamma: float, degree: int, out: ndarray
) -> None:
    """Add Σ_k amounts_k (1 + γ points_k·x_i)^degree to out, with the shapes of `rbf_sums`."""
    trials, size, dim = points.shape
    base, term = np.empty(_TILE), np.empty(_TILE)
    for t in range(trials):
        for start in range(0, out.shape[1], _TILE):
            sums = out[t, start : start + _TILE]
            for k in range(size):
                amount = amounts[t, k]
                if amount == 0:
                    continue
                for i in range(len(sums)):
                    base[i], term[i] = 1.0, amount
                for axis in range(dim):
                    part, scaled = x[min(t, len(x) - 1), axis, start:], gamma * points[t, k, axis]
                    for i in range(len(sums)):
                        base[i] += scaled * part[i]
                for _ in range(degree - 1):
                    for i in range(len(sums)):
                        term[i] *= base[i]
                for i in range(len(sums)):
                    sums[i] += term[i] * base[i]
