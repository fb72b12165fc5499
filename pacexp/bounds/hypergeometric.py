"""The VC bound that inverts the hypergeometric tail (Leboeuf, LeBlanc and Marchand)."""

import functools
import math

import numpy as np

from pacexp.bounds.arrays import Numbers, counts, log_inverse, part_of, plain
from pacexp.bounds.growth import AnyGrowth, log_growth
from pacexp.bounds.inversions import kl_inverse, log_choose

__all__ = ["hypergeometric_vc"]

#: Neighbouring error counts are inverted together and cached, as every chunk of trials meets the same ones.
_BLOCK = 64
_TERMS_AT_ONCE = 128


def _tail_over_last_term(k: np.ndarray, m: float, marked: np.ndarray, total: float) -> np.ndarray:
    """P(at most k marked)/P(exactly k marked), below the mean, where the terms shrink."""
    ratio, last, marked = np.ones_like(k), np.ones_like(k), marked[:, None]
    j = k[:, None] - np.arange(_TERMS_AT_ONCE)
    while (last > 1e-18).any():
        shrink = np.maximum(j, 0) * np.maximum(total - marked - m + j, 0) / ((marked - j + 1) * (m - j + 1))
        terms = last[:, None] * shrink.cumprod(-1)
        ratio, last, j = ratio + terms.sum(-1), terms[:, -1], j - _TERMS_AT_ONCE
    return ratio


@functools.lru_cache(maxsize=4096)
def _least_marked(block: int, m: float, m_ghost: float, cost: float) -> np.ndarray:
    """For a block of k: the least K with ln P(at most k marked in m draws) ≤ −cost.

    That logarithm is concave in K. So a step along its last difference, from a K that is large
    enough, lands on another that is, and a step of 0 shows that K is the least.
    """
    k, total = np.arange(block * _BLOCK, min((block + 1) * _BLOCK, m), dtype=np.float64), m + m_ghost
    # Drawing without replacement obeys Chernoff's bound too, which gives a start that is large enough.
    marked = np.minimum(np.ceil(total * kl_inverse(k / m, cost / m)), m_ghost + k)
    # The allowance for rounding keeps a near tie on the safe side.
    target = float(log_choose(total, m)) * (1 - 1e-15) - cost * (1 + 1e-13)
    while True:
        ratio = _tail_over_last_term(k, m, marked, total)
        ways = log_choose(np.stack([marked, total - marked]), np.stack([k, m - k])).sum(0)
        room = target - ways - np.log(ratio)
        slope = np.log1p((marked - k) * (m - k) / ((m_ghost - marked + k + 1) * marked * ratio))
        step = np.floor(np.maximum(room, 0) / slope)
        if not step.any():
            # Only the cap m_ghost + k can be too small, and one more makes the probability 0.
            return marked + (room < 0)
        marked = marked - step


def hypergeometric_vc(k: Numbers, m: Numbers, m_ghost: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """max(1, K − 1 − k)/m_ghost, and 1 when k = m: the tightest of the VC bounds.

    With probability 1 − δ, no rule of the class with k errors has a larger risk. K is the least
    number of marked items among M = m + m_ghost such that m draws without replacement hold at most k
    of them with probability at most δ/(4τ(M)). `m_ghost` must not depend on k; 4m serves.

    >>> hypergeometric_vc([0, 100], 1000, 4000, ("sauer", 3), 0.05).round(3).tolist()
    [0.031, 0.191]
    """
    m, m_ghost = counts("m", m), counts("m_ghost", m_ghost)
    cost = math.log(4) + log_growth(m + m_ghost, growth) + log_inverse(delta)
    arguments = np.broadcast_arrays(part_of("k", k, m), m, m_ghost, cost)

    @functools.cache
    def invert(k: float, m: float, m_ghost: float, cost: float) -> float:
        if k == m:
            return 1.0
        block, offset = divmod(int(k), _BLOCK)
        return max(1, _least_marked(block, m, m_ghost, cost)[offset] - 1 - k) / m_ghost

    values = list(map(invert, *(each.ravel().tolist() for each in arguments)))
    return plain(np.reshape(values, arguments[0].shape))
