"""These confidence limits invert a binomial tail, a relative entropy or a bet, and round to the safe side.

Each is solved in log space for t = −ln(1 − p), in which its equation is convex. Newton's method,
started above the root, then descends to it and never crosses it.
"""

import math

import numpy as np
from scipy import special

from pacexp._core.errors import InputError
from pacexp.bounds.arrays import Numbers, counts, log_inverse, numbers, part_of, plain

#: Roots are raised by this factor, which covers their rounding error.
_PADDING = 1 + 1e-11
_NEWTON_STEPS = 100
_UNDERFLOW = 1e-200
#: Every bound is 1 at this cost, so larger and infinite costs are cut to it.
_MOST_NATS = 1e100
#: The shares of its capital that each bettor stakes. The small ones suit large samples.
_STAKES = 0.9 / 2.0 ** np.arange(10)
#: From this t on, 1 − exp(−t) is 1 in float64.
_MOST_T = 40.0


def _stirling_error(n: np.ndarray) -> np.ndarray:
    """Return ln n! − (n ln n − n), for n ≥ 0."""
    small, large = np.minimum(n, 30), np.maximum(n, 30)
    z = (1 / large) ** 2
    series = 0.5 * np.log(2 * math.pi * large) + (1 / 12 - z * (1 / 360 - z * (1 / 1260 - z / 1680))) / large
    return np.where(n < 30, special.gammaln(small + 1) - special.xlogy(small, small) + small, series)


def log_choose(n: Numbers, k: Numbers) -> np.ndarray:
    """Return ln C(n, k) for 0 ≤ k ≤ n. A difference of log-gammas would lose six digits at n = 10⁹."""
    n, k = np.asarray(n, dtype=np.float64), np.asarray(k, dtype=np.float64)
    k = np.minimum(k, n - k)
    share = k / np.maximum(n, 1)
    entropy = -special.xlogy(k, share) - (n - k) * np.log1p(-share)
    return entropy + _stirling_error(n) - _stirling_error(k) - _stirling_error(n - k)


def tail_over_last_term(k: np.ndarray, m: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return P(Bin(m, p) ≤ k)/P(Bin(m, p) = k) far below the mean, by a continued fraction."""
    a, b, q = m - k, k + 1, np.exp(-t)
    p = -np.expm1(-t)
    # The first denominator, 1 − (a + b) q / (a + 1), is written so that it does not cancel.
    upper, lower = np.ones_like(p), (a + 1) / ((m + 1) * p - k)
    fraction = lower
    for j in range(1, 1000):
        even = j * (b - j) * q / (a + 2 * j - 1) / (a + 2 * j)
        odd = -(a + j) / (a + 2 * j) * (a + b + j) / (a + 2 * j + 1) * q
        before = fraction
        for term in (even, odd):
            upper, lower = 1 + term / upper, 1 / (1 + term * lower)
            fraction = fraction * upper * lower
        if (np.abs(fraction / before - 1) < 1e-13).all():
            break
    return p * fraction


def _log_binomial_tail(k: np.ndarray, m: np.ndarray, t: np.ndarray, log_term: np.ndarray) -> np.ndarray:
    """Return ln P(Bin(m, p) ≤ k), given `log_term`, which is ln P(Bin(m, p) = k)."""
    tail, small = np.empty_like(t), t < math.log(2)
    tail[small] = special.betaincc(k[small] + 1, (m - k)[small], -np.expm1(-t[small]))
    tail[~small] = special.betainc((m - k)[~small], k[~small] + 1, np.exp(-t[~small]))
    log_tail = np.log(np.maximum(tail, _UNDERFLOW))
    if (deep := tail < _UNDERFLOW).any():
        log_tail[deep] = log_term[deep] + np.log(tail_over_last_term(k[deep], m[deep], t[deep]))
    return log_tail


def _kl_root(q: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Return the t ≥ −ln(1 − q) at which kl(q‖p) = c, for q < 1."""
    q, c = np.maximum(q, 1e-300), np.clip(c, 1e-300, _MOST_NATS)
    # s = t + ln(1 − q) starts at the lesser of two upper bounds, one good for small c and one for large.
    rise = (c + np.sqrt(c) * np.sqrt(c + 2 * q)) / (1 - q)
    near = np.where(rise < 0.999, -np.log1p(-np.minimum(rise, 0.999)), np.inf)
    s = np.minimum(near, (c - q * np.log(q)) / (1 - q))
    for _ in range(_NEWTON_STEPS):
        above = -(1 - q) * np.expm1(-s)
        step = np.clip(((1 - q) * s - q * np.log1p(above / q) - c) * (1 + q / above), 0, 0.99 * s)
        s = s - step
        if (step <= 1e-13 * (s + q)).all():
            break
    return s - np.log1p(-q)


def _binomial_root(k: Numbers, m: Numbers, cost: Numbers) -> np.ndarray:
    """Return the t at which ln P(Bin(m, p) ≤ k) = −cost, rounded up, or infinity where k = m."""
    k, m, cost = np.broadcast_arrays(k, m, np.minimum(cost, _MOST_NATS))
    roots, solvable = np.full(k.shape, np.inf), k < m
    # Thousands of trials share a few error counts.
    distinct, positions = np.unique(
        np.stack([k[solvable], m[solvable], cost[solvable]]), axis=1, return_inverse=True
    )
    k, m, cost = distinct
    t, ways = _kl_root(k / m, cost / m), log_choose(m, k)
    for _ in range(_NEWTON_STEPS):
        log_term = ways + k * np.log(-np.expm1(-t)) - (m - k) * t
        log_tail = _log_binomial_tail(k, m, t, log_term)
        step = np.maximum(-cost - log_tail, 0) * np.exp(log_tail - log_term) / (m - k)
        t = t - step
        if (step <= 1e-13 * t).all():
            break
    roots[solvable] = t[positions.ravel()] * _PADDING
    return roots


def _probability(t: np.ndarray) -> Numbers:
    # Near 1 the padding of t is lost in rounding p.
    return plain(np.nextafter(-np.expm1(-t), 1))


def binomial_upper(k: Numbers, m: Numbers, cost: Numbers) -> Numbers:
    """Return `clopper_pearson_upper` at δ = exp(−cost), which may lie far below the least float."""
    return _probability(_binomial_root(k, m, cost))


def stable_upper(k: Numbers, m: Numbers, cost: Numbers) -> Numbers:
    """Return the p > k/m with δ·P(Bin(m, p) > k) = pm·P(Bin(m, p) = k) at δ = exp(−cost), or 1 if k = m.

    The logarithm of the ratio of the two sides is that of a sum of exponentials of t, so it is convex.
    """
    k, m, cost = np.broadcast_arrays(k, m, cost)
    roots, solvable = np.full(k.shape, np.inf), k < m
    k, m, cost = k[solvable], m[solvable], cost[solvable]
    # Here P(Bin ≤ k) ≤ δ/(2m), so the left side is the larger.
    t, ways = _kl_root(k / m, (cost + np.log(2 * m)) / m), log_choose(m, k)
    for _ in range(_NEWTON_STEPS):
        p = -np.expm1(-t)
        log_ratio = np.log(special.betainc(k + 1, m - k, p)) - (ways + k * np.log(p) - (m - k) * t)
        slope = (m - k) * (1 + np.exp(-log_ratio)) - (k + 1) * np.exp(-t) / p
        step = np.maximum(log_ratio - cost - np.log(p * m), 0) / slope
        t = t - step
        if (step <= 1e-13 * t).all():
            break
    roots[solvable] = t * _PADDING
    return _probability(roots)


def clopper_pearson_upper(k: Numbers, m: Numbers, delta: Numbers) -> Numbers:
    """Return the exact binomial upper limit: the p with P(Bin(m, p) ≤ k) = δ, or 1 when k = m.

    A rule that errs on k of m examples independent of it has at most this risk, with probability at least 1 −
    δ. The limit is one-sided, so use δ/2 for each end of an interval. Arguments broadcast.

    >>> clopper_pearson_upper([0, 20], 20, 0.05).round(3).tolist()
    [0.139, 1.0]
    """
    m = counts("m", m, 0)
    return binomial_upper(part_of("k", k, m), m, log_inverse(delta))


def clopper_pearson_lower(k: Numbers, m: Numbers, delta: Numbers) -> Numbers:
    """Return the exact binomial lower limit: the p with P(Bin(m, p) ≥ k) = δ, or 0 when k = 0.

    The limit is one-sided. Arguments broadcast.

    >>> round(clopper_pearson_lower(38, 100, 0.05), 4)
    0.2987
    """
    m = counts("m", m, 0)
    return plain(np.nextafter(np.exp(-_binomial_root(m - part_of("k", k, m), m, log_inverse(delta))), 0))


def kl_inverse(q: Numbers, c: Numbers) -> Numbers:
    """Return the largest p with kl(q‖p) = q ln(q/p) + (1 − q) ln((1 − q)/(1 − p)) ≤ c. Arguments broadcast.

    >>> round(kl_inverse(0.1, 0.05), 4), kl_inverse(1, 0.1)
    (0.2201, 1.0)
    """
    q, c = np.broadcast_arrays(numbers("q", q, 0, 1), numbers("c", c))
    p = _probability(_kl_root(np.where(q < 1, q, 0), c) * _PADDING)
    return plain(np.where((q == 1) | (c == 0), q, p))


def _log_capital(losses: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the logarithm of the bettors' mean capital at μ = 1 − exp(−t), and its derivative in t."""
    # This is (μ − X)/(1 − μ), written so that it stays accurate at both ends of [0, 1].
    gains = (1 - losses) * np.expm1(t)[..., None] - losses
    payouts = (1 - losses) * np.exp(t)[..., None]
    logs = np.stack([np.log1p(stake * gains).sum(-1) for stake in _STAKES])
    slopes = np.stack([(payouts / (gains + 1 / stake)).sum(-1) for stake in _STAKES])
    return special.logsumexp(logs, 0) - math.log(len(_STAKES)), (special.softmax(logs, 0) * slopes).sum(0)


def betting_upper(losses: Numbers, delta: Numbers) -> Numbers:
    """Return an upper confidence limit for the mean of independent losses in [0, 1], on the last axis.

    It is the least μ with mean_j Π_i (1 + c_j (μ − X_i)/(1 − μ)) ≥ 1/δ, for the ten fixed stakes
    c_j = 0.9/2^j (after Waudby-Smith and Ramdas 2024). That capital rises with μ and has expectation 1 at
    the true mean, so by Markov's inequality the limit fails with probability at most δ.

    It beats `kl_inverse` where the losses vary little within their range, and loses to
    `clopper_pearson_upper` on the 0-1 loss. Choose by the kind of loss, before seeing its values.
    Leading axes broadcast with `delta`.

    >>> round(betting_upper([0.1, 0.2, 0.3] * 100, 0.05), 3)
    0.219
    """
    losses = numbers("losses", losses, 0, 1)
    if losses.ndim == 0 or losses.shape[-1] == 0:
        raise InputError("losses must hold at least one loss on its last axis")
    # The addend covers the rounding of the capital, which matters when δ is close to 1.
    mean, cost = np.broadcast_arrays(losses.mean(-1), log_inverse(delta) + 1e-14)
    t = np.minimum(_kl_root(np.minimum(mean, 1 - 1e-16), cost / losses.shape[-1]), _MOST_T)
    # This start may lie below the root. By convexity the first step then lands above it.
    for _ in range(_NEWTON_STEPS):
        capital, slope = _log_capital(losses, t)
        t, before = np.minimum(t - (capital - cost) / np.maximum(slope, _UNDERFLOW), _MOST_T), t
        if (np.abs(t - before) <= 1e-13 * t).all():
            break
    return _probability(t * _PADDING)
