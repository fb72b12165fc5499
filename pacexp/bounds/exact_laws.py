"""Risks known in closed form, and the consistency of memorising a countable domain."""

import math

import numpy as np
from scipy import special

from pacexp._core.errors import InputError, require_choice, require_int
from pacexp.bounds.arrays import Numbers, counts, log_inverse, numbers, plain
from pacexp.bounds.declaration import bound
from pacexp.bounds.lower import missed
from pacexp.bounds.votes import majority_against, vote_counts


def _masses(probs: Numbers) -> np.ndarray:
    masses = numbers("probs", probs, 0, 1)
    if masses.ndim != 1 or abs(masses.sum() - 1) > 1e-6:
        raise InputError("probs must be a list of probabilities that sum to 1")
    return masses


def memorize_expected_risk(m: int, probs: Numbers, etas: Numbers, default: int = 1) -> float:
    """The mean risk of the majority vote at each point, with `default` on ties and unseen points.

    Point i has mass probs[i] and P(y = +1) = etas[i]; `default` is 1, or −1 or 0 for the negative label.
    Without noise it is Σ p(1 − p)^m over the points whose label is not the default.

    >>> round(memorize_expected_risk(5, [0.5, 0.25, 0.125, 0.125], [1, 0, 1, 0]), 4)
    0.1234
    """
    m, masses, rates = require_int("m", m, 0), _masses(probs), numbers("etas", etas, 0, 1)
    require_choice("default", default, [-1, 0, 1])
    if rates.shape != masses.shape:
        raise InputError(f"etas must hold one probability for each of the {len(masses)} probs")
    against = 1 - rates if default > 0 else rates
    stays = np.where(against == 0, 1.0, missed(m, masses))
    for rate in np.unique(against[(against > 0) & (against < 1)]):
        distinct, where = np.unique(masses[against == rate], return_inverse=True)
        laws = [vote_counts(m, mass) for mass in distinct.tolist()]
        votes = np.unique(np.concatenate([n for n, _ in laws]))
        outvoted = majority_against(votes, rate, tie=1.0)
        chances = np.array([law @ outvoted[np.searchsorted(votes, n)] for n, law in laws])
        stays[against == rate] = chances[where]
    return float(masses @ (stays * against + (1 - stays) * (1 - against)))


def memorize_consistency(m: int, probs: Numbers, delta: float) -> float:
    """With probability 1 − δ, a rule that fits a noiseless sample has at most this risk.

    The n heaviest points, the lightest of them of mass q, are all seen except with probability
    n·exp(−mq). This is the mass outside them, for the largest n with n·exp(−mq) ≤ δ.

    >>> memorize_consistency(20, [0.5, 0.25, 0.125, 0.125], 0.05)
    0.25
    """
    masses = np.sort(_masses(probs))[::-1]
    surely_seen = np.log(np.arange(1, len(masses) + 1)) + log_inverse(delta) <= counts("m", m, 0) * masses
    return min(1.0, math.fsum(masses[~surely_seen]))


def threshold_erm_expected_risk(m: Numbers, theta: Numbers) -> Numbers:
    """(1 − θ^(m+1))/(m + 1): the mean risk of cutting at the least positive example.

    x is uniform on [0, 1] and y = +1 iff x ≥ θ. With no positive example, every point is negative.

    >>> round(threshold_erm_expected_risk(10, 0.5), 4)
    0.0909
    """
    m = counts("m", m, 0)
    return plain((1 - numbers("theta", theta, 0, 1) ** (m + 1)) / (m + 1))


def coins_expected_sup_gap(m: int, size: int) -> float:
    """E max |L_S − ½| over `size` rules whose losses on m examples are independent fair coins.

    >>> round(coins_expected_sup_gap(100, 1000), 4)
    0.1702
    """
    m, rules = require_int("m", m), float(numbers("size", require_int("size", size), 1, 1e250))
    reach = math.sqrt(m / 2 * (math.log(rules) + 60))
    heads = np.arange(max(0, math.floor(m / 2 - reach)), m // 2)
    one_strays = 2 * special.betainc(m - heads, heads + 1, 0.5)
    some_strays = -np.expm1(special.xlog1py(rules, -one_strays))
    # With m odd, every rule is at least half an error from m/2.
    return float(some_strays.sum() + m % 2 / 2) / m


@bound(mode="EXACT", title="Memorize, exact")
def _memorize_exact(
    memorize_default: int, point_masses: np.ndarray, positive_rates: np.ndarray, random_target: bool, m: int
) -> float:
    """Memorize's mean risk on a finite support, from the law of each point's majority vote.

    Without noise it is Σ p(1 − p)^m over the points whose label is not the default.
    """
    targets = [positive_rates, 1 - positive_rates] if random_target else [positive_rates]
    return float(
        np.mean([memorize_expected_risk(m, point_masses, each, memorize_default) for each in targets])
    )


@bound(mode="HP", needs=["point_masses", "fits_every_sample"], title="consistency")
def _memorize_consistency(point_masses: np.ndarray, m: int, delta: float) -> float:
    """On a countable domain without noise, a rule that fits the sample errs only on points it has not seen.

    L_D is at most the mass outside the n heaviest points, where n·exp(−mq) ≤ δ and q is the n-th mass.
    """
    return memorize_consistency(m, point_masses, delta)
