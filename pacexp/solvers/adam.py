"""Adam, and the training of a layered network by it.

    mean   ← β₁ mean + (1 − β₁) gradient
    square ← β₂ square + (1 − β₂) gradient²
    w      ← w − lr · (mean / (1 − β₁ᵗ)) / (√(square / (1 − β₂ᵗ)) + ε)

at step t, for each weight by itself (Kingma and Ba 2015).
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pacexp._core.resources import without_autocast
from pacexp.backends.constants import BETA1, BETA2, EPSILON
from pacexp.backends.table import routine
from pacexp.losses import LOGISTIC, SQUARED, as_loss
from pacexp.models.network import LayeredNetwork
from pacexp.tasks import Task


def mean_loss(scores: Tensor, y: Tensor, task: Task) -> Tensor:
    """Return each trial's mean logistic, cross-entropy or squared loss. Binary labels are ±1."""
    if task.classes > 2:
        return -scores.log_softmax(-1).gather(-1, y[..., None])[..., 0].mean(-1)
    return (LOGISTIC if task.classes else SQUARED).function(scores, y).mean(-1)


class Adam:
    """Does what `torch.optim.Adam` does at its defaults, without the seconds that its imports take.

    It acts on each number alone, so trials that are stacked in one tensor stay independent.
    """

    def __init__(self, weights: Sequence[Tensor], lr: float) -> None:
        self.weights, self.param_groups, self.taken = list(weights), [{"lr": lr}], 0
        self.moments = [(torch.zeros_like(weight), torch.zeros_like(weight)) for weight in self.weights]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        self.taken += 1
        rate = self.param_groups[0]["lr"] / (1 - BETA1**self.taken)
        correction = (1 - BETA2**self.taken) ** 0.5
        # Each of these calls acts on every tensor of a list.
        means, squares = zip(*self.moments, strict=True)
        torch._foreach_lerp_(means, tuple(gradients), 1 - BETA1)
        torch._foreach_mul_(squares, BETA2)
        torch._foreach_addcmul_(squares, tuple(gradients), tuple(gradients), 1 - BETA2)
        roots = torch._foreach_sqrt(squares)
        torch._foreach_add_(roots, EPSILON * correction)
        torch._foreach_addcdiv_(self.weights, means, roots, -rate * correction)

    def state_dict(self) -> dict[str, Any]:
        return {"taken": self.taken, "moments": self.moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.taken, device = state["taken"], self.weights[0].device
        self.moments = [(mean.to(device), square.to(device)) for mean, square in state["moments"]]


@without_autocast
def train_network(
    network: LayeredNetwork, x: Tensor, y: Tensor, lr: float, lam: float, stops: Sequence[int]
) -> list[Tensor]:
    """Run full-batch Adam on λ|w|² + the mean loss, and return the weights after each of the rising `stops`.

    x is (trials, m, d), and the network has one trial axis. A network of sign units returns the last
    weights with the least training risk so far. A trial that overflows gets NaN.
    """
    if fast := routine("network_adam", x):
        return fast(network, x, y, lr, lam, stops)
    network, task = network.map_trials(torch.clone), network.task
    weight, x, y = network.weight, x.float(), y if task.classes > 2 else y.float()
    adam, path = Adam([weight], lr), []
    best, least_risk = weight.detach().clone(), weight.new_full((len(x), 1), math.inf)
    for step in range(stops[-1] + 1):
        with torch.enable_grad():
            scores = network(x)
            (gradient,) = torch.autograd.grad(mean_loss(scores, y, task).sum(), weight)
        current = weight.detach()
        if network.activation == "sign":
            risk = as_loss(task.loss)(scores.detach(), y, task).sum(-1, keepdim=True)
            best, least_risk = torch.where(risk <= least_risk, current, best), risk.minimum(least_risk)
        if step in stops:
            overflowed = ~adam.moments[0][1].isfinite()
            path.append((best if network.activation == "sign" else current).masked_fill(overflowed, math.nan))
        adam.step([gradient + 2 * lam * current])
    return path
