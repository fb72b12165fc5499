"""`kl_inverse` and `pac_bayes_kl` as torch functions with gradients, for objectives of one's own."""

import math

import torch
from torch import Tensor

from pacexp.bounds.arrays import counts, log_inverse, numbers
from pacexp.bounds.inversions import kl_inverse

#: The slopes are infinite at q = 0 and at c = 0, so they are taken this far from there.
_EDGE = 1e-12


def kl_inverse_torch(q: Tensor | float, c: Tensor | float) -> Tensor:
    """`kl_inverse` of tensors, with its exact first derivatives in q and c. Arguments broadcast.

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
    """`pac_bayes_kl` of tensors, with gradients in `gibbs` and `KL`.

    It is an objective: on a batch or a stand-in for the loss, its value bounds nothing.

    >>> round(pac_bayes_kl_torch(torch.tensor(0.1), 1000, torch.tensor(10.0), 0.05).item(), 4)
    0.1645
    """
    size = float(counts("m", m))
    numbers("KL", KL)
    return kl_inverse_torch(gibbs, (KL + math.log(2 * math.sqrt(size)) + float(log_inverse(delta))) / size)
