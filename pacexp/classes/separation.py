"""These functions decide which labelings hyperplanes through the origin give some feature vectors."""

import itertools
import math
from fractions import Fraction

import numpy as np
from scipy import optimize

#: Features are whitened first, and a margin below this counts as none.
_LEAST_MARGIN = 1e-10


def _unit_rows(features: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(features, axis=-1, keepdims=True)
    return features / np.where(norms > 0, norms, 1)


def _rank(values: np.ndarray, features: np.ndarray) -> int:
    return int((values > values.max() * max(features.shape) * np.finfo(float).eps).sum())


def dependence(features: np.ndarray) -> np.ndarray | None:
    """Return a linear dependence Σ a_i u_i = 0 of the normalised rows, or None if they are independent.

    The coefficient of largest size is negative.
    """
    rows = _unit_rows(features[: features.shape[1] + 1])
    if _rank(np.linalg.svd(rows, compute_uv=False), rows) == len(features):
        return None
    null = np.linalg.svd(rows)[0][:, -1]
    return np.pad(-null * np.sign(null[np.abs(null).argmax()]), (0, len(features) - len(rows)))


def separators(features: np.ndarray, labelings: np.ndarray, closed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return weights (count, p) for labelings (count, m) of features (m, p), and a mask of the realised.

    With `closed`, positive points may lie on the hyperplane. That adds nothing where a feature is constant.
    """
    rows = _unit_rows(features)
    basis, values, back = np.linalg.svd(rows, full_matrices=False)
    rank = _rank(values, rows)
    basis, unwhiten = basis[:, :rank], back[:rank] / values[:rank, None]
    weights, found = np.zeros((len(labelings), features.shape[1])), np.zeros(len(labelings), dtype=bool)
    last = np.eye(1, rank + 1, rank)[0]
    for index, y in enumerate(labelings):
        # Least-distance programming (Lawson and Hanson): this is the widest margin's direction.
        signed = y[:, None] * basis
        direction = (
            optimize.nnls(np.vstack([signed.T, np.ones(len(y))]), last, maxiter=50 * len(y))[0] @ signed
        )
        if (signed @ direction).min() > _LEAST_MARGIN * np.linalg.norm(direction):
            weights[index], found[index] = direction @ unwhiten, True
        elif closed and (touching := _touching_separator(rows, y)) is not None:
            weights[index], found[index] = touching, True
    return weights, found


def _touching_separator(rows: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Find weights with w·x ≥ 0 on the positives and w·x < 0 on the rest, as whole numbers if possible."""
    if (y > 0).all():
        return np.zeros(rows.shape[1])
    constraints = np.column_stack([-y[:, None] * rows, y < 0])
    objective = -np.eye(1, rows.shape[1] + 1, rows.shape[1])[0]
    solution = optimize.linprog(objective, constraints, np.zeros(len(y)), bounds=(-1, 1)).x
    if solution is None or solution[-1] <= 1e-6:
        return None
    weights = solution[:-1] / np.abs(solution[:-1]).max()
    fractions = [Fraction(weight).limit_denominator(10**4) for weight in weights]
    if not np.allclose([float(fraction) for fraction in fractions], weights, rtol=0, atol=1e-12):
        return weights
    common = math.lcm(*(fraction.denominator for fraction in fractions))
    return np.array([float(fraction * common) for fraction in fractions])


def general_labelings(features: np.ndarray, closed: bool, most_labels: int) -> np.ndarray | None:
    """List every labeling in order, True for +1, or return None for too many or for degenerate points.

    In rank r, each labeling is that of a hyperplane through r − 1 of the points, tilted either way at each.
    """
    rows = _unit_rows(features)
    basis, values, _ = np.linalg.svd(rows, full_matrices=False)
    m, rank = len(rows), _rank(values, rows)
    if rank < 2 or math.comb(m, rank - 1) * 2**rank * m > most_labels:
        return None
    subsets = np.array(list(itertools.combinations(range(m), rank - 1)))
    heights = np.linalg.svd(basis[subsets, :rank])[2][:, -1] @ basis[:, :rank].T
    if ((np.abs(heights) <= _LEAST_MARGIN).sum(-1) != rank - 1).any():
        return None
    tilts = np.array(list(itertools.product([False, True], repeat=rank - 1)))
    labels = np.repeat((heights > 0)[:, None], len(tilts), 1)
    np.put_along_axis(labels, subsets[:, None], tilts[None], -1)
    labels = labels.reshape(-1, m)
    packed = np.packbits(np.concatenate([labels, ~labels, np.ones((int(closed), m), dtype=bool)]), -1)
    return np.unpackbits(np.unique(packed, axis=0), -1, m).astype(bool)
