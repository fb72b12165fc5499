"""These PAC-Bayes bounds cover a rule w·φ(x), through the Gaussian posterior N(μw/|w|, I) around it.

The shifted bound charges a rule v from that posterior where y v·φ(x)/|φ(x)| ≤ θ. That has probability
Φ(θ − μγ) at a normalised margin γ, and so at least Φ(θ) wherever w errs. PAC-Bayes holds for every μ at
once; θ and the prior come from fixed lists, which share δ.
"""

import functools
import math

import numpy as np
import torch
from scipy import special
from torch import Tensor

from pacexp.bounds.arrays import Numbers
from pacexp.bounds.declaration import bound, to_numpy
from pacexp.bounds.inversions import kl_inverse
from pacexp.bounds.pac_bayes import kl_budget, pac_bayes_kl
from pacexp.facts import derived

#: The coarse histogram on which μ is chosen has this many bins for each sign of the margin.
_COARSE_BINS = 32
_SCALES_AN_OCTAVE = 6
#: The shifts θ, and the lengths η of a learnt prior's mean.
SHIFTS = np.arange(7) / 2
PRIOR_SCALES = np.exp2(np.arange(2, 17) / 2)

#: Normalised margins are rounded down on a grid of their signed square roots, finest where errors begin.
_BINS_A_SIDE = 128
BINS = 2 * _BINS_A_SIDE + 1
#: Each bin's lower edge is moved down by this part of a bin, which covers float32's rounding of the margins.
_ROUNDING = 1e-3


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
    """Return the values of μ to try, and the randomised rule's loss in each coarse bin under each of them."""
    scales, roots = scales_to_try(m), np.linspace(-1, 1, 2 * _COARSE_BINS + 1)
    return scales, special.ndtr(-np.outer(roots * np.abs(roots), scales))


@derived(observed=True)
def posterior_scale(normalized_margins: Tensor, delta: float) -> Tensor:
    """The μ that approximately minimises the PAC-Bayes bound.

    Every μ is valid, so it is chosen on a histogram of the margins.
    """
    (trials, m), margins = normalized_margins.shape, normalized_margins.float()
    bins = margins.abs().sqrt_().copysign_(margins).mul_(_COARSE_BINS).add_(_COARSE_BINS + 0.5).long()
    histogram = margins.new_zeros(trials, 2 * _COARSE_BINS + 1)
    histogram.scatter_add_(1, bins, margins.new_ones(()).expand(trials, m))
    scales, losses = _scales(m)
    gibbs = (to_numpy(histogram) @ losses / m).clip(1e-12, 1 - 1e-12)
    cost = kl_budget(m, scales**2 / 2, delta)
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


@derived(observed=True)
def margin_bins(normalized_margins: Tensor) -> Tensor:
    """The bin of each normalised margin, (trials, m)."""
    margins = normalized_margins.float()
    return margins.abs().sqrt_().copysign_(margins).mul_(_BINS_A_SIDE).add_(_BINS_A_SIDE).long()


def count_bins(bins: Tensor, size: int) -> Tensor:
    return bins.new_zeros(len(bins), size).scatter_add_(1, bins, bins.new_ones(()).expand_as(bins))


@derived(observed=True)
def margin_counts(margin_bins: Tensor) -> Tensor:
    """A histogram of the normalised margins, rounded down."""
    return count_bins(margin_bins, BINS)


@functools.lru_cache(maxsize=64)
def _losses(most: int) -> np.ndarray:
    """Return Φ(θ − μγ) as (pairs, bins), for each θ and μ of `scales_to_try(most)` at each bin's lowest γ."""
    roots = (np.arange(BINS) - _BINS_A_SIDE - _ROUNDING) / _BINS_A_SIDE
    shortfalls = SHIFTS[:, None, None] - np.outer(scales_to_try(most), roots * np.abs(roots))
    return special.ndtr(shortfalls).reshape(-1, BINS)


def _least_over_pairs(
    counts: np.ndarray, n: int, losses: np.ndarray, KL: np.ndarray, delta: float
) -> np.ndarray:
    """Return the shifted bound at a pair of θ and μ that approximately minimises it.

    `counts` is a histogram of the margins of n examples, less any that carry no loss. `KL` has a column for
    each μ, and one row or one for each trial.
    """
    chances, trials = special.ndtr(SHIFTS), np.arange(len(counts))
    budget = np.broadcast_to(kl_budget(n, KL, delta / len(SHIFTS)), (len(counts), KL.shape[-1]))
    # Every pair is valid, so one is chosen by an approximation to kl⁻¹ in float32.
    shares = torch.from_numpy(counts / n).float()
    q = (shares @ torch.from_numpy(losses).float().T).clamp_(0, 0.999).view(len(counts), len(SHIFTS), -1)
    c = torch.from_numpy(budget.astype(np.float32))[:, None]
    rise = (2 * c * q / (1 - q) + c * c / 9).sqrt_().add_(2 / 3 * c)
    guess = (1 - (1 - q) * rise.neg_().exp_()) / torch.from_numpy(chances).float()[:, None]
    best = guess.flatten(1).argmin(-1).numpy()
    shift, scale = np.divmod(best, budget.shape[-1])
    gibbs = np.minimum((counts * losses[best]).sum(-1) / n, 1)
    return kl_inverse(gibbs, budget[trials, scale]) / chances[shift]


def with_learnt_prior(counts: np.ndarray, n: int, cosine: np.ndarray, delta: float) -> np.ndarray:
    """Return the shifted bound under the best prior N(ηg/|g|, I), given the cosine of w and g."""
    # A large μ costs little if the prior is near it, so even a small sample tries μ up to the largest η.
    most = max(n, int(PRIOR_SCALES[-1] ** 2) // 4)
    mu = scales_to_try(most)
    along = mu * cosine[:, None]
    eta = PRIOR_SCALES[np.searchsorted((PRIOR_SCALES[1:] + PRIOR_SCALES[:-1]) / 2, along)]
    KL = np.maximum(mu**2 + eta**2 - 2 * eta * along, 0) / 2
    return _least_over_pairs(counts, n, _losses(most), KL, delta / len(PRIOR_SCALES))


@bound(mode="HP", needs=["feature_map"], title="PAC-Bayes, shifted")
def _shifted_pac_bayes(margin_counts: np.ndarray, m: int, delta: float) -> Numbers:
    """A rule w·φ(x) has L_D ≤ kl⁻¹(mean Φ(θ − μγ_i), (μ²/2 + ln(14√m/δ))/m)/Φ(θ).

    It holds for every μ and the seven θ = 0, ½, ..., 3, which are optimised in each trial. γ_i is as in
    `pac_bayes`, whose factor 2 is the case θ = 0.
    """
    return _least_over_pairs(margin_counts, m, _losses(m), scales_to_try(m)[None] ** 2 / 2, delta)
