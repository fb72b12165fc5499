"""The method of solvers/newton.py, for logistic regression with two classes on the CPU."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from pacexp.backends.constants import NEWTON_STEPS, RESOLUTION, SHORT_STEP
from pacexp.backends.cpu.jit import compiled, exp_minus, inner, merged
from pacexp.backends.cpu.passes import (
    BIAS_CODES,
    FREE,
    NONE,
    TILE,
    Inputs,
    as_arrays,
    combine,
    dot,
    factorise,
    load,
    shortfalls,
    substitute,
)

#: A sample with this many examples a dimension starts from a rough fit to its first eighth.
_WARM_RATIO = 96
_WARM_TOL = 1e-2


@inner
def _derivatives(deficit: ndarray, slope: ndarray, bend: ndarray) -> tuple[float, float]:
    """Fill the loss's slopes and curvatures at margins −deficit; return the summed loss and the errors."""
    linear = errors = 0.0
    # One logarithm serves a tile's factors, which lie in (1, 2] and so cannot overflow.
    product = 1.0
    for i in range(len(deficit)):
        u = deficit[i]
        small = exp_minus(abs(u))
        share = 1 / (1 + small)
        slope[i], bend[i] = share if u > 0 else small * share, small * share * share
        linear += max(u, 0.0)
        errors += 1.0 if u >= 0 else 0.0
        product *= 1 + small
    if product > 2:
        return linear + np.log(product), errors
    # Near 1 the product has rounded away the digits that matter.
    for i in range(len(deficit)):
        linear += np.log1p(exp_minus(abs(deficit[i])))
    return linear, errors


@merged
def _minimise(
    z: ndarray, m: int, penalty: ndarray, unbounded_if_separated: bool, tol: float, point: ndarray,
    per_example: ndarray,
) -> bool:  # fmt: skip
    """Minimise over the first m examples, from `point` and into it; return whether that converged."""
    rows, n = len(z), len(penalty)
    hessian, small = np.empty((rows, rows)), np.zeros((3, rows))
    anchor, gradient, move, kept_value = small[0], small[1], small[2], np.inf
    for _ in range(NEWTON_STEPS):
        value = errors = 0.0
        for start in range(0, m, TILE):
            first, count = np.uint64(start), min(TILE, m - start)
            deficit, slope, bend = per_example[0][:count], per_example[1][:count], per_example[2][:count]
            shortfalls(z, first, point, 0.0, deficit)
            loss, wrong = _derivatives(deficit, slope, bend)
            value, errors = value + loss / m, errors + wrong
            combine(z, first, slope, 1 / m, gradient)
            for j in range(n):
                for i in range(np.uint64(count)):
                    slope[i] = bend[i] * z[j, first + i]
                combine(z, first, slope, 1 / m, hessian[j][: j // 3 * 3 + 3])
        if unbounded_if_separated and errors == 0:
            return False
        for j in range(n):
            value += penalty[j] * point[j] ** 2
            move[j] = gradient[j] = 2 * penalty[j] * point[j] - gradient[j]
        if not value <= kept_value * (1 + RESOLUTION):
            for j in range(n):
                point[j] = (point[j] + anchor[j]) / 2
            continue
        for j in range(n):
            hessian[j, j] += 2 * penalty[j]
        factorise(hessian, n, 2e-15)
        substitute(hessian, n, move)
        decrease, kept_value = dot(gradient, move, n) / 2, value
        converged = abs(decrease) <= tol * value and (penalty[0] > 0 or dot(move, move, n) <= SHORT_STEP**2)
        if not (converged or decrease > RESOLUTION * value):
            return False
        for j in range(n):
            anchor[j], point[j] = point[j], point[j] - move[j]
        if converged:
            return True
    for j in range(n):
        point[j] = anchor[j]
    return False


@compiled
def _newton_all(
    x: Inputs, y: ndarray, z: ndarray, per_example: ndarray, lam: float, bias: int, tol: float,
    weights: ndarray, converged: ndarray,
) -> None:  # fmt: skip
    """Fill weights (trials, dim + 1), the bias last, and `converged` (trials,)."""
    (trials, m), dim = y.shape, x[0].shape[2]
    rows = len(z)
    centre, point = np.zeros(dim), np.zeros(rows)
    penalty = np.zeros(dim + (bias != NONE))
    for j in range(dim if bias == FREE else len(penalty)):
        penalty[j] = lam
    for t in range(trials):
        load(x, y, t, bias, z, centre)
        votes = head = 0.0
        for i in range(m):
            votes += y[t, i]
            head += y[t, i] if i < m // 8 else 0.0
        for j in range(rows):
            point[j] = 0.0
        # A sample sorted by label has no representative first eighth.
        warm = lam > 0 and m >= _WARM_RATIO * dim and abs(head) < m // 8
        unbounded = lam == 0 or (bias == FREE and abs(votes) == m)
        for stage in range(0 if warm else 1, 2):
            size, goal = (m, tol) if stage else (m // 8, _WARM_TOL)
            converged[t] = _minimise(z, size, penalty, unbounded, goal, point, per_example)
        for j in range(dim):
            weights[t, j] = point[j]
        weights[t, dim] = 0.0 if bias == NONE else point[dim] - dot(point, centre, dim)


def solve(x: Tensor, y: Tensor, lam: float, bias: str, tol: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the weights (trials, 1, d), the offsets (trials, 1), and whether each trial converged."""
    rules = torch.empty(len(x), x.shape[-1] + 1, dtype=torch.float64)
    converged, code = torch.empty(len(x), dtype=torch.bool), BIAS_CODES[bias]
    _newton_all(*as_arrays(x, y, code), lam, code, tol, rules.numpy(), converged.numpy())
    return rules[:, None, :-1], rules[:, -1:], converged
