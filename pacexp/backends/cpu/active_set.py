"""The method of solvers/active_set.py for the CPU. It updates one Cholesky factor as points come and go."""

import numpy as np
import torch
from torch import Tensor

from pacexp.backends.constants import LEAST_REMAINDER, MARGIN_TOLERANCE, ROUNDING, STEPS_PER_POINT
from pacexp.backends.cpu.jit import cached
from pacexp.backends.cpu.passes import dot


@cached(nogil=True)
def _admit(
    matrix: np.ndarray, root: bool, y: np.ndarray, factor: np.ndarray, halves: np.ndarray,
    active: np.ndarray, k: int,
) -> None:  # fmt: skip
    """Give the factor L its row k, for the point active[k], and extend `halves` = L⁻¹(1, y)."""
    row, own = factor[k], matrix[active[k]]
    for i in range(k + 1):
        row[i] = dot(own, matrix[active[i]], len(own)) if root else own[active[i]]
    for i in range(k):
        row[i] = (row[i] - dot(factor[i], row, i)) / factor[i, i]
    row[k] = np.sqrt(max(row[k] - dot(row, row, k), 0.0) + ROUNDING)
    halves[0, k] = (1 - dot(row, halves[0], k)) / row[k]
    halves[1, k] = (y[active[k]] - dot(row, halves[1], k)) / row[k]


@cached(nogil=True)
def _rotate(row: np.ndarray, turns: np.ndarray, start: int, stop: int) -> None:
    for i in range(start, stop):
        cosine, sine = turns[i, 0], turns[i, 1]
        row[i], row[i + 1] = cosine * row[i] + sine * row[i + 1], cosine * row[i + 1] - sine * row[i]


@cached(nogil=True)
def _drop(place: int, factor: np.ndarray, halves: np.ndarray, active: np.ndarray, k: int) -> None:
    """Remove one of the factor's k rows, and make it triangular again by Givens rotations."""
    turns = np.empty((k, 2))
    for i in range(place, k - 1):
        active[i] = active[i + 1]
        row = factor[i]
        for j in range(i + 2):
            row[j] = factor[i + 1, j]
        _rotate(row, turns, place, i)
        length = np.hypot(row[i], row[i + 1])
        turns[i, 0], turns[i, 1], row[i] = row[i] / length, row[i + 1] / length, length
    _rotate(halves[0], turns, place, k - 1)
    _rotate(halves[1], turns, place, k - 1)


@cached(nogil=True)
def _equality_minimum(
    factor: np.ndarray, halves: np.ndarray, k: int, balanced: bool, target: np.ndarray
) -> float:
    """Put the minimum over the active points, of any sign, in `target`, and return the shift."""
    shift = dot(halves[0], halves[1], k) / dot(halves[1], halves[1], k) if balanced else 0.0
    for i in range(k):
        # One point alone can only balance at 0.
        target[i] = 0.0 if balanced and k == 1 else halves[0, i] - shift * halves[1, i]
    for i in range(k - 1, -1, -1):
        value, row = target[i] / factor[i, i], factor[i]
        for j in range(i):
            target[j] -= value * row[j]
        target[i] = value
    return shift


@cached(nogil=True)
def _minimize_all(
    matrices: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    solutions: np.ndarray,
    shifts: np.ndarray,
    finished: np.ndarray,
    balanced: bool,
    root: bool,
) -> None:
    """Each matrix is H or, if `root`, an R with H = RRᵀ. `solutions` holds the starting points."""
    width = matrices.shape[2]
    # The active points are independent but for rounding, so they are never many more than a root's columns.
    most, pull = min(labels.shape[1], 4 * width + 16), np.empty(width)
    factor, halves, target = np.empty((most, most)), np.empty((2, most)), np.empty(most)
    active, waiting = np.empty(most, np.int64), np.empty(labels.shape[1], np.bool_)
    for trial in range(len(labels)):
        matrix, y, u, n = matrices[trial], labels[trial], solutions[trial], sizes[trial]
        # A literal 0 would have numba compile each helper twice.
        k, cold = int(np.int64(0)), dot(u, u, n) == 0
        for j in range(n):
            waiting[j] = not (u[j] > 0 or (cold and j == 0))
            if not waiting[j]:
                active[k] = j
                _admit(matrix, root, y, factor, halves, active, k)
                k += 1
        for _ in range(STEPS_PER_POINT * n):
            shifts[trial] = _equality_minimum(factor, halves, k, balanced, target)
            reach, leaving = 1.0, -1
            for i in range(k):
                if target[i] < 0 and u[active[i]] / (u[active[i]] - target[i]) <= reach:
                    reach, leaving = u[active[i]] / (u[active[i]] - target[i]), i
            remainder = 1.0
            for i in range(k):
                u[active[i]] = max(reach * target[i] + (1 - reach) * u[active[i]], 0.0)
                remainder -= u[active[i]]
            if leaving >= 0:
                u[active[leaving]], waiting[active[leaving]] = 0.0, True
                _drop(leaving, factor, halves, active, k)
                k -= 1
                continue
            steepest, entering = -MARGIN_TOLERANCE * remainder - ROUNDING, -1
            for column in range(width):
                pull[column] = 0.0 if root else u[column]
                for i in range(k if root else 0):
                    pull[column] += u[active[i]] * matrix[active[i], column]
            length = width if root else n
            for j in range(n):
                slope = dot(matrix[j], pull, length) - 1 + shifts[trial] * y[j] if waiting[j] else 0.0
                if slope < steepest:
                    steepest, entering = slope, j
            if entering < 0 or remainder < LEAST_REMAINDER:
                finished[trial] = True
                break
            if k == most:
                break
            active[k], waiting[entering] = entering, False
            _admit(matrix, root, y, factor, halves, active, k)
            k += 1


def solve(
    matrix: Tensor, y: Tensor, start: Tensor, sizes: Tensor, balanced: bool, root: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the fields of a `Minimum`: u, the shift, and whether each trial finished."""
    found = start.contiguous().clone(), y.new_zeros(len(y)), torch.zeros(len(y), dtype=torch.bool)
    _minimize_all(*(each.contiguous().numpy() for each in (matrix, y, sizes, *found)), balanced, root)
    return found


def solve_on_features(root: Tensor, y: Tensor, balanced: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Solve on all the points, with H = root · rootᵀ, which is never formed."""
    return solve(root, y, torch.zeros_like(y), torch.full((len(y),), y.shape[-1]), balanced, root=True)
