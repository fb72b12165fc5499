"""Kernel values and kernel sums on the CPU, fused so that no matrix of distances is ever stored."""

from collections.abc import Callable

import numpy as np
import torch
from numpy import float32, float64, int64, ndarray
from torch import Tensor

from pacexp.backends.cpu.jit import compiled, exp_minus, exp_minus32, inner

_TILE = 512
#: Float32 terms serve while Σ|coefficients| is below this, which keeps a score's error under about 1e-4.
_MOST_FLOAT32_MASS = 512.0


@inner
def _distances(point: ndarray, columns: ndarray, start: int, out: ndarray) -> None:
    """Fill `out` with the squared distances to the points in `columns` (dim, n), from `start` on."""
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
def _fill_rbf_gram(columns: ndarray, rows: ndarray, gamma: float, offset: float, out: ndarray) -> None:
    """Fill out (trials, m, m). `columns` (trials, dim, m) and `rows` (trials, m, dim) are the same points."""
    trials, m, _ = rows.shape
    for t in range(trials):
        for k in range(m):
            row = out[t, k]
            _distances(rows[t, k], columns[t], int64(0), row)
            for i in range(m):
                row[i] = exp_minus(gamma * row[i]) + offset


@compiled
def _add_rbf_sums(points: ndarray, amounts: ndarray, x: ndarray, gamma: float, out: ndarray) -> None:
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
def _add_polynomial_sums(
    points: ndarray, amounts: ndarray, x: ndarray, gamma: float, degree: int, out: ndarray
) -> None:
    """Add Σ_k amounts_k (1 + γ points_k·x_i)^degree to out, with the shapes of `_add_rbf_sums`."""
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


def rbf_gram(x: Tensor, gamma: float, offset: float) -> Tensor:
    """Return exp(−γ |x_i − x_j|²) + offset, (trials, m, m), from float64 points x (trials, m, d)."""
    gram, x = x.new_empty(*x.shape[:-1], x.shape[-2]), x.detach().contiguous()
    _fill_rbf_gram(x.mT.contiguous().numpy(), x.numpy(), gamma, offset, gram.numpy())
    return gram


def _sums(
    add: Callable[..., None],
    dtype: torch.dtype,
    points: Tensor,
    coefficients: Tensor,
    x: Tensor,
    *settings: object,
) -> Tensor:
    arrays = [each.detach().to(dtype).contiguous().numpy() for each in (points, coefficients, x.mT)]
    sums = torch.zeros(len(points), x.shape[-2], dtype=dtype)
    add(*arrays, *settings, sums.numpy())
    return sums.double()


def polynomial_sums(points: Tensor, coefficients: Tensor, x: Tensor, gamma: float, degree: int) -> Tensor:
    """Return Σ_k coefficients_k (1 + γ points_k·x_i)^degree, (trials, n), from x (trials or 1, n, d)."""
    return _sums(_add_polynomial_sums, torch.float64, points, coefficients, x, gamma, degree)


def rbf_sums(points: Tensor, coefficients: Tensor, x: Tensor, gamma: float, single: bool) -> Tensor:
    """Return Σ_k coefficients_k exp(−γ |points_k − x_i|²). If x was float32, `single` allows such terms."""

    def summed(trials: Tensor | slice, dtype: torch.dtype) -> Tensor:
        inputs = x if len(x) == 1 else x[trials]
        scale = float32(gamma) if dtype == torch.float32 else gamma
        return _sums(_add_rbf_sums, dtype, points[trials], coefficients[trials], inputs, scale)

    if not single:
        return summed(slice(None), torch.float64)
    # Each trial chooses for itself, so that its scores do not depend on its neighbours.
    rounded = (points.float() != points).flatten(1).any(-1)
    double = rounded | (coefficients.abs().sum(-1) > _MOST_FLOAT32_MASS)
    if not double.any():
        return summed(slice(None), torch.float32)
    sums = x.new_empty(len(points), x.shape[-2])
    sums[double], sums[~double] = summed(double, torch.float64), summed(~double, torch.float32)
    return sums


@compiled
def _fill_sq_norms(x: ndarray, offset: float, out: ndarray) -> None:
    for i in range(len(x)):
        total = 0.0
        for j in range(x.shape[1]):
            total += float64(x[i, j]) ** 2
        out[i] = total + offset


def sq_norms(x: Tensor, offset: float) -> Tensor:
    """Return |x_i|² + offset in float64, with no float64 copy of the inputs x (..., d)."""
    out = np.empty(x.shape[:-1])
    _fill_sq_norms(x.contiguous().numpy().reshape(-1, x.shape[-1]), offset, out.reshape(-1))
    return torch.from_numpy(out)
