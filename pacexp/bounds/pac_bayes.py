"""PAC-Bayes bounds, and their Gaussian posterior around a linear or kernel rule."""

import functools
import math

import numpy as np
import torch
from scipy import special
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp.bounds import arrays
from pacexp.bounds.arrays import Numbers, log_inverse, numbers
from pacexp.bounds.declaration import bound, to_numpy
from pacexp.bounds.inversions import kl_inverse
from pacexp.facts import derived

#: Normalised margins are binned by their signed square root, so bins are finest where errors begin.
_BINS_A_SIDE = 32
_SCALES_AN_OCTAVE = 6


def kl_budget(m: Numbers, KL: Numbers, delta: Numbers) -> np.ndarray:
    """(KL + ln(2√m/δ))/m."""
    m = arrays.counts("m", m)
    return (numbers("KL", KL) + np.log(2 * np.sqrt(m)) + log_inverse(delta)) / m


def pac_bayes_kl(gibbs: Numbers, m: Numbers, KL: Numbers, delta: Numbers) -> Numbers:
    """kl⁻¹(E_Q L_S, (KL(Q‖P) + ln(2√m/δ))/m): with probability 1 − δ, a bound on E_Q L_D for every Q.

    It speaks of the randomised rule, whose empirical risk is `gibbs`. The prior P is independent of
    the sample and the loss lies in [0, 1]. Arguments broadcast.

    >>> round(pac_bayes_kl(0.1, 1000, 10, 0.05), 4)
    0.1645
    """
    return kl_inverse(numbers("gibbs", gibbs, 0, 1), kl_budget(m, KL, delta))


def pac_bayes_draw(loss: Numbers, m: Numbers, log_ratio: Numbers, delta: Numbers) -> Numbers:
    """kl⁻¹(L_S(w), (ln(Q(w)/P(w)) + ln(2√m/δ))/m): a bound on L_D of one rule w drawn from the posterior Q.

    It holds with probability 1 − δ over the sample and the draw, and not for Q's mean. The prior P is
    independent of the sample, `loss` is w's mean loss in [0, 1], and a negative numerator counts as 0.
    The best of K draws needs δ/K. Arguments broadcast.

    >>> round(pac_bayes_draw(0.03, 60_000, 1500, 0.01), 6)
    0.084721
    """
    cost = kl_budget(m, 0, delta) + numbers("log_ratio", log_ratio, -math.inf) / arrays.counts("m", m)
    return kl_inverse(numbers("loss", loss, 0, 1), np.maximum(cost, 0))


def pac_bayes_linear(margins: Numbers, counts: Numbers, mu: Numbers, delta: Numbers) -> Numbers:
    """`pac_bayes_kl` for P = N(0, I) and Q = N(μw/|w|, I): KL = μ²/2 and E_Q L_S = mean Φ(−μ·margin).

    `margins` (..., n) are y w·x/(|w||x|), each met `counts` times. μ may be chosen from the data. It
    bounds the randomised rule; the rule w itself has at most twice this risk.

    >>> round(pac_bayes_linear([0.5, 0.1, -0.2], [900, 80, 20], mu=10, delta=0.05), 4)
    0.1289
    """
    margins, mu = np.atleast_1d(numbers("margins", margins, -1, 1)), numbers("mu", mu, ends="[)")
    counts = arrays.counts("counts", counts, 0)
    if counts.ndim and counts.shape[-1] != margins.shape[-1]:
        raise InputError(f"counts {counts.shape} and margins {margins.shape} differ in their last axis")
    m = arrays.counts("the sum of counts", (counts * np.ones_like(margins)).sum(-1))
    gibbs = (counts * special.ndtr(-mu[..., None] * margins)).sum(-1) / m
    return pac_bayes_kl(gibbs, m, mu**2 / 2, delta)


@derived(observed=True)
def normalized_margins(w_norm: Tensor, train_margins: Tensor, feature_sq_norms: Tensor) -> Tensor:
    """The cosines y_i w·φ(x_i)/(|w||φ(x_i)|), (trials, m).

    Where w or φ(x_i) is 0 it is 0, which charges the randomised rule half an error.
    """
    lengths = feature_sq_norms.sqrt().mul_(w_norm[:, None])
    return (train_margins / lengths).nan_to_num_(0, 0, 0).clamp_(-1, 1)


def scales_to_try(m: int) -> np.ndarray:
    # Past μ² = 2m ln 2, the bound exceeds ½ even without an error.
    octaves = math.log2(2 * math.sqrt(2 * m * math.log(2)))
    return 0.5 * np.exp2(np.arange(math.ceil(octaves * _SCALES_AN_OCTAVE) + 1) / _SCALES_AN_OCTAVE)


@functools.lru_cache(maxsize=256)
def _scales(m: int) -> tuple[np.ndarray, np.ndarray]:
    """The μ worth trying, and the randomised rule's loss on each bin under each."""
    scales, roots = scales_to_try(m), np.linspace(-1, 1, 2 * _BINS_A_SIDE + 1)
    return scales, special.ndtr(-np.outer(roots * np.abs(roots), scales))


@derived(observed=True)
def posterior_scale(normalized_margins: Tensor, delta: float) -> Tensor:
    """The μ that about minimises the PAC-Bayes bound.

    Every μ is valid, so it is chosen on a histogram of the margins.
    """
    (trials, m), margins = normalized_margins.shape, normalized_margins.float()
    bins = margins.abs().sqrt_().copysign_(margins).mul_(_BINS_A_SIDE).add_(_BINS_A_SIDE + 0.5).long()
    histogram = margins.new_zeros(trials, 2 * _BINS_A_SIDE + 1)
    histogram.scatter_add_(1, bins, margins.new_ones(()).expand(trials, m))
    scales, losses = _scales(m)
    gibbs, cost = (
        (to_numpy(histogram) @ losses / m).clip(1e-12, 1 - 1e-12),
        kl_budget(m, scales**2 / 2, delta),
    )
    best = (gibbs + np.sqrt(2 * cost * gibbs * (1 - gibbs)) + 0.8 * cost * (1 - gibbs)).argmin(-1)
    # That was an approximation to kl⁻¹. Move to the μ with the most room under the bound it reaches.
    reached = np.minimum(kl_inverse(gibbs[np.arange(trials), best], cost[best]), 1 - 1e-12)[:, None]
    gibbs = np.minimum(gibbs, reached)
    room = gibbs * np.log(gibbs / reached) + (1 - gibbs) * np.log((1 - gibbs) / (1 - reached)) - cost
    return torch.from_numpy(scales[room.argmax(-1)]).to(margins.device)


@derived(observed=True)
def gibbs_empirical_risk(normalized_margins: Tensor, posterior_scale: Tensor) -> Tensor:
    """The training error of the rule drawn from N(μw/|w|, I), mean Φ(−μ·margin)."""
    return (normalized_margins * (posterior_scale[:, None] / math.sqrt(2))).erfc_().mean(-1) / 2


@bound(mode="HP", needs=["feature_map"], title="PAC-Bayes")
def _pac_bayes(
    gibbs_empirical_risk: np.ndarray, posterior_scale: np.ndarray, m: int, delta: float
) -> Numbers:
    """A rule w·φ(x) has L_D ≤ 2 kl⁻¹(mean Φ(−μγ_i), (μ²/2 + ln(2√m/δ))/m) for every μ ≥ 0.

    γ_i = y_i w·φ(x_i)/(|w||φ(x_i)|), and μ is optimised in each trial. The map φ is fixed beforehand,
    and a bias counts in |w|. The factor 2 passes from the randomised rule to w itself.
    """
    return 2 * pac_bayes_kl(gibbs_empirical_risk, m, posterior_scale**2 / 2, delta)
