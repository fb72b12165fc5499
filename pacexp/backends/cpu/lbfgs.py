"""Limited-memory BFGS for penalised logistic and softmax regression, compiled for the CPU.

A step costs one pass over the sample, where Newton's method forms a Hessian. Steps read a float32 copy
while they make progress, and convergence is then judged in float64. A point is (rules, d + 1), bias last.
"""

import numpy as np
import torch
from numpy import ndarray, uint64
from torch import Tensor

from pacexp.backends.cpu.jit import compiled, exp_minus, inner, merged
from pacexp.backends.cpu.passes import BIAS_CODES, FREE, NONE, PENALIZED, dot

_TILE = 32
_PAIRS = 8
#: The relative change in the objective that rounding may hide, in float32 and in float64.
_ROUGH, _FINE = 1e-6, 1e-13
_MOST_IDLE_STEPS = 8


@inner
def _loss_and_slopes(scores: ndarray, y: ndarray, possible: ndarray, bends: ndarray, work: ndarray) -> float:
    """Replace the first len(y) columns of scores by the loss's slopes; add up the loss and its curvatures."""
    count, rules, loss = len(y), len(scores), 0.0
    top, total = work[0], work[1]
    for i in range(count):
        # With one rule, the class −1 has the score 0.
        top[i] = max(scores[0, i], 0.0) if rules == 1 else -np.inf
        loss -= scores[y[i], i] if y[i] >= 0 else 0.0
    for k in range(rules):
        for i in range(count if possible[k] else 0):
            top[i] = max(top[i], scores[k, i])
    for i in range(count):
        total[i] = exp_minus(top[i]) if rules == 1 else 0.0
    for k in range(rules):
        for i in range(count):
            # Smaller chances count for nothing, and denormal float32 numbers are slow.
            scores[k, i] = exp_minus(min(abs(top[i] - scores[k, i]), 50.0)) * possible[k]
            total[i] += scores[k, i]
    product = 1.0
    for i in range(count):
        loss, product, total[i] = loss + top[i], product * total[i], 1 / total[i]
    for k in range(rules):
        bend = 0.0
        for i in range(count):
            chance = scores[k, i] * total[i]
            bend += chance * (1 - chance)
            scores[k, i] = chance - (y[i] == k)
        bends[k] += bend
    return loss + np.log(product)


@inner
def _evaluate(
    x: ndarray, y: ndarray, possible: ndarray, point: ndarray, slope: ndarray, bends: ndarray
) -> float:
    """Return the summed loss, and fill its gradient and each rule's curvature, multiplying in x's dtype."""
    (m, dim), rules, kind = x.shape, len(point), x.dtype.type
    w, part = np.empty((rules, dim), x.dtype), np.zeros((rules, dim), x.dtype)
    scores, work, loss = np.empty((rules, _TILE)), np.empty((2, _TILE)), 0.0
    for k in range(rules):
        bends[k] = slope[k, dim] = 0.0
        for j in range(dim):
            w[k, j], slope[k, j] = point[k, j], 0.0
    for first in range(0, m, _TILE):
        count = min(_TILE, m - first)
        for i in range(0, count, 4):
            p, q, r, s = _four_rows(first + i, m)
            for k in range(rules):
                a = b = c = d = kind(0)
                for j in range(uint64(dim)):
                    a, b = a + w[k, j] * x[p, j], b + w[k, j] * x[q, j]
                    c, d = c + w[k, j] * x[r, j], d + w[k, j] * x[s, j]
                scores[k, i], scores[k, i + 1] = a + point[k, dim], b + point[k, dim]
                scores[k, i + 2], scores[k, i + 3] = c + point[k, dim], d + point[k, dim]
        loss += _loss_and_slopes(scores, y[first : first + count], possible, bends, work)
        for k in range(rules):
            for i in range(_TILE):
                scores[k, i] = scores[k, i] if i < count else 0.0
                slope[k, dim] += scores[k, i]
        for i in range(0, count, 4):
            p, q, r, s = _four_rows(first + i, m)
            for k in range(rules):
                a, b, c, d = (
                    kind(scores[k, i]),
                    kind(scores[k, i + 1]),
                    kind(scores[k, i + 2]),
                    kind(scores[k, i + 3]),
                )
                for j in range(uint64(dim)):
                    part[k, j] += a * x[p, j] + b * x[q, j] + c * x[r, j] + d * x[s, j]
        # Sums stay short, so that float32 loses little.
        for k in range(rules if first % (4 * _TILE) == 0 or first + count == m else 0):
            for j in range(dim):
                slope[k, j], part[k, j] = slope[k, j] + part[k, j], 0
    return loss


@merged
def _four_rows(row: int, m: int) -> tuple[uint64, uint64, uint64, uint64]:
    return uint64(row), uint64(min(row + 1, m - 1)), uint64(min(row + 2, m - 1)), uint64(min(row + 3, m - 1))


@inner
def _precondition(vector: ndarray, columns: ndarray, bend: float, lam: float, bias: int) -> None:
    """Apply the inverse Hessian that uncorrelated columns would have, with `bend` at every example."""
    mean, variance, inverse = columns[0], columns[1], columns[2]
    dim, mass = len(mean), 0.0
    for j in range(dim):
        inverse[j] = 1 / (bend * variance[j] + 2 * lam)
        mass += inverse[j] * mean[j] ** 2
    of_bias = 0.0 if bias == NONE else 1 / (bend + 2 * lam * (bias == PENALIZED))
    share = bend * of_bias
    for rule in vector:
        along, pull = 0.0, share * rule[dim]
        for j in range(dim):
            rule[j] = (rule[j] - pull * mean[j]) * inverse[j]
            along += rule[j] * mean[j]
        stiffness = 0.0 if bias == FREE else bend * (1 - share)
        along /= 1 + stiffness * mass
        for j in range(dim):
            rule[j] -= stiffness * along * mean[j] * inverse[j]
        rule[dim] = of_bias * rule[dim] - share * along


@inner
def _add(amount: float, source: ndarray, out: ndarray) -> None:
    for j in range(len(out)):
        out[j] += amount * source[j]


@merged
def _add_penalty(
    point: ndarray, slope: ndarray, bends: ndarray, mean: ndarray, m: int, lam: float, bias: int
) -> tuple[float, float]:
    """Turn `slope` into the objective's gradient; return the penalty and the duality gap."""
    dim, penalty, gap = len(mean), 0.0, 0.0
    for k in range(len(point)):
        w, g = point[k], slope[k]
        g[dim] = 0.0 if bias == NONE else g[dim] / m + 2 * lam * w[dim] * (bias == PENALIZED)
        pull = g[dim] if bias == FREE else 0.0
        for j in range(dim):
            g[j] = g[j] / m + 2 * lam * w[j]
            gap += (g[j] - pull * mean[j]) ** 2 / (4 * lam)
        # A free bias has only the loss's curvature, so its share is an estimate.
        gap += g[dim] ** 2 / (max(bends[k] / m, 1e-300) if bias == FREE else 4 * lam)
        penalty += lam * dot(w, w, dim + (bias == PENALIZED))
    return penalty, gap


@merged
def _minimise(
    x: ndarray, single: ndarray, y: ndarray, possible: ndarray, columns: ndarray,
    lam: float, bias: int, tol: float, max_steps: int, best: ndarray,
) -> bool:  # fmt: skip
    """Move `best`, which starts at 0, to the minimiser; return whether that converged."""
    m, shape, n = len(x), best.shape, best.size
    anchor, vectors, bends = best.reshape(n), np.zeros((4 + 2 * _PAIRS, n)), np.empty(len(best))
    point, gradient, kept, direction = vectors[0], vectors[1], vectors[2], vectors[3]
    moves, turns, small = vectors[4 : 4 + _PAIRS], vectors[4 + _PAIRS :], np.zeros((2, _PAIRS))
    rough, pairs, idle, length, bend, kept_value, least_gap = True, 0, 0, 1.0, 0.25, np.inf, np.inf
    for _ in range(max_steps):
        at, slope = point.reshape(shape), gradient.reshape(shape)
        loss = (
            _evaluate(single, y, possible, at, slope, bends)
            if rough
            else _evaluate(x, y, possible, at, slope, bends)
        )
        penalty, gap = _add_penalty(at, slope, bends, columns[0], m, lam, bias)
        value, resolution, newest = loss / m + penalty, _ROUGH if rough else _FINE, pairs % _PAIRS
        # The objective is strictly convex, so a step that is taken back still tells of its curvature.
        product = 0.0
        for j in range(n):
            product += (point[j] - anchor[j]) * (gradient[j] - kept[j])
        if 0 < product < np.inf:
            for j in range(n):
                moves[newest, j], turns[newest, j] = point[j] - anchor[j], gradient[j] - kept[j]
            small[0, newest], pairs = product, pairs + 1
        finished = False
        if value <= kept_value * (1 + resolution) + _FINE and gap < np.inf:
            idle = 0 if value < kept_value * (1 - resolution) or gap < least_gap else idle + 1
            kept_value, least_gap, length, finished = value, min(gap, least_gap), 1.0, gap <= tol * value
            bend = max(bends.sum() / (m * len(bends)), 1e-12)
            for j in range(n):
                anchor[j], kept[j] = point[j], gradient[j]
        else:
            length /= 2
        if finished or idle > _MOST_IDLE_STEPS or length < 1e-9:
            if not rough:
                return finished
            rough, idle, length, kept_value, least_gap = False, 0, 1.0, np.inf, np.inf
            for j in range(n):
                point[j] = anchor[j]
            continue

        scale = 1.0
        if pairs:
            newest = (pairs - 1) % _PAIRS
            for j in range(n):
                direction[j] = turns[newest, j]
            _precondition(direction.reshape(shape), columns, bend, lam, bias)
            scale = small[0, newest] / dot(direction, turns[newest], n)
        for j in range(n):
            direction[j] = kept[j]
        for pair in range(pairs - 1, max(pairs - _PAIRS, 0) - 1, -1):
            k = pair % _PAIRS
            small[1, k] = dot(moves[k], direction, n) / small[0, k]
            _add(-small[1, k], turns[k], direction)
        _precondition(direction.reshape(shape), columns, bend, lam, bias)
        for j in range(n):
            direction[j] *= scale
        for pair in range(max(pairs - _PAIRS, 0), pairs):
            k = pair % _PAIRS
            _add(small[1, k] - dot(turns[k], direction, n) / small[0, k], moves[k], direction)
        for j in range(n):
            point[j] = anchor[j] - length * direction[j]
    return False


@compiled
def _minimise_all(
    x: ndarray, single: ndarray, y: ndarray, possible: ndarray, lam: float, bias: int, tol: float,
    max_steps: int, points: ndarray, converged: ndarray,
) -> None:  # fmt: skip
    """Fill `points` (trials, rules, d + 1), which start at 0, and `converged`, for λ > 0.

    `y` holds each example's rule, or −1 for the negative of two classes. A class that is not `possible`
    takes no part. `single` is room for one trial in float32.
    """
    trials, m, dim = x.shape
    for t in range(trials):
        columns = np.zeros((3, dim))
        for i in range(m):
            for j in range(dim):
                shifted, single[i, j] = x[t, i, j] - x[t, 0, j], x[t, i, j]
                columns[0, j] += shifted
                columns[1, j] += shifted * shifted
        for j in range(dim):
            columns[1, j] = max(columns[1, j] / m - (columns[0, j] / m) ** 2, 0.0)
            columns[0, j] = columns[0, j] / m + x[t, 0, j]
        converged[t] = _minimise(
            x[t], single, y[t], possible[t], columns, lam, bias, tol, max_steps, points[t]
        )


def solve(
    x: Tensor, y: Tensor, possible: Tensor, lam: float, bias: str, tol: float, max_steps: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the weights (trials, rules, d), the offsets (trials, rules), and whether each trial converged.

    `possible` (trials, rules) marks the classes that take part. With one rule the labels are ±1.
    """
    (trials, m, dim), rules = x.shape, possible.shape[-1]
    points = torch.zeros(trials, rules, dim + 1, dtype=torch.float64)
    converged = torch.empty(trials, dtype=torch.bool)
    tensors = x.double(), (y if rules > 1 else y.clamp_max(0)).long(), possible
    inputs, labels, taking_part = (each.contiguous().numpy() for each in tensors)
    single, settings = np.empty((m, dim), np.float32), (lam, BIAS_CODES[bias], tol, max_steps)
    _minimise_all(inputs, single, labels, taking_part, *settings, points.numpy(), converged.numpy())
    return points[..., :-1], points[..., -1], converged
