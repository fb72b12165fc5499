"""These bounds pay for the description of a rule, in bits or in the training examples that it keeps."""

import numpy as np

from pacexp.bounds.arrays import Numbers, counts, log_inverse, numbers, part_of
from pacexp.bounds.declaration import bound
from pacexp.bounds.finite import union_gap
from pacexp.bounds.growth import LN2
from pacexp.bounds.inversions import binomial_upper, kl_inverse, log_choose, stable_upper


def mdl_gap_textbook(m: Numbers, bits: Numbers, delta: Numbers) -> Numbers:
    """Return √((|h| + ln(2/δ))/(2m)), the looser form of `mdl_gap` that leaves out the factor ln 2.

    |h| is the rule's length in `bits`.

    >>> round(mdl_gap_textbook(1000, 100, 0.05), 4)
    0.2277
    """
    return union_gap(m, numbers("bits", bits), delta)


def mdl_gap(m: Numbers, bits: Numbers, delta: Numbers) -> Numbers:
    """Return √((|h| ln 2 + ln(2/δ))/(2m)). With probability 1 − δ, no rule h has a larger gap.

    |h| = `bits` is its length in a prefix-free code fixed before the data, and the loss lies in [0, 1].

    >>> round(mdl_gap(1000, 100, 0.05), 4)
    0.1911
    """
    return union_gap(m, numbers("bits", bits) * LN2, delta)


def occam_binomial(k: Numbers, m: Numbers, bits: Numbers, delta: Numbers) -> Numbers:
    """Return U(k, m, δ·2^−bits), which bounds the risk of every rule of that length with k errors.

    It holds with probability 1 − δ, for a prefix-free code that is fixed before the data.
    U is `clopper_pearson_upper`. Arguments broadcast.

    >>> round(occam_binomial(100, 1000, 100, 0.05), 4)
    0.2463
    """
    m = counts("m", m)
    return binomial_upper(part_of("k", k, m), m, numbers("bits", bits) * LN2 + log_inverse(delta))


def occam_kl(k: Numbers, m: Numbers, bits: Numbers, delta: Numbers) -> Numbers:
    """Return kl⁻¹(k/m, (bits·ln 2 + ln(1/δ))/m), Occam's bound for a loss in [0, 1] that sums to k on S.

    It holds with probability 1 − δ, for a prefix-free code that is fixed before the data.

    >>> round(occam_kl(100, 1000, 100, 0.05), 4)
    0.2498
    """
    m = counts("m", m)
    empirical = numbers("k/m", numbers("k", k) / m, 0, 1)
    return kl_inverse(empirical, (numbers("bits", bits) * LN2 + log_inverse(delta)) / m)


def compression_binomial(k: Numbers, m: Numbers, s: Numbers, delta: Numbers) -> Numbers:
    """Return U(k, m − s, δ/(m·C(m, s))), or 1 when s = m. U is `clopper_pearson_upper`.

    With probability 1 − δ it bounds the risk of a rule that is a fixed function of s retained
    examples and errs on k of the other m − s. Arguments broadcast.

    >>> round(compression_binomial(0, 1000, 3, 0.05), 4)
    0.0285
    """
    m = counts("m", m)
    s = part_of("s", s, m)
    cost = np.log(m) + log_choose(m, s) + log_inverse(delta)
    return binomial_upper(part_of("k", k, m - s, "m − s"), m - s, cost)


def stable_compression(k: Numbers, m: Numbers, delta: Numbers) -> Numbers:
    """Return the ε > k/m with δ·P(Bin(m, ε) > k) = εm·P(Bin(m, ε) = k), or 1 when k = m (Campi and Garatti).

    With probability 1 − δ it bounds the risk of a rule that k of the m examples determine, if they include
    all that it gets wrong and are stable: deleting any others changes neither them nor the rule.
    `clopper_pearson_upper(k, m, δ)` would be too small. Arguments broadcast.

    >>> round(stable_compression(917, 60_000, 0.01), 6), round(stable_compression(3, 1000, 0.05), 4)
    (0.017266, 0.0106)
    """
    m = counts("m", m)
    return stable_upper(part_of("k", k, m), m, log_inverse(delta))


@bound(
    mode="HP",
    quantity="gap",
    needs=["counted_loss"],
    title="MDL, textbook",
    textbook=True,
    any_bounded_loss=True,
)
def _mdl_textbook(description_bits: np.ndarray, m: int, delta: float) -> Numbers:
    """|L_D − L_S| ≤ √((|h| + ln(2/δ))/(2m)), for a rule of |h| bits in a fixed prefix-free code."""
    return mdl_gap_textbook(m, description_bits, delta)


@bound(mode="HP", quantity="gap", needs=["counted_loss"], title="MDL", any_bounded_loss=True)
def _mdl(description_bits: np.ndarray, m: int, delta: float) -> Numbers:
    """|L_D − L_S| ≤ √((|h| ln 2 + ln(2/δ))/(2m)), for a rule of |h| bits in a fixed prefix-free code."""
    return mdl_gap(m, description_bits, delta)


@bound(mode="HP", title="Occam, binomial")
def _occam_binomial(description_bits: np.ndarray, errors: np.ndarray, m: int, delta: float) -> Numbers:
    """L_D ≤ U(k, m, δ·2^−|h|), for a rule with k errors and |h| bits in a prefix-free code fixed beforehand.

    U is the exact binomial bound, `clopper_pearson_upper`.
    """
    return occam_binomial(errors, m, description_bits, delta)


@bound(mode="HP", needs=["counted_loss"], title="Occam, kl", any_bounded_loss=True)
def _occam_kl(description_bits: np.ndarray, errors: np.ndarray, m: int, delta: float) -> Numbers:
    """L_D ≤ kl⁻¹(L_S, (|h| ln 2 + ln(1/δ))/m), for a rule of |h| bits in a fixed prefix-free code."""
    return occam_kl(errors, m, description_bits, delta)


@bound(mode="HP", title="compression")
def _compression_binomial(
    compression_size: np.ndarray, compression_errors: np.ndarray, m: int, delta: float
) -> Numbers:
    """L_D ≤ U(k, m − s, δ/(m·C(m, s))), for a fixed function of s retained examples that errs on k others.

    U is the exact binomial bound, `clopper_pearson_upper`. A trial that keeps every example gets 1.
    """
    errors = np.where(compression_size < m, compression_errors, 0)
    return compression_binomial(errors, m, compression_size, delta)


@bound(mode="HP", title="stable compression")
def _stable_compression(
    stable_compression_size: np.ndarray, errors: np.ndarray, m: int, delta: float
) -> Numbers:
    """L_D ≤ the ε > k/m with δ·P(Bin(m, ε) > k) = εm·P(Bin(m, ε) = k), for a stable compression of size k.

    Those k examples determine the rule and include all that it gets wrong, and deleting any others changes
    neither them nor the rule. A trial that keeps every example, or has more than k errors, gets 1.
    """
    size = np.where(errors <= stable_compression_size, stable_compression_size, m)
    return stable_compression(size, m, delta)
