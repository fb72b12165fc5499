"""Sample complexity is the number of examples that a bound needs, or that every learner needs."""

import functools
import math
from collections.abc import Callable
from decimal import Decimal, localcontext

import numpy as np
from scipy import special

from pacexp._core.errors import InputError, require_int, require_number
from pacexp.bounds.arrays import Numbers
from pacexp.bounds.growth import AnyGrowth
from pacexp.bounds.inversions import clopper_pearson_upper
from pacexp.bounds.lower import majority_against, minimax_agnostic
from pacexp.bounds.vc import vc_classic_gap, vc_mcdiarmid_gap

#: Below this, the exact binomial sums behind the lower bounds and the certificates grow slow.
LEAST_EPS = 1e-4
_DIGITS = 100
_MOST_CHECKED_EXACTLY = 20_000


def _unit(name: str, value: float) -> float:
    return require_number(name, value, 0, 1, "()")


def _decimal(name: str, value: float) -> Decimal:
    """Return a number in (0, 1) as it was typed, so that 0.1 is a tenth and not the nearest float."""
    return Decimal(repr(_unit(name, value)))


def first_size(is_enough: Callable[[int], bool], most: float = 1e100) -> int | None:
    """Find an m that is enough while m − 1 is not, by doubling and bisection, to 15 digits.

    Return None if the doubling passes `most`.
    """
    low, high = 0, 1
    while not is_enough(high):
        if high > most:
            return None
        low, high = high, 2 * high
    while high - low > max(1, high >> 50):
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def least_m(slack: Callable[[int], Numbers], eps: float) -> int:
    """Return the least m with slack(m) ≤ ε, for a slack that falls with m.

    The inequality is checked at the m returned, so that m is enough even if the slack does not fall steadily.

    >>> least_m(lambda m: 3 / m**0.5, 0.125)
    576
    """
    eps = require_number("eps", eps, 0, ends="()")
    if (m := first_size(lambda m: bool(slack(m) <= eps))) is None:
        raise InputError(f"eps: the bound does not fall to {eps:g} by m = 1e100")
    return m


def _hoeffding_m(size: int, bits: float, eps: float, delta: float, halves: int) -> int:
    """Return ⌈ln(2·size·2^bits/δ) / (2(ε/halves)²)⌉, exactly however many digits it has."""
    with localcontext(prec=_DIGITS):
        nats = (2 * require_int("size", size) / _decimal("delta", delta)).ln()
        nats += Decimal(require_number("bits", bits, 0)) * Decimal(2).ln()
        return math.ceil(nats * halves**2 / (2 * _decimal("eps", eps) ** 2))


def finite_class_m_uc(size: int, eps: float, delta: float) -> int:
    """Return ⌈ln(2|H|/δ)/(2ε²)⌉ examples, which are ε-representative for H with probability 1 − δ.

    |H| is `size`.

    >>> finite_class_m_uc(1000, 0.1, 0.05)
    530
    """
    return _hoeffding_m(size, 0, eps, delta, halves=1)


def finite_class_m_pac(size: int, eps: float, delta: float) -> int:
    """Return ⌈2 ln(2|H|/δ)/ε²⌉ examples, which bring ERM within ε of the best rule with probability 1 − δ.

    |H| is `size`, and the ERM is exact.

    >>> finite_class_m_pac(1000, 0.1, 0.05)
    2120
    """
    return _hoeffding_m(size, 0, eps, delta, halves=2)


def mdl_m(bits: float, eps: float, delta: float) -> int:
    """Return ⌈2(|h| ln 2 + ln(2/δ))/ε²⌉ examples, which bring MDL within ε of h with probability 1 − δ.

    The rule h has a length of |h| = `bits`.

    >>> mdl_m(20, 0.1, 0.05)
    3511
    """
    return _hoeffding_m(1, bits, eps, delta, halves=2)


def vc_markov_m_uc(d: int, eps: float, delta: float) -> int:
    """Return ⌈8du ln(4du) + 4du ln(2^(1/d) e/d)⌉ with u = 1/(δε)², which makes `vc_markov_gap` ≤ ε.

    d is the VC dimension.

    >>> vc_markov_m_uc(3, 0.1, 0.1)
    2822752
    """
    d = require_int("d", d)
    with localcontext(prec=_DIGITS):
        scale = 4 * d / (_decimal("delta", delta) * _decimal("eps", eps)) ** 2
        return math.ceil(scale * (2 * scale.ln() + Decimal(2).ln() / d + 1 - Decimal(d).ln()))


def vc_classic_m(growth: AnyGrowth, eps: float, delta: float) -> int:
    """Return the least m with `vc_classic_gap` ≤ ε. Then no rule's gap exceeds ε, with probability 1 − δ.

    >>> vc_classic_m(("lfd", 3), 0.1, 0.1)
    29300
    """
    return least_m(lambda m: vc_classic_gap(m, growth, delta), eps)


def srm_m(weight: float, growth: AnyGrowth, eps: float, delta: float) -> int:
    """Return how many examples bring SRM within ε of every rule in one class, with probability 1 − δ.

    It is the least m at which that class's `vc_mcdiarmid_gap`, at weight·δ, is at most ε/2.

    >>> srm_m(0.1, ("sauer", 3), 0.1, 0.05)
    35466
    """
    share = require_number("weight", weight, 0, 1, "(]") * _unit("delta", delta)
    return least_m(lambda m: 2 * vc_mcdiarmid_gap(m, growth, share), eps)


def _within_width(upper: Callable[[np.ndarray], Numbers], m: int, width: float, tolerance: float) -> bool:
    """Say whether upper(k) ≤ k/m + width for every k = 0, ..., m, where `upper` rises with k.

    A range of counts is settled from its two ends, or else halved. One that is still open when it
    spans less than tolerance·width counts as a failure, which errs on the safe side.
    """
    edges = np.unique(np.linspace(0, m + 1, 9).round().astype(np.int64))
    first, last = edges[:-1], edges[1:] - 1
    while len(first):
        values = np.minimum(upper(last), 1.0)
        if (values > last / m + width).any():
            return False
        open_ranges = np.broadcast_to(values > first / m + width, first.shape)
        first, last = first[open_ranges], last[open_ranges]
        if (last - first < tolerance * width * m).any():
            return False
        middle = (first + last) // 2
        first, last = np.concatenate([first, middle + 1]), np.concatenate([middle, last])
    return True


def size_for_every_count(
    upper: Callable[[np.ndarray, int], Numbers], width: Callable[[int], float], most: float
) -> int | None:
    """Find an m with upper(k, m) ≤ k/m + width(m) for every k, or return None if it is past about `most`.

    Up to 20,000 it is exact: m − 1 fails. Beyond, it is rounded up by about 2%, since the proof for
    every count is cheap only where the bound has a little room to spare.
    """

    def at_some_counts(m: int) -> bool:
        # Bounds are widest near half the sample, or else just before they reach 1.
        errors = np.floor(m * np.clip([0, 0.4, 0.45, 0.5, 1 - width(m)], 0, 1))
        return bool((np.minimum(upper(errors, m), 1) <= errors / m + width(m)).all())

    if (start := first_size(at_some_counts, most)) is None or start > most:
        return None
    step, tolerance = (1, 0.0) if start <= _MOST_CHECKED_EXACTLY else (start // 50, 1e-3)

    def at_every_count(steps: int) -> bool:
        m = start - 1 + steps * step
        return _within_width(lambda errors: upper(errors, m), m, width(m), tolerance)

    steps = first_size(at_every_count, most / step)
    return None if steps is None else start - 1 + steps * step


def held_out_m(width: float, delta: float, error_rate: float | None = None) -> int:
    """Return how many held-out rows put `clopper_pearson_upper` within `width` of the observed error.

    With an `error_rate`, that holds when ⌈error_rate·m⌉ rows are wrong. Without one, it holds for any number
    of errors, and an answer above 20,000 is rounded up by about 2%.

    >>> held_out_m(0.01, 0.05, error_rate=0), held_out_m(0.05, 0.05)
    (299, 291)
    """
    width = require_number("width", width, LEAST_EPS, 1, "[)")
    upper = functools.partial(clopper_pearson_upper, delta=_unit("delta", delta))
    rate = None if error_rate is None else Decimal(repr(require_number("error_rate", error_rate, 0, 1)))

    def at_that_rate(m: int) -> bool:
        errors = math.ceil((rate or 0) * m)
        # Rounding up must not make every row wrong, where the bound of 1 has no width at all.
        return (errors < m or rate == 1) and upper(errors, m) <= errors / m + width

    rows = size_for_every_count(upper, lambda _: width, 1e15) if rate is None else first_size(at_that_rate)
    assert rows is not None
    return rows


def _rounded_up(m: float) -> int:
    """Round m up to a sample size, but not where it exceeds a whole number by rounding error alone."""
    return max(1, math.ceil(m * (1 - 1e-12)))


def _failure_share(scale: Numbers, eps: float, delta: float) -> Numbers:
    """Bound the mean of loss/scale, for a loss in [0, scale] that exceeds ε with probability at most δ."""
    return eps / scale + delta * (1 - eps / scale)


def realizable_lower_sizes(d: int, eps: float, delta: float) -> dict[str, int]:
    """Return sizes below which every learner has P(L_D > ε) > δ on some noiseless distribution."""
    if d < 2:
        return {}
    # Light points of total mass w cost at most w, and (1 − w/(d − 1))^m · w/2 on average.
    mass = np.geomspace(eps, 1, 500)[:-1]
    family = np.log(2 * _failure_share(mass, eps, delta)) / np.log1p(-mass / (d - 1))
    # One light point of mass just above ε is missed, and then guessed wrongly, (1 − ε)^m/2 of the time.
    one_point = math.log(2 * delta) / math.log1p(-eps)
    return {"minimax": _rounded_up(family.max()), "one_point": _rounded_up(one_point)}


def agnostic_lower_sizes(d: int, eps: float, delta: float) -> dict[str, int]:
    """Return sizes below which every learner has P(excess risk > ε) > δ on some distribution."""
    if d < 1:
        return {}
    # The excess lies in [0, b]. Any edge b is sound; the normal approximation only picks a good one.
    edges = np.geomspace(eps, 1, 500)
    edge = float(edges[np.argmin(special.ndtri(_failure_share(edges, eps, delta)) / edges)])
    allowed = _failure_share(edge, eps, delta) * (1 + 1e-9)
    family = first_size(lambda m: minimax_agnostic(m, d, edge) / edge <= allowed)
    # At one point whose edge is just above ε, a wrong sign is a failure.
    agreement = min(1.0, (1 + eps * (1 + 1e-9)) / 2)
    one_point = first_size(
        lambda m: float(majority_against(np.array(m), agreement, 0.5)) <= delta * (1 + 1e-9)
    )
    return {"minimax": family or 1, "one_point": one_point or 1}


def minimax_m(d: int, eps: float, delta: float, realizable: bool = False) -> int:
    """Return a lower bound on the sample complexity of every learner of a class that shatters d points.

    With fewer examples, some distribution makes the excess risk exceed ε with probability above δ. With
    `realizable`, only noiseless distributions count. The result is the largest size that either of two
    arguments gives. One applies Markov's inequality in reverse to the mean risk on the minimax family. The
    other uses a single point that is rare, or whose label is a nearly fair coin. d must not exceed the VC
    dimension, so an upper bound on it will not do.

    >>> minimax_m(100, 0.05, 0.05, realizable=True), minimax_m(100, 0.05, 0.05)
    (291, 1081)
    """
    d, eps = require_int("d", d, 0), require_number("eps", eps, LEAST_EPS, 1, "[)")
    sizes = list(realizable_lower_sizes(d, eps, _unit("delta", delta)).values())
    return max([1, *sizes, *([] if realizable else agnostic_lower_sizes(d, eps, delta).values())])
