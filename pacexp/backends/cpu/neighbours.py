"""The nearest-neighbour search on the CPU, for the points whose votes no tied distance affects.

Non-negative floats sort as their bit patterns do. Each distance's lowest bits are replaced by its
example's class or row, so one vectorised sort of integers orders the examples with no argsort.
"""

import math
from collections.abc import Iterator

import numpy as np

from pacexp.backends.constants import CASTING_VOTE
from pacexp.backends.cpu.jit import cached

_KEYS_AT_ONCE = 2**17
#: Below this, handling a trial by itself costs more than it saves.
_LEAST_WORK_OF_A_TRIAL = 2**20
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
) -> np.ndarray:
    """Fill scores (k, trials, n[, classes]); return which (trials, n) are left for votes.py.

    Those are the points that may hinge on a tied distance, or all where sorting is the slower way.
    """
    (trials, m, dim), wanted = stored.shape, np.array(ks)
    tags = targets if classes else np.broadcast_to(np.arange(m), (trials, m))
    bits = ((classes or m) - 1).bit_length()
    narrow = 0 < classes <= _MOST_CLASSES_IN_32_BITS
    bits, dtype = (bits, np.int32) if narrow else (max(bits, _LEAST_TAG_BITS), np.int64)
    depth = min(m, ks[-1] + 1)
    # A tree pays once it can skip most of the examples.
    use_tree = dim <= 8 and m > 100 * (depth + 2) * 2 ** (dim / 2) and queries.shape[1] >= 256
    work = m * (dim + 10)
    if not use_tree and work > depth * (600 + 2 * dim) and work * queries.shape[1] > _LEAST_WORK_OF_A_TRIAL:
        return np.ones(queries.shape[:2], dtype=bool)
    search = _by_tree if use_tree else _by_sorting
    tied = np.zeros(queries.shape[:2], dtype=bool)
    for trial, points, keys in search(queries, stored, tags, depth, exponent, bits, dtype):
        block, doubts = scores[:, trial, points], tied[trial, points]
        _flag_ties(keys, bits, wanted, doubts)
        if classes > 2:
            _count_classes(keys, bits, wanted, block, doubts)
        elif classes:
            _count_signs(keys, wanted, block, doubts)
        else:
            _average(keys, bits, wanted, targets[trial], block)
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
        columns = stored[trial].mT.astype(np.float64, "C")
        own_tags: np.ndarray = tags[trial].astype(dtype, "C")
        for start in range(0, n, rows):
            points = slice(start, start + rows)
            block = queries[trial, points].astype(np.float64, "C")
            keys = space[: block.shape[0] * block.shape[1] * m].reshape(*block.shape[:2], m)
            fill_keys(block, columns, own_tags, p, bits, keys, keys.view(f"f{keys.itemsize}"))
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


@cached(nogil=True)
def fill_keys(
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


@cached(nogil=True)
def _flag_ties(keys: np.ndarray, bits: int, ks: np.ndarray, tied: np.ndarray) -> None:
    """Mark the points whose k-th distance is too close to the next for their keys to order them."""
    for k in ks[ks < keys.shape[2]]:
        for trial in range(len(keys)):
            for point in range(keys.shape[1]):
                if (keys[trial, point, k] >> bits) - (keys[trial, point, k - 1] >> bits) <= 1:
                    tied[trial, point] = True


# In the next two, k is the outer loop: inner loops of one length run several times faster.
@cached(nogil=True)
def _average(keys: np.ndarray, bits: int, ks: np.ndarray, targets: np.ndarray, scores: np.ndarray) -> None:
    n, mask = keys.shape[1], (1 << bits) - 1
    for trial in range(len(keys)):
        rows, totals, seen = keys[trial], np.zeros(n), 0
        for index, k in enumerate(ks):
            for point in range(n):
                total = totals[point]
                for i in range(np.uint64(seen), np.uint64(k)):
                    total += targets[trial, np.uint64(rows[point, i] & mask)]
                totals[point], scores[index, trial, point] = total, total / k
            seen = k


@cached(nogil=True)
def _count_signs(keys: np.ndarray, ks: np.ndarray, scores: np.ndarray, tied: np.ndarray) -> None:
    n = keys.shape[1]
    for trial in range(len(keys)):
        rows, positives, seen = keys[trial], np.zeros(n, np.int32), 0
        for index, k in enumerate(ks):
            for point in range(n):
                count = positives[point]
                for i in range(np.uint64(seen), np.uint64(k)):
                    count = np.int32(count + (rows[point, i] & 1))
                positives[point], scores[index, trial, point] = count, (2 * count - k) / k
            for point in range(n if k % 2 == 0 else 0):
                if 2 * positives[point] == k:
                    scores[index, trial, point] = CASTING_VOTE * (2 * (rows[point, 0] & 1) - 1)
                    tied[trial, point] |= (rows[point, 1] >> 1) - (rows[point, 0] >> 1) <= 1
            seen = k


@cached(nogil=True)
def _count_classes(keys: np.ndarray, bits: int, ks: np.ndarray, scores: np.ndarray, tied: np.ndarray) -> None:
    counts, mask = np.empty(scores.shape[-1], np.int64), (1 << bits) - 1
    for trial in range(len(keys)):
        for point in range(keys.shape[1]):
            row, seen, most = keys[trial, point], 0, 0
            counts[:] = 0
            for index in range(len(ks)):
                for i in range(seen, ks[index]):
                    counts[row[i] & mask] += 1
                    most = max(most, counts[row[i] & mask])
                seen, leaders = ks[index], 0
                for label in range(len(counts)):
                    scores[index, trial, point, label] = counts[label] / seen
                    leaders += counts[label] == most
                if leaders > 1:
                    nearest = 0
                    while counts[row[nearest] & mask] < most:
                        nearest += 1
                    scores[index, trial, point, row[nearest] & mask] += CASTING_VOTE
                    tied[trial, point] |= (row[nearest + 1] >> bits) - (row[nearest] >> bits) <= 1
