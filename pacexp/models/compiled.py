"""Kernel values and kernel sums on the CPU, fused so that no matrix of distances is ever stored."""

import math

import numba
import numpy as np
from numpy import float32, float64, int32, int64, ndarray

#: Sums may be reordered and multiplications fused, which lets loops vectorise; NaN keeps its meaning.
compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})

_TILE = 512
_LOG2_E = 1 / math.log(2)
_TAYLOR = tuple(math.log(2) ** k / math.factorial(k) for k in range(13, -1, -1))
_TAYLOR32 = tuple(float32(term) for term in _TAYLOR[-7:])
#: Float32 terms serve while Σ|coefficients| is below this, which keeps a score's error under about 1e-4.
_MOST_FLOAT32_MASS = 512.0


@compiled
def exp_minus(value: float) -> float:
    """exp(−value) for value ≥ 0. Unlike libm's it vectorises; it levels off near 1e-301."""
    power = min(value * _LOG2_E, 1000.0)
    whole = np.rint(power)
    total = 0.0
    for term in _TAYLOR:
        total = total * (whole - power) + term
    return total * int64(int64(1023 - int32(whole)) << 52).view(float64)


@compiled
def _half_to_the(power: float32) -> float32:
    """2^−power for power ≥ 0, in float32; it levels off near 1e-30."""
    power = min(power, float32(100))
    whole = np.rint(power)
    total = float32(0)
    for term in _TAYLOR32:
        total = total * (whole - power) + term
    return total * int32((int32(127) - int32(whole)) << 23).view(float32)


@compiled
def _distances(point: ndarray, columns: ndarray, count: int, out: ndarray) -> None:
    """Squared distances to the first `count` of the points stored in `columns` (dim, n)."""
    for i in range(count):
        out[i] = (columns[0, i] - point[0]) ** 2
    for axis in range(1, len(point)):
        coordinate = point[axis]
        for i in range(count):
            out[i] += (columns[axis, i] - coordinate) ** 2


@compiled
def rbf_gram(columns: ndarray, rows: ndarray, gamma: float, offset: float, out: ndarray) -> None:
    """out (trials, m, m) = RBF + offset, from the same points as (trials, dim, m) and (trials, m, dim)."""
    trials, m, _ = rows.shape
    for t in range(trials):
        for k in range(m):
            row = out[t, k]
            _distances(rows[t, k], columns[t], m, row)
            for i in range(m):
                row[i] = exp_minus(gamma * row[i]) + offset


@compiled
def _add_rbf32(
    points: ndarray, amounts: ndarray, tile: ndarray, count: int, gamma: float, out: ndarray
) -> None:
    work, sums, rate = np.empty(_TILE, float32), np.zeros(_TILE, float32), float32(gamma * _LOG2_E)
    for k in range(len(amounts)):
        if amounts[k] != 0:
            amount = float32(amounts[k])
            _distances(points[k], tile, count, work)
            for i in range(count):
                sums[i] += amount * _half_to_the(rate * work[i])
    for i in range(count):
        out[i] += sums[i]


@compiled
def _add_rbf(
    points: ndarray, amounts: ndarray, tile: ndarray, count: int, gamma: float, out: ndarray
) -> None:
    work = np.empty(_TILE)
    for k in range(len(amounts)):
        amount = amounts[k]
        if amount != 0:
            _distances(points[k], tile, count, work)
            for i in range(count):
                out[i] += amount * exp_minus(gamma * work[i])


@compiled
def rbf_sums(points: ndarray, amounts: ndarray, x: ndarray, gamma: float, single: bool, out: ndarray) -> None:
    """Add Σ_k amounts_k exp(−γ |points_k − x_i|²) to out (trials, n); x is (trials or 1, dim, n).

    `single` says that x was float32, so that float32 terms may serve where they are accurate.
    """
    trials, size, dim = points.shape
    tile, tile32 = np.empty((dim, _TILE)), np.empty((dim, _TILE), float32)
    points32 = np.empty((size, dim), float32)
    for t in range(trials):
        source, mass, narrow = x[min(t, len(x) - 1)], 0.0, single
        for k in range(size):
            mass += abs(amounts[t, k])
            for axis in range(dim):
                points32[k, axis] = points[t, k, axis]
                narrow &= points32[k, axis] == points[t, k, axis]
        for start in range(0, out.shape[1], _TILE):
            count = min(_TILE, out.shape[1] - start)
            for axis in range(dim):
                part = source[axis, start:]
                for i in range(count):
                    tile[axis, i] = tile32[axis, i] = part[i]
            if narrow and mass <= _MOST_FLOAT32_MASS:
                _add_rbf32(points32, amounts[t], tile32, count, gamma, out[t, start:])
            else:
                _add_rbf(points[t], amounts[t], tile, count, gamma, out[t, start:])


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
