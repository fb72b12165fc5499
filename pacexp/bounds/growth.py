"""A growth function counts the labelings that a class can give m points."""

import bisect
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pacexp._core.errors import InputError, require_choice, require_int, require_number
from pacexp._core.fields import Within, set_fields
from pacexp.bounds.arrays import Numbers, counts, plain
from pacexp.bounds.inversions import log_choose, tail_over_last_term

LN2 = math.log(2)
DEGREES = Within(0, 10_000)
#: An exact count takes time quadratic in its length, and about a second at this many bits.
_MOST_COUNT_BITS = 100_000


def sauer(m: int, d: int) -> int:
    """Return Σ_{i≤d} C(m, i), the most labelings that a class of VC dimension d gives m points.

    >>> sauer(10, 3)
    176
    """
    m, d = require_int("m", m, 0), require_int("d", d, 0)
    if min(m, d * m.bit_length()) > _MOST_COUNT_BITS:
        raise InputError(
            f"exact counts of labelings are limited to 2^{_MOST_COUNT_BITS:,}, and this one may be larger; "
            "log_growth gives its logarithm"
        )
    if d >= m:
        return 2**m
    return sum(itertools.accumulate(range(d), lambda term, i: term * (m - i) // (i + 1), initial=1))


def growth_thresholds(m: int) -> int:
    """Return m + 1, the number of labelings of m distinct points by thresholds that face one way.

    >>> growth_thresholds(10)
    11
    """
    return sauer(m, 1)


def growth_intervals(m: int) -> int:
    """Return C(m + 1, 2) + 1, the number of labelings of m distinct points by intervals.

    >>> growth_intervals(3)
    7
    """
    return sauer(m, 2)


def growth_halfspaces(m: int, d: int) -> int:
    """Return Cover's count 2 Σ_{i≤d} C(m − 1, i) for affine halfspaces on points in general position in R^d.

    >>> growth_halfspaces(4, 2)
    14
    """
    return 2 * sauer(m - 1, d) if require_int("m", m, 0) else 1


def growth_polynomial(m: int, degree: int, n_vars: int = 1) -> int:
    """Return Cover's count for the signs of polynomials, as halfspaces over their non-constant monomials.

    >>> growth_polynomial(5, degree=2)
    22
    """
    degree, n_vars = DEGREES.check("degree", degree), require_int("n_vars", n_vars)
    return growth_halfspaces(m, math.comb(n_vars + degree, degree) - 1)


def _log_sauer(m: float, d: int) -> float:
    if d >= m:
        return m * LN2
    if (share := special.betainc(m - d, d + 1, 0.5)) > 1e-20:
        return m * LN2 + math.log(share)
    return float(log_choose(m, d) + np.log(tail_over_last_term(*map(np.asarray, (float(d), m, LN2)))))


def _log_halfspaces(m: float, d: int) -> float:
    return LN2 + _log_sauer(m - 1, d)


def _log_homogeneous(m: float, d: int) -> float:
    # With sign(0) = +1, the rule w = 0 can add one labeling to Cover's count.
    return min(m * LN2, float(np.logaddexp(_log_halfspaces(m, d - 1), 0))) if d else 0.0


def _log_sign_net(m: float, widths: Sequence[int]) -> float:
    return sum(units * _log_halfspaces(m, fan_in) for fan_in, units in itertools.pairwise(widths))


def _log_relu_layers(m: float, layers: Sequence[tuple[int, int]]) -> float:
    totals = list(itertools.accumulate(parameters for _, parameters in layers))
    if m < totals[-1]:
        return m * LN2
    return sum(
        LN2 + special.xlogy(total, 2 * math.e * m * depth * units / max(total, 1))
        for depth, ((units, _), total) in enumerate(zip(layers, totals, strict=True), 1)
    )


def _log_relu(m: float, widths: Sequence[int]) -> float:
    return _log_relu_layers(
        m, [(units, units * (fan_in + 1)) for fan_in, units in itertools.pairwise(widths)]
    )


def _log_product(m: float, factors: Sequence["Growth"]) -> float:
    return sum(times * factor.log(m) for factor, times in Counter(factors).items())


def _checked_count(size: Any) -> int:
    return require_int("the growth's size", size, 0)


def _checked_nats(size: Any) -> float:
    return require_number("the growth's size", size, 0)


def _checked_list(size: Any, least: int) -> Sequence[Any]:
    if not isinstance(size, Sequence) or len(size) < least:
        raise InputError(f"the growth's size must be a list of at least {least} entries, not {size!r}")
    return size


def _checked_widths(size: Any) -> tuple[int, ...]:
    return tuple(require_int("each width", width) for width in _checked_list(size, 2))


def _checked_layers(size: Any) -> tuple[tuple[int, int], ...]:
    return tuple(
        (require_int("units", units), _checked_count(parameters))
        for units, parameters in _checked_list(size, 1)
    )


def _checked_factors(size: Any) -> tuple["Growth", ...]:
    return tuple(map(as_growth, _checked_list(size, 1)))


#: Each kind has a function that checks its size, and one that gives ln τ(m).
_KINDS: dict[str, tuple[Callable[[Any], Any], Callable[[float, Any], float]]] = {
    "sauer": (_checked_count, _log_sauer),
    "sauer_exp": (_checked_count, lambda m, d: m * LN2 if m < d else d * (1 + math.log(m / max(d, 1)))),
    "lfd": (_checked_count, lambda m, d: float(np.logaddexp(d * math.log(m), 0))),
    "thresholds": (_checked_count, lambda m, _: math.log1p(m)),
    "intervals": (_checked_count, lambda m, _: _log_sauer(m, 2)),
    "halfspaces": (_checked_count, _log_halfspaces),
    "homogeneous": (_checked_count, _log_homogeneous),
    "finite": (_checked_nats, lambda m, nats: min(nats, m * LN2)),
    "edges": (_checked_count, lambda m, edges: edges * (1 + math.log(m))),
    "sign_net": (_checked_widths, _log_sign_net),
    "relu": (_checked_widths, _log_relu),
    "relu_layers": (_checked_layers, _log_relu_layers),
    "product": (_checked_factors, _log_product),
}


@dataclass(frozen=True)
class Growth:
    """Holds an upper bound on a growth function τ(m), given by a `kind` and its `size`.

    | kind | size | τ(m) is at most |
    |---|---|---|
    | sauer | VC dimension d | Σ_{i≤d} C(m, i) |
    | sauer_exp | d | (em/d)^d for m ≥ d, and 2^m below |
    | lfd | d | m^d + 1 |
    | thresholds | none | m + 1 (one direction; either direction is halfspaces with d = 1) |
    | intervals | none | C(m + 1, 2) + 1 |
    | halfspaces | input dimension d | 2 Σ_{i≤d} C(m − 1, i); for polynomials, d is their terms less one |
    | homogeneous | d | 2 Σ_{i<d} C(m − 1, i) + 1, for halfspaces through the origin |
    | finite | the log of the number of rules | that number |
    | edges | edges E of a sign network | (em)^E |
    | sign_net | widths of a dense sign network | the product of Cover's count over its units |
    | relu | widths of a dense ReLU network | Π 2 (2e·m·i·k_i/W_i)^W_i for m ≥ W_L, and 2^m below |
    | relu_layers | (units, parameters) of each layer | the same, for any layered graph |
    | product | several `Growth`s | their product, as for a composition |

    >>> round(math.exp(Growth("halfspaces", 2).log(4))), vc_from_growth(Growth("sign_net", [2, 16, 1]))
    (14, 364)
    """

    kind: str
    size: Any = None

    def __post_init__(self) -> None:
        require_choice("growth", self.kind, _KINDS)
        sizeless = self.kind in ("thresholds", "intervals")
        set_fields(self, size=None if sizeless else _KINDS[self.kind][0](self.size))

    def log(self, m: Numbers) -> Numbers:
        """Return ln τ(m), for a sample size or an array of them."""
        sizes = counts("m", m, 0)
        return plain(np.reshape([_log(self, each) for each in sizes.ravel().tolist()], sizes.shape))


AnyGrowth = Growth | Sequence[Any]


@functools.lru_cache(maxsize=4096)
def _log(growth: Growth, m: float) -> float:
    return float(_KINDS[growth.kind][1](m, growth.size)) if m else 0.0


def as_growth(growth: Any) -> Growth:
    """Return a `Growth` unchanged, or build one from a pair of its kind and size."""
    if isinstance(growth, Growth):
        return growth
    if not isinstance(growth, list | tuple) or len(growth) not in (1, 2):
        raise InputError(f'growth must be a Growth or a pair such as ("sauer", 3), not {growth!r}')
    return Growth(*growth)


def log_growth(m: Numbers, growth: AnyGrowth) -> Numbers:
    """Return ln τ(m), where `growth` is a `Growth` or a pair of its kind and size.

    >>> round(log_growth(1000, ("edges", 65)), 1)
    514.0
    """
    return as_growth(growth).log(m)


def vc_from_growth(growth: AnyGrowth) -> int:
    """Return the largest m with 2^m ≤ τ(m), which is an upper bound on the VC dimension.

    >>> vc_from_growth(("edges", 65))
    709
    """
    bound = as_growth(growth)
    # These fall short of 2^m by one or two labelings at first, which a logarithm cannot resolve.
    if bound.kind in ("sauer", "homogeneous", "halfspaces"):
        return bound.size + (bound.kind == "halfspaces")
    if bound.kind == "sign_net" and bound.size[1:] == (1,):
        return bound.size[0] + 1

    def too_many(m: int) -> bool:
        return bound.log(m) < m * LN2 * (1 - 1e-14)

    if (beyond := next((2**power for power in range(63) if too_many(2**power)), None)) is None:
        raise InputError("growth: its VC dimension is above 2^62, the most that is searched for")
    return bisect.bisect_left(range(beyond), True, key=too_many) - 1
