"""Margin bounds for rules w·φ(x) and ReLU networks, by Rademacher complexity. They ignore the dimension."""

import math

import numpy as np
import torch
from torch import Tensor

from pacexp._core.errors import NotApplicable
from pacexp._core.resources import slices
from pacexp.backends.table import tuning
from pacexp.bounds.arrays import Numbers, counts, log_inverse, numbers, plain, positive
from pacexp.bounds.declaration import bound
from pacexp.facts import derived
from pacexp.models.kernels import FeatureMap


def margin_linear(
    ramp: Numbers, m: Numbers, B: Numbers, gamma: Numbers, sum_sq_norms: Numbers, delta: Numbers
) -> Numbers:
    """Return ramp + 2B√(Σ|x_i|²)/(γm) + 3√(ln(2/δ)/(2m)), the margin bound on L_D for all |w| ≤ B.

    It holds with probability 1 − δ. `ramp` is the sample's mean of min(1, max(0, 1 − y w·x/γ)). B and γ are
    fixed before the data. `sum_sq_norms` is Σ|x_i|² or, with a kernel, the trace of the Gram matrix.
    Arguments broadcast.

    >>> round(margin_linear(0.05, 10_000, 1, 0.2, 10_000, 0.05), 4)
    0.1907
    """
    m, scale = counts("m", m), numbers("B", B) / positive("gamma", gamma)
    complexity = 2 * scale * np.sqrt(numbers("sum_sq_norms", sum_sq_norms)) / m
    deviation = 3 * np.sqrt((math.log(2) + log_inverse(delta)) / (2 * m))
    return plain(numbers("ramp", ramp, 0, 1) + complexity + deviation)


def margin_linear_any_norm(
    ramp: Numbers, m: Numbers, w_norm: Numbers, sum_sq_norms: Numbers, delta: Numbers
) -> Numbers:
    """Return `margin_linear` for a norm that depends on the data, with γ = 1, B = 2^j and δ/((j + 1)(j + 2)).

    j is the least whole number with |w| ≤ 2^j.

    >>> round(margin_linear_any_norm(0.05, 10_000, 5, 10_000, 0.05), 4)
    0.2648
    """
    B, share = _doubled_until(numbers("w_norm", w_norm, ends="[)"), delta)
    return margin_linear(ramp, m, B, 1, sum_sq_norms, share)


def _doubled_until(norm: np.ndarray, delta: Numbers) -> tuple[np.ndarray, np.ndarray]:
    """Return the least 2^j ≥ `norm` with j ≥ 0, and its share δ/((j + 1)(j + 2)) of δ."""
    # frexp is exact where a logarithm would round a norm just above 2^j down to j.
    mantissa, exponent = np.frexp(np.maximum(norm, 1))
    j = exponent - (mantissa == 0.5)
    return np.exp2(j), numbers("delta", delta, 0, 1, "()") / ((j + 1) * (j + 2))


def frobenius_margin(
    ramp: Numbers,
    m: Numbers,
    norm_product: Numbers,
    gamma: Numbers,
    depth: Numbers,
    sum_sq_norms: Numbers,
    delta: Numbers,
) -> Numbers:
    """Return the margin bound on L_D for binary chains of dense ReLU layers, whatever their widths.

    It is ramp + 2^(j+1) (√(2L ln 2) + 1) √(Σ|x_i|² + m)/m + 3√(ln(2(j + 1)(j + 2)/δ)/(2m)), after Golowich,
    Rakhlin and Shamir 2018. The number L = `depth` of linear layers is fixed before the data.
    P = `norm_product` multiplies √(|W|² + |b|² + 1) for each hidden layer and √(|w|² + b²) for the last, and
    j ≥ 0 is the least whole number with P/γ ≤ 2^j. The margin γ may depend on the data. `ramp` is the
    sample's mean of min(1, max(0, 1 − y f(x)/γ)), and `sum_sq_norms` is Σ|x_i|². Arguments broadcast.

    >>> round(frobenius_margin(0.05, 10_000, 3, 1, 2, 10_000, 0.05), 4)
    0.4042
    """
    B, share = _doubled_until(
        numbers("norm_product", norm_product, ends="[)") / positive("gamma", gamma), delta
    )
    depth_factor = np.sqrt(2 * counts("depth", depth) * math.log(2)) + 1
    # The biases are weights on a constant 1, which is appended to each input.
    extended = numbers("sum_sq_norms", sum_sq_norms) + counts("m", m)
    return margin_linear(ramp, m, B * depth_factor, 1, extended, share)


@derived(observed=True)
def train_margins(train_scores: Tensor, y: Tensor, binary_task: bool) -> Tensor:
    """The products y_i f(x_i), (trials, m)."""
    if not binary_task:
        raise NotApplicable("speaks of margins, which need two classes")
    return train_scores * y


@derived(observed=True)
def ramp_risk(train_margins: Tensor) -> Tensor:
    """The sample's mean ramp loss, min(1, max(0, 1 − y f(x)))."""
    return 1 - train_margins.clamp(0, 1).sum(-1, dtype=torch.float64) / train_margins.shape[-1]


@derived(observed=True)
def feature_sq_norms(feature_map: FeatureMap, x: Tensor) -> Tensor:
    """The squared norms |φ(x_i)|², (trials, m)."""
    # A few trials at a time keep the float64 copies in the cache, which is several times faster.
    step = tuning(x).norm_tile // x.shape[1:].numel()
    return torch.cat([feature_map.sq_norms(x[part]) for part in slices(len(x), step)])


@derived(observed=True)
def sum_sq_norms(feature_sq_norms: Tensor) -> Tensor:
    """The trace of the Gram matrix, Σ|φ(x_i)|²."""
    return feature_sq_norms.sum(-1)


@bound(mode="HP", needs=["feature_map"], title="margin")
def _margin(
    w_norm: np.ndarray, ramp_risk: np.ndarray, sum_sq_norms: np.ndarray, m: int, delta: float
) -> Numbers:
    """A rule w·φ(x) has L_D ≤ ramp_S + 2^(j+1) √(Σ|φ(x_i)|²)/m + 3√(ln(2(j + 1)(j + 2)/δ)/(2m)).

    j is the least whole number with |w| ≤ 2^j. The map φ is fixed beforehand, and a bias counts in |w|.
    """
    finite = np.isfinite(w_norm)
    value = margin_linear_any_norm(ramp_risk, m, np.where(finite, w_norm, 0), sum_sq_norms, delta)
    return np.where(finite, value, np.inf)


@bound(mode="HP", needs=["binary_task", "fixed_architecture"], title="Frobenius margin")
def _frobenius_margin(
    relu_depth: np.ndarray,
    relu_norm_product: np.ndarray,
    train_margins: np.ndarray,
    sum_sq_inputs: np.ndarray,
    m: int,
    delta: float,
) -> Numbers:
    """A chain of L dense ReLU layers has L_D ≤ `frobenius_margin`, at the best of the margins γ = P/2^j.

    P is the product of the layers' Frobenius norms, with the biases folded in. The depth is fixed beforehand.
    It does not cover convolutions, skip connections or normalisation.
    """
    usable = np.isfinite(relu_norm_product) & (relu_norm_product > 0) & np.isfinite(train_margins).all(-1)
    relative = np.divide(
        train_margins, relu_norm_product[:, None], out=np.zeros_like(train_margins), where=usable[:, None]
    )
    values = []
    # Beyond 2^j = √m, the complexity term grows by more than the ramp loss can fall.
    for scale in 2.0 ** np.arange(1 + math.ceil(math.log2(m) / 2)):
        ramp = 1 - (scale * relative).clip(0, 1).mean(-1)
        values.append(frobenius_margin(ramp, m, scale, 1, relu_depth, sum_sq_inputs, delta))
    return np.min(values, 0)
