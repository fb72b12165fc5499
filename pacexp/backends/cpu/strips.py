"""The heaviest axis-parallel rectangle on the CPU, in O(m² log m)."""

import numpy as np
import torch
from torch import Tensor

from pacexp.backends.cpu.jit import cached


@cached(nogil=True)
def best_strips_compiled(columns: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Grow a strip upwards from each bottom row, while a segment tree keeps its heaviest interval."""
    trials, m = rows.shape
    leaves = 1
    while leaves < m:
        leaves *= 2
    # For the columns under each node: their sum, and their best prefix, suffix and interval.
    tree = np.empty((2 * leaves, 4))
    strips = np.zeros((trials, 2), np.int64)
    order, has_positive = np.empty(m, np.int64), np.empty(m, np.bool_)
    filled = np.empty(m, np.int64)
    for trial in range(trials):
        row, column, weight = rows[trial], columns[trial], weights[trial]
        filled[:], has_positive[:] = 0, False
        remaining = 0.0
        for i in range(m):
            order[row[i] + filled[row[i]]] = i
            filled[row[i]] += 1
            has_positive[row[i]] |= weight[i] > 0
            remaining += max(weight[i], 0.0)
        best = -1.0
        for bottom in range(m):
            if has_positive[bottom] and remaining > best:
                tree[:] = 0.0
                for i in order[bottom:]:
                    node = leaves + column[i]
                    tree[node, 0] += weight[i]
                    tree[node, 1] = tree[node, 2] = tree[node, 3] = max(tree[node, 0], 0.0)
                    while node > 1:
                        node //= 2
                        left, right = 2 * node, 2 * node + 1
                        tree[node, 0] = tree[left, 0] + tree[right, 0]
                        tree[node, 1] = max(tree[left, 1], tree[left, 0] + tree[right, 1])
                        tree[node, 2] = max(tree[right, 2], tree[right, 0] + tree[left, 2])
                        tree[node, 3] = max(tree[left, 3], tree[right, 3], tree[left, 2] + tree[right, 1])
                    top = row[i]
                    if i == order[top + filled[top] - 1] and has_positive[top] and tree[1, 3] > best:
                        best = tree[1, 3]
                        strips[trial, 0], strips[trial, 1] = bottom, top
            remaining -= max(weight[order[bottom]], 0.0)
    return strips


def best_strips(columns: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Return the same rows as `best_strips` in classes/boxes.py."""
    return torch.from_numpy(best_strips_compiled(columns.numpy(), rows.numpy(), weights.numpy()))
