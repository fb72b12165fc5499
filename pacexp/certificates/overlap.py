"""Tell test examples that were taken from the training sample from those that recur by nature."""

import math

import numpy as np
from scipy import special
from torch import Tensor

from pacexp._core.resources import slices

#: About the chance that independent samples are taken for copies.
_FALSE_ALARM = 1e-6
_NUMBERS_AT_ONCE = 2**20


def fingerprints(x: Tensor, y: Tensor) -> np.ndarray:
    """A 64-bit hash of each example of x (n, d) and y (n,), rounded to float32."""
    factors = np.random.default_rng(0).integers(2**64, size=x.shape[1] + 1, dtype=np.uint64) | np.uint64(1)

    def bits(values: Tensor) -> np.ndarray:
        return values.cpu().float().numpy().view(np.uint32).astype(np.uint64)

    parts = slices(len(x), _NUMBERS_AT_ONCE // x.shape[1])
    return np.concatenate([bits(x[part]) @ factors[1:] for part in parts]) + bits(y) * factors[0]


def are_copies(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two samples' fingerprints have more in common than independent samples would."""
    short, long = sorted((first, second), key=len)
    total = len(short) + len(long)
    _, codes, counts = np.unique(np.concatenate([short, long]), return_inverse=True, return_counts=True)
    # The rows are exchangeable, so an example that occurs twice lies in both samples with a known chance.
    pairs, in_short = counts == 2, np.bincount(codes[: len(short)], minlength=len(counts))
    across, chance = int((pairs & (in_short == 1)).sum()), 2 * len(short) * len(long) / (total * (total - 1))
    if across and special.bdtrc(across - 1, int(pairs.sum()), chance) < _FALSE_ALARM:
        return True
    # On a small domain every example recurs, but a whole sample does not recur in its order.
    log_chance = math.log(len(long)) + np.log(counts[codes[: len(short)]] / total).sum()
    return log_chance < math.log(_FALSE_ALARM) and short.tobytes() in long.tobytes()
