"""The training loss and the Adam step that networks and users' modules share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pacexp.losses import logistic, squared
from pacexp.tasks import Task

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def mean_loss(scores: Tensor, y: Tensor, task: Task) -> Tensor:
    """Each trial's mean logistic, cross-entropy or squared loss."""
    if task.classes > 2:
        return -scores.log_softmax(-1).gather(-1, y[..., None])[..., 0].mean(-1)
    return (logistic if task.classes else squared)(scores, y).mean(-1)


class Adam:
    """`torch.optim.Adam` at its defaults, without its seconds of imports.

    It acts on each number alone, so trials that are stacked in one tensor do not meet.
    """

    def __init__(self, weights: Sequence[Tensor], lr: float) -> None:
        self.weights, self.param_groups, self.taken = list(weights), [{"lr": lr}], 0
        self.moments = [(torch.zeros_like(weight), torch.zeros_like(weight)) for weight in self.weights]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        self.taken += 1
        rate = self.param_groups[0]["lr"] / (1 - BETA1**self.taken)
        correction = (1 - BETA2**self.taken) ** 0.5
        for weight, gradient, (mean, square) in zip(self.weights, gradients, self.moments, strict=True):
            mean.mul_(BETA1).add_(gradient, alpha=1 - BETA1)
            square.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
            weight.addcdiv_(mean, square.sqrt() / correction + EPSILON, value=-rate)

    def state_dict(self) -> dict[str, Any]:
        return {"taken": self.taken, "moments": self.moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.taken, device = state["taken"], self.weights[0].device
        self.moments = [(mean.to(device), square.to(device)) for mean, square in state["moments"]]
