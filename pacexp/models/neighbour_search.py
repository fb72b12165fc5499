"""The nearest-neighbour search on the CPU, for the points whose votes no tied distance affects.

Non-negative floats sort as their bit patterns do. Each distance's lowest bits are replaced by its
example's class or row, so one vectorised sort of integers orders the examples with no argsort.
"""

import math
from collections.abc import Iterator

import numpy as np
from numba import njit

_KEYS_AT_ONCE = 2**17
_MOST_CLASSES_IN_32_BITS = 16
#: In 64-bit keys, enough bits that distinct keys are never tied distances.
_LEAST_TAG_BITS = 16

Block = tuple[slice, slice, np.ndarray]


def untied_scores(
    queries: np.ndarray,
    stored: np.ndarray,
    targets: np.ndarray,
    scores: np.ndarray,
    ks: list[int],
    classes: int,
    exponent: float,
    casting_vote: float,
) -> np.ndarray:
    """Fill scores (k, trials, n[, classes]); return which (trials, n) may hinge on a tied distance."""
    (trials, m, dim), wanted = stored.shape, np.array(ks)
    tags = targets if classes else np.broadcast_to(np.arange(m), (trials, m))
    bits = ((classes or m) - 1).bit_length()
    narrow = 0 < classes <= _MOST_CLASSES_IN_32_BITS
    bits, dtype = (bits, np.int32) if narrow else (max(bits, _LEAST_TAG_BITS), np.int64)
    depth = min(m, ks[-1] + 1)
    # A tree pays once it can skip most of the examples.
    use_tree = dim <= 8 and m > 100 * (depth + 2) * 2 ** (dim / 2) and queries.shape[1] >= 256
    search = _by_tree if use_tree else _by_sorting
    tied = np.zeros(queries.shape[:2], dtype=bool)
    for trial, points, keys in search(queries, stored, tags, depth, exponent, bits, dtype):
        corner = trial.start, points.start
        if classes > 2:
            _count_classes(keys, bits, wanted, casting_vote, scores, tied, *corner)
        elif classes:
            _count_signs(keys, bits, wanted, casting_vote, scores, tied, *corner)
        else:
            _average(keys, bits, wanted, targets[trial].astype(np.float64), scores, tied, *corner)
    return tied


def _by_sorting(
    queries: np.ndarray, stored: np.ndarray, tags: np.ndarray, depth: int, p: float, bits: int, dtype: type
) -> Iterator[Block]:
    (trials, m, _), n = stored.shape, queries.shape[1]
    rows = max(1, _KEYS_AT_ONCE // m)
    step = max(1, rows // max(1, n))
    space: np.ndarray = np.empty(rows * m, dtype)
    for first in range(0, trials, step):
        trial = slice(first, first + step)
        columns, own_tags = stored[trial].mT.astype(np.float64, "C"), tags[trial].astype(dtype, "C")
        for start in range(0, n, rows):
            points = slice(start, start + rows)
            block = queries[trial, points].astype(np.float64, "C")
            keys = space[: block.shape[0] * block.shape[1] * m].reshape(*block.shape[:2], m)
            _fill_keys(block, columns, own_tags, p, bits, keys, keys.view(f"f{keys.itemsize}"))
            if m > max(256, 2 * depth):
                keys.partition(depth - 1)
                keys[..., :depth].sort()
            else:
                keys.sort()
            yield trial, points, keys


def _by_tree(
    queries: np.ndarray, stored: np.ndarray, tags: np.ndarray, depth: int, p: float, bits: int, dtype: type
) -> Iterator[Block]:
    from scipy.spatial import KDTree

    rows = max(1, _KEYS_AT_ONCE // depth)
    for trial, examples in enumerate(stored):
        tree = KDTree(examples, balanced_tree=False)
        for start in range(0, queries.shape[1], rows):
            distances, nearest = tree.query(queries[trial, start : start + rows], depth, p=p)
            with np.errstate(over="ignore"):
                keys = distances.astype(f"f{np.dtype(dtype).itemsize}").view(dtype)
            keys = keys >> bits << bits | tags[trial][nearest].astype(dtype)
            yield slice(trial, trial + 1), slice(start, start + rows), keys[None]


@njit(cache=True, nogil=True)
def _fill_keys(
    queries: np.ndarray,
    columns: np.ndarray,
    tags: np.ndarray,
    exponent: float,
    bits: int,
    keys: np.ndarray,
    keys_as_floats: np.ndarray,
) -> None:
    trials, dim, m = columns.shape
    total, mask = np.empty(m), -(1 << bits)
    for trial in range(trials):
        for point in range(queries.shape[1]):
            total[:] = 0.0
            for axis in range(dim):
                here, column = queries[trial, point, axis], columns[trial, axis]
                if exponent == 2:
                    for i in range(m):
                        total[i] += (column[i] - here) ** 2
                elif exponent == math.inf:
                    for i in range(m):
                        total[i] = max(total[i], abs(column[i] - here))
                else:
                    for i in range(m):
                        total[i] += abs(column[i] - here)
            floats, row, own_tags = keys_as_floats[trial, point], keys[trial, point], tags[trial]
            for i in range(m):
                floats[i] = total[i]
            for i in range(m):
                row[i] = row[i] & mask | own_tags[i]


@njit(cache=True, nogil=True, inline="always")
def _may_tie(row: np.ndarray, k: int, bits: int) -> bool:
    """Whether the k-th distance is too close to the next for their keys to order them."""
    return k < len(row) and (row[k] >> bits) - (row[k - 1] >> bits) <= 1


@njit(cache=True, nogil=True)
def _average(
    keys: np.ndarray,
    bits: int,
    ks: np.ndarray,
    targets: np.ndarray,
    scores: np.ndarray,
    tied: np.ndarray,
    first_trial: int,
    first_point: int,
) -> None:
    for trial, point in np.ndindex(keys.shape[:2]):
        row, total, seen, doubt = keys[trial, point], 0.0, 0, False
        for index, k in enumerate(ks):
            for key in row[seen:k]:
                total += targets[trial, key & ((1 << bits) - 1)]
            seen, doubt = k, doubt | _may_tie(row, k, bits)
            scores[index, first_trial + trial, first_point + point] = total / k
        tied[first_trial + trial, first_point + point] = doubt


@njit(cache=True, nogil=True)
def _count_signs(
    keys: np.ndarray,
    bits: int,
    ks: np.ndarray,
    casting_vote: float,
    scores: np.ndarray,
    tied: np.ndarray,
    first_trial: int,
    first_point: int,
) -> None:
    for trial, point in np.ndindex(keys.shape[:2]):
        row, positives, seen, doubt = keys[trial, point], 0, 0, False
        for index, k in enumerate(ks):
            for i in range(np.uint64(seen), np.uint64(k)):
                positives += row[i] & 1
            seen, doubt = k, doubt | _may_tie(row, k, bits)
            score = (2 * positives - k) / k
            if 2 * positives == k:
                score, doubt = casting_vote * (2 * (row[0] & 1) - 1), doubt | _may_tie(row, 1, bits)
            scores[index, first_trial + trial, first_point + point] = score
        tied[first_trial + trial, first_point + point] = doubt


@njit(cache=True, nogil=True)
def _count_classes(
    keys: np.ndarray,
    bits: int,
    ks: np.ndarray,
    casting_vote: float,
    scores: np.ndarray,
    tied: np.ndarray,
    first_trial: int,
    first_point: int,
) -> None:
    counts, mask = np.empty(scores.shape[-1], np.int64), (1 << bits) - 1
    for trial, point in np.ndindex(keys.shape[:2]):
        row, seen, most, doubt = keys[trial, point], 0, 0, False
        counts[:] = 0
        for index, k in enumerate(ks):
            for key in row[seen:k]:
                counts[key & mask] += 1
                most = max(most, counts[key & mask])
            seen, doubt = k, doubt | _may_tie(row, k, bits)
            shares, leaders = scores[index, first_trial + trial, first_point + point], 0
            for label, count in enumerate(counts):
                shares[label] = count / k
                leaders += count == most
            if leaders > 1:
                nearest = 0
                while counts[row[nearest] & mask] < most:
                    nearest += 1
                shares[row[nearest] & mask] += casting_vote
                doubt |= _may_tie(row, nearest + 1, bits)
        tied[first_trial + trial, first_point + point] = doubt
