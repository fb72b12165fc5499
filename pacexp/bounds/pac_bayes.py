"""These are the PAC-Bayes formulas, with versions in torch whose gradients let them serve as objectives."""

import math

import numpy as np
import torch
from scipy import special
from torch import Tensor

from pacexp._core.errors import InputError
from pacexp.bounds import arrays
from pacexp.bounds.arrays import Numbers, log_inverse, numbers
from pacexp.bounds.inversions import kl_inverse

#: The slopes are infinite at q = 0 and at c = 0, so they are taken this far from there.
_EDGE = 1e-12


def kl_budget(m: Numbers, KL: Numbers, delta: Numbers) -> np.ndarray:
    """Return (KL + ln(2√m/δ))/m, the most that kl(training risk‖true risk) can be."""
    m = arrays.counts("m", m)
    return (numbers("KL", KL) + np.log(2 * np.sqrt(m)) + log_inverse(delta)) / m


def pac_bayes_kl(gibbs: Numbers, m: Numbers, KL: Numbers, delta: Numbers) -> Numbers:
    """Return kl⁻¹(E_Q L_S, (KL(Q‖P) + ln(2√m/δ))/m), which bounds every Q's E_Q L_D with probability 1 − δ.

    It covers the randomised rule, whose empirical risk is `gibbs`. The prior P is independent of
    the sample and the loss lies in [0, 1]. Arguments broadcast.

    >>> round(pac_bayes_kl(0.1, 1000, 10, 0.05), 4)
    0.1645
    """
    return kl_inverse(numbers("gibbs", gibbs, 0, 1), kl_budget(m, KL, delta))


def pac_bayes_draw(loss: Numbers, m: Numbers, log_ratio: Numbers, delta: Numbers) -> Numbers:
    """Return kl⁻¹(L_S(w), (ln(Q(w)/P(w)) + ln(2√m/δ))/m), a bound on L_D of one rule w drawn from Q.

    It holds with probability 1 − δ over the sample and the draw, and not for the posterior Q's mean. The
    prior P is independent of the sample, `loss` is w's mean loss in [0, 1], and a negative numerator counts
    as 0. The best of K draws needs δ/K. Arguments broadcast.

    >>> round(pac_bayes_draw(0.03, 60_000, 1500, 0.01), 6)
    0.084721
    """
    cost = kl_budget(m, 0, delta) + numbers("log_ratio", log_ratio, -math.inf) / arrays.counts("m", m)
    return kl_inverse(numbers("loss", loss, 0, 1), np.maximum(cost, 0))


def pac_bayes_linear(margins: Numbers, counts: Numbers, mu: Numbers, delta: Numbers) -> Numbers:
    """Return `pac_bayes_kl` for P = N(0, I) and Q = N(μw/|w|, I), with KL = μ²/2 and loss Φ(−μ·margin).

    `margins` (..., n) are y w·x/(|w||x|), and `counts` says how many examples have each of them. μ may be
    chosen from the data. It bounds the randomised rule; the rule w itself has at most twice this risk.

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


def kl_inverse_torch(q: Tensor | float, c: Tensor | float) -> Tensor:
    """Return `kl_inverse` of tensors, with its exact first derivatives in q and c. Arguments broadcast.

    >>> c = torch.tensor(0.05, requires_grad=True)
    >>> (p := kl_inverse_torch(0.1, c)).backward()
    >>> round(p.item(), 4), round(c.grad.item(), 4)
    (0.2201, 1.4294)
    """
    like = next(
        (each for each in (q, c) if isinstance(each, Tensor) and each.is_floating_point()), torch.ones(())
    )
    q, c = (torch.as_tensor(each, dtype=torch.float64, device=like.device) for each in (q, c))
    value = torch.as_tensor(kl_inverse(q, c), dtype=torch.float64, device=like.device)
    with torch.no_grad():
        inner = q.clamp(_EDGE, 1 - _EDGE)
        p = torch.as_tensor(kl_inverse(inner, c.clamp_min(_EDGE)), dtype=torch.float64, device=like.device)
        # By the implicit function theorem on kl(q‖p) = c. Where p is 1, nothing moves it.
        by_c = torch.where(p < 1, p * (1 - p) / (p - inner), 0)
        by_q = torch.where(p < 1, by_c * (p.logit() - inner.logit()), 0)
    c = c.nan_to_num()
    return (value + by_q * (q - q.detach()) + by_c * (c - c.detach())).to(like.dtype)


def pac_bayes_kl_torch(gibbs: Tensor | float, m: int, KL: Tensor | float, delta: float) -> Tensor:
    """Return `pac_bayes_kl` of tensors, with gradients in `gibbs` and `KL`.

    Use it as a training objective. Its value on a minibatch, or under a surrogate loss, is not a bound.

    >>> round(pac_bayes_kl_torch(torch.tensor(0.1), 1000, torch.tensor(10.0), 0.05).item(), 4)
    0.1645
    """
    size = float(arrays.counts("m", m))
    numbers("KL", KL)
    return kl_inverse_torch(gibbs, (KL + math.log(2 * math.sqrt(size)) + float(log_inverse(delta))) / size)
