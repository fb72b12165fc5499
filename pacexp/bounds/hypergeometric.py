"""The tightest VC bound inverts the hypergeometric tail (Leboeuf, LeBlanc and Marchand)."""

import functools
import math

import numpy as np

from pacexp.bounds.arrays import Numbers, counts, log_inverse, part_of, plain
from pacexp.bounds.growth import AnyGrowth, log_growth
from pacexp.bounds.inversions import kl_inverse, log_choose

_TERMS_AT_ONCE = 128


def _tail_over_last_term(k: np.ndarray, m: float, marked: np.ndarray, total: float) -> np.ndarray:
    """Return P(at most k marked)/P(exactly k marked), for k below the mean, where the terms shrink."""
    ratio, last, marked = np.ones_like(k), np.ones_like(k), marked[:, None]
    j = k[:, None] - np.arange(_TERMS_AT_ONCE)
    while (last > 1e-18).any():
        shrink = np.maximum(j, 0) * np.maximum(total - marked - m + j, 0) / ((marked - j + 1) * (m - j + 1))
        terms = last[:, None] * shrink.cumprod(-1)
        ratio, last, j = ratio + terms.sum(-1), terms[:, -1], j - _TERMS_AT_ONCE
    return ratio


def _least_marked(k: np.ndarray, m: float, m_ghost: float, cost: float) -> np.ndarray:
    """Return, for each k < m, the least K with ln P(at most k marked in m draws) ≤ −cost.

    That logarithm is concave in K. So a step along its last difference, from a K that is large
    enough, lands on another that is, and a step of 0 shows that K is the least.
    """
    total = m + m_ghost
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


@functools.lru_cache(maxsize=256)
def _known_values(m: float, m_ghost: float, cost: float) -> dict[float, float]:
    """Return the cache of the bound by error count, which pays since chunks of trials repeat the counts."""
    return {m: 1.0}


def _invert(errors: list[float], m: float, m_ghost: float, cost: float) -> list[float]:
    known = _known_values(m, m_ghost, cost)
    if missing := [k for k in set(errors) if k not in known]:
        k = np.array(missing)
        values = np.maximum(1, _least_marked(k, m, m_ghost, cost) - 1 - k) / m_ghost
        known.update(zip(missing, values.tolist(), strict=True))
    return [known[k] for k in errors]


def hypergeometric_vc(k: Numbers, m: Numbers, m_ghost: Numbers, growth: AnyGrowth, delta: Numbers) -> Numbers:
    """Return the hypergeometric VC bound on the risk, max(1, K − 1 − k)/m_ghost, or 1 when k = m.

    It is usually the tightest of the VC bounds. With probability 1 − δ, no rule of the class with k errors
    has a larger risk. K is the least number of marked items among M = m + m_ghost such that m draws without
    replacement hold at most k of them with probability at most δ/(4τ(M)). `m_ghost` must not depend on k;
    runs use 4m.

    >>> hypergeometric_vc([0, 100], 1000, 4000, ("sauer", 3), 0.05).round(3).tolist()
    [0.031, 0.191]
    """
    m, m_ghost = counts("m", m), counts("m_ghost", m_ghost)
    cost = math.log(4) + log_growth(m + m_ghost, growth) + log_inverse(delta)
    k, settings = part_of("k", k, m), np.broadcast(m, m_ghost, cost)
    values = np.empty(np.broadcast_shapes(k.shape, settings.shape))
    for setting in set(settings):
        own = np.broadcast_to(
            (m == setting[0]) & (m_ghost == setting[1]) & (cost == setting[2]), values.shape
        )
        values[own] = _invert(np.broadcast_to(k, values.shape)[own].tolist(), *map(float, setting))
    return plain(values)
