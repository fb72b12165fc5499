"""The loop of solvers/perceptron.py, compiled for the CPU."""

import numpy as np
import torch
from torch import Tensor

from pacexp.backends.cpu.jit import cached


@cached(nogil=True, fastmath={"reassoc"})
def _cycle(
    x: np.ndarray, y: np.ndarray, bias: bool, max_updates: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    trials, m, dim = x.shape
    weights, counts = np.zeros((trials, dim + bias)), np.zeros((trials, m), np.int64)
    converged = np.zeros(trials, np.bool_)
    for trial in range(trials):
        w, rows, labels = weights[trial], x[trial], y[trial]
        at = updates = correct = 0
        while correct < m:
            score, label = 0.0, float(labels[at])
            for axis in range(dim):
                score += w[axis] * rows[at, axis]
            if label * (score + w[dim] if bias else score) > 0:
                correct += 1
            elif updates == max_updates:
                break
            else:
                for axis in range(dim):
                    w[axis] += label * rows[at, axis]
                if bias:
                    w[dim] += label
                counts[trial, at] += 1
                updates, correct = updates + 1, 0
            at = at + 1 if at + 1 < m else 0
        converged[trial] = correct == m
    return weights, counts, converged


def solve(x: Tensor, y: Tensor, bias: bool, max_updates: int) -> tuple[Tensor, ...]:
    arrays = x.contiguous().numpy(), y.float().contiguous().numpy()
    return tuple(map(torch.from_numpy, _cycle(*arrays, bias, min(max_updates, 2**62))))
