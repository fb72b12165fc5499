"""No free lunch and the minimax lower bounds are each declared only on their own hard distributions."""

import functools
import math

import numpy as np
from scipy import special

from pacexp._core.errors import InputError, NotApplicable, require_int, require_number
from pacexp.bounds.arrays import Numbers, counts, numbers, plain
from pacexp.bounds.declaration import bound
from pacexp.bounds.inversions import log_choose

#: The risk that the textbook's no-free-lunch theorem calls a failure.
NFL_RISK = 1 / 8
_MOST_OCCUPANCY_STEPS = 10**9
_LOG_UNDERFLOW = -746
#: Exact sums over a binomial law take time and memory in the square root of its mean.
MOST_VOTES = 10**10


def all_miss(m: Numbers, mass: Numbers) -> np.ndarray:
    """Return (1 − mass)^m, the probability that m draws all miss a point."""
    return np.exp(special.xlog1py(m, -mass))


def majority_against(votes: np.ndarray, agreement: float, tie: float) -> np.ndarray:
    """Return P(fewer than half the votes agree) + tie·P(exactly half do), if each agrees with `agreement`."""
    n = np.asarray(votes, dtype=np.float64)

    def at_most(k: np.ndarray) -> np.ndarray:
        tail = special.betaincc(np.maximum(k + 1, 1), np.maximum(n - k, 1), agreement)
        return np.where(k < 0, 0.0, np.where(k >= n, 1.0, tail))

    return (1 - tie) * at_most((n - 1) // 2) + tie * at_most(n // 2)


def vote_counts(m: int, mass: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of Bin(m, mass) and their probabilities, without tails below 1e-30."""
    if mass in (0, 1):
        return np.array([int(m * mass)]), np.ones(1)
    if m * mass > MOST_VOTES:
        raise InputError(
            f"m: exact laws are limited to {MOST_VOTES:.0e} examples at a point, not {m * mass:.3g}"
        )
    reach = 12 * math.sqrt(m * mass * (1 - mass)) + 50
    n = np.arange(max(0, math.floor(m * mass - reach)), min(m, math.ceil(m * mass + reach)) + 1)
    # Ratios of neighbouring terms stay accurate at m = 1e9, where log-gamma differences do not.
    steps = np.log((m - n[:-1]) / n[1:]) + special.logit(mass)
    return n, special.softmax(np.concatenate([[0.0], steps.cumsum()]))


def nfl_expected_risk(m: Numbers, N: Numbers) -> Numbers:
    """Return (1 − 1/N)^m / 2, the least mean risk of any learner over random targets on N uniform points.

    A learner that fits its sample has exactly this.

    >>> round(nfl_expected_risk(10, 20), 4)
    0.2994
    """
    return plain(all_miss(counts("m", m, 0), 1 / counts("N", N)) / 2)


def nfl_probability(n: Numbers, eps: Numbers) -> Numbers:
    """Return ((n − 1)/(2n) − ε)/(1 − ε), the no-free-lunch theorem's probability of failure.

    On n·m points, some target gives any learner L_D > ε with at least this probability. The value is not
    clipped, and says nothing where it is negative.

    >>> round(1 / nfl_probability(2, 1 / 8), 9)
    7.0
    """
    n, eps = numbers("n", n, 1, ends="[)"), numbers("eps", eps, 0, 1, "[)")
    return plain(((n - 1) / (2 * n) - eps) / (1 - eps))


@functools.lru_cache(maxsize=64)
def _distinct_points(m: int, size: int) -> np.ndarray:
    """Return P(m uniform draws from `size` points hit exactly s of them), for s = 0, ..., min(m, size)."""
    repeat = np.arange(min(m, size) + 1) / size
    chances = np.zeros_like(repeat)
    chances[0] = 1
    for _ in range(m):
        new = chances[:-1] * (1 - repeat[:-1])
        chances *= repeat
        chances[1:] += new
    return chances


def nfl_exact_tail(m: int, N: int, errors: int) -> float:
    """Return P(N·L_D > errors) for a learner that fits its sample, over random targets on N uniform points.

    Each point that the sample misses is wrong with probability ½. The work is m·min(m, N), at most 1e9.

    >>> round(nfl_exact_tail(8, 16, 2), 4)
    0.9247
    """
    m, size, errors = require_int("m", m, 0), require_int("N", N), require_int("errors", errors, 0)
    # A union bound over the sets of errors + 1 points that could all be missed settles large m at once.
    needed = errors + 1
    if needed > size or log_choose(size, needed) + special.xlog1py(m, -needed / size) < _LOG_UNDERFLOW:
        return 0.0
    if m * min(m, size) > _MOST_OCCUPANCY_STEPS:
        raise InputError(f"m·min(m, N) must be at most {_MOST_OCCUPANCY_STEPS:.0e} for the exact tail")
    chances = _distinct_points(m, size)
    unseen = float(size) - np.arange(len(chances))
    enough = unseen > errors
    return float(chances[enough] @ special.betainc(needed, unseen[enough] - errors, 0.5))


def minimax_realizable(m: Numbers, d: Numbers) -> Numbers:
    """Return the noiseless lower bound (d − 1)·p·(1 − p)^m / 2, with p = 1/max(m + 1, d − 1).

    If a class shatters d points, every learner has at least this mean risk on some distribution
    that the class labels without error.

    >>> round(minimax_realizable(1000, 10), 5)
    0.00165
    """
    m, light = counts("m", m, 0), counts("d", d) - 1
    mass = 1 / np.maximum(m + 1, light)
    return plain(light * mass * all_miss(m, mass) / 2)


def minimax_agnostic(m: int, d: int, b: float) -> float:
    """Return b·P(the majority of Bin(m, 1/d) votes is wrong), if each is right with probability (1 + b)/2.

    A tie counts as half wrong. If a class shatters d points, every learner has at least this mean excess
    risk on some distribution.

    >>> round(minimax_agnostic(100, 5, 0.17), 4)
    0.038
    """
    b = require_number("b", b, 0, 1)
    votes, chances = vote_counts(require_int("m", m, 0), 1 / require_int("d", d))
    return b * float(chances @ majority_against(votes, (1 + b) / 2, tie=0.5))


def _points_per_example(nfl_points: int, m: int) -> float:
    if nfl_points <= m:
        raise NotApplicable("needs more points than examples")
    return nfl_points / m


@bound(mode="LOW", title="no free lunch")
def _no_free_lunch(nfl_points: int, m: int) -> Numbers:
    """Over the random targets on N equally likely points, every learner has E L_D ≥ (1 − 1/N)^m / 2."""
    return nfl_expected_risk(m, nfl_points)


@bound(mode="LOW", title="no free lunch, textbook", textbook=True)
def _nfl_textbook(nfl_points: int, m: int) -> Numbers:
    """Over the random targets on N = n·m equally likely points, every learner has E L_D ≥ (n − 1)/(2n)."""
    return nfl_probability(_points_per_example(nfl_points, m), 0.0)


@bound(mode="EXACT", needs=["nfl_points", "fits_every_sample"], title="no free lunch, exact")
def _nfl_exact(nfl_points: int, m: int) -> Numbers:
    """Over the random targets on N uniform points, fitting the sample gives E L_D = (1 − 1/N)^m / 2."""
    return nfl_expected_risk(m, nfl_points)


@bound(mode="LOW", quantity="risk_above_eighth", title="no free lunch, probability", textbook=True)
def _nfl_probability(nfl_points: int, m: int) -> Numbers:
    """Over the random targets on N = n·m equally likely points, P(L_D > 1/8) ≥ ((n − 1)/(2n) − 1/8)/(7/8).

    That is 1/7 at n = 2, for every learner.
    """
    return max(0.0, nfl_probability(_points_per_example(nfl_points, m), NFL_RISK))


@bound(
    mode="EXACT",
    quantity="risk_above_eighth",
    needs=["nfl_points", "fits_every_sample"],
    title="no free lunch, exact tail",
)
def _nfl_exact_tail(nfl_points: int, m: int) -> float:
    """P(L_D > 1/8) for a learner that fits its sample, over the random targets on N equally likely points.

    Each point that the sample misses is wrong with probability ½.
    """
    return nfl_exact_tail(m, nfl_points, math.floor(nfl_points * NFL_RISK))


@bound(mode="LOW", title="minimax, realizable")
def _minimax_realizable(light_mass: float, point_masses: np.ndarray, m: int) -> Numbers:
    """Over the random targets on d − 1 points of mass p and one more, E L_D ≥ (d − 1)·p·(1 − p)^m / 2.

    It holds for every learner, and is largest at p = 1/(m + 1).
    """
    return (len(point_masses) - 1) * light_mass * all_miss(m, light_mass) / 2


@bound(mode="LOW", title="minimax, agnostic")
def _minimax_agnostic(label_edge: float, point_masses: np.ndarray, m: int) -> float:
    """On d uniform points with P(y = +1) = (1 ± b)/2 and random signs, no learner beats majority votes.

    E L_D ≥ (1 − b)/2 + b · P(the majority of Bin(m, 1/d) votes is wrong); (1 − b)/2 is the Bayes risk.
    """
    return (1 - label_edge) / 2 + minimax_agnostic(m, len(point_masses), label_edge)
