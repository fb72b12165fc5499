"""Nearest-neighbour votes on the CPU under the full tie rules, without sorting all the examples.

Float32 distances with a bound on their error rule most examples out. The rest are measured in float64.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from pacexp._core.resources import slices
from pacexp.backends.constants import CASTING_VOTE, SAME_DISTANCE
from pacexp.backends.cpu.jit import compiled, inner, merged
from pacexp.backends.cpu.neighbours import fill_keys, untied_scores

_DISTANCES_AT_ONCE = 2**20
_LEAST_ROWS = 64
_BLOCK = 32
#: With few columns and many examples, it pays to answer equal queries once.
_MOST_REPEATING_DIMS, _LEAST_TO_MERGE = 8, 2048
#: Squared norms above this could overflow float32, and differences below its inverse may have underflowed.
_LARGE = 1e30

#: Some queries, their rough values against all examples, the examples' ranges, and each query's own error.
Block = tuple[slice, ndarray, ndarray, ndarray]


def _exact_shares(
    queries: ndarray, stored: ndarray, targets: ndarray, ks: list[int], classes: int, exponent: float
) -> ndarray:
    """Return each class's share of the votes, or the mean target, as (k, n, classes or 1), for one trial."""
    (m, dim), wanted, values = stored.shape, np.array(ks), targets.astype(float)
    copies: slice | ndarray = slice(None)
    if dim <= _MOST_REPEATING_DIMS and m >= _LEAST_TO_MERGE:
        queries, copies = np.unique(queries, axis=0, return_inverse=True)
    queries, stored = np.ascontiguousarray(queries, float), np.ascontiguousarray(stored, float)
    shares = np.zeros((len(queries), len(ks), max(classes, 1)))
    rows = min(len(queries), max(_LEAST_ROWS, _DISTANCES_AT_ONCE // max(m, dim)))
    blocks = (
        _products(queries, stored, rows) if exponent == 2 else _distances(queries, stored, rows, exponent)
    )
    for part, rough, ranges, doubts in blocks:
        _vote_all(
            queries[part], stored, values, rough, ranges, doubts, wanted, classes, exponent, shares[part]
        )
    return shares[copies].swapaxes(0, 1)


def _products(queries: ndarray, stored: ndarray, rows: int) -> Iterator[Block]:
    """Yield float32 inner products, which order Euclidean distances roughly."""
    # Any centre and scale give the right votes. Typical ones keep the errors small.
    few = stored[:: 1 + len(stored) // 16]
    centre = few.mean(0)
    scale = 1 / max(float(np.abs(few - centre).max()) or 1.0, 1e-150)
    shrunk, block = np.empty(stored.shape, float32), np.empty((rows, len(centre)), float32)
    ranges, own = np.empty((2, len(stored)), float32), np.zeros((2, rows), float32)
    _shrink(stored, centre, scale, shrunk, ranges)
    for part in slices(len(queries), rows):
        _shrink(points := queries[part], centre, scale, block, own)
        # The error bound assumes a true float32 product, which torch's settings could lower.
        yield part, block[: len(points)] @ shrunk.T, ranges, own[1] - own[0]


def _distances(queries: ndarray, stored: ndarray, rows: int, exponent: float) -> Iterator[Block]:
    """Yield distances in the other metrics, computed in float64 and rounded to float32."""
    columns, tags = stored.T.copy()[None], np.zeros((1, len(stored)), np.int32)
    for part in slices(len(queries), rows):
        rough = np.empty((1, len(queries[part]), len(stored)), float32)
        fill_keys(queries[None, part], columns, tags, exponent, 0, rough.view(np.int32), rough)
        yield part, rough[0], np.zeros((2, len(stored)), float32), np.zeros(rows, float32)


@compiled
def _shrink(x: ndarray, centre: ndarray, scale: float, out: ndarray, ranges: ndarray) -> None:
    """Set out = (x − centre) · scale in float32, and `ranges` a little below and above its squared norms.

    For two rows, |u − v|² + 2 u·v, with the product in float32, lies between the sums of their ranges.
    """
    error = (x.shape[1] + 16) * 2.0**-23
    for i in range(len(x)):
        total = 0.0
        for j in range(x.shape[1]):
            value = (x[i, j] - centre[j]) * scale
            out[i, j], total = value, total + value * value
        ranges[0, i], ranges[1, i] = total * (1 - error), total * (1 + error)
        if not total < _LARGE:
            ranges[0, i], ranges[1, i] = -np.inf, np.inf
            for j in range(x.shape[1]):
                out[i, j] = 0


@inner
def _sink(keys: ndarray, items: ndarray, place: int, size: int, key: float, item: int) -> None:
    """Put a key in a heap, whose largest is first, at or below `place`."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and keys[child + 1] > keys[child]:
            child += 1
        if not keys[child] > key:
            break
        keys[place], items[place], place = keys[child], items[child], child
    keys[place], items[place] = key, item


@merged
def _candidates(
    rough: ndarray, weight: float32, ranges: ndarray, doubt: float, depth: int, heap: ndarray, found: ndarray
) -> int:
    """Fill found[0] with the examples that may be as near as the `depth` nearest; return their number."""
    low, high, kept, unused = ranges[0], ranges[1], found[0], found[1]
    for i in range(depth):
        heap[i] = np.inf
    count, limit = 0, float32(np.inf)
    for first in range(0, len(rough), _BLOCK):
        hits, start, stop = np.int32(0), uint64(first), uint64(min(first + _BLOCK, len(rough)))
        for i in range(start, stop):
            hits = np.int32(hits + (low[i] + weight * rough[i] <= limit))
        for i in range(start, stop if hits else start):
            if low[i] + weight * rough[i] <= limit:
                kept[count], count, most = i, count + 1, np.float64(high[i] + weight * rough[i])
                if most < heap[0]:
                    _sink(heap, unused, np.int64(0), depth, most, count)
                    limit = float32(heap[0] + 1e-6 * abs(heap[0]) + doubt + 1 / _LARGE)
    left = 0
    for place in range(count):
        i = kept[left] = kept[place]
        left += low[i] + weight * rough[i] <= limit
    return left


@merged
def _sort_by_distance(
    point: ndarray, stored: ndarray, exponent: float, near: ndarray, distances: ndarray
) -> None:
    count = len(near)
    for place in range(count):
        total, i = 0.0, uint64(near[place])
        if exponent == 2:
            for j in range(uint64(len(point))):
                total += (stored[i, j] - point[j]) ** 2
            total = np.sqrt(total)
        else:
            for j in range(uint64(len(point))):
                gap = abs(stored[i, j] - point[j])
                total = max(total, gap) if exponent == math.inf else total + gap
        distances[place] = total
    for place in range(count // 2 - 1, -1, -1):
        _sink(distances, near, place, count, distances[place], near[place])
    for last in range(count - 1, 0, -1):
        key, item, distances[last], near[last] = distances[last], near[last], distances[0], near[0]
        _sink(distances, near, np.int64(0), last, key, item)


@merged
def _tally(
    near: ndarray,
    ends: ndarray,
    targets: ndarray,
    k: int,
    classes: int,
    out: ndarray,
    work: ndarray,
) -> bool:
    """Fill `out` from examples sorted by distance, and return whether they decide the vote.

    A shell is a run of examples at one distance, and `ends` holds the end of each example's shell.
    """
    start = 0
    while ends[start] < k:
        start = ends[start]
    size, most, leaders = ends[start] - start, 0.0, 0
    for label in range(len(out)):
        out[label] = 0.0
    # Scaled by the size of the last shell, votes are whole numbers and their ties exact.
    for place in range(start + size):
        target, votes = targets[near[place]], size if place < start else k - start
        out[int(target) if classes else 0] += votes if classes else votes * target
    for label in range(classes):
        most = max(most, out[label])
    leading, counts = work[0], work[1]
    for label in range(len(out)):
        leading[label], out[label] = classes > 0 and out[label] == most, out[label] / (size * k)
        leaders += leading[label]
    if leaders < 2:
        return True
    start = 0
    while leaders > 1 and start < len(near):
        for label in range(classes):
            counts[label] = 0
        top = leaders = 0
        for place in range(start, ends[start]):
            label = int(targets[near[place]])
            counts[label] += leading[label]
            top = max(top, counts[label])
        for label in range(classes):
            leading[label] &= counts[label] == top
            leaders += leading[label]
        start = ends[start]
    for label in range(classes):
        out[label] += CASTING_VOTE * leading[label]
    return leaders == 1


@compiled
def _vote_all(
    queries: ndarray, stored: ndarray, targets: ndarray, rough: ndarray, ranges: ndarray, doubts: ndarray,
    ks: ndarray, classes: int, exponent: float, shares: ndarray,
) -> None:  # fmt: skip
    m = len(stored)
    found, distances, work = np.empty((2, m), np.int64), np.empty(m), np.empty((2, shares.shape[2]), np.int64)
    near, ends, weight = found[0], found[1], float32(-2 if exponent == 2 else 1)
    for point in range(len(queries)):
        depth, settled = ks[-1], False
        while not settled:
            count = _candidates(rough[point], weight, ranges, doubts[point], depth, distances, found)
            _sort_by_distance(queries[point], stored, exponent, near[:count], distances)
            for place in range(count - 1, -1, -1):
                last = place + 1 == count or distances[place + 1] > distances[place] * (1 + SAME_DISTANCE)
                ends[place] = place + 1 if last else ends[place + 1]
            # Farther shells may lack members. A vote that needs them looks deeper.
            whole, settled = ends[depth - 1], True
            for index in range(len(ks)):
                out = shares[point, index]
                settled &= _tally(near[:whole], ends, targets, ks[index], classes, out, work)
            depth, settled = min(m, 3 * whole), settled or whole == m


def fill_scores(
    queries: Tensor,
    stored: Tensor,
    targets: Tensor,
    out: Tensor,
    ks: list[int],
    classes: int,
    exponent: float,
) -> None:
    """Fill `out` (k, trials, n[, classes]) by the quick search, and apply the tie rules where it doubts."""
    points, examples, values, scores = (each.numpy() for each in (queries, stored, targets, out))
    left = untied_scores(points, examples, values, scores, ks, classes, exponent)
    for trial in np.flatnonzero(left.any(-1)):
        rows = slice(None) if left[trial].all() else left[trial]
        shares = _exact_shares(points[trial, rows], examples[trial], values[trial], ks, classes, exponent)
        if classes <= 2:
            shares = shares[..., 1] - shares[..., 0] if classes else shares[..., 0]
        scores[:, trial, rows] = shares
